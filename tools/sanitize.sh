# shellcheck shell=bash
# Builds and tests under the sanitizers. Sourced by ./dev, which sets these:
: "${root:?}" "${build:?}" "${python:?}"

# compile_sanitized PRESET [TARGET...]
compile_sanitized() {
  local folder=$build/$1
  install_packages serve test sanitize
  if [[ ! -f $folder/build.ninja || $root/CMakePresets.json -nt $folder/build.ninja ]]; then
    (cd "$root" && cmake --preset "$1" --log-level=WARNING)
  fi
  ninja -C "$folder" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "${@:2}"
}

# with_reports PRESET COMMAND...: also fails if any process made a report, even one that the test
# expected to fail, or killed.
with_reports() {
  local reports=$build/$1/reports status=0
  rm -rf "$reports"
  mkdir -p "$reports"
  PREDICTD_BUILD_DIR=$build/$1 \
    ASAN_OPTIONS="log_path=$reports/address:allocator_may_return_null=1" \
    LSAN_OPTIONS="suppressions=$root/tests/support/leaks.supp:print_suppressions=0" \
    UBSAN_OPTIONS="log_path=$reports/undefined:print_stacktrace=1" \
    TSAN_OPTIONS="log_path=$reports/thread:allocator_may_return_null=1:ignore_noninstrumented_modules=1" \
    "${@:2}" || status=$?
  # Some tests ask for too much memory on purpose.
  if grep -rhv -e '^$' -e 'Sanitizer failed to allocate' "$reports" >&2; then
    echo "dev: the sanitizers' reports are in ${reports#"$root"/}" >&2
    return 1
  fi
  return "$status"
}

sanitize_unit() {
  compile_sanitized asan
  with_reports asan ctest --test-dir "$build/asan" --output-on-failure --parallel "$(nproc)" "$@"
}

sanitize_threads() {
  local programs=$build/tsan/tests/bin
  compile_sanitized tsan engine_test c_api_test server_test
  # Archer tells ThreadSanitizer how OpenMP orders its threads.
  local -x OMP_TOOL_LIBRARIES
  OMP_TOOL_LIBRARIES=$(llvm-config-22 --libdir)/libarcher.so
  # The simulated GPU's arithmetic is slow, and has one thread.
  with_reports tsan "$programs/engine_test" --gtest_brief \
    --gtest_filter='-*GpuOp.*:*GpuPrecision.*:GpuAnswers.*:GpuPasses*' "$@"
  with_reports tsan "$programs/c_api_test" --gtest_brief "$@"
  with_reports tsan "$programs/server_test" --gtest_brief "$@"
}

sanitize_e2e() {
  install_test_tools
  compile_sanitized asan
  with_reports asan run_e2e_tests "$@"
}

sanitize_onnx() {
  compile_sanitized asan
  with_reports asan run_onnx_tests "$@"
}

sanitize() {
  case ${1:-all} in
    unit | threads | e2e | onnx) "sanitize_$1" "${@:2}" ;;
    all) for part in unit threads e2e onnx; do "sanitize_$part"; done ;;
    *)
      usage >&2
      exit 2
      ;;
  esac
}

fuzz() {
  compile_sanitized asan fuzzer
  install_python_packages
  install_onnx
  install_tensorflow
  PREDICTD_BUILD_DIR=$build/asan PYTHONPATH=$root/tests exec "$python" -m fuzz "$@"
}
