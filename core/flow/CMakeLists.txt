predictd_library(predictd_flow
  SOURCES
    call.cc datum.cc folding.cc machine.cc operator.cc piece.cc route.cc script_builder.cc
    segment.cc sized.cc trace.cc
  PUBLIC predictd_graph absl::flat_hash_map
  PRIVATE predictd_cpu predictd_runtime absl::strings)
