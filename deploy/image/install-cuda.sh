#!/usr/bin/env bash
# usage: install-cuda.sh FOLDER
#
# Lays NVIDIA's wheels out as the toolkit that nvcc and CMake expect.
set -euo pipefail
toolkit=$1
wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT

python3 -m pip install --quiet --no-cache-dir --no-deps --target "$wheels" \
  --requirement "$(dirname "$0")/cuda-requirements.txt"
mv "$wheels/nvidia/cu13" "$toolkit"
mv "$wheels"/nvidia/cudnn/include/*.h "$toolkit/include"
mv "$wheels"/nvidia/cudnn/lib/*.so.* "$toolkit/lib"
ln -s lib "$toolkit/lib64"
for library in "$toolkit"/lib/*.so.*; do ln -sf "${library##*/}" "${library%.so.*}.so"; done

mkdir "$toolkit/licences"
for wheel in "$wheels"/*.dist-info; do
  find "$wheel" -iname 'license*' -type f \
    -exec cp {} "$toolkit/licences/$(basename "$wheel" .dist-info)" \;
done
