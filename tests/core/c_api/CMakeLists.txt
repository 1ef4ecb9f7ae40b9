find_package(OpenMP REQUIRED COMPONENTS CXX)

predictd_test(c_api_test
  SOURCES ../frontends/mxnet/files.cc calls.cc handles_test.cc misuse_test.cc
  PRIVATE mxnet_predict predictd_mxnet OpenMP::OpenMP_CXX)
set_target_properties(c_api_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON) # They lack -fopenmp.
