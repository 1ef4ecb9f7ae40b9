predictd_library(predictd_operators
  SOURCES call.cc reference.cc
  PUBLIC predictd_runtime
  PRIVATE predictd_frontends predictd_mxnet)
