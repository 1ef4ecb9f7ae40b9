find_package(nlohmann_json REQUIRED)

predictd_library(predictd_fuzz_targets
  SOURCES archives.cc arrays.cc config.cc grpc.cc models.cc rest.cc scratch.cc stage.cc targets.cc
  PRIVATE predictd_cpu predictd_daemon predictd_test_support nlohmann_json::nlohmann_json)
target_compile_options(predictd_fuzz_targets PRIVATE -O0)
target_precompile_headers(predictd_fuzz_targets REUSE_FROM predictd_test_headers)

predictd_test(fuzz_replay_test
  SOURCES replay_test.cc
  PRIVATE predictd_fuzz_targets)

# Every build compiles it, so that the linter sees it. Only one has libFuzzer.
predictd_library(predictd_fuzzer
  SOURCES main.cc mutator.cc parts.cc
  PUBLIC predictd_fuzz_targets predictd_base)

if(PREDICTD_SANITIZE STREQUAL "address")
  add_executable(fuzzer ${PROJECT_BINARY_DIR}/generated/empty.cc)
  target_link_libraries(fuzzer PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,predictd_fuzzer>)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endif()
