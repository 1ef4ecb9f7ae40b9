# shellcheck shell=bash
# Installs Debian packages and the tests' Python environment. Sourced by ./dev, which sets these:
: "${root:?}" "${build:?}"

declare -A package_groups=(
  [serve]="g++ cmake ninja-build ccache mold pkg-config libabsl-dev libarchive-dev libboost1.81-dev
    libcli11-dev libdnnl-dev libexif-dev libgrpc++-dev libhwy-dev libjpeg-dev libpng-dev
    libprotobuf-dev libsimdjson-dev libspdlog-dev libssl-dev
    nlohmann-json3-dev prometheus-cpp-dev protobuf-compiler protobuf-compiler-grpc zlib1g-dev"
  [test]="libgmock-dev libgtest-dev openssl chromium fonts-liberation2 graphviz"
  # For tests/deploy. HAProxy needs the two libraries, and is only unpacked.
  [deploy]="bubblewrap curl dpkg-dev file fish git zsh liblua5.3-0 libopentracing-c-wrapper0"
  [package]="dpkg-dev file"
  # The Dockerfile's builder, and what stands in for Docker and for bare machines.
  [image]="python3-pip"
  [roots]="bubblewrap buildah ccache curl debootstrap git"
  # MXNet's wheel needs the two libraries and does not bring them.
  [python]="python3-venv libgomp1 libquadmath0"
  # GluonCV imports OpenCV, which needs these.
  [zoo]="libgl1 libglib2.0-0"
  [bundle]="binutils xz-utils"
  [sanitize]="clang-22 libclang-rt-22-dev libomp-22-dev llvm-22"
  [lint]="clang-format-19 clang-tidy-22 libomp-22-dev git shellcheck"
)

# install_packages GROUP...
install_packages() {
  local group package missing=()
  if ! command -v dpkg-query >/dev/null; then
    echo "dev: this is not Debian, so nothing is installed; tools/install.sh lists what is needed" >&2
    return
  fi
  for group in "$@"; do
    for package in ${package_groups[$group]}; do
      if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
        missing+=("$package")
      fi
    done
  done
  if ((${#missing[@]} == 0)); then return; fi

  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  if ((EUID != 0)); then as_root=(sudo "${as_root[@]}"); fi
  echo "dev: installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# unpack_package NAME PROGRAM: into build/NAME, since installing it would start a system service.
unpack_package() {
  local name=$1 folder=$build/$1
  if [[ -x $folder/$2 ]] || ! command -v dpkg-deb >/dev/null; then return; fi
  echo "dev: unpacking $name into build/$name" >&2
  mkdir -p "$folder"
  (
    cd "$folder" || exit
    if ! apt-get download -qq "$name" 2>/dev/null; then
      if ((EUID == 0)); then apt-get update -qq; else sudo apt-get update -qq; fi
      apt-get download -qq "$name"
    fi
    dpkg-deb --extract "$name"_*.deb .
    rm "$name"_*.deb
  )
}

# Debian does not package it. Without micromamba, the tests that use it skip.
install_grpcurl() {
  local folder=$build/grpcurl
  if [[ -x $folder/bin/grpcurl ]] || ! command -v micromamba >/dev/null; then return; fi
  echo "dev: installing grpcurl into build/grpcurl" >&2
  micromamba create --quiet -y -p "$folder" -c conda-forge grpcurl
}

# Likewise.
install_cluster_tools() {
  local folder=$build/cluster-tools
  if [[ -x $folder/bin/helm ]] || ! command -v micromamba >/dev/null; then return; fi
  echo "dev: installing Helm and Compose into build/cluster-tools" >&2
  micromamba create --quiet -y -p "$folder" -c conda-forge kubernetes-helm=4 docker-compose=5
}

# From conda-forge, since the wheel on PyPI brings gigabytes of CUDA with it.
install_torch() {
  local folder=$build/torch
  if [[ -x $folder/bin/python ]]; then return; fi
  if ! command -v micromamba >/dev/null; then
    echo "dev: installing PyTorch needs micromamba" >&2
    exit 1
  fi
  echo "dev: installing PyTorch into build/torch" >&2
  micromamba create --quiet -y -p "$folder" -c conda-forge python=3.11 pytorch-cpu=2.10 \
    torchvision=0.26 onnx=1.21 onnxscript=0.5 'libblas=*=*openblas'
}

# install_python_environment FOLDER REQUIREMENTS_FILE...
install_python_environment() {
  local folder=$1
  shift
  install_packages python
  if cat "$@" | cmp -s - "$folder/requirements.txt"; then return; fi
  echo "dev: installing Python packages into ${folder#"$root"/}" >&2
  # Debian's own Python: MXNet needs a NumPy too old for versions after 3.11.
  /usr/bin/python3 -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet "${@/#/--requirement=}"
  cat "$@" >"$folder/requirements.txt"
}

install_onnx() {
  install_python_environment "$build/onnx-venv" "$root/tests/onnx_conformance/requirements.txt"
}

install_tensorflow() {
  install_python_environment "$build/frameworks-venv" "$root/tests/tensorflow_conformance/requirements.txt"
}

install_python_packages() { install_python_environment "$build/venv" "$root/tests/requirements.txt"; }
