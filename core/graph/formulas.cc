#include "core/graph/formulas.h"

#include <algorithm>

namespace predictd {
namespace {

using ops::BinaryKind;

// For each axis of `x`, whether it is among `axes`.
std::vector<bool> MarkAxes(Value x, const Shape& axes) {
  std::vector<bool> marked(x.rank());
  for (const int64_t axis : axes) {
    const int counted = x.Axis(axis);
    if (!x.builder().ok()) break;
    if (marked[counted]) x.builder().Fail(Invalid("axis ", counted, " is repeated in ", axes));
    marked[counted] = true;
  }
  return marked;
}

}  // namespace

Value Apply(ops::Unary op, Value x) { return x.builder().Add(op, {x}); }
Value Apply(ops::UnaryKind kind, Value x) { return Apply(ops::Unary{kind}, x); }
Value Apply(BinaryKind kind, Value a, Value b) {
  return a.builder().Add(ops::Binary{kind}, {a, b});
}

Value ScalarLike(Value like, double number) { return like.builder().Scalar(number, like.dtype()); }

Value operator+(Value a, Value b) { return Apply(BinaryKind::kAdd, a, b); }
Value operator-(Value a, Value b) { return Apply(BinaryKind::kSubtract, a, b); }
Value operator*(Value a, Value b) { return Apply(BinaryKind::kMultiply, a, b); }
Value operator/(Value a, Value b) { return Apply(BinaryKind::kDivide, a, b); }
Value operator+(Value a, double b) { return a + ScalarLike(a, b); }
Value operator-(Value a, double b) { return a - ScalarLike(a, b); }
Value operator*(Value a, double b) { return a * ScalarLike(a, b); }
Value operator/(Value a, double b) { return a / ScalarLike(a, b); }

Value Cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder().Add(ops::Cast{dtype}, {x});
}

Value Select(Value condition, Value a, Value b) {
  return a.builder().Add(ops::Select{}, {Cast(condition, DType::kBool), a, b});
}

Value StopGradient(Value x) {
  return x.builder().Add(ops::Reshape{x.shape(), ops::GradientFlow::kStop}, {x});
}

Value RefuseGradient(Value x) {
  return x.builder().Add(ops::Reshape{x.shape(), ops::GradientFlow::kRefuse}, {x});
}

Value Iota(GraphBuilder& builder, int64_t count) { return builder.Add(ops::Iota{count}, {}); }

Value Full(GraphBuilder& builder, const TensorType& type, double number) {
  return Broadcast(builder.Scalar(number, type.dtype), type.shape);
}

Value Reduce(ops::ReduceKind kind, Value x, const Shape& axes, bool keep_dims) {
  const std::vector<bool> is_reduced = MarkAxes(x, axes);
  Shape result_shape;
  Shape merged_shape;  // Each run of neighbouring reduced axes becomes one, and takes one pass.
  Shape merged_axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape()[axis];
    if (!is_reduced[axis] || keep_dims) result_shape.push_back(is_reduced[axis] ? 1 : size);
    if (axis > 0 && is_reduced[axis] && is_reduced[axis - 1]) {
      merged_shape.back() *= size;
      continue;
    }
    if (is_reduced[axis]) merged_axes.push_back(merged_shape.rank());
    merged_shape.push_back(size);
  }
  Value y = Reshape(x, merged_shape);
  for (const int64_t axis : merged_axes) {
    y = x.builder().Add(ops::Reduce{kind, static_cast<int>(axis)}, {y});
  }
  return Reshape(y, result_shape);
}

Value Mean(Value x, const Shape& axes, bool keep_dims) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x.dim(axis));
  return Reduce(ops::ReduceKind::kSum, x, axes, keep_dims) / count;
}

Value Softmax(Value x, int64_t axis) { return x.builder().Add(ops::Softmax{x.Axis(axis)}, {x}); }

