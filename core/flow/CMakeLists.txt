predictd_library(predictd_flow
  SOURCES call.cc operator.cc sized.cc
  PUBLIC predictd_graph absl::flat_hash_map
  PRIVATE predictd_cpu predictd_runtime absl::strings)
