# What outside programs link, under the same names whether predictd is installed or built with them.
predictd_library(predictd_engine
  SOURCES predictd/engine.cc
  PUBLIC predictd_cpu predictd_gpu predictd_runtime
  PRIVATE predictd_frontends)

add_library(predictd_client_api INTERFACE)
target_link_libraries(predictd_client_api INTERFACE predictd_client)

include(${PROJECT_SOURCE_DIR}/cmake/public_headers.cmake)
predictd_stage_headers(${PROJECT_BINARY_DIR}/include)

function(_predictd_publish target name)
  add_library(predictd::${name} ALIAS ${target})
  set_property(TARGET ${target} PROPERTY EXPORT_NAME ${name})
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(${target} INTERFACE ${PROJECT_BINARY_DIR}/include)
endfunction()
_predictd_publish(predictd_engine engine)
_predictd_publish(predictd_client_api client)
