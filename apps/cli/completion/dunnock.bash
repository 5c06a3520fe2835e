# shellcheck shell=bash
# Completion of dunnock for bash. The program itself says what may come next.
_dunnock() {
  # Bash also splits at = and :, so parts with no space between them are joined again.
  local rest=${COMP_LINE:0:COMP_POINT} words=() part i
  for ((i = 0; i <= COMP_CWORD; i++)); do
    part=${COMP_WORDS[i]}
    if [[ $i == 0 || $rest == [[:space:]]* ]]; then words+=(''); fi
    rest=${rest#"${rest%%[![:space:]]*}"}
    words[${#words[@]} - 1]+=${rest:0:${#part}}
    rest=${rest:${#part}}
  done

  # Bash replaces only $2, the end of the last word.
  local kept=${words[${#words[@]} - 1]%"$2"} kind candidate
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\t' read -r candidate _; do COMPREPLY+=("${candidate#"$kept"}"); done
  } < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
  [[ $kind == files ]] || return 0
  while IFS= read -r candidate; do
    COMPREPLY+=("$candidate")
    compopt -o filenames 2>/dev/null
  done < <(compgen -f -- "$2")
}
complete -F _dunnock dunnock
