// Rules for the ops that move, look up or combine the entries of an axis.
#include "core/passes/gradient/rules.h"

namespace predictd::gradient {
namespace {

using ops::BinaryKind;
using ops::ReduceKind;
using ops::UnaryKind;

Value SumAlong(Value x, int axis) {
  return Reduce(ReduceKind::kSum, x, {axis}, /*keep_dims=*/true);
}

// For each entry, the product of the others. It does not divide by a zero.
Value ProductOfOthers(Value x, Value product, int axis) {
  const Value one = ScalarLike(x, 1);
  const Value zeros = SumAlong(Apply(BinaryKind::kEqual, x, ScalarLike(x, 0)), axis);
  const Value rest = Reduce(ReduceKind::kProduct, Select(x, x, one), {axis}, /*keep_dims=*/true);
  return Select(x, product / x, Masked(Apply(BinaryKind::kEqual, zeros, one), rest));
}

// 0, 1, ... over the axes of `shape` from `from` up to `to`, ready to broadcast along the others.
Value Numbered(GraphBuilder& builder, const Shape& shape, int from, int to) {
  Shape own(shape.size(), 1);
  std::copy(shape.begin() + from, shape.begin() + to, own.begin() + from);
  return Reshape(Iota(builder, own.elements()), own);
}

}  // namespace

// Every entry that equals an extreme gets all of its gradient, as in MXNet.
Partials Backward(const ops::Reduce& op, const Use& use) {
  const Value x = use.x();
  if (op.kind == ReduceKind::kSum) return {Broadcast(use.dy, x.shape())};
  if (op.kind == ReduceKind::kProduct) return {use.dy * ProductOfOthers(x, use.y, op.axis)};
  return {Masked(Apply(BinaryKind::kEqual, x, use.y), use.dy)};
}

Partials Backward(const ops::Softmax& op, const Use& use) {
  if (op.log) return {use.dy - Apply(UnaryKind::kExp, use.y) * SumAlong(use.dy, op.axis)};
  return {use.y * (use.dy - SumAlong(use.dy * use.y, op.axis))};
}

Partials Backward(const ops::CumulativeSum& op, const Use& use) {
  return {Reversed(CumulativeSum(Reversed(use.dy, op.axis), op.axis), op.axis)};
}

// In float32, as the op itself works.
Partials Backward(const ops::Normalize& op, const Use& use) {
  const auto mean = [&](Value of) { return Mean(of, {op.axis}, /*keep_dims=*/true); };
  const Value x = Cast(use.x(), DType::kFloat32);
  const Value y = Cast(use.y, DType::kFloat32);
  const Value dy = Cast(use.dy, DType::kFloat32);
  const Value variance = mean(Apply(UnaryKind::kSquare, x - mean(x)));
  const Value scale = Apply(UnaryKind::kRsqrt, variance + op.epsilon);
  return {Cast((dy - mean(dy) - y * mean(dy * y)) * scale, use.y.dtype())};
}

Partials Backward(const ops::Reshape& op, const Use& use) {
  if (op.gradient == ops::GradientFlow::kRefuse) return NotDifferentiable(use);
  return {Reshape(use.dy, use.x().shape())};
}

Partials Backward(const ops::Broadcast& /*op*/, const Use& use) { return {use.dy}; }

Partials Backward(const ops::Transpose& op, const Use& use) {
  Shape inverse(op.order.size());
  for (int axis = 0; axis < op.order.rank(); ++axis) inverse[op.order[axis]] = axis;
  return {Transpose(use.dy, inverse)};
}

Partials Backward(const ops::Concat& op, const Use& use) {
  Partials parts;
  int64_t begin = 0;
  for (const Value input : use.inputs) {
    const int64_t count = input.dim(op.axis);
    parts.push_back(count == 0 ? Partial() : Slice(use.dy, op.axis, begin, count));
    begin += count;
  }
  return parts;
}

Partials Backward(const ops::Gather& op, const Use& use) {
  return {ScatterSums(use.dy, use.inputs[1], use.x().shape(), op.axis, op.mode)};
}

// As a Gather from the flattened data.
Partials Backward(const ops::GatherElements& op, const Use& use) {
  GraphBuilder& builder = use.builder();
  const Shape& shape = use.x().shape();
  const Value entries = Gather(Iota(builder, shape[op.axis]), use.inputs[1], 0, op.mode);
  const Value outer = Numbered(builder, shape, 0, op.axis);
  const Value inner = Numbered(builder, shape, op.axis + 1, shape.rank());
  const Value places = (outer * static_cast<double>(shape[op.axis]) + entries) *
                           static_cast<double>(inner.shape().elements()) +
                       inner;
  return {Reshape(ScatterSums(use.dy, places, {shape.elements()}, 0), shape)};
}

Partials Backward(const ops::Scatter& op, const Use& use) {
  GraphBuilder& builder = use.builder();
  const Value indices = use.inputs[1];
  const Value reached = Gather(use.dy, indices, op.axis, op.mode);
  if (op.combine == ops::ScatterKind::kAdd) return {use.dy, std::nullopt, reached};

  // An update that a later one replaces has no effect. Scattering their numbers shows which stay.
  const Value numbers = Numbered(builder, indices.shape(), 0, indices.rank());
  const Value blank = Full(builder, {DType::kInt64, {use.y.dim(op.axis)}}, 0);
  const Value winners = Gather(Scatter(blank, indices, numbers, 0, op.mode), indices, 0, op.mode);
  Shape spread = indices.shape();
  spread.resize(reached.rank() - op.axis, 1);
  const Value stays = Reshape(Apply(BinaryKind::kEqual, winners, numbers), spread);
  return {Scatter(use.dy, indices, ZerosLike(reached), op.axis, op.mode), std::nullopt,
          Masked(stays, reached)};
}

}  // namespace predictd::gradient
