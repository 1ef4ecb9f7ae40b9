// Operators that combine, rank or accumulate the entries of axes.
#include <algorithm>

#include "core/flow/sized.h"
#include "core/frontends/onnx/operators/common.h"
#include "core/graph/indexing.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::BinaryKind;
using ops::ReduceKind;
using ops::UnaryKind;

// Each keeps the axes that it reduces.
using Reduction = Value (*)(Value x, const Shape& axes);

Value InFloats(Value x) { return IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat64); }

// Of no entries, it is `identity`.
Value Extreme(ReduceKind kind, Value x, const Shape& axes, Value identity) {
  if (x.shape().elements() > 0) return Reduce(kind, x, axes, true);
  return Broadcast(identity, SumOver(x, axes, true).shape());
}

Value Total(Value x, const Shape& axes) { return SumOver(x, axes, true); }
Value Average(Value x, const Shape& axes) { return Mean(InFloats(x), axes, true); }
Value Product(Value x, const Shape& axes) { return Reduce(ReduceKind::kProduct, x, axes, true); }
Value SumOfMagnitudes(Value x, const Shape& axes) { return Total(Abs(x), axes); }
Value SumOfSquares(Value x, const Shape& axes) { return Total(Square(x), axes); }

Value Largest(Value x, const Shape& axes) {
  return Extreme(ReduceKind::kMaximum, x, axes, Lowest(x.builder(), x.dtype()));
}

Value Smallest(Value x, const Shape& axes) {
  return Extreme(ReduceKind::kMinimum, x, axes, Highest(x.builder(), x.dtype()));
}

Value Length(Value x, const Shape& axes) {
  return Apply(UnaryKind::kSqrt, SumOfSquares(InFloats(x), axes));
}

Value LogOfSum(Value x, const Shape& axes) {
  return Apply(UnaryKind::kLog, Total(InFloats(x), axes));
}

Value LogOfSumOfExp(Value x, const Shape& axes) {
  x = InFloats(x);
  const Value top = Largest(x, axes);
  const Value is_finite = Less(Abs(top), Highest(x.builder(), x.dtype()));
  const Value shift = Select(is_finite, top, ScalarLike(x, 0));
  return LogOfSum(Apply(UnaryKind::kExp, x - shift), axes) + shift;
}

// `axes_since` is the operator set in which the axes became an input.
Formula ReductionFormula(Attributes& attributes, Reduction reduction, int axes_since) {
  const MovedInts given(attributes, "axes", axes_since, 1);
  const bool keeps_axes = attributes.Bool("keepdims", true);
  const bool none_means_none = attributes.Bool("noop_with_empty_axes", false);
  return [=](const Call& call) {
    const Value x = call[0];
    Shape axes = ResolveAxes(call, given.Find(call).value_or(Shape()), x.rank());
    if (axes.empty() && !none_means_none) axes = AxisRange(0, x.rank());
    const Value y = Cast(reduction(Widen(x), axes), x.dtype());
    Shape others;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) others.push_back(x.dim(axis));
    }
    return keeps_axes ? y : Reshape(y, others);
  };
}

template <Reduction kReduction, int kAxesSince = 18>
Formula Reducing(Attributes& attributes) {
  return ReductionFormula(attributes, kReduction, kAxesSince);
}

template <bool kOfLargest>
Formula PlaceOfExtreme(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", 0);
  const bool keeps_axis = attributes.Bool("keepdims", true);
  const bool takes_last = attributes.Bool("select_last_index", false);
  return [=](const Call& call) {
    const Value x = call[0];
    Value place = TopIndices(takes_last ? Reversed(x, axis) : x, axis, 1, kOfLargest);
    if (takes_last) place = ScalarLike(place, static_cast<double>(x.dim(axis) - 1)) - place;
    return keeps_axis ? place : RemoveAxis(place, axis);
  };
}

Formula TopK(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", -1);
  const bool largest = attributes.Bool("largest", true);
  attributes.Ignore("sorted");  // They always are.
  const std::optional<int64_t> fixed =
      attributes.version() < 10 ? std::optional(attributes.Int("k")) : std::nullopt;
  return [=](const Call& call) -> Results {
    const Value places =
        TopIndices(call[0], axis, fixed ? *fixed : call.KnownInt(call[1]), largest);
    return {GatherElements(call[0], places, axis, ops::IndexMode::kClamp), places};
  };
}

