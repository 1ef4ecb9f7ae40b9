# Parsing the standard library and Abseil is most of the cost of a small file, so it is done once.
# clang-tidy reads the sources without these headers, and so finds an include that is missing.

# GCC reads the text instead where a source's flags differ from those of the precompiled header.
# Clang fails there, so such a source sets SKIP_PRECOMPILE_HEADERS.
set(CMAKE_PCH_WARN_INVALID OFF)
# As flags for all, since CMake would give programs and libraries different ones.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fPIC> $<$<COMPILE_LANGUAGE:CXX>:-pthread>)

# predictd_precompile(NAME [HEADERS...]): the common headers and HEADERS, compiled with NAME's flags.
function(predictd_precompile name)
  set(empty ${PROJECT_BINARY_DIR}/generated/empty.cc)
  file(CONFIGURE OUTPUT ${empty} CONTENT "")
  add_library(${name} OBJECT ${empty})
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <chrono> <cmath> <condition_variable> <deque> <functional> <future> <map>
    <memory> <mutex> <numeric> <optional> <ranges> <set> <span> <string> <thread> <variant> <vector>
    <absl/container/flat_hash_map.h> <absl/container/inlined_vector.h> <absl/hash/hash.h>
    <absl/status/statusor.h> <absl/strings/str_cat.h> ${ARGN})
endfunction()

predictd_precompile(predictd_headers)

# For every target that has not chosen other headers.
function(_predictd_reuse_common_headers)
  get_property(targets GLOBAL PROPERTY PREDICTD_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(chosen ${target} PRECOMPILE_HEADERS_REUSE_FROM)
    if(NOT chosen)
      target_precompile_headers(${target} REUSE_FROM predictd_headers)
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL _predictd_reuse_common_headers)
