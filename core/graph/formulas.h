// Functions over Values, so that a lowering reads like its formula. Axes may be negative. Errors
// collect in the builder.
#pragma once

#include <optional>
#include <span>

#include "core/graph/builder.h"

namespace predictd {

Value Apply(ops::Unary op, Value x);
Value Apply(ops::UnaryKind kind, Value x);
Value Apply(ops::BinaryKind kind, Value a, Value b);

// `number` as a scalar of the dtype of `like`.
Value ScalarLike(Value like, double number);

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);

Value Cast(Value x, DType dtype);
// `condition` may have any dtype: anything but zero is true.
Value Select(Value condition, Value a, Value b);

// Both give `x`. No gradient passes the first, and one that reaches the second is an error.
Value StopGradient(Value x);
Value RefuseGradient(Value x);

Value Iota(GraphBuilder& builder, int64_t count);
Value Full(GraphBuilder& builder, const TensorType& type, double number);

// Reduces each of `axes`, none of which may repeat. No axes means no change.
Value Reduce(ops::ReduceKind kind, Value x, const Shape& axes, bool keep_dims);
Value Mean(Value x, const Shape& axes, bool keep_dims);
Value Softmax(Value x, int64_t axis);
Value LogSoftmax(Value x, int64_t axis);
Value TopIndices(Value x, int64_t axis, int64_t count, bool descending);
Value CumulativeSum(Value x, int64_t axis);
Value Normalize(Value x, int64_t axis, double epsilon);

// `shape` holds plain sizes: front ends resolve their own wildcards.
Value Reshape(Value x, Shape shape);
// Merges `from_axis` and all that follow into one. `from_axis` may equal the rank.
Value Flatten(Value x, int from_axis);
// Shapes a vector so that it broadcasts along `axis` of `like`.
Value AlongAxis(Value vector, Value like, int64_t axis);
Value Broadcast(Value x, Shape shape);
Value Transpose(Value x, const Shape& order);
Value Slice(Value x, int64_t axis, int64_t begin, int64_t count, int64_t step = 1);
// `parts` must not be empty.
Value Concat(std::span<const Value> parts, int64_t axis);

// From here on, `indices` and `classes` may have any dtype, and are truncated toward zero.
Value Gather(Value data, Value indices, int64_t axis, ops::IndexMode mode);
Value GatherElements(Value data, Value indices, int64_t axis, ops::IndexMode mode);
Value Scatter(Value base, Value indices, Value updates, int64_t axis, ops::IndexMode mode,
              ops::ScatterKind combine = ops::ScatterKind::kReplace);

Value Resample(Value x, Value indices, Value weights, int64_t axis);
Value SampleBilinear(Value images, Value points);
Value PoolRegions(Value images, Value regions, const ops::PoolRegions& options);
// `candidates` may have any dtype: anything but zero is true.
Value SuppressOverlaps(Value boxes, Value classes, Value candidates,
                       const ops::SuppressOverlaps& options);

Value MatMul(Value a, Value b, ops::MatMul options = {});
Value Recurrence(ops::Recurrence op, Value gates, Value weights, Value bias, Value state,
                 std::optional<Value> projection = std::nullopt);

}  // namespace predictd