Formula Unique(Attributes& attributes) {
  const std::optional<int64_t> axis = attributes.OptionalInt("axis");
  const flow::UniqueOrder order = attributes.Bool("sorted", true) ? flow::UniqueOrder::kAscending
                                                                  : flow::UniqueOrder::kFirstSeen;
  return [=](const Call& call) -> Results {
    const flow::UniqueEntries entries =
        flow::Unique(call, axis ? call[0] : Flatten(call[0], 0), axis.value_or(0), order);
    return {entries.values, entries.first_places, entries.inverse, entries.counts};
  };
}

template <BinaryKind kKind>
Formula Cumulative(Attributes& attributes) {
  const bool is_exclusive = attributes.Bool("exclusive", false);
  const bool is_reversed = attributes.Bool("reverse", false);
  return [=](const Call& call) {
    const int64_t axis = call.KnownInt(call[1]);
    Value x = Widen(is_reversed ? Reversed(call[0], axis) : call[0]);
    if (is_exclusive) {
      const Value identity = ScalarLike(x, kKind == BinaryKind::kAdd ? 0 : 1);
      x = Slice(PadWith(identity, x, axis, 1, 0), axis, 0, x.dim(axis));
    }
    const Value y = Cast(Accumulate(kKind, x, axis), call[0].dtype());
    return is_reversed ? Reversed(y, axis) : y;
  };
}

// log(exp(a) + exp(b)). Equal infinities have no difference to take.
Value LogAddExp(Value a, Value b) {
  const Value gap = Select(Equal(a, b), ScalarLike(a, 0), Abs(a - b));
  return Maximum(a, b) + Apply(UnaryKind::kSoftplus, gap * -1);
}

Formula LogCumSumExp(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", 0);
  return Widened([=](Value x) { return Accumulate(LogAddExp, x, axis); });
}

using enum Category;

constexpr std::string_view kDataAxes = "data axes?";

constexpr Operator kRows[] = {
    {"ReduceSum", kReduce, "Adds along axes.", kDataAxes, Reducing<Total, 13>},
    {"ReduceMean", kReduce, "Averages along axes.", kDataAxes, Reducing<Average>},
    {"ReduceProd", kReduce, "Multiplies along axes.", kDataAxes, Reducing<Product>},
    {"ReduceMax", kReduce, "The largest along axes.", kDataAxes, Reducing<Largest>},
    {"ReduceMin", kReduce, "The smallest along axes.", kDataAxes, Reducing<Smallest>},
    {"ReduceL1", kReduce, "Adds magnitudes along axes.", kDataAxes, Reducing<SumOfMagnitudes>},
    {"ReduceL2", kReduce, "The Euclidean length along axes.", kDataAxes, Reducing<Length>},
    {"ReduceSumSquare", kReduce, "Adds squares along axes.", kDataAxes, Reducing<SumOfSquares>},
    {"ReduceLogSum", kReduce, "log(sum(x)) along axes.", kDataAxes, Reducing<LogOfSum>},
    {"ReduceLogSumExp", kReduce, "log(sum(exp(x))) along axes.", kDataAxes,
     Reducing<LogOfSumOfExp>},
    {"CumSum", kReduce, "Running sums along an axis.", "x axis", Cumulative<BinaryKind::kAdd>},
    {"CumProd", kReduce, "Running products along an axis.", "x axis",
     Cumulative<BinaryKind::kMultiply>},
    {"LogCumSumExp", kReduce, "The running log(sum(exp(x))) along an axis.", "X", LogCumSumExp},
    {"ArgMax", kSorting, "Where the largest entry is.", "data", PlaceOfExtreme<true>,
     GradientSupport::kZero},
    {"ArgMin", kSorting, "Where the smallest entry is.", "data", PlaceOfExtreme<false>,
     GradientSupport::kZero},
    {"TopK", kSorting, "The K largest or smallest entries, and where they are.", "X K?", TopK,
     GradientSupport::kFull, "Values Indices"},
    {"Unique", kSorting, "The distinct elements, or entries of an axis.", "X", Unique,
     GradientSupport::kNone, "Y indices? inverse_indices? counts?"},
};

}  // namespace

std::span<const Operator> ReductionOperators() { return kRows; }

}  // namespace predictd::onnx