Value LogSoftmax(Value x, int64_t axis) {
  return x.builder().Add(ops::Softmax{.axis = x.Axis(axis), .log = true}, {x});
}

Value TopIndices(Value x, int64_t axis, int64_t count, bool descending) {
  return x.builder().Add(ops::TopIndices{x.Axis(axis), count, descending}, {x});
}

Value CumulativeSum(Value x, int64_t axis) {
  return x.builder().Add(ops::CumulativeSum{x.Axis(axis)}, {x});
}

Value Normalize(Value x, int64_t axis, double epsilon) {
  return x.builder().Add(ops::Normalize{x.Axis(axis), epsilon}, {x});
}

Value Reshape(Value x, Shape shape) { return x.builder().Add(ops::Reshape{std::move(shape)}, {x}); }

Value Flatten(Value x, int from_axis) {
  const int kept = from_axis == x.rank() ? from_axis : x.Axis(from_axis);
  Shape shape(x.shape().begin(), x.shape().begin() + kept);
  shape.push_back(x.shape().Product(kept, x.rank()));
  return Reshape(x, std::move(shape));
}

Value AlongAxis(Value vector, Value like, int64_t axis) {
  Shape shape(std::max(like.rank() - like.Axis(axis), 1), 1);
  shape[0] = vector.shape().elements();
  return Reshape(vector, std::move(shape));
}

Value Broadcast(Value x, Shape shape) {
  return x.builder().Add(ops::Broadcast{std::move(shape)}, {x});
}

Value Transpose(Value x, const Shape& order) {
  ops::Transpose op;
  for (const int64_t axis : order) op.order.push_back(x.Axis(axis));
  return x.builder().Add(std::move(op), {x});
}

Value Slice(Value x, int64_t axis, int64_t begin, int64_t count, int64_t step) {
  return x.builder().Add(ops::Slice{x.Axis(axis), begin, count, step}, {x});
}

Value Concat(std::span<const Value> parts, int64_t axis) {
  return parts[0].builder().Add(ops::Concat{parts[0].Axis(axis)}, parts);
}

Value Gather(Value data, Value indices, int64_t axis, ops::IndexMode mode) {
  const ops::Gather op{data.Axis(axis), mode};
  return data.builder().Add(op, {data, Cast(indices, DType::kInt64)});
}

Value GatherElements(Value data, Value indices, int64_t axis, ops::IndexMode mode) {
  const ops::GatherElements op{data.Axis(axis), mode};
  return data.builder().Add(op, {data, Cast(indices, DType::kInt64)});
}

Value Scatter(Value base, Value indices, Value updates, int64_t axis, ops::IndexMode mode,
              ops::ScatterKind combine) {
  const ops::Scatter op{base.Axis(axis), mode, combine};
  return base.builder().Add(op, {base, Cast(indices, DType::kInt64), updates});
}

Value Resample(Value x, Value indices, Value weights, int64_t axis) {
  return x.builder().Add(ops::Resample{x.Axis(axis)}, {x, Cast(indices, DType::kInt64), weights});
}

Value SampleBilinear(Value images, Value points) {
  return images.builder().Add(ops::SampleBilinear{}, {images, points});
}

Value PoolRegions(Value images, Value regions, const ops::PoolRegions& options) {
  return images.builder().Add(options, {images, regions});
}

Value SuppressOverlaps(Value boxes, Value classes, Value candidates,
                       const ops::SuppressOverlaps& options) {
  return boxes.builder().Add(options,
                             {boxes, Cast(classes, DType::kInt64), Cast(candidates, DType::kBool)});
}

Value MatMul(Value a, Value b, ops::MatMul options) { return a.builder().Add(options, {a, b}); }

Value Recurrence(ops::Recurrence op, Value gates, Value weights, Value bias, Value state,
                 std::optional<Value> projection) {
  if (!projection) return gates.builder().Add(op, {gates, weights, bias, state});
  return gates.builder().Add(op, {gates, weights, bias, state, *projection});
}

}  // namespace predictd
