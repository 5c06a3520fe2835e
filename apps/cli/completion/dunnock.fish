# Completion of dunnock for fish. The program itself says what may come next.
function __dunnock_answer
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    $program __complete $words[2..] "$last" 2>/dev/null
end

complete -c dunnock -f -a '(__dunnock_answer)[2..]'
complete -c dunnock -F -n 'contains files (__dunnock_answer)[1]'
