predictd_program(echo_server
  SOURCES echo_server.cc
  PRIVATE predictd_protos)

predictd_program(load_generator
  SOURCES grpc_client.cc http_client.cc load_generator.cc
  PRIVATE predictd_base predictd_ctl)

set_target_properties(echo_server load_generator PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_library(copy_counter MODULE copy_counter.cc)
target_compile_options(copy_counter PRIVATE -fno-builtin -U_FORTIFY_SOURCE)
set_target_properties(copy_counter PROPERTIES
  CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
