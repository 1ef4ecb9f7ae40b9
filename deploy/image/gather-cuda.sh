#!/usr/bin/env bash
# usage: gather-cuda.sh TOOLKIT OUT
#
# Adds to OUT/root only those of NVIDIA's libraries that the CUDA module loads.
set -euo pipefail
toolkit=$1 root=$2/root

if [[ ! -f $root/usr/local/lib/libpredictd_cuda.so ]]; then
  echo "the CUDA module was not built" >&2
  exit 1
fi
# It links the first three. cuDNN's graph API opens the rest, and none of its legacy libraries.
for name in cudart cublasLt cudnn cudnn_graph cudnn_heuristic cudnn_engines_precompiled \
  cudnn_engines_runtime_compiled nvrtc nvrtc-builtins; do
  cp "$toolkit/lib/lib$name".so.* "$root/usr/local/lib"
  # cuDNN also asks for some by this name.
  cp --no-dereference "$toolkit/lib/lib$name.so" "$root/usr/local/lib"
done
cp --recursive "$toolkit/licences" "$root/usr/share/doc/nvidia"
