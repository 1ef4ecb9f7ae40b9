find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# oneDNN's own CMake package asks for OpenCL's headers, which a CPU build has no use for.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

predictd_library(predictd_cpu
  SOURCES
    blocks.cc boxes.cc compile_steps.cc constants.cc conv.cc cpu_device.cc elementwise.cc
    executable.cc fences.cc gather.cc interruption.cc kernel.cc line_math.cc matmul.cc movement.cc
    normalize.cc onednn.cc optimize.cc pool.cc pool_loops.cc process.cc recurrence.cc reduce.cc
    run_steps.cc sampling.cc sort.cc strided.cc team.cc threads.cc vector_math.cc widened.cc
    workload.cc
    products/attention.cc products/conv_geometry.cc products/dense.cc products/depthwise.cc
    products/depthwise_loops.cc products/direct_conv.cc products/multiply.cc products/panels.cc
    products/winograd.cc products/winograd_transforms.cc products/work_split.cc
  PUBLIC predictd_runtime
  PRIVATE predictd_passes hwy::hwy OpenMP::OpenMP_CXX ${DNNL_LIBRARY})
target_include_directories(predictd_cpu SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
# SSE4, AVX2 and AVX-512 serve every x86 processor that a server has, and NEON every Arm one. The
# kernels keep vectors in arrays, which SVE's cannot be.
target_compile_definitions(predictd_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

predictd_precompile(predictd_cpu_headers)
target_link_libraries(predictd_cpu_headers PRIVATE OpenMP::OpenMP_CXX)
target_precompile_headers(predictd_cpu REUSE_FROM predictd_cpu_headers)
