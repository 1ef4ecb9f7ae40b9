predictd_library(predictd_describe
  SOURCES graphviz.cc plot.cc profile.cc structure.cc table.cc trace.cc
  PUBLIC predictd_runtime)
