predictd_library(predictd_passes
  SOURCES block_channels.cc fuse_chains.cc fuse_epilogues.cc lower_precision.cc
    recognise.cc rewrite.cc rows.cc simplify.cc sink_transposes.cc skip_unread_pixels.cc
    gradient/arrays.cc gradient/control.cc gradient/elementwise.cc gradient/gradient.cc
    gradient/layers.cc gradient/recurrence.cc
  PUBLIC predictd_graph absl::function_ref
  PRIVATE absl::flat_hash_map)
