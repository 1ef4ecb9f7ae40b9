find_package(Boost 1.81 REQUIRED CONFIG)
find_package(simdjson REQUIRED)

predictd_library(predictd_http
  SOURCES
    infer_exchange.cc json_elements.cc json_messages.cc json_request.cc json_text.cc message.cc
    routes.cc server.cc socket.cc status_data.cc status_page.cc
  PUBLIC predictd_service
  PRIVATE predictd_describe predictd_log absl::str_format Boost::headers OpenSSL::SSL simdjson::simdjson)

# The status page's files are compiled in.
foreach(kind html css js)
  file(READ status_page/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS status_page/page.${kind})
endforeach()
configure_file(status_page/files.h.in status_page_files.h @ONLY)
set_property(SOURCE status_page.cc APPEND PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
set_property(SOURCE status_data.cc APPEND PROPERTY
  COMPILE_DEFINITIONS PREDICTD_VERSION="${PROJECT_VERSION}")
