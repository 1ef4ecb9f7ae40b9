# shellcheck shell=bash
# Completes predictd and predictctl.

_predictd() {
  local program line=${COMP_LINE:0:COMP_POINT} words
  program=$(type -P "${1/#\~/$HOME}") || return
  # COMP_WORDS would have `--flag=value` and `host:port` in pieces.
  read -ra words <<<"$line"
  if [[ $line == *' ' ]]; then words+=(''); fi
  program=$(realpath "$program")
  local helper=${program%/*}/../libexec/predictd/complete
  [[ -x $helper ]] || return
  mapfile -t COMPREPLY < <("$helper" "$program" "${words[@]:1}")
  COMPREPLY=("${COMPREPLY[@]#*=}")
}

complete -o default -F _predictd predictd predictctl
