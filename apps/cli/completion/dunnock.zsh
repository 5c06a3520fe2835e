#compdef dunnock
# Completion of dunnock for zsh. The program itself says what may come next.
_dunnock() {
  local -a answer candidates
  answer=("${(@f)$(${(Q)~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
  candidates=("${(@)${(@)answer[2,-1]//:/\\:}/$'\t'/:}")
  local missed=1
  _describe -t words dunnock candidates && missed=0
  if [[ $answer[1] == files ]]; then
    compset -P 1 '--*='
    _files && missed=0
  fi
  return missed
}

# As a file in $fpath this is called to complete. Sourced, it only registers the function.
if [[ $funcstack[1] == _dunnock ]]; then _dunnock "$@"; else compdef _dunnock dunnock; fi
