predictd_library(predictd_onnx_operators
  SOURCES families.cc
  PUBLIC predictd_flow)
