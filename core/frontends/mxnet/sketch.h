// Lowers a network for its shapes alone: see `Outline::sketch`.
#pragma once

#include <memory>
#include <vector>

#include "core/frontends/mxnet/tensor_names.h"
#include "core/graph/program.h"

namespace predictd::mxnet {

struct SketchedVariable {
  bool is_weight = false;
  DType dtype = DType::kFloat32;
  PartialShape
      shape;  // Of a weight. Unless it is complete, the weight's first consumer decides it.
};

std::unique_ptr<const Segment> MakeSketch(Network network, std::vector<SketchedVariable> variables,
                                          std::vector<DType> dtypes, TensorNames names);

}  // namespace predictd::mxnet
