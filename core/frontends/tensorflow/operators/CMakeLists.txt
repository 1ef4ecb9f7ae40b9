predictd_library(predictd_tensorflow_operators
  SOURCES
    blocks.cc boxes.cc elementwise.cc families.cc images.cc indexing.cc layers.cc products.cc
    reductions.cc rows.cc shapes.cc signal.cc slicing.cc windows.cc
  PUBLIC predictd_flow
  PRIVATE absl::flat_hash_map)
