// The gradient rules, one for each core op that has one. They are formulas over core ops.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/graph/formulas.h"

namespace predictd::gradient {

// Nothing stands for zeros.
using Partial = std::optional<Value>;

// A gradient for each input, as far as the list goes. Each has its input's dtype, and a shape to
// which the input broadcasts: the caller sums the rest away. Those that nothing needs are dropped
// with the other dead nodes.
using Partials = std::vector<Partial>;

// A node whose result is a float and is not empty.
struct Use {
  std::span<const Value> inputs;
  Value y;
  Value dy;  // Of the type of `y`.

  Value x() const { return inputs[0]; }
  GraphBuilder& builder() const { return y.builder(); }
};

// elementwise.cc
Partials Backward(const ops::Unary& op, const Use& use);
Partials Backward(const ops::Binary& op, const Use& use);
Partials Backward(const ops::Select& op, const Use& use);
Partials Backward(const ops::Cast& op, const Use& use);

// arrays.cc. A Slice's gradient is a `Sum`'s business.
Partials Backward(const ops::Reduce& op, const Use& use);
Partials Backward(const ops::Softmax& op, const Use& use);
Partials Backward(const ops::CumulativeSum& op, const Use& use);
Partials Backward(const ops::Normalize& op, const Use& use);
Partials Backward(const ops::Reshape& op, const Use& use);
Partials Backward(const ops::Broadcast& op, const Use& use);
Partials Backward(const ops::Transpose& op, const Use& use);
Partials Backward(const ops::Concat& op, const Use& use);
Partials Backward(const ops::Gather& op, const Use& use);
Partials Backward(const ops::GatherElements& op, const Use& use);
Partials Backward(const ops::Scatter& op, const Use& use);

// layers.cc
Partials Backward(const ops::MatMul& op, const Use& use);
Partials Backward(const ops::Conv& op, const Use& use);
Partials Backward(const ops::Pool& op, const Use& use);
Partials Backward(const ops::Resample& op, const Use& use);
Partials Backward(const ops::SampleBilinear& op, const Use& use);
Partials Backward(const ops::PoolRegions& op, const Use& use);

// recurrence.cc
Partials Backward(const ops::Recurrence& op, const Use& use);

// Fails the builder.
inline Partials NotDifferentiable(const Use& use) {
  use.builder().Fail(Invalid("it is not differentiable"));
  return {};
}

inline Value ZerosLike(Value x) { return Full(x.builder(), x.type(), 0); }

// `x` where `condition` is not zero, and 0 elsewhere, even if `x` is not finite there.
inline Value Masked(Value condition, Value x) { return Select(condition, x, ScalarLike(x, 0)); }

inline Value Reversed(Value x, int axis) {
  return Slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
}

// Merges all axes but the last.
inline Value AsMatrix(Value x) {
  return Reshape(x, {x.shape().Product(0, x.rank() - 1), x.dim(-1)});
}

// The gradient of looking up `indices` along `axis` of a tensor of `shape`.
inline Value ScatterSums(Value dy, Value indices, const Shape& shape, int axis,
                         ops::IndexMode mode = ops::IndexMode::kClamp) {
  const Value zeros = Full(dy.builder(), {dy.dtype(), shape}, 0);
  return Scatter(zeros, indices, dy, axis, mode, ops::ScatterKind::kAdd);
}

}  // namespace predictd::gradient
