#!/usr/bin/env bash
# usage: build.sh OUT PRESET [CMAKE FLAGS]
#
# Builds the programs, and leaves in OUT/root what an image needs beyond its base. Installing the
# libraries' packages instead would bring tens of megabytes that are never loaded.
set -euo pipefail
out=$1 preset=$2
shift 2
here=$(dirname "$0")
root=$out/root

cmake --preset "$preset" -B build --log-level=WARNING "$@"
cmake --build build --target predictd predictctl --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
for component in programs cuda; do
  DESTDIR=$root cmake --install build --prefix /usr/local --component "$component" --strip
done
install "$here/healthcheck.sh" "$root/usr/local/bin/predictd-healthcheck"
install "$here/unpack.sh" "$out/unpack.sh"

# Each library goes under the name that loads it, with its licence and a record for scanners.
mkdir -p "$root/var/lib/dpkg/status.d"
ldd "$root"/usr/local/bin/predict{d,ctl} | awk '$2 == "=>" { print $3 }' | sort -u |
  while read -r library; do
    file=$(realpath "$library")
    install -D --mode=644 "$file" "$root$(realpath "$(dirname "$library")")/${library##*/}"
    # dpkg knows some under /lib, which is a link to /usr/lib.
    package=$(dpkg-query --search "*${file#/usr}" | cut -d: -f1)
    dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
    install -D --mode=644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
  done
