// Operators that read images at places which are data.
#include <array>
#include <vector>

#include "core/frontends/onnx/operators/windows.h"
#include "core/graph/contractions.h"
#include "core/graph/indexing.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::UnaryKind;

struct Sampler {
  enum Mode : uint8_t { kNearest, kLinear, kCubic };
  enum Outside : uint8_t { kZeros, kBorder, kReflection };

  Mode mode = kLinear;
  Outside outside = kZeros;
  double margin = 0;  // From the outermost pixels' centres to the image's edge.

  // Moves a coordinate into an axis of `size` pixels, unless what lies outside is zeros.
  Value Inward(Value at, int64_t size) const {
    if (outside == kZeros) return at;
    const auto last = static_cast<double>(size - 1);
    if (const double period = 2 * (last + 2 * margin); outside == kReflection && period > 0) {
      const Value phase = Apply(ops::BinaryKind::kModulo, at + margin, ScalarLike(at, period));
      at = Minimum(phase, ScalarLike(at, period) - phase) - margin;
    }
    return Clip(at, 0, last);
  }
};

// Both are floats [N, taps, P].
struct Taps {
  Value pixels;
  Value weights;
};

Value CubicWeight(Value distance) {
  constexpr double kA = -0.75;
  const Value near = (distance * (kA + 2) - (kA + 3)) * Square(distance) + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * kA;
  return Select(LessEqual(distance, ScalarLike(distance, 1)), near, far);
}

// `at` is [N, 1, P].
Taps TapsAround(Sampler::Mode mode, Value at) {
  if (mode == Sampler::kNearest) {
    return {Apply(UnaryKind::kRoundToEven, at), Full(at.builder(), at.type(), 1)};
  }
  const Value below = Apply(UnaryKind::kFloor, at);
  if (mode == Sampler::kLinear) {
    const Value fraction = at - below;
    return {Concat(std::array{below, below + 1}, 1),
            Concat(std::array{ScalarLike(at, 1) - fraction, fraction}, 1)};
  }
  const Value pixels = Concat(std::array{below - 1, below, below + 1, below + 2}, 1);
  return {pixels, CubicWeight(Abs(pixels - at))};
}

Taps TapsAlong(const Sampler& sampler, Value at, int64_t size) {
  constexpr double kFarAway = 1 << 30;
  const auto last = static_cast<double>(size - 1);
  const Taps taps = TapsAround(sampler.mode, Clip(at, -kFarAway, kFarAway));
  const Value pixels = sampler.Inward(taps.pixels, size);
  const Value inside = Clip(pixels, 0, last);
  return {inside, Select(Equal(inside, pixels), taps.weights, ScalarLike(at, 0))};
}

// Reads images [N, C, spatial...] at `points`, which hold for each spatial axis the coordinates
// [N, 1, P] in pixels. Gives [N, C, P].
Value Sample(const Sampler& sampler, Value images, std::span<const Value> points) {
  const auto count = static_cast<int>(points.size());
  if (count == 2 && sampler.mode == Sampler::kLinear && images.dtype() == DType::kFloat32) {
    const std::array inward = {sampler.Inward(points[0], images.dim(2)),
                               sampler.Inward(points[1], images.dim(3))};
    return SampleBilinear(images, MoveAxis(Concat(inward, 1), 1, 2));
  }
  Value pixels = Full(images.builder(), {DType::kInt64, points[0].shape()}, 0);
  Value weights = Full(images.builder(), points[0].type(), 1);
  for (int axis = 0; axis < count; ++axis) {
    const int64_t size = images.dim(2 + axis);
    const Taps taps = TapsAlong(sampler, points[axis], size);
    const Shape merged = {pixels.dim(0), pixels.dim(1) * taps.pixels.dim(1), pixels.dim(2)};
    pixels = Reshape(InsertAxis(pixels, 2) * static_cast<double>(size) +
                         InsertAxis(Cast(taps.pixels, DType::kInt64), 1),
                     merged);
    weights = Reshape(InsertAxis(weights, 2) * InsertAxis(taps.weights, 1), merged);
  }
  weights = InsertAxis(weights, 1);
  const Value read = GatherInBatches(Flatten(images, 2), pixels, 2, 1, ops::IndexMode::kClamp);
  return SumOver(Select(weights, read * weights, ScalarLike(weights, 0)), {2});
}

