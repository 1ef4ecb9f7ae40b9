#compdef predictd predictctl

local program=${words[1]:c}
local helper=${program:A:h}/../libexec/predictd/complete
local -a found
[[ -x $helper ]] && found=(${(f)"$($helper $program ${words[2,CURRENT-1]} "$PREFIX")"})
if (($#found)); then
  compadd -a found
else
  compset -P '*='
  _files
fi
