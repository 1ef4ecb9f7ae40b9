# Sets PREDICTD_HAS_CUDA, and enables the language, if the CUDA module can be built.
set(PREDICTD_HAS_CUDA OFF)
if(NOT PREDICTD_CUDA)
  return()
endif()

# CMake 3.25.1 fails on a toolkit without nvToolsExt, which CUDA 13 dropped, if a project asks for 3.25.
set(_minimum ${CMAKE_MINIMUM_REQUIRED_VERSION})
set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
find_package(CUDAToolkit 13 QUIET)
set(CMAKE_MINIMUM_REQUIRED_VERSION ${_minimum})
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublasLt
   OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(NOTICE "Building for the CPU alone: the GPU needs CUDA 13 with cuBLAS, and cuDNN 9")
  return()
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
# The oldest that CUDA 13 takes. The driver compiles it for a newer GPU when the module first loads.
set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "The GPUs for which kernels are compiled")
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
# CMake knows nvcc's flag for C++20 only from 3.25.2 on.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(PREDICTD_HAS_CUDA ON)
