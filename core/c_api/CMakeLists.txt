add_library(mxnet_predict SHARED
  arguments.cc array_list.cc boundary.cc c_predict_api.cc devices.cc executor.cc loader.cc
  monitor.cc)
_predictd_configure(mxnet_predict)
target_include_directories(mxnet_predict PUBLIC include)
target_link_libraries(mxnet_predict PRIVATE predictd_cpu predictd_gpu predictd_mxnet absl::cleanup)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(mxnet_predict PROPERTIES LINK_DEPENDS ${exports})
# OpenMP's threads outlive every handle, so `dlclose` must not unmap the code that they wait in.
target_link_options(mxnet_predict PRIVATE
  LINKER:--version-script=${exports},--as-needed,-z,nodelete)
# A sanitizer's symbols come from the program.
if(NOT PREDICTD_SANITIZE)
  target_link_options(mxnet_predict PRIVATE LINKER:--no-undefined)
endif()
