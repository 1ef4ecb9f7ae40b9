# Completes predictd or predictctl, after the name under which this file is installed.

function __predictd_complete
    set -l words (commandline --tokenize --current-process --cut-at-cursor)
    set -l partial (commandline --current-token --cut-at-cursor)
    set -l program (command --search -- $words[1]); or return
    set -l helper (dirname (realpath $program))/../libexec/predictd/complete
    test -x $helper; and $helper $program $words[2..] "$partial"
end

complete --command (basename (status filename) .fish) --arguments '(__predictd_complete)'
