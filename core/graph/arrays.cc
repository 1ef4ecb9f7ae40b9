#include "core/graph/arrays.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace predictd::arrays {

using ops::BinaryKind;

Value Equal(Value a, Value b) { return Apply(BinaryKind::kEqual, a, b); }
Value NotEqual(Value a, Value b) { return Apply(BinaryKind::kNotEqual, a, b); }
Value Less(Value a, Value b) { return Apply(BinaryKind::kLess, a, b); }
Value LessEqual(Value a, Value b) { return Apply(BinaryKind::kLessEqual, a, b); }
Value Maximum(Value a, Value b) { return Apply(BinaryKind::kMaximum, a, b); }
Value Minimum(Value a, Value b) { return Apply(BinaryKind::kMinimum, a, b); }
Value Abs(Value x) { return Apply(ops::UnaryKind::kAbs, x); }
Value IsNan(Value x) { return NotEqual(x, x); }

Value SumOver(Value x, const Shape& axes, bool keep_dims) {
  return Reduce(ops::ReduceKind::kSum, x, axes, keep_dims);
}

Value Places(Value like, int64_t axis) {
  return AlongAxis(Iota(like.builder(), like.dim(axis)), like, axis);
}

Value Integers(GraphBuilder& builder, const Shape& numbers) {
  absl::StatusOr<Tensor> tensor = Tensor::Allocate({DType::kInt64, {numbers.rank()}});
  if (!tensor.ok()) return builder.Fail(tensor.status());
  std::ranges::copy(numbers, tensor->mutable_values<int64_t>().begin());
  return builder.Literal(*tensor);
}

Value InsertAxis(Value x, int64_t axis) {
  const int64_t place = axis < 0 ? axis + x.rank() + 1 : axis;
  if (place < 0 || place > x.rank()) {
    return x.builder().Fail(Invalid("cannot insert axis ", axis, " into ", x.shape()));
  }
  Shape shape = x.shape();
  shape.insert(shape.begin() + place, 1);
  return Reshape(x, std::move(shape));
}

Value RemoveAxis(Value x, int64_t axis) {
  if (x.dim(axis) != 1 || !x.builder().ok()) {
    return x.builder().Fail(Invalid("cannot squeeze axis ", axis, " of ", x.shape()));
  }
  Shape shape = x.shape();
  shape.erase(shape.begin() + x.Axis(axis));
  return Reshape(x, std::move(shape));
}

Value Stack(std::span<const Value> parts, int64_t axis) {
  std::vector<Value> entries;
  entries.reserve(parts.size());
  for (const Value part : parts) entries.push_back(InsertAxis(part, axis));
  return Concat(entries, axis);
}

Value Entry(Value x, int64_t axis, int64_t index) {
  return RemoveAxis(Slice(x, axis, index, 1), axis);
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  const int source = x.Axis(from);
  const int target = x.Axis(to);
  if (!x.builder().ok() || source == target) return x;
  Shape order = AxisRange(0, x.rank());
  order.erase(order.begin() + source);
  order.insert(order.begin() + target, source);
  return Transpose(x, order);
}

Value Reversed(Value x, int64_t axis) { return Slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Value WithRank(Value x, int rank) {
  return x.rank() >= rank ? x : Reshape(x, Joined(Shape(rank - x.rank(), 1), x.shape()));
}

Value DiagonalNumbers(GraphBuilder& builder, int64_t rows, int64_t columns) {
  const Value row = Reshape(Iota(builder, rows), {rows, 1});
  return Iota(builder, columns) - row;
}

Value Diagonal(Value x, int64_t offset, int64_t row_axis, int64_t column_axis) {
  const Shape last = {x.Axis(row_axis), x.Axis(column_axis)};
  if (last[0] == last[1]) {
    return x.builder().Fail(
        Invalid("expected two different axes, found ", row_axis, " and ", column_axis));
  }
  Shape others;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != last[0] && axis != last[1]) others.push_back(axis);
  }
  const int64_t columns = x.dim(column_axis);
  const int64_t first_row = std::max<int64_t>(-offset, 0);
  const int64_t first_column = std::max<int64_t>(offset, 0);
  const int64_t count = std::min(x.dim(row_axis) - first_row, columns - first_column);
  const Value entries = Flatten(Transpose(x, Joined(others, last)), others.rank());
  if (count <= 0) return Slice(entries, -1, 0, 0);
  return Slice(entries, -1, first_row * columns + first_column, count, columns + 1);
}

Value DiagonalMatrices(Value x, int64_t offset) {
  const int64_t count = x.dim(-1);
  const int64_t side = count + std::abs(offset);
  const Shape shape = Joined(Part(x.shape(), 0, x.rank() - 1), {side, side});
  const Value zeros = Flatten(Full(x.builder(), {x.dtype(), shape}, 0), shape.rank() - 2);
  if (!x.builder().ok()) return zeros;
  const auto first = static_cast<double>(offset < 0 ? -offset * side : offset);
  const Value places = Iota(x.builder(), count) * static_cast<double>(side + 1) + first;
  return Reshape(Scatter(zeros, places, x, -1, ops::IndexMode::kClamp), shape);
}

Value Triangle(Value x, int64_t offset, bool lower) {
  const Value numbers = DiagonalNumbers(x.builder(), x.dim(-2), x.dim(-1));
  const Value edge = ScalarLike(numbers, static_cast<double>(offset));
  const Value is_kept = lower ? LessEqual(numbers, edge) : LessEqual(edge, numbers);
  return Select(is_kept, x, ScalarLike(x, 0));
}

Shape AxisRange(int from, int to) {
  Shape axes(std::max(to - from, 0));
  std::iota(axes.begin(), axes.end(), from);
  return axes;
}

Shape Part(const Shape& shape, int from, int to) {
  from = std::clamp(from, 0, shape.rank());
  return {shape.begin() + from, shape.begin() + std::clamp(to, from, shape.rank())};
}

Shape Joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace predictd::arrays
