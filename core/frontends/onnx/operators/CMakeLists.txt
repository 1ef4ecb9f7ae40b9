predictd_library(predictd_onnx_operators
  SOURCES
    activations.cc
    attention.cc
    common.cc
    convolutions.cc
    detection.cc
    elementwise.cc
    families.cc
    indexing.cc
    normalization.cc
    pooling.cc
    products.cc
    quantization.cc
    recurrent.cc
    reductions.cc
    resizing.cc
    sampling.cc
    shapes.cc
    signal.cc
    slicing.cc
    windows.cc
  PUBLIC predictd_flow
  PRIVATE absl::strings)
