# Fails the configuration if a target includes from a folder whose library it does not link, or if a
# third-party header strays from the folder that wraps it. Links cannot form cycles here, so includes
# point one way.

# Pairs: the start of a header's path, and the only folders that may include it.
set(_confined_headers
  "cud(a|nn)|cublas" "core/backends/cuda|core/backends/gpu/kernels|tests/"
  "oneapi/|hwy/|omp\\.h" "core/backends/cpu|tests/"
  "grpc" "protos|client|server/grpc|tests/"
  "google/protobuf" "core/frontends/onnx/wire|protos|client|server/(grpc|http|protocol|repository)|tests/"
  "openssl/" "server/security|tests/"
  "boost/" "server/http|tests/")

# Sets `result` to the folders of `target` and of all that it links, directly or not.
function(_predictd_visible_folders target result)
  get_property(ours GLOBAL PROPERTY PREDICTD_TARGETS)
  set(pending ${target})
  set(seen "")
  set(folders protos)
  while(pending)
    list(POP_BACK pending current)
    if(current IN_LIST seen OR NOT current IN_LIST ours)
      continue()
    endif()
    list(APPEND seen ${current})
    get_target_property(base ${current} SOURCE_DIR)
    get_target_property(sources ${current} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${base} NORMALIZE)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      cmake_path(GET source PARENT_PATH folder)
      list(APPEND folders ${folder})
    endforeach()
    get_target_property(links ${current} LINK_LIBRARIES)
    list(APPEND pending ${links})
  endwhile()
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

function(_predictd_check_includes file visible_folders)
  file(STRINGS ${file} includes REGEX "^#include ")
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  foreach(include IN LISTS includes)
    if(include MATCHES "\"((core|server|client)(/.*)?)/[^/]*\"")
      if(NOT CMAKE_MATCH_1 IN_LIST visible_folders)
        message(SEND_ERROR "${file} includes from ${CMAKE_MATCH_1}, which its target does not link")
      endif()
    endif()
    set(rules ${_confined_headers})
    while(rules)
      list(POP_FRONT rules header homes)
      if(include MATCHES "[<\"](${header})" AND NOT file MATCHES "^(${homes})")
        message(SEND_ERROR "${file} has `${include}`, which belongs in ${homes}")
      endif()
    endwhile()
  endforeach()
endfunction()

function(_predictd_check_layering)
  get_property(targets GLOBAL PROPERTY PREDICTD_TARGETS)
  foreach(target IN LISTS targets)
    _predictd_visible_folders(${target} folders)
    get_target_property(base ${target} SOURCE_DIR)
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${base} NORMALIZE)
      string(REGEX REPLACE "\\.cc$" ".h" header ${source})
      foreach(file ${source} ${header})
        cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${file} is_generated)
        if(EXISTS ${file} AND NOT is_generated)
          _predictd_check_includes(${file} "${folders}")
        endif()
      endforeach()
    endforeach()
  endforeach()
endfunction()

_predictd_check_layering()
