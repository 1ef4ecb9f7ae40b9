predictd_library(predictd_graph
  SOURCES
    arrays.cc builder.cc catalogue.cc contractions.cc control.cc elimination.cc formulas.cc fourier.cc
    graph.cc indexing.cc signature.cc spatial.cc table_budget.cc
  PUBLIC predictd_ops
  PRIVATE absl::strings)
