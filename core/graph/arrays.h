// Small formulas on arrays that every front end uses, under names that are too common for the
// project's own namespace. Axes may be negative, and errors collect in the builder.
#pragma once

#include <span>

#include "core/graph/formulas.h"

namespace predictd::arrays {

// The comparisons give 1 or 0, in their operands' dtype.
Value Equal(Value a, Value b);
Value NotEqual(Value a, Value b);
Value Less(Value a, Value b);
Value LessEqual(Value a, Value b);
Value Maximum(Value a, Value b);
Value Minimum(Value a, Value b);
Value Abs(Value x);
Value IsNan(Value x);

Value SumOver(Value x, const Shape& axes, bool keep_dims = false);

// The int64 positions along `axis`, shaped to broadcast against `like`.
Value Places(Value like, int64_t axis);
// An int64 vector.
Value Integers(GraphBuilder& builder, const Shape& numbers);

// Adds an axis of size 1, which becomes `axis` of the result.
Value InsertAxis(Value x, int64_t axis);
// `axis` must have size 1.
Value RemoveAxis(Value x, int64_t axis);
// Joins `parts`, of which there must be some, along a new `axis`.
Value Stack(std::span<const Value> parts, int64_t axis);
// Entry `index` of `axis`, without that axis.
Value Entry(Value x, int64_t axis, int64_t index);

// Takes axis `from` out, and puts it back so that it is axis `to`.
Value MoveAxis(Value x, int64_t from, int64_t to);
Value Reversed(Value x, int64_t axis);
// Puts axes of size 1 in front until `x` has `rank`.
Value WithRank(Value x, int rank);

// An int64 matrix that gives each entry its diagonal's number: the column less the row.
Value DiagonalNumbers(GraphBuilder& builder, int64_t rows, int64_t columns);
// Diagonal number `offset` of the matrices that two axes span, as the last axis.
Value Diagonal(Value x, int64_t offset, int64_t row_axis = -2, int64_t column_axis = -1);
// Square matrices that hold the last axis of `x` on diagonal number `offset`, and zeros elsewhere.
Value DiagonalMatrices(Value x, int64_t offset);
// Zeros all but diagonal number `offset` and those below it, or else above it.
Value Triangle(Value x, int64_t offset, bool lower);

// The axes from `from` up to, but not including, `to`.
Shape AxisRange(int from, int to);

// The sizes from `from` up to, but not including, `to`, as far as `shape` has them.
Shape Part(const Shape& shape, int from, int to = kMaxRank);
Shape Joined(Shape first, const Shape& second);

}  // namespace predictd::arrays
