#!/usr/bin/env bash
# Adds the folder `root`, which lies beside this file, to the system. What the base has, it keeps.
set -euo pipefail

tar --create --directory "$(dirname "$0")/root" . |
  tar --extract --directory / --skip-old-files --keep-directory-symlink
for record in /var/lib/dpkg/status.d/*; do
  if grep -qxF "Package: ${record##*/}" /var/lib/dpkg/status; then rm "$record"; fi
done
ldconfig
