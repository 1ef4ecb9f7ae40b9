add_subdirectory(mxnet)
add_subdirectory(onnx)
add_subdirectory(tensorflow)

predictd_library(predictd_frontends
  SOURCES
    load.cc load_mxnet.cc locate.cc locate_graphs.cc locate_mxnet.cc side_files.cc truncation.cc
    unpack_mxnet.cc
  PUBLIC predictd_graph
  PRIVATE predictd_mxnet predictd_onnx predictd_tensorflow)
