predictd_library(predictd_graph
  SOURCES builder.cc catalogue.cc control.cc formulas.cc graph.cc signature.cc spatial.cc
  PUBLIC predictd_ops)
