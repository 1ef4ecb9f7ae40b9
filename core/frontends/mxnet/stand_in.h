// Weights without values, with which a network is lowered only for its shapes. They count as
// constants, so the graph is the one that the real weights give.
#pragma once

#include "core/graph/builder.h"

namespace predictd::mxnet {

// In place of an input's number.
inline constexpr int kStandInIndex = -1;
inline constexpr int kShapelessIndex = -2;

inline Value StandIn(GraphBuilder& builder, const TensorType& type, int index = kStandInIndex) {
  if (absl::Status valid = Validate(type.shape); !valid.ok()) return builder.Fail(std::move(valid));
  return builder.Adopt({.op = ops::Input{index, type},
                        .type = type,
                        .origin = builder.origin(),
                        .constant_key = Fingerprint()},
                       {});
}

// It looks like a scalar until its first consumer asks `Call::Shaped` for a shape.
inline Value ShapelessStandIn(GraphBuilder& builder, DType dtype) {
  return StandIn(builder, {dtype, {}}, kShapelessIndex);
}

inline bool IsShapeless(Value value) {
  const auto* input = value.node().As<ops::Input>();
  return input != nullptr && input->index == kShapelessIndex;
}

}  // namespace predictd::mxnet
