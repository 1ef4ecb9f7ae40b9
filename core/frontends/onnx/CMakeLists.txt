find_package(PkgConfig REQUIRED)
pkg_check_modules(protobuf_wire REQUIRED IMPORTED_TARGET GLOBAL protobuf)

add_subdirectory(operators)

predictd_library(predictd_onnx
  SOURCES
    control_flow.cc document.cc meaning.cc onnx.cc open_file.cc order.cc outline.cc random.cc
    sequence.cc tensors.cc translate.cc wire.cc
  PUBLIC predictd_graph
  PRIVATE predictd_flow predictd_onnx_operators absl::flat_hash_set absl::strings
          PkgConfig::protobuf_wire)
