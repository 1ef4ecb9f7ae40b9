// Operators that combine many elements: along axes, cumulatively, or by segment.
#include <algorithm>
#include <cmath>

#include "core/frontends/tensorflow/operators/rows.h"

namespace predictd::tensorflow::operators {
namespace {

using Reduction = Value (*)(Value x, const Shape& axes, bool keep_dims);

template <Reduction kReduction>
Formula OverAxes(Attributes& attributes) {
  return [keep_dims = attributes.Bool("keep_dims", false)](const Call& call) {
    return kReduction(call[0], KnownVector(call, Flatten(call[1], 0), "axes"), keep_dims);
  };
}

Value Product(Value x, const Shape& axes, bool keep_dims) {
  return Reduce(ReduceKind::kProduct, x, axes, keep_dims);
}

// The extreme of nothing is the other extreme.
template <bool kLargest>
Value Extreme(Value x, const Shape& axes, bool keep_dims) {
  if (std::ranges::none_of(axes, [&](int64_t axis) { return x.dim(axis) == 0; })) {
    return Reduce(kLargest ? ReduceKind::kMaximum : ReduceKind::kMinimum, x, axes, keep_dims);
  }
  const Shape shape = SumOver(x, axes, keep_dims).shape();
  if (IsFloat(x.dtype())) return Broadcast(ScalarLike(x, kLargest ? -INFINITY : INFINITY), shape);
  return Broadcast(kLargest ? Lowest(x) : Highest(x), shape);
}

// A narrow dtype could hold neither the sum nor the count.
Value Widened(Value x) {
  if (IsFloat(x.dtype())) return SizeOf(x.dtype()) < 4 ? Cast(x, DType::kFloat32) : x;
  return SizeOf(x.dtype()) < 8 ? Cast(x, DType::kInt64) : x;
}

Value Average(Value x, const Shape& axes, bool keep_dims) {
  return Cast(Mean(Widened(x), axes, keep_dims), x.dtype());
}

Value EuclideanNorm(Value x, const Shape& axes, bool keep_dims) {
  const Value sum = SumOver(Apply(UnaryKind::kSquare, Widened(x)), axes, keep_dims);
  return Cast(Apply(UnaryKind::kSqrt, IsFloat(x.dtype()) ? sum : Cast(sum, DType::kFloat64)),
              x.dtype());
}

Value L2Loss(const Call& call) {
  return SumOver(Apply(UnaryKind::kSquare, call[0]), AxisRange(0, call[0].rank())) / 2;
}

template <bool kLargest>
Formula PlaceOfExtreme(Attributes& attributes) {
  return [dtype = attributes.Type("output_type", DType::kInt64)](const Call& call) {
    const int64_t axis = call.KnownInt(call[1]);
    return Cast(RemoveAxis(TopIndices(call[0], axis, 1, kLargest), axis), dtype);
  };
}

template <BinaryKind kKind>
Formula Cumulative(Attributes& attributes) {
  const bool is_exclusive = attributes.Bool("exclusive", false);
  const bool is_reversed = attributes.Bool("reverse", false);
  return [=](const Call& call) {
    const int64_t axis = call.KnownInt(call[1]);
    Value x = is_reversed ? Reversed(call[0], axis) : call[0];
    if (is_exclusive) {
      const Value first = Number(x, kKind == BinaryKind::kAdd ? 0 : 1);
      x = Slice(PadWith(first, x, axis, 1, 0), axis, 0, x.dim(axis));
    }
    x = Accumulate(kKind, x, axis);
    return is_reversed ? Reversed(x, axis) : x;
  };
}

// What `kind` starts from.
Value Neutral(BinaryKind kind, Value like) {
  if (kind == BinaryKind::kMaximum) return Lowest(like);
  if (kind == BinaryKind::kMinimum) return Highest(like);
  return Number(like, kind == BinaryKind::kAdd ? 0 : 1);
}

// Combines the entries of `data` that `ids` puts in each of `count` segments.
Value BySegment(BinaryKind kind, Value data, Value ids, int64_t count) {
  const Shape shape = Joined({count}, Part(data.shape(), ids.rank()));
  return ScatterRows(Broadcast(Neutral(kind, data), shape), ids, data, IndexMode::kRefuse, kind);
}

// The size of each segment, shaped to broadcast against `sums`.
Value SegmentSizes(Value ids, Value sums) {
  const Value ones = Full(ids.builder(), {DType::kInt64, ids.shape()}, 1);
  return AlongAxis(BySegment(BinaryKind::kAdd, ones, ids, sums.dim(0)), sums, 0);
}

int64_t KnownCount(const Call& call, Value count) {
  const int64_t known = call.KnownInt(count);
  call.Require(Validate({known}).ok(), "cannot make ", known, " segments");
  return known;
}

// An entry with a negative id goes to one more segment, which is dropped.
template <BinaryKind kKind>
Value UnsortedSegments(const Call& call) {
  const int64_t count = KnownCount(call, call[2]);
  const Value ids = Cast(call[1], DType::kInt64);
  const Value checked = CheckedIndices(Apply(UnaryKind::kRelu, ids), count, IndexMode::kRefuse);
  const Value places = Select(Less(ids, Number(ids, 0)), Number(ids, count), checked);
  return Slice(BySegment(kKind, call[0], places, count + 1), 0, 0, count);
}

// How many segments the sorted `ids` name: one more than the last.
int64_t CountSorted(const Call& call, Value ids, Value data) {
  RequireShape(call, ids, {data.dim(0)}, "segment ids");
  if (ids.dim(0) == 0) return 0;
  ids = Cast(ids, DType::kInt64);
  const Value previous = Slice(PadWith(Number(ids, 0), ids, 0, 1, 0), 0, 0, ids.dim(0));
  const Value is_sorted = Reduce(ReduceKind::kMinimum, LessEqual(previous, ids), {0}, false);
  const int64_t count = call.KnownInt(is_sorted * (Entry(ids, 0, ids.dim(0) - 1) + 1));
  call.Require(count > 0, "expected segment ids that rise from 0 or more");
  return count;
}

// An empty segment has a product of 1, and gives 0 otherwise.
template <BinaryKind kKind>
Value SortedSegments(const Call& call) {
  const Value totals = BySegment(kKind, call[0], call[1], CountSorted(call, call[1], call[0]));
  if (kKind == BinaryKind::kAdd || kKind == BinaryKind::kMultiply) return totals;
  return Select(SegmentSizes(call[1], totals), totals, Number(totals, 0));
}

enum class Divisor : uint8_t { kOne, kSize, kRootOfSize };

Value DividedSums(Value data, Value ids, int64_t count, Divisor divisor) {
  const Value sums = BySegment(BinaryKind::kAdd, data, ids, count);
  if (divisor == Divisor::kOne) return sums;
  const Value sizes = SegmentSizes(ids, sums);
  const Value size = Cast(Maximum(sizes, Number(sizes, 1)), sums.dtype());
  return sums / (divisor == Divisor::kSize ? size : Apply(UnaryKind::kSqrt, size));
}

Value SegmentMean(const Call& call) {
  return DividedSums(call[0], call[1], CountSorted(call, call[1], call[0]), Divisor::kSize);
}

template <Divisor kDivisor>
Formula SparseSegments(Attributes& attributes) {
  attributes.Ignore("sparse_gradient");
  return [](const Call& call) {
    RequireRank(call, call[1], 1, "indices");
    RequireShape(call, call[2], call[1].shape(), "segment ids");
    const Value rows = Gather(call[0], call[1], 0, IndexMode::kRefuse);
    const int64_t count =
        call.Has(3) ? KnownCount(call, call[3]) : CountSorted(call, call[2], rows);
    return DividedSums(rows, call[2], count, kDivisor);
  };
}

// Counts along the last axis of a matrix of values. Those too large for a bin go to one more.
Value CountInBins(const Call& call, Value values) {
  const int64_t bins = KnownCount(call, call[1]);
  const int64_t rows = values.dim(0);
  Value weights = call[2];
  if (weights.shape().elements() == 0) weights = Broadcast(Number(weights, 1), call[0].shape());
  RequireShape(call, weights, call[0].shape(), "no weights or weights");
  values = Cast(values, DType::kInt64);
  const Value bin =
      CheckedIndices(Minimum(values, Number(values, bins)), bins + 1, IndexMode::kRefuse);
  const Value zeros = Full(call.builder(), {weights.dtype(), {rows, bins + 1}}, 0);
  const Value places = Places(values, 0) * static_cast<double>(bins + 1) + bin;
  const Value counts = ScatterRows(Flatten(zeros, 0), places, Reshape(weights, values.shape()),
                                   IndexMode::kClamp, BinaryKind::kAdd);
  return Slice(Reshape(counts, zeros.shape()), 1, 0, bins);
}

Value Bincount(const Call& call) {
  return RemoveAxis(CountInBins(call, WithRank(Flatten(call[0], 0), 2)), 0);
}

Formula DenseBincount(Attributes& attributes) {
  return [is_binary = attributes.Bool("binary_output", false)](const Call& call) {
    call.Require(call[0].rank() <= 2, "expected a vector or a matrix, found ", call[0].type());
    call.Require(!is_binary || call[2].shape().elements() == 0, "'binary_output' takes no weights");
    const Value counts = call[0].rank() == 2 ? CountInBins(call, call[0]) : Bincount(call);
    return is_binary ? Clamped(counts, 0, 1) : counts;
  };
}

using enum Category;
using enum BinaryKind;

constexpr std::string_view kAxes = "input reduction_indices";
constexpr std::string_view kSorted = "data segment_ids";
constexpr std::string_view kUnsorted = "data segment_ids num_segments";
constexpr std::string_view kSparse = "data indices segment_ids";
constexpr std::string_view kSparseCounted = "data indices segment_ids num_segments";

constexpr Operator kRows[] = {
    {"Sum", kReduce, "Sums along axes.", kAxes, OverAxes<SumOver>},
    {"Prod", kReduce, "Multiplies along axes.", kAxes, OverAxes<Product>},
    {"Mean", kReduce, "Averages along axes.", kAxes, OverAxes<Average>},
    {"Max", kReduce, "The largest along axes.", kAxes, OverAxes<Extreme<true>>},
    {"Min", kReduce, "The smallest along axes.", kAxes, OverAxes<Extreme<false>>},
    {"Any", kReduce, "Whether any along axes is true.", kAxes, OverAxes<Extreme<true>>,
     GradientSupport::kZero, "output:bool"},
    {"All", kReduce, "Whether all along axes are true.", kAxes, OverAxes<Extreme<false>>,
     GradientSupport::kZero, "output:bool"},
    {"EuclideanNorm", kReduce, "The root of the sum of squares.", kAxes, OverAxes<EuclideanNorm>},
    {"L2Loss", kReduce, "Half the sum of all squares.", "t", Plain<L2Loss>},
    {"ArgMax", kSorting, "The first place of the largest.", "input dimension", PlaceOfExtreme<true>,
     GradientSupport::kZero, "output:output_type=int64"},
    {"ArgMin", kSorting, "The first place of the smallest.", "input dimension",
     PlaceOfExtreme<false>, GradientSupport::kZero, "output:output_type=int64"},
    {"Cumsum", kReduce, "Running sums along an axis.", "x axis", Cumulative<kAdd>,
     GradientSupport::kFull, "out"},
    {"Cumprod", kReduce, "Running products along an axis.", "x axis", Cumulative<kMultiply>,
     GradientSupport::kFull, "out"},

    {"SegmentSum", kReduce, "Sums runs of rows.", kSorted, Plain<SortedSegments<kAdd>>,
     GradientSupport::kNone},
    {"SegmentProd", kReduce, "Multiplies runs of rows.", kSorted, Plain<SortedSegments<kMultiply>>,
     GradientSupport::kNone},
    {"SegmentMax", kReduce, "The largest of runs of rows.", kSorted,
     Plain<SortedSegments<kMaximum>>, GradientSupport::kNone},
    {"SegmentMin", kReduce, "The smallest of runs of rows.", kSorted,
     Plain<SortedSegments<kMinimum>>, GradientSupport::kNone},
    {"SegmentMean", kReduce, "Averages runs of rows.", kSorted, Plain<SegmentMean>,
     GradientSupport::kNone},
    {"UnsortedSegmentSum", kReduce, "Sums by id.", kUnsorted, Plain<UnsortedSegments<kAdd>>},
    {"UnsortedSegmentProd", kReduce, "Multiplies by id.", kUnsorted,
     Plain<UnsortedSegments<kMultiply>>},
    {"UnsortedSegmentMax", kReduce, "The largest by id.", kUnsorted,
     Plain<UnsortedSegments<kMaximum>>},
    {"UnsortedSegmentMin", kReduce, "The smallest by id.", kUnsorted,
     Plain<UnsortedSegments<kMinimum>>},
    {"SparseSegmentSum", kReduce, "Sums runs of chosen rows.", kSparse,
     SparseSegments<Divisor::kOne>, GradientSupport::kNone},
    {"SparseSegmentMean", kReduce, "Averages runs of chosen rows.", kSparse,
     SparseSegments<Divisor::kSize>, GradientSupport::kNone},
    {"SparseSegmentSqrtN", kReduce, "Sums runs of chosen rows, over the root of their size.",
     kSparse, SparseSegments<Divisor::kRootOfSize>, GradientSupport::kNone},
    {"SparseSegmentSumWithNumSegments", kReduce, "SparseSegmentSum of a given length.",
     kSparseCounted, SparseSegments<Divisor::kOne>},
    {"SparseSegmentMeanWithNumSegments", kReduce, "SparseSegmentMean of a given length.",
     kSparseCounted, SparseSegments<Divisor::kSize>},
    {"SparseSegmentSqrtNWithNumSegments", kReduce, "SparseSegmentSqrtN of a given length.",
     kSparseCounted, SparseSegments<Divisor::kRootOfSize>},
    {"Bincount", kReduce, "Counts or weighs each value.", "arr size weights", Plain<Bincount>,
     GradientSupport::kFull, "bins"},
    {"DenseBincount", kReduce, "Bincount for each row.", "input size weights", DenseBincount},
};

}  // namespace

std::span<const Operator> ReductionRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
