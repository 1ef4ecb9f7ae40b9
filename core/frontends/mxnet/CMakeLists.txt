find_package(LibArchive REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

predictd_library(predictd_mxnet
  SOURCES
    archive.cc companions.cc gate_arrays.cc open_ranges.cc
    attributes.cc checkpoint.cc file_kinds.cc hints.cc metadata.cc network.cc npz.cc operator.cc
    params.cc refusals.cc segment.cc sparse.cc subgraph.cc symbol.cc tensor_names.cc
    training_heads.cc weights.cc
    direct_call.cc survey.cc
    outline.cc sketch.cc summaries.cc
    operators/activations.cc
    operators/attention.cc
    operators/binary.cc
    operators/box_formulas.cc
    operators/boxes.cc
    operators/contractions.cc
    operators/control_flow.cc
    operators/creation.cc
    operators/families.cc
    operators/geometry.cc
    operators/images.cc
    operators/indexing.cc
    operators/joining.cc
    operators/linalg.cc
    operators/losses.cc
    operators/multibox.cc
    operators/normalization.cc
    operators/opencv_resize.cc
    operators/patches.cc
    operators/products.cc
    operators/proposals.cc
    operators/rearranging.cc
    operators/recurrent.cc
    operators/reductions.cc
    operators/regions.cc
    operators/reshape_codes.cc
    operators/resizing.cc
    operators/sampling.cc
    operators/sequences.cc
    operators/shapes.cc
    operators/slicing.cc
    operators/sorting.cc
    operators/unary.cc
    operators/windows.cc
  PUBLIC predictd_graph absl::flat_hash_map
  PRIVATE LibArchive::LibArchive nlohmann_json::nlohmann_json ZLIB::ZLIB)
