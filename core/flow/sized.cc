#include "core/flow/sized.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/graph/arrays.h"

namespace predictd::flow {
namespace {

using arrays::Less;
using ops::BinaryKind;
using ops::IndexMode;
using ops::ReduceKind;
using ops::UnaryKind;

Value Integer(GraphBuilder& builder, int64_t number) {
  return builder.Scalar(static_cast<double>(number), DType::kInt64);
}

Value AsScalar(const Call& call, Value x) {
  call.Require(x.shape().elements() == 1, "expected one number, found ", x.type());
  return Reshape(x, {});
}

// Where the flattened `mask` is not zero.
Value MarkedPlaces(const Call& call, Value mask) {
  const Value marks = call.Keep(Flatten(Cast(mask, DType::kBool), 0));
  const Value count = Reduce(ReduceKind::kSum, Cast(marks, DType::kInt64), {0}, false);
  return TopIndices(marks, 0, call.KnownInt(count), /*descending=*/true);
}

// One coordinate of flat `places` in `shape`, as a column.
Value Coordinate(Value places, const Shape& shape, int axis) {
  const Value column = Reshape(places, {places.dim(0), 1});
  const Value stride = Integer(places.builder(), shape.Product(axis + 1, shape.rank()));
  return Apply(BinaryKind::kRemainder, column / stride, Integer(places.builder(), shape[axis]));
}

// For each element of a matrix with some rows, how many distinct ones in its column are smaller.
Value DenseRanks(Value x) {
  const int64_t rows = x.dim(0);
  const Value order = TopIndices(x, 0, rows, /*descending=*/false);
  const Value sorted = GatherElements(x, order, 0, IndexMode::kClamp);
  const Value rises =
      Apply(BinaryKind::kNotEqual, Slice(sorted, 0, 1, rows - 1), Slice(sorted, 0, 0, rows - 1));
  const Value first = Full(x.builder(), {DType::kInt64, {1, x.dim(1)}}, 0);
  const Value ranks = CumulativeSum(Concat(std::array{first, Cast(rises, DType::kInt64)}, 0), 0);
  return GatherElements(ranks, TopIndices(order, 0, rows, false), 0, IndexMode::kClamp);
}

// The same for whole entries of `axis`. Each round ranks pairs of neighbouring columns as one.
Value EntryRanks(Value x, int axis) {
  GraphBuilder& builder = x.builder();
  const int64_t rows = x.dim(axis);
  if (x.shape().elements() == 0) return Full(builder, {DType::kInt64, {rows}}, 0);
  const Value stacked =
      Reshape(x, {x.shape().Product(0, axis), rows, x.shape().Product(axis + 1, x.rank())});
  Value ranks = DenseRanks(Flatten(Transpose(stacked, {1, 0, 2}), 1));
  while (ranks.dim(1) > 1 && builder.ok()) {
    const int64_t pairs = (ranks.dim(1) + 1) / 2;
    ranks = Concat(std::array{ranks, Full(builder, {DType::kInt64, {rows, 1}}, 0)}, 1);
    ranks = DenseRanks(Slice(ranks, 1, 0, pairs, 2) * Integer(builder, rows) +
                       Slice(ranks, 1, 1, pairs, 2));
  }
  return Reshape(ranks, {rows});
}

// As a float64. Unsigned, the distance between any two integers is exact.
Value IntegerRangeSize(Value start, Value limit, Value delta) {
  const Value falls = Less(delta, ScalarLike(delta, 0));
  const Value low = Select(falls, limit, start);
  const Value high = Select(falls, start, limit);
  const Value distance = Cast(high, DType::kUint64) - Cast(low, DType::kUint64);
  const Value stride = Cast(Apply(UnaryKind::kAbs, Cast(delta, DType::kInt64)), DType::kUint64);
  const Value size = Cast((distance - 1) / stride + 1, DType::kFloat64);
  return Select(Less(low, high), size, ScalarLike(size, 0));
}

// A slice of an axis of `size` entries, whose bounds it moves into [-1, size].
struct Bounds {
  int64_t size;
  int64_t step;

  int64_t lowest() const { return step > 0 ? 0 : -1; }
  int64_t highest() const { return step > 0 ? size : size - 1; }
  int64_t first() const { return step > 0 ? lowest() : highest(); }
  int64_t last() const { return step > 0 ? highest() : lowest(); }

  int64_t Resolve(int64_t bound) const {
    return std::clamp(bound < 0 ? bound + size : bound, lowest(), highest());
  }
  Value Resolve(Value bound) const {
    const Value wide = Cast(bound, DType::kInt64);
    const Value from_end = wide + Integer(wide.builder(), size);
    return Apply({UnaryKind::kClip, static_cast<double>(lowest()), static_cast<double>(highest())},
                 Select(Less(wide, ScalarLike(wide, 0)), from_end, wide));
  }

