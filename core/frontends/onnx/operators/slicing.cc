// Operators that cut, join and pad.
#include <algorithm>
#include <limits>
#include <vector>

#include "core/flow/sized.h"
#include "core/frontends/onnx/operators/common.h"
#include "core/graph/indexing.h"

namespace predictd::onnx {
namespace {

using namespace arrays;

// ONNX Runtime reads the largest int32 or int64 as "no end" even for a negative step.
Value BackwardEnd(Value end) {
  const auto is = [&](int64_t number) { return Equal(end, Integers(end.builder(), {number})); };
  return Select(is(std::numeric_limits<int32_t>::max()) + is(std::numeric_limits<int64_t>::max()),
                Lowest(end.builder(), DType::kInt64), end);
}

Value SliceBetween(const Call& call, Value starts, Value ends, const std::optional<Shape>& named) {
  const Value x = call[0];
  RequireRank(call, "starts", starts, 1);
  const int count = static_cast<int>(std::min<int64_t>(starts.dim(0), kMaxRank));
  const Shape axes = ResolveAxes(call, named.value_or(AxisRange(0, count)), x.rank());
  const Shape steps = call.Has(4) ? call.KnownInts(call[4]) : Shape(count, 1);
  call.Require(starts.shape() == Shape{axes.rank()} && ends.shape() == starts.shape() &&
                   steps.size() == axes.size(),
               "expected a start, an end and a step for each of the axes ", axes);
  std::vector<flow::AxisSlice> slices;
  for (int i = 0; i < count; ++i) {
    Value begin = Slice(starts, 0, i, 1);
    Value end = Slice(ends, 0, i, 1);
    if (steps[i] < 0) {
      // From before the axis, ONNX starts at its first entry. Python takes nothing.
      begin = Maximum(Cast(begin, DType::kInt64), Integers(call.builder(), {-x.dim(axes[i])}));
      end = BackwardEnd(Cast(end, DType::kInt64));
    }
    slices.push_back({axes[i], begin, end, steps[i]});
  }
  return Detached(call, flow::StridedSlice(call, x, slices), x);
}

Formula Cut(Attributes& attributes) {
  const MovedInts axes(attributes, "axes", 10, 3);
  if (attributes.version() >= 10) {
    return [=](const Call& call) { return SliceBetween(call, call[1], call[2], axes.Find(call)); };
  }
  const Shape starts = attributes.Ints("starts");
  const Shape ends = attributes.Ints("ends");
  return [=](const Call& call) {
    GraphBuilder& builder = call.builder();
    return SliceBetween(call, Integers(builder, starts), Integers(builder, ends), axes.Find(call));
  };
}

// Only the last may be shorter.
Shape EvenSizes(const Call& call, int64_t size, int64_t count, bool must_divide) {
  const int64_t each = (size + count - 1) / count;
  const int64_t last = size - each * (count - 1);
  call.Require(must_divide ? last == each : last >= 0, "cannot split ", size,
               " entries evenly into ", count, " parts");
  return Shape(count, each).With(static_cast<int>(count) - 1, last);
}

Formula Split(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", 0);
  const MovedInts given(attributes, "split", 13, 1);
  const int64_t count = std::max(attributes.output_count(), 1);
  const std::optional<int64_t> stated = attributes.OptionalInt("num_outputs");
  attributes.Require(stated.value_or(count) == count, "attribute 'num_outputs' is ",
                     stated.value_or(0), ", but the node has ", count, " outputs");
  return [=](const Call& call) {
    const Value x = call[0];
    const int64_t size = x.dim(axis);
    Shape sizes = given.Find(call).value_or(Shape());
    if (sizes.empty()) sizes = EvenSizes(call, size, count, /*must_divide=*/!stated);
    call.Require(sizes.rank() == count, "expected a size for each of ", count, " outputs, found ",
                 sizes);
    Results parts;
    int64_t begin = 0;
    for (const int64_t part : sizes) {
      if (part < 0 || part > size - begin) break;
      parts.push_back(Detached(call, Slice(x, axis, begin, part), x));
      begin += part;
    }
    call.Require(begin == size && parts.size() == sizes.size(), "the sizes ", sizes,
                 " do not add up to the ", size, " entries of axis ", axis);
    return parts;
  };
}

// As in ONNX Runtime, a part that adds no entries need not match in its other sizes. A decoder's
// first step may be given such a cache.
Formula Join(Attributes& attributes) {
  const int64_t given_axis = attributes.Int("axis");
  return [=](const Call& call) {
    std::vector<Value> parts = call.From(0);
    const auto elements = [](Value part) { return part.shape().elements(); };
    const Value largest = std::ranges::max(parts, {}, elements);
    const int axis = largest.Axis(given_axis);
    for (Value& part : parts) {
      if (elements(largest) > 0 && part.rank() == largest.rank() && part.dim(axis) == 0) {
        const Shape fitting = largest.shape().With(axis, 0);
        if (part.shape() != fitting) part = Reshape(part, fitting);
      }
    }
    return Concat(parts, axis);
  };
}

// What lies beyond an axis: its own entries, or else `filler`.
struct Margin {
  std::optional<Continuation> continuation;
  Value filler;
};

// A negative width crops, and that comes first.
Value PadAxis(const Call& call, Value x, int axis, int64_t before, int64_t after, Margin margin) {
  constexpr int64_t kWidest = std::numeric_limits<int32_t>::max();
  if (before == 0 && after == 0) return x;
  const bool in_range = std::min(before, after) >= -kWidest && std::max(before, after) <= kWidest;
  call.Require(in_range && x.dim(axis) + before + after >= 0, "cannot pad axis ", axis, " of ",
               x.shape(), " by ", before, " and ", after);
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t kept = x.dim(axis) - first - std::max<int64_t>(-after, 0);
  if (kept < 0) {
    call.Require(!margin.continuation, "cropping leaves nothing of axis ", axis, " to repeat");
    return Broadcast(margin.filler, x.shape().With(axis, x.dim(axis) + before + after));
  }
  if (kept < x.dim(axis)) x = Slice(x, axis, first, kept);
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  return margin.continuation ? PadWithEntries(x, axis, before, after, *margin.continuation)
                             : PadWith(margin.filler, x, axis, before, after);
}

std::optional<Continuation> ReadContinuation(Attributes& attributes) {
  const std::string_view mode =
      attributes.Choice("mode", {"constant", "reflect", "edge", "wrap"}, "constant");
  if (mode == "constant") return std::nullopt;
  if (mode == "reflect") return Continuation::kReflect;
  return mode == "edge" ? Continuation::kEdge : Continuation::kWrap;
}

Formula Pad(Attributes& attributes) {
  const std::optional<Continuation> continuation = ReadContinuation(attributes);
  const MovedInts given(attributes, "pads", 11, 1);
  const double value = attributes.version() < 11 ? attributes.Float("value", 0) : 0;
  return [=](const Call& call) {
    Value x = call[0];
    const Shape pads = given.Get(call);
    const Shape axes =
        call.Has(3) ? ResolveAxes(call, call.KnownInts(call[3]), x.rank()) : AxisRange(0, x.rank());
    call.Require(pads.size() == 2 * axes.size(), "expected two pads for each of ", axes.size(),
                 " axes, found ", pads);
    const bool has_filler = call.Has(2) && call[2].shape().elements() > 0;
    const Margin margin{continuation, has_filler ? AsScalar(call, call[2]) : ScalarLike(x, value)};
    for (int i = 0; i < axes.rank(); ++i) {
      x = PadAxis(call, x, static_cast<int>(axes[i]), pads[i], pads[axes.rank() + i], margin);
    }
    return x;
  };
}

Formula CenterCropPad(Attributes& attributes) {
  return [named = attributes.OptionalInts("axes")](const Call& call) {
    Value x = call[0];
    const Shape axes = ResolveAxes(call, named.value_or(AxisRange(0, x.rank())), x.rank());
    const Shape sizes = call.KnownInts(call[1]);
    RequireSizes(call, sizes);
    call.Require(sizes.size() == axes.size(), "expected a size for each of the axes ", axes,
                 ", found ", sizes);
    for (int i = 0; i < axes.rank(); ++i) {
      const int64_t growth = sizes[i] - x.dim(axes[i]);
      x = PadAxis(call, x, static_cast<int>(axes[i]), growth / 2, growth - growth / 2,
                  {std::nullopt, ScalarLike(x, 0)});
    }
    return x;
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"Slice", kIndexing, "Takes evenly spaced entries of some axes.",
     "data starts? ends? axes? steps?", Cut},
    {"Split", kJoiningAndSplitting, "Cuts an axis into parts.", "input split?", Split,
     GradientSupport::kFull, "outputs..."},
    {"Concat", kJoiningAndSplitting, "Joins along an axis.", "inputs...", Join},
    {"Pad", kExpanding, "Widens or crops axes at both ends.", "data pads? constant_value? axes?",
     Pad},
    {"CenterCropPad", kExpanding, "Crops or pads about the centre.", "input_data shape",
     CenterCropPad},
};

}  // namespace

std::span<const Operator> SlicingOperators() { return kRows; }

}  // namespace predictd::onnx
