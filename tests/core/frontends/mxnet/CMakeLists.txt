find_package(LibArchive REQUIRED)

predictd_test(mxnet_test
  SOURCES
    checkpoint_test.cc files.cc operators_test.cc params_test.cc subgraph_test.cc symbol_test.cc
  PRIVATE predictd_mxnet predictd_passes LibArchive::LibArchive)

predictd_program(list_refusals SOURCES list_refusals.cc PRIVATE predictd_mxnet)
set_target_properties(list_refusals PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
