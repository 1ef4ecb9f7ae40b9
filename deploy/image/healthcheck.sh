#!/usr/bin/env bash
# Succeeds if the server is ready. The metrics port comes first, since it never has TLS.

is_ready() (
  exec 3<>"/dev/tcp/$1/$2" || exit
  printf 'GET /v2/health/ready HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n' >&3
  read -r _ status _ <&3 && [[ $status == 200 ]]
)

host=${PREDICTD_HOST:-127.0.0.1}
case $host in
  0.0.0.0) host=127.0.0.1 ;;
  ::) host=::1 ;;
esac
is_ready "$host" "${PREDICTD_METRICS_PORT:-8002}" || is_ready "$host" "${PREDICTD_HTTP_PORT:-8000}" ||
  exit 1