Sampler ReadSampler(Attributes& attributes) {
  const bool is_old = attributes.version() < 20;
  const std::string_view mode =
      is_old ? attributes.Choice("mode", {"bilinear", "nearest", "bicubic"}, "bilinear")
             : attributes.Choice("mode", {"linear", "nearest", "cubic"}, "linear");
  const std::string_view outside =
      attributes.Choice("padding_mode", {"zeros", "border", "reflection"}, "zeros");
  Sampler sampler{.margin = attributes.Bool("align_corners", false) ? 0 : 0.5};
  if (mode == "nearest") sampler.mode = Sampler::kNearest;
  if (mode.ends_with("cubic")) sampler.mode = Sampler::kCubic;
  if (outside == "border") sampler.outside = Sampler::kBorder;
  if (outside == "reflection") sampler.outside = Sampler::kReflection;
  return sampler;
}

Formula GridSample(Attributes& attributes) {
  return [sampler = ReadSampler(attributes)](const Call& call) {
    const Shape extent = SpatialAxes(call, call[0]);
    const int count = extent.rank();
    const DType dtype = call[0].dtype();
    const Value images = IsFloat(dtype) ? Widen(call[0]) : Cast(call[0], DType::kFloat64);
    const Value grid = Cast(call[1], images.dtype());
    RequireRank(call, "a grid", grid, images.rank());
    const Shape places = Part(grid.shape(), 1, count + 1);
    RequireShape(call, "a grid", grid, Joined(Joined({images.dim(0)}, places), {count}));
    call.Require(extent.elements() > 0, "cannot sample empty images");
    const Value rows = Reshape(grid, {grid.dim(0), 1, places.elements(), count});
    std::vector<Value> points;
    for (int axis = 0; axis < count; ++axis) {
      const double width = static_cast<double>(extent[axis] - 1) + 2 * sampler.margin;
      points.push_back((Entry(rows, 3, count - 1 - axis) + 1) * (width / 2) - sampler.margin);
    }
    const Shape shape = Joined(Part(images.shape(), 0, 2), places);
    return Cast(Reshape(Sample(sampler, images, points), shape), dtype);
  };
}

Formula AffineGrid(Attributes& attributes) {
  const bool aligns_corners = attributes.Bool("align_corners", false);
  return [=](const Call& call) {
    const Value theta = Widen(call[0]);
    const Shape size = call.KnownInts(call[1]);
    call.Require(size.rank() == 4 || size.rank() == 5, "expected a size of 4 or 5 entries, found ",
                 size);
    RequireSizes(call, size);
    const Shape extent = Part(size, 2);
    const int count = extent.rank();
    RequireShape(call, "theta", theta, {size[0], count, count + 1});
    const Value ones = Full(call.builder(), {DType::kFloat64, extent}, 1);
    std::vector<Value> columns;
    for (int axis = count - 1; axis >= 0; --axis) {
      const auto pixels = static_cast<double>(extent[axis]);
      const Value index = Cast(Places(ones, axis), DType::kFloat64);
      columns.push_back(ones * (aligns_corners ? index * 2 / std::max(pixels - 1, 1.0) - 1
                                               : (index * 2 + 1) / pixels - 1));
    }
    columns.push_back(ones);
    const Value base =
        Reshape(Cast(Stack(columns, -1), theta.dtype()), {extent.elements(), count + 1});
    const Value grid = MatrixProduct(base, MoveAxis(theta, 1, 2));
    return Cast(Reshape(grid, Joined(Joined({size[0]}, extent), {count})), call[0].dtype());
  };
}

