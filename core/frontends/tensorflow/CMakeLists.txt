find_package(PkgConfig REQUIRED)
pkg_check_modules(protobuf_runtime REQUIRED IMPORTED_TARGET GLOBAL protobuf)
find_package(simdjson REQUIRED)
find_program(PROTOC protoc REQUIRED)

add_subdirectory(operators)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(stem ${generated}/core/frontends/tensorflow/graph)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${stem}.pb.cc ${stem}.pb.h
  COMMAND ${PROTOC} --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/graph.proto
  DEPENDS graph.proto
  VERBATIM)
# Generated code is not ours to fix, and full optimisation only slows its build.
set_source_files_properties(${stem}.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-O1")

predictd_library(predictd_tensorflow
  SOURCES
    builtins.cc endpoints.cc entries.cc foreign_files.cc frames.cc graph_def.cc load.cc nodes.cc
    outline.cc random.cc read_graph_def.cc read_tfjs.cc schedule.cc shards.cc tensor_arrays.cc
    tensor_lists.cc tensorflow.cc translate.cc wiring.cc write_order.cc writer.cc ${stem}.pb.cc
  PUBLIC predictd_graph
  PRIVATE predictd_flow predictd_tensorflow_operators absl::strings PkgConfig::protobuf_runtime
          simdjson::simdjson)
target_include_directories(predictd_tensorflow SYSTEM PRIVATE ${generated})
