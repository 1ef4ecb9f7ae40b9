predictd_program(engine_bench
  SOURCES engine_bench.cc
  PRIVATE predictd_cpu predictd_frontends predictd_gpu absl::str_format)
set_target_properties(engine_bench PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
