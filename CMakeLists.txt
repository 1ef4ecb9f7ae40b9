cmake_minimum_required(VERSION 3.25)
project(predictd VERSION 0.1.0 LANGUAGES C CXX)

option(PREDICTD_TESTS "Build the tests and benchmarks" OFF)
option(PREDICTD_CUDA "Build the CUDA module, if nvcc and cuDNN are found" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Where the programs and the C library look for the CUDA module.
set(CMAKE_BUILD_RPATH $ORIGIN/../lib ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
# The engine can be linked into a shared library.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(PROJECT_IS_TOP_LEVEL)
  # So that the install rules see what each folder links.
  set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ON)
else()
  # A project that embeds this one builds only what it links.
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)
endif()

# With no build type CMake does not optimise, and the engine would be many times slower.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set_property(CACHE CMAKE_BUILD_TYPE PROPERTY VALUE Release)
  else()
    # For this folder's targets only, and first, so that the user's own flags win.
    string(PREPEND CMAKE_CXX_FLAGS "-O2 -DNDEBUG ")
  endif()
endif()

find_package(absl REQUIRED)
find_package(Threads REQUIRED)

include(cmake/cuda.cmake)
include(cmake/sanitizers.cmake)
include(cmake/precompiled.cmake)
include(cmake/targets.cmake)

add_subdirectory(core)
add_subdirectory(protos)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(api)

if(PREDICTD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/layering.cmake)
  include(cmake/install.cmake)
endif()