// Where each tap reads along `axis` before its offset, as [1, 1, taps * places].
Value RegularPoints(GraphBuilder& builder, const Placement& placement, int axis) {
  const Value all = Full(builder, {DType::kInt64, Joined(placement.kernel, placement.places)}, 0);
  const ops::Window& window = placement.window;
  const Value at =
      all + Places(all, axis) * static_cast<double>(window.dilation[axis]) +
      Places(all, placement.kernel.rank() + axis) * static_cast<double>(window.stride[axis]);
  return WithRank(Flatten(at - static_cast<double>(window.pad_before[axis]), 0), 3);
}

// What the moved taps read, as [N * offset_groups, C / offset_groups, taps * places].
Value DeformedPatches(const Call& call, const Placement& placement, int64_t offset_groups) {
  const Value x = Widen(call[0]);
  const int count = placement.extent.rank();
  RequireSizes(call, Joined(Joined({x.dim(0), offset_groups}, placement.kernel), placement.places));
  const int64_t lists = x.dim(0) * offset_groups;
  const int64_t taps = placement.kernel.elements();
  const int64_t places = placement.places.elements();
  RequireShape(call, "offsets", call[2],
               Joined({x.dim(0), offset_groups * taps * count}, placement.places));
  const Value offsets = Reshape(Widen(call[2]), {lists, taps, count, places});
  std::vector<Value> points;
  points.reserve(count);
  for (int axis = 0; axis < count; ++axis) {
    points.push_back(Reshape(Entry(offsets, 2, axis), {lists, 1, taps * places}) +
                     Cast(RegularPoints(call.builder(), placement, axis), x.dtype()));
  }
  const Value images = Reshape(x, Joined({lists, x.dim(1) / offset_groups}, placement.extent));
  const Value patches = Sample(Sampler(), images, points);
  if (!call.Has(4)) return patches;
  RequireShape(call, "a mask", call[4], Joined({x.dim(0), offset_groups * taps}, placement.places));
  return patches * Reshape(Widen(call[4]), points[0].shape());
}

Formula DeformConv(Attributes& attributes) {
  Sliding sliding = Sliding::ReadSteps(attributes);
  sliding.kernel = attributes.OptionalInts("kernel_shape").value_or(Shape());
  const int64_t groups = ReadCount(attributes, "group", 1);
  const int64_t offset_groups = ReadCount(attributes, "offset_group", 1);
  return [=](const Call& call) {
    const Value x = call[0];
    const Value weights = Widen(call[1]);
    const Placement placement =
        sliding.Place(call, SpatialAxes(call, x), SpatialAxes(call, weights));
    const int64_t filters = weights.dim(0);
    call.Require(x.dim(1) % groups == 0 && x.dim(1) / groups == weights.dim(1) &&
                     filters % groups == 0 && x.dim(1) % offset_groups == 0,
                 "the channels do not suit ", groups, " groups and ", offset_groups,
                 " offset groups");
    const int64_t depth = weights.shape().Product(1, weights.rank());
    const Value columns = Reshape(DeformedPatches(call, placement, offset_groups),
                                  {x.dim(0), groups, depth, placement.places.elements()});
    Value y = MatrixProduct(Reshape(weights, {groups, filters / groups, depth}), columns);
    y = Reshape(y, Joined({x.dim(0), filters}, placement.places));
    return Cast(call.Has(3) ? y + PerChannel(call, 3, y) : y, x.dtype());
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"GridSample", kImage, "Interpolates images at the points of a grid.", "X grid", GridSample},
    {"AffineGrid", kImage, "The sampling grid of affine maps.", "theta size", AffineGrid},
    {"DeformConv", kNeuralNetwork, "A convolution whose taps move by offsets.",
     "X W offset B? mask?", DeformConv},
};

}  // namespace

std::span<const Operator> SamplingOperators() { return kRows; }

}  // namespace predictd::onnx