  // Truncation gives an empty slice 0 or less.
  int64_t rounding() const { return step > 0 ? step - 1 : step + 1; }
  int64_t Count(int64_t begin, int64_t end) const {
    return std::max<int64_t>((end - begin + rounding()) / step, 0);
  }
  Value Count(Value begin, Value end) const {
    GraphBuilder& builder = begin.builder();
    return Apply(UnaryKind::kRelu,
                 (end - begin + Integer(builder, rounding())) / Integer(builder, step));
  }
};

Bounds BoundsOf(Value x, const AxisSlice& slice) {
  // Every longer step takes the first entry alone.
  constexpr int64_t kLongestStep = int64_t{1} << 48;
  return {x.dim(slice.axis), std::clamp(slice.step, -kLongestStep, kLongestStep)};
}

bool IsConstant(const std::optional<Value>& bound) { return !bound || bound->node().is_constant(); }

Value SliceFrom(Value x, int64_t axis, int64_t begin, int64_t count, int64_t step) {
  // Leaving a whole axis alone lets a batch lie along it.
  if (step == 1 && count == x.dim(axis)) return x;
  return Slice(x, axis, begin, count, step);
}

void CheckSlices(const Call& call, Value x, std::span<const AxisSlice> slices) {
  std::vector<bool> is_sliced(x.rank());
  for (const AxisSlice& slice : slices) {
    const int axis = x.Axis(slice.axis);
    call.Require(slice.step != 0, "the step along axis ", axis, " is 0");
    call.Require(!is_sliced[axis], "axis ", axis, " is sliced twice");
    is_sliced[axis] = true;
  }
}

}  // namespace

Value NonZeroCoordinates(const Call& call, Value x) {
  const Value places = MarkedPlaces(call, x);
  if (x.rank() == 0) return Full(call.builder(), {DType::kInt64, {places.dim(0), 0}}, 0);
  std::vector<Value> columns;
  columns.reserve(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    columns.push_back(Coordinate(places, x.shape(), axis));
  }
  return Concat(columns, 1);
}

Value Compress(const Call& call, Value x, Value mask, int64_t axis) {
  const int along = x.Axis(axis);
  call.Require(mask.rank() == 1, "expected a vector as the mask, found ", mask.type());
  return Gather(x, MarkedPlaces(call, mask), along, IndexMode::kRefuse);
}

UniqueEntries Unique(const Call& call, Value x, int64_t axis, UniqueOrder order) {
  GraphBuilder& builder = call.builder();
  const int along = x.Axis(axis);
  const int64_t size = x.dim(along);
  Value inverse = call.Keep(EntryRanks(x, along));
  const int64_t count =
      size == 0 ? 0 : call.KnownInt(Reduce(ReduceKind::kMaximum, inverse, {0}, false)) + 1;
  const Value zeros = Full(builder, {DType::kInt64, {count}}, 0);
  // The last update wins, so they go in backwards.
  Value first_places =
      Scatter(zeros, Slice(inverse, 0, size - 1, size, -1),
              Slice(Iota(builder, size), 0, size - 1, size, -1), 0, IndexMode::kClamp);
  if (order == UniqueOrder::kFirstSeen) {
    const Value by_place = TopIndices(first_places, 0, count, /*descending=*/false);
    first_places = Gather(first_places, by_place, 0, IndexMode::kClamp);
    inverse = Gather(TopIndices(by_place, 0, count, false), inverse, 0, IndexMode::kClamp);
  }
  const Value ones = Full(builder, {DType::kInt64, {size}}, 1);
  return {.values = Gather(x, first_places, along, IndexMode::kClamp),
          .first_places = first_places,
          .inverse = inverse,
          .counts = Scatter(zeros, inverse, ones, 0, IndexMode::kClamp, ops::ScatterKind::kAdd)};
}

Value Range(const Call& call, Value start, Value limit, Value delta) {
  constexpr double kNoStep = -1;
  constexpr double kMaxSize = 1e13;
  start = AsScalar(call, start);
  limit = AsScalar(call, limit);
  delta = AsScalar(call, delta);
  const Value size =
      IsFloat(start.dtype())
          ? Cast(Apply(UnaryKind::kRelu, Apply(UnaryKind::kCeil, (limit - start) / delta)),
                 DType::kFloat64)
          : IntegerRangeSize(start, limit, delta);
  const double count = call.KnownFloat(Select(delta, size, ScalarLike(size, kNoStep)));
  call.Require(count != kNoStep, "the step of a range is 0");
  call.Require(count <= kMaxSize, "a range cannot have ", count, " entries");
  return start + Cast(Iota(call.builder(), static_cast<int64_t>(count)), start.dtype()) * delta;
}

Value StridedSlice(const Call& call, Value x, std::span<const AxisSlice> slices) {
  GraphBuilder& builder = call.builder();
  CheckSlices(call, x, slices);
  std::vector<AxisSlice> pending;  // Those with a bound that is data, each with its `begin`.
  std::vector<Value> counts;
  for (const AxisSlice& slice : slices) {
    const Bounds bounds = BoundsOf(x, slice);
    if (IsConstant(slice.begin) && IsConstant(slice.end)) {
      const int64_t begin =
          slice.begin ? bounds.Resolve(call.KnownInt(*slice.begin)) : bounds.first();
      const int64_t end = slice.end ? bounds.Resolve(call.KnownInt(*slice.end)) : bounds.last();
      x = SliceFrom(x, slice.axis, begin, bounds.Count(begin, end), bounds.step);
      continue;
    }
    const auto resolve = [&](const std::optional<Value>& bound, int64_t fallback) {
      return bound ? bounds.Resolve(AsScalar(call, *bound)) : Integer(builder, fallback);
    };
    const Value begin = resolve(slice.begin, bounds.first());
    counts.push_back(Reshape(bounds.Count(begin, resolve(slice.end, bounds.last())), {1}));
    pending.push_back({.axis = slice.axis, .begin = begin, .step = bounds.step});
  }
  if (pending.empty()) return x;

  const Shape sizes = call.KnownInts(Concat(counts, 0));
  for (size_t i = 0; i < pending.size(); ++i) {
    const AxisSlice& slice = pending[i];
    if (IsConstant(slice.begin)) {
      x = SliceFrom(x, slice.axis, call.KnownInt(*slice.begin), sizes[i], slice.step);
    } else {
      const Value places = *slice.begin + Iota(builder, sizes[i]) * Integer(builder, slice.step);
      x = Gather(x, places, slice.axis, IndexMode::kClamp);
    }
  }
  return x;
}

RankedBoxes RankBoxes(const Call& call, Value boxes, Value scores, const Suppression& options) {
  GraphBuilder& builder = call.builder();
  call.Require(scores.rank() == 3 && boxes.shape() == Shape{scores.dim(0), scores.dim(2), 4},
               "expected boxes [images, boxes, 4] and scores [images, classes, boxes], found ",
               boxes.shape(), " and ", scores.shape());
  const Shape lists = {scores.dim(0) * scores.dim(1), scores.dim(2)};
  const Value order = TopIndices(scores, 2, scores.dim(2), /*descending=*/true);
  if (options.max_kept <= 0 || lists.elements() == 0) {
    return {order, Full(builder, {DType::kBool, scores.shape()}, 0)};
  }
  const Value one = Cast(Slice(boxes, 2, 0, 2), DType::kFloat32);
  const Value other = Cast(Slice(boxes, 2, 2, 2), DType::kFloat32);
  const Value corners = Concat(
      std::array{Apply(BinaryKind::kMinimum, one, other), Apply(BinaryKind::kMaximum, one, other)},
      2);
  const Value picks = Reshape(order, {scores.dim(0), scores.dim(1) * scores.dim(2), 1});
  const Value ranked = GatherElements(corners, picks, 1, IndexMode::kClamp);
  const Value candidates =
      options.score_threshold ? Less(Cast(AsScalar(call, *options.score_threshold), scores.dtype()),
                                     GatherElements(scores, order, 2, IndexMode::kClamp))
                              : Full(builder, {DType::kBool, scores.shape()}, 1);
  const Value is_kept = SuppressOverlaps(
      Reshape(ranked, {lists[0], lists[1], 4}), Full(builder, {DType::kInt64, lists}, 0),
      Reshape(candidates, lists), {.threshold = options.overlap, .max_kept = options.max_kept});
  return {order, Reshape(is_kept, scores.shape())};
}

Value SurvivingBoxes(const Call& call, Value boxes, Value scores, const Suppression& options) {
  const RankedBoxes ranked = RankBoxes(call, boxes, scores, options);
  const Value order = call.Keep(Flatten(ranked.order, 0));
  const Value places = MarkedPlaces(call, ranked.is_kept);
  const Value numbers = Gather(order, Reshape(places, {places.dim(0), 1}), 0, IndexMode::kClamp);
  return Concat(std::array{Coordinate(places, scores.shape(), 0),
                           Coordinate(places, scores.shape(), 1), numbers},
                1);
}

}  // namespace predictd::flow
