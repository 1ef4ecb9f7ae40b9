// Operators that read or replace a range of each axis.
#include <algorithm>

#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;

// The output is the first input with `size` along `axis`.
ShapeHints ResizeAxis(int64_t axis, int64_t size) {
  return {.output = [=](PartialShapes inputs) -> PartialShape {
    const std::optional<int> found = FindAxis(inputs[0], axis);
    return found ? PartialShape(inputs[0]->With(*found, size)) : std::nullopt;
  }};
}

// x[begin:end:step] along one axis, by Python's rules.
struct Range {
  std::optional<int64_t> begin;
  std::optional<int64_t> end;
  int64_t step = 1;

  bool IsWhole() const { return begin.value_or(0) == 0 && !end && step == 1; }

  Value Take(Value x, int64_t axis) const {
    const int64_t size = x.dim(axis);
    const int64_t lowest = step > 0 ? 0 : -1;
    const int64_t highest = size + lowest;
    const auto place = [&](std::optional<int64_t> bound, int64_t fallback) {
      return bound ? std::clamp(*bound < 0 ? *bound + size : *bound, lowest, highest) : fallback;
    };
    const int64_t first = place(begin, step > 0 ? lowest : highest);
    const int64_t stop = place(end, step > 0 ? highest : lowest);
    const int64_t count = (stop - first + step + (step > 0 ? -1 : 1)) / step;
    return Slice(x, axis, first, std::max<int64_t>(count, 0), step);
  }
};

std::vector<Range> ReadRanges(Attributes& attributes) {
  const auto begins = attributes.Bounds("begin");
  const auto ends = attributes.Bounds("end");
  auto steps = attributes.Bounds("step");
  if (steps.empty()) steps.resize(begins.size());
  if (begins.empty() || ends.size() != begins.size() || steps.size() != begins.size()) {
    attributes.Fail(Invalid("expected begin, end and any step to have one length, found ",
                            begins.size(), ", ", ends.size(), " and ", steps.size(), " values"));
    return {};
  }
  std::vector<Range> ranges;
  for (size_t axis = 0; axis < begins.size(); ++axis) {
    ranges.push_back({begins[axis], ends[axis], steps[axis].value_or(1)});
    if (ranges.back().step == 0) attributes.Fail(Invalid("attribute 'step' cannot hold 0"));
  }
  return ranges;
}

Value TakeRanges(Value x, std::span<const Range> ranges) {
  if (ranges.size() > x.rank()) {
    return x.builder().Fail(Invalid("cannot slice ", ranges.size(), " axes"));
  }
  for (int axis = 0; axis < ranges.size(); ++axis) {
    if (!ranges[axis].IsWhole()) x = ranges[axis].Take(x, axis);
  }
  return x;
}

Layer SliceLayer(Attributes& attributes) {
  return LayerOf([ranges = ReadRanges(attributes)](Value x) { return TakeRanges(x, ranges); });
}

// Unlike `slice`, it clamps nothing.
Layer SliceAxis(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis");
  const int64_t begin = attributes.Int("begin");
  const std::optional<int64_t> end = attributes.OptionalInt("end");
  const auto lower = [=](const Call& in) {
    const int64_t size = in[0].dim(axis);
    if (begin == 0 && !end) return in[0];
    const int64_t first = begin < 0 ? begin + size : begin;
    const int64_t stop = end.value_or(size) < 0 ? *end + size : end.value_or(size);
    if (first < 0 || first >= stop || stop > size) {
      return in.Fail("cannot take entries ", begin, " to ", end.value_or(size), " of the ", size,
                     " along axis ", axis);
    }
    return Slice(in[0], axis, first, stop - first);
  };
  const bool is_fixed = end && *end > begin && (begin < 0) == (*end < 0);
  return {.lower = lower, .hints = ResizeAxis(axis, is_fixed ? *end - begin : kOpen)};
}

Layer SliceLike(Attributes& attributes) {
  const Shape listed = attributes.Tuple("axes", Shape());
  return {.lower = [listed](const Call& in) {
    Value x = in[0];
    if (listed.empty() && in[1].rank() != x.rank()) return in.Fail("expected equal ranks");
    for (const int64_t each : listed.empty() ? AxisRange(0, x.rank()) : listed) {
      const int axis = x.Axis(each);  // In both tensors, counted by the rank of the first.
      x = Slice(x, axis, 0, in[1].dim(axis));
    }
    return x;
  }};
}

// x[ranges] = values, for the axes from `axis` on.
Value Assign(Value x, std::span<const Range> ranges, Value values, int axis = 0) {
  if (axis == ranges.size()) return values;
  const Range& range = ranges[axis];
  if (range.IsWhole()) return Assign(x, ranges, values, axis + 1);
  const Value part = Assign(range.Take(x, axis), ranges, values, axis + 1);
  const Value places = range.Take(Iota(x.builder(), x.dim(axis)), 0);
  return Scatter(x, places, part, axis, ops::IndexMode::kClamp);
}

// The new values are the second input, unless they are all `scalar`.
Layer AssignLayer(const std::vector<Range>& ranges, std::optional<double> scalar) {
  const auto lower = [=](const Call& in) {
    const Value old = TakeRanges(in[0], ranges);
    if (!in.builder().ok()) return old;
    const Value values =
        scalar ? Full(in.builder(), old.type(), *scalar) : in.Shaped(1, old.shape());
    if (values.dtype() != old.dtype()) return in.Fail("expected one dtype");
    return Assign(in[0], ranges, values);
  };
  return {.lower = lower, .hints = {.output = KeepShape().output}};
}

Layer SliceAssign(Attributes& attributes) {
  return AssignLayer(ReadRanges(attributes), std::nullopt);
}

Layer SliceAssignScalar(Attributes& attributes) {
  const std::vector<Range> ranges = ReadRanges(attributes);
  return AssignLayer(ranges, attributes.Float("scalar", 0));
}

constexpr Slot kDataShapeLike[] = {{"data"}, {"shape_like"}};

using enum Category;

constexpr Operator kRows[] = {
    {"slice", "crop _npi_slice _npx_slice", kIndexing, "Slices the leading axes, as Python does.",
     kData, SliceLayer},
    {"slice_axis", "", kIndexing, "Takes a range of one axis.", kData, SliceAxis},
    {"slice_like", "", kIndexing, "Cuts axes down to another tensor's sizes.", kDataShapeLike,
     SliceLike},
    {"_slice_assign", "_crop_assign _npi_slice_assign", kIndexing, "Replaces a slice.", kLhsRhs,
     SliceAssign},
    {"_slice_assign_scalar", "_crop_assign_scalar _npi_slice_assign_scalar", kIndexing,
     "Fills a slice with a scalar.", kData, SliceAssignScalar},
};

}  // namespace

std::span<const Operator> SlicingOperators() { return kRows; }

}  // namespace predictd::mxnet
