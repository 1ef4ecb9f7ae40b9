// Operators that join tensors along an axis, or split one.
#include <algorithm>

#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;

PartialShape JoinedShape(PartialShapes parts, int64_t axis) {
  PartialShape shape;
  Shape total = {0};
  for (const PartialShape& part : parts) {
    shape = Merge(std::move(shape), part);
    const std::optional<int> found = FindAxis(part, axis);
    const bool is_known = found && (*part)[*found] != kOpen && Validate(total).ok();
    total[0] = is_known ? total[0] + (*part)[*found] : kOpen;
  }
  const std::optional<int> found = FindAxis(shape, axis);
  return found ? PartialShape(shape->With(*found, total[0])) : std::nullopt;
}

Layer ConcatAlong(int64_t axis, Attributes& attributes) {
  const auto lower = [axis](const Call& in) {
    in.StretchAlike(0, in[0].Axis(axis));
    return Concat(in.inputs(), axis);
  };
  return {.lower = lower,
          .hints = {.output = [axis](PartialShapes parts) { return JoinedShape(parts, axis); }},
          .input_count = attributes.Count("num_args")};
}

Layer ConcatLayer(Attributes& attributes) {
  return ConcatAlong(attributes.Int("dim", 1), attributes);
}

// Joins the inputs along `axis` once `prepare` has been applied to each.
Layer ConcatPrepared(int64_t axis, const std::function<Value(Value)>& prepare,
                     Attributes& attributes) {
  const auto lower = [=](const Call& in) {
    in.StretchAlike();
    std::vector<Value> parts;
    for (const Value input : in.inputs()) parts.push_back(prepare(input));
    return Concat(parts, axis);
  };
  return {.lower = lower, .input_count = attributes.Count("num_args")};
}

Layer NumpyConcat(Attributes& attributes) {
  // Before MXNet 1.7 the axis was called `dim`.
  if (!attributes.Has("axis")) return ConcatAlong(attributes.Int("dim", 0), attributes);
  if (const auto axis = attributes.OptionalInt("axis")) return ConcatAlong(*axis, attributes);
  return ConcatPrepared(0, [](Value x) { return Flatten(x, 0); }, attributes);
}

Layer Stack(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", 0);
  return ConcatPrepared(axis, [axis](Value x) { return InsertAxis(x, axis); }, attributes);
}

// NumPy's shorthands give their inputs a least rank first.
Layer HorizontalStack(Attributes& attributes) {
  attributes.Ignore({"dim"});
  const auto lower = [](const Call& in) {
    std::vector<Value> parts;
    for (const Value input : in.inputs()) parts.push_back(WithRank(input, 1));
    return Concat(parts, parts[0].rank() > 1 ? 1 : 0);
  };
  return {.lower = lower, .input_count = attributes.Count("num_args")};
}

Layer VerticalStack(Attributes& attributes) {
  return ConcatPrepared(0, [](Value x) { return WithRank(x, 2); }, attributes);
}

Layer DepthStack(Attributes& attributes) {
  attributes.Ignore({"dim"});
  const auto prepare = [](Value x) { return x.rank() < 3 ? InsertAxis(WithRank(x, 2), 2) : x; };
  return ConcatPrepared(2, prepare, attributes);
}

Layer ColumnStack(Attributes& attributes) {
  const auto prepare = [](Value x) { return x.rank() < 2 ? InsertAxis(WithRank(x, 1), 1) : x; };
  return ConcatPrepared(1, prepare, attributes);
}

struct Splitter {
  std::optional<int64_t> axis;  // If left out, 1, or 0 for a vector.
  int64_t count = 0;
  Shape starts;  // Of each part. If there are none, the first parts share out what does not divide.
  bool must_divide = false;
  bool squeezes = false;
  bool has_scalars = false;

  int64_t Start(int64_t part, int64_t size) const {
    if (part == count) return size;
    return starts.empty() ? size / count * part + std::min(part, size % count) : starts[part];
  }

