add_subdirectory(c_api)
add_subdirectory(frontends)

predictd_library(predictd_engine_test_support
  SOURCES backends/gpu/rows.cc backends/op_rows.cc support/random_network.cc
    support/reference.cc support/reference_layers.cc support/sketch.cc
  PUBLIC predictd_runtime predictd_test_support)
target_compile_options(predictd_engine_test_support PRIVATE -O1)

predictd_test(engine_test
  SOURCES
    backends/cpu/device_test.cc backends/cpu/kernels_test.cc backends/cpu/products_test.cc
    backends/cpu/sharing_test.cc
    backends/gpu/answers_test.cc backends/gpu/passes_test.cc backends/gpu/running_test.cc
    flow/script_test.cc runtime/cross_check_test.cc
    graph/builder_test.cc ops/math_test.cc ops/refusals_test.cc
    passes/gradient_rows.cc passes/gradient_test.cc runtime/gradients_test.cc
    passes/passes_test.cc passes/rows_test.cc runtime/control_test.cc
    runtime/memory_plan_test.cc
    runtime/plan_cache_test.cc runtime/predictor_test.cc runtime/properties_test.cc
    tensor/tensor_test.cc
  PRIVATE predictd_cpu predictd_engine_test_support predictd_flow predictd_mxnet predictd_passes
    predictd_simulated_gpu hwy::hwy)
set_source_files_properties(backends/cpu/device_test.cc PROPERTIES
  COMPILE_OPTIONS -fopenmp SKIP_PRECOMPILE_HEADERS ON)

# oneDNN's layouts and kernels differ with the instruction set, so try the older ones too.
foreach(isa AVX2 SSE41)
  add_test(NAME Cpu.${isa} COMMAND engine_test --gtest_filter=Cpu*)
  set_tests_properties(Cpu.${isa} PROPERTIES ENVIRONMENT DNNL_MAX_CPU_ISA=${isa})
endforeach()

predictd_test(gpu_kernels_test
  SOURCES backends/gpu/kernels_test.cc ../support/host_kernels.cc
  PRIVATE predictd_cpu predictd_engine_test_support predictd_gpu)
# The kernels are instrumented in every build, since a GPU would hide their stray reads.
if(NOT PREDICTD_SANITIZE)
  set(sanitizers -fsanitize=address,alignment,bounds -fno-sanitize-recover=all)
  set_source_files_properties(../support/host_kernels.cc PROPERTIES
    COMPILE_OPTIONS "${sanitizers}" SKIP_PRECOMPILE_HEADERS ON)
  target_link_options(gpu_kernels_test PRIVATE ${sanitizers})
endif()

if(PREDICTD_HAS_CUDA)
  predictd_test(cuda_test
    SOURCES backends/cuda/descriptions_test.cc
    PRIVATE predictd_cuda_descriptions predictd_gpu)
endif()
