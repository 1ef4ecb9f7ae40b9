predictd_library(predictd_describe
  SOURCES graphviz.cc plot.cc profile.cc table.cc trace.cc
  PUBLIC predictd_runtime)