  Results operator()(const Call& in) const {
    const int64_t along = axis.value_or(in[0].rank() > 1 ? 1 : 0);
    const int64_t size = in[0].dim(along);
    if (must_divide && size % count != 0) {
      return in.Fail("cannot split the ", size, " entries of axis ", along, " into ", count,
                     " equal parts");
    }
    Results parts;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t start = Start(i, size);
      const bool is_whole = count == 1 && start == 0;
      Value part = is_whole ? in[0] : Slice(in[0], along, start, Start(i + 1, size) - start);
      if (squeezes) part = RemoveAxis(part, along);
      parts.push_back(has_scalars ? part : AtLeastVector(part));
    }
    return parts;
  }
};

Layer SplitLayer(Splitter splitter, Attributes& attributes) {
  splitter.squeezes = attributes.Bool("squeeze_axis", false);
  splitter.has_scalars = attributes.numpy_shapes();
  return {.lower = splitter, .output_count = static_cast<int>(splitter.count)};
}

Layer SliceChannel(Attributes& attributes) {
  const int64_t count = attributes.Count("num_outputs");
  return SplitLayer({.axis = attributes.Int("axis", 1), .count = count, .must_divide = true},
                    attributes);
}

// `indices` holds where each part starts, the leading 0 included.
Layer SplitAlong(std::optional<int64_t> axis, Attributes& attributes) {
  attributes.Ignore({"axis"});
  const Shape starts = attributes.Tuple("indices", Shape());
  const int64_t sections = attributes.Int("sections", 0);
  if (sections > 0) return SplitLayer({axis, sections}, attributes);
  if (starts.empty()) attributes.Fail(Invalid("attribute 'indices' or 'sections' is required"));
  return SplitLayer({axis, starts.rank(), starts}, attributes);
}

Layer Split(Attributes& attributes) { return SplitAlong(attributes.Int("axis", 1), attributes); }
Layer HorizontalSplit(Attributes& attributes) { return SplitAlong(std::nullopt, attributes); }
Layer DepthSplit(Attributes& attributes) { return SplitAlong(2, attributes); }

constexpr std::string_view kOut[] = {"out"};
constexpr std::string_view kAlwaysNumbered[] = {"output0"};

using enum Category;

constexpr Operator kRows[] = {
    {"Concat", "concat", kJoiningAndSplitting, "Joins tensors along an axis.", kData, ConcatLayer},
    {"_npi_concatenate", "", kJoiningAndSplitting, "Joins tensors along an axis, as NumPy.", kData,
     NumpyConcat, kOut},
    {"stack", "_npi_stack", kJoiningAndSplitting, "Joins tensors along a new axis.", kData, Stack},
    {"SliceChannel", "split", kJoiningAndSplitting, "Splits an axis into equal parts.", kData,
     SliceChannel, kAlwaysNumbered},
    {"_split_v2", "_npi_split", kJoiningAndSplitting, "Splits an axis evenly or at given places.",
     kData, Split},
    {"_npi_hstack", "", kJoiningAndSplitting, "Joins tensors side by side.", kData, HorizontalStack,
     kOut},
    {"_npi_vstack", "", kJoiningAndSplitting, "Joins tensors one below another.", kData,
     VerticalStack},
    {"_npi_dstack", "", kJoiningAndSplitting, "Joins tensors along axis 2.", kData, DepthStack,
     kOut},
    {"_npi_column_stack", "", kJoiningAndSplitting, "Joins vectors as columns.", kData,
     ColumnStack},
    {"_npi_hsplit", "", kJoiningAndSplitting, "Splits the columns.", kData, HorizontalSplit},
    {"_npi_dsplit", "", kJoiningAndSplitting, "Splits axis 2.", kData, DepthSplit},
};

}  // namespace

std::span<const Operator> JoiningOperators() { return kRows; }

}  // namespace predictd::mxnet
