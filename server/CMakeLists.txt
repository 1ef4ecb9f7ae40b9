find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)

predictd_library(predictd_log
  SOURCES log.cc
  PUBLIC predictd_base
  PRIVATE spdlog::spdlog)

add_subdirectory(metrics)
add_subdirectory(scheduler)
add_subdirectory(repository)
add_subdirectory(security)
add_subdirectory(protocol)

# What the daemon does for a client, whichever protocol the client speaks.
predictd_library(predictd_service
  SOURCES calls.cc service.cc
  PUBLIC predictd_protocol)

add_subdirectory(introspection)
add_subdirectory(grpc)
add_subdirectory(http)

predictd_library(predictd_daemon
  SOURCES
    daemon.cc devices.cc flag_set.cc flags.cc protocol_flags.cc repository_flags.cc
    scheduler_flags.cc serve.cc
  PUBLIC predictd_gpu predictd_grpc predictd_http
  PRIVATE predictd_cpu predictd_introspection predictd_log CLI11::CLI11)

predictd_program(predictd
  SOURCES main.cc
  PRIVATE predictd_cpu predictd_daemon predictd_log)

set_property(SOURCE calls.cc flags.cc APPEND PROPERTY
  COMPILE_DEFINITIONS PREDICTD_VERSION="${PROJECT_VERSION}")
# Parsing flags happens once, and optimising CLI11 is most of this file's build time.
set_source_files_properties(flag_set.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
