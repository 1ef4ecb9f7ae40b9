// Pooling over regions of interest. A region starts with the number of its image.
#include <algorithm>
#include <array>
#include <numbers>

#include "core/frontends/mxnet/operators/box_formulas.h"

namespace predictd::mxnet {
namespace {

using ops::BinaryKind;
using ops::RegionKind;
using ops::UnaryKind;

// `channels` is kOpen if they are the data's, shared among `groups`.
ShapeHints RegionHints(int64_t channels, int64_t groups, const Shape& bins, int64_t region_width) {
  const auto output = [=](PartialShapes inputs) {
    const int64_t given = SizeOrOpen(inputs[0], 1);
    const int64_t count = channels != kOpen || given == kOpen ? channels : given / groups;
    return kNchw.Arrange(SizeOrOpen(inputs[1], 0), count, bins);
  };
  return {
      .output = output,
      .each_input = FixedInputs({Shape(4, kOpen), Shape{kOpen, region_width}, Shape(4, kOpen)})};
}

Layer RegionLayer(const ops::PoolRegions& op, int64_t channels = kOpen) {
  const auto lower = [=](const Call& in) {
    const Value y = PoolRegions(kNchw.ToCore(in[0]), Fitted(in[1], "rois", {kOpen, 5}), op);
    if (channels == kOpen || y.dim(1) == channels) return y;
    return in.Fail("expected data with ", channels, " channels for each of ", op.groups_y, "x",
                   op.groups_x, " groups");
  };
  return {.lower = lower,
          .hints = RegionHints(channels, op.groups_y * op.groups_x, {op.bins_y, op.bins_x}, 5)};
}

ops::PoolRegions ReadBins(Attributes& attributes, RegionKind kind) {
  const Shape bins = ReadExtent(attributes, "pooled_size");
  return {kind, bins[0], bins[1], attributes.Float("spatial_scale")};
}

Layer RoiPooling(Attributes& attributes) {
  return RegionLayer(ReadBins(attributes, RegionKind::kMaximumOfPixels));
}

Layer RoiAlign(Attributes& attributes) {
  ops::PoolRegions op = ReadBins(attributes, RegionKind::kAverageOfSamples);
  op.samples = std::max<int64_t>(attributes.Int("sample_ratio", -1), 0);
  op.half_pixel = attributes.Bool("aligned", false);
  if (attributes.Bool("position_sensitive", false)) {
    op.groups_y = op.bins_y;
    op.groups_x = op.bins_x;
  }
  return RegionLayer(op);
}

// A count for which 0, the default, stands for `fallback`.
int64_t CountOr(Attributes& attributes, std::string_view key, int64_t fallback) {
  return attributes.Int(key, 0) == 0 ? fallback : attributes.Count(key);
}

Layer PositionSensitivePooling(Attributes& attributes) {
  const int64_t bins = attributes.Count("pooled_size");
  const int64_t groups = CountOr(attributes, "group_size", bins);
  const int64_t channels = attributes.Count("output_dim");
  return RegionLayer({.kind = RegionKind::kAverageOfPixels,
                      .bins_y = bins,
                      .bins_x = bins,
                      .scale = attributes.Float("spatial_scale"),
                      .groups_y = groups,
                      .groups_x = groups},
                     channels);
}

// The images of a batch, one above another, so that one list of points can reach them all.
struct Strip {
  explicit Strip(Value images)
      : count(images.dim(0)),
        extent(Numbers(images.builder(), std::array{static_cast<double>(images.dim(2)),
                                                    static_cast<double>(images.dim(3))})),
        height(static_cast<double>(images.dim(2))) {
    const Value joined = Transpose(images, {1, 0, 2, 3});
    pixels = Reshape(joined, {images.dim(1), count * images.dim(2), images.dim(3)});
  }

  // Whether each point, a (y, x), is at most `margin` beyond its image's outermost pixels.
  Value IsNear(Value points, double margin) const {
    const Value holds = Both(points >= -margin, Not(extent + (margin - 1) < points));
    return Both(Columns(holds, 0), Columns(holds, 1));
  }

  // Moves each point into its image, and then to the strip. `images` has their numbers, with a last
  // axis of 1.
  Value Place(Value points, Value images) const {
    GraphBuilder& builder = points.builder();
    const Value tops = Gather(Ramp(builder, count) * height, images, 0, ops::IndexMode::kRefuse);
    return Apply(BinaryKind::kMinimum, Apply(UnaryKind::kRelu, points), extent - 1) +
           tops * Numbers(builder, std::array{1.0, 0.0});
  }

  int64_t count;
  Value extent;
  double height;
  Value pixels = extent;  // [C, N * H, W]
};

// Each (y, x) of a lattice, row by row, as [rows * columns, 2].
Value Lattice(GraphBuilder& builder, int64_t rows, int64_t columns) {
  const Shape shape = {rows, columns, 1};
  const Value points = JoinColumns({Broadcast(Reshape(Ramp(builder, rows), {rows, 1, 1}), shape),
                                    Broadcast(InsertAxis(Ramp(builder, columns), 1), shape)});
  return Reshape(points, {rows * columns, 2});
}

// The columns from `first` on, which are an x and a y, as (y, x).
Value Swapped(Value x, int64_t first) { return Slice(x, -1, first + 1, 2, -1); }

// For each of `bins` x `bins` bins, the cell that holds its corner in a square of `side` x `side`.
Value CellsOfBins(GraphBuilder& builder, int64_t bins, int64_t side) {
  const Value line = Iota(builder, bins) * static_cast<double>(side) / static_cast<double>(bins);
  return Flatten(InsertAxis(line, 1) * static_cast<double>(side) + line, 0);
}

struct DeformablePooling {
  explicit DeformablePooling(Attributes& attributes)
      : scale(attributes.Float("spatial_scale")),
        channels(attributes.Count("output_dim")),
        groups(attributes.Count("group_size")),
        bins(attributes.Count("pooled_size")),
        parts(CountOr(attributes, "part_size", bins)),
        samples(attributes.Count("sample_per_part", 1)),
        offset_scale(attributes.Float("trans_std", 0)),
        has_offsets(!attributes.Bool("no_trans", false)) {}

  // How far each bin moves, in units of its region's size, as [classes, bins, R, 1, 2].
  Value Offsets(const Call& in) const {
    if (!has_offsets) return Full(in.builder(), {DType::kFloat32, Shape(5, 1)}, 0);
    const Value given = Fitted(in[2], "trans", {in[1].dim(0), kOpen, parts, parts});
    const Value pairs = Reshape(given, {given.dim(0), given.dim(1) / 2, 2, parts * parts});
    const Value of_bins =
        Gather(pairs, CellsOfBins(in.builder(), bins, parts), 3, ops::IndexMode::kClamp);
    return InsertAxis(Swapped(Transpose(of_bins, {1, 3, 0, 2}), 0), 3) * offset_scale;
  }

  // As [classes, bins, R, samples, 2].
  Value Points(Value regions, Value offsets) const {
    GraphBuilder& builder = regions.builder();
    const Value rounded = Apply(UnaryKind::kRound, regions);
    const Value start = Swapped(rounded, 1) * scale - 0.5;
    const Value size = Apply(BinaryKind::kMaximum, (Swapped(rounded, 3) + 1) * scale - 0.5 - start,
                             ScalarLike(start, 0.1));
    const Value bin = size / static_cast<double>(bins);
    const Value corners = InsertAxis(InsertAxis(Lattice(builder, bins, bins), 1), 1) * bin + start;
    return corners + offsets * size +
           Lattice(builder, samples, samples) * (bin / static_cast<double>(samples));
  }

  Value operator()(const Call& in) const {
    const Strip strip(kNchw.ToCore(in[0]));
    const Value regions = InsertAxis(Fitted(in[1], "rois", {kOpen, 5}), 1);
    const Value points = Points(regions, Offsets(in));
    if (!in.builder().ok()) return points;
    const int64_t classes = points.dim(0);
    if (classes == 0 || channels % classes != 0 || in[0].dim(1) % (groups * groups) != 0 ||
        in[0].dim(1) / (groups * groups) != channels) {
      return in.Fail("expected data with ", channels, " channels for each of ", groups, "x", groups,
                     " groups, shared equally among ", classes, " classes");
    }
    // Each bin of each class samples an image of its own channels.
    const Shape area = {strip.pixels.dim(1), strip.pixels.dim(2)};
    const int64_t each = channels / classes;
    const Value grouped = Reshape(strip.pixels, {classes, each, groups * groups, area.elements()});
    const Value of_bins =
        Gather(Transpose(grouped, {0, 2, 1, 3}), CellsOfBins(in.builder(), bins, groups), 1,
               ops::IndexMode::kClamp);
    const int64_t lists = points.shape().Product(0, 2);
    const Value values = SampleBilinear(Reshape(of_bins, kNchw.Arrange(lists, each, area)),
                                        Reshape(strip.Place(points, Columns(regions, 0)),
                                                {lists, points.shape().Product(2, 4), 2}));

    Shape shape = {classes, bins * bins, 1, points.dim(2), points.dim(3)};
    const Value counts = Reshape(Cast(strip.IsNear(points, 0.5), DType::kFloat32), shape);
    const auto sum = [](Value x) { return Reduce(ops::ReduceKind::kSum, x, {4}, false); };
    const Value means = sum(Where(counts, Reshape(values, shape.With(2, each)), 0)) /
                        Apply(BinaryKind::kMaximum, sum(counts), ScalarLike(counts, 1));
    return Reshape(Transpose(means, {3, 0, 2, 1}), {points.dim(2), channels, bins, bins});
  }

  double scale;
  int64_t channels;
  int64_t groups;
  int64_t bins;
  int64_t parts;
  int64_t samples;
  double offset_scale;
  bool has_offsets;
};

Layer DeformablePoolingLayer(Attributes& attributes) {
  const DeformablePooling layer(attributes);
  return {.lower = layer,
          .hints = RegionHints(layer.channels, 1, {layer.bins, layer.bins}, 5),
          .input_count = layer.has_offsets ? 3 : 2};
}

// A region is its image, its centre, its size, and an angle in degrees.
Layer RotatedRoiAlign(Attributes& attributes) {
  const Shape bins = ReadExtent(attributes, "pooled_size");
  const double scale = attributes.Float("spatial_scale");
  const int64_t samples = attributes.Int("sampling_ratio", -1);
  if (samples < 1 || samples > ops::PoolRegions::kMaxSamples) {
    attributes.Fail(Unsupported("expected a sampling_ratio from 1 to ",
                                ops::PoolRegions::kMaxSamples, ", found ", samples));
  }

  const auto lower = [=](const Call& in) {
    GraphBuilder& builder = in.builder();
    const Strip strip(kNchw.ToCore(in[0]));
    const Value regions = Reshape(Fitted(in[1], "rois", {kOpen, 6}), {in[1].dim(0), 1, 1, 6});
    const Value within_bin =
        (Lattice(builder, samples, samples) + 0.5) / static_cast<double>(samples);
    const Value places =
        (InsertAxis(Lattice(builder, bins[0], bins[1]), 1) + within_bin) /
        Numbers(builder, std::array{static_cast<double>(bins[0]), static_cast<double>(bins[1])});
    const Value upright = (places - 0.5) * Apply(BinaryKind::kMaximum, Swapped(regions, 3) * scale,
                                                 ScalarLike(regions, 1));
    const Value angle = Columns(regions, 5) * (std::numbers::pi / 180);
    const Value sines = Apply(UnaryKind::kSin, angle) * Numbers(builder, std::array{-1.0, 1.0});
    const Value points =  // [R, bins, samples, 2]
        upright * Apply(UnaryKind::kCos, angle) + Swapped(upright, 0) * sines +
        Swapped(regions, 1) * scale;
    const Value placed =
        Where(strip.IsNear(points, 1), strip.Place(points, Columns(regions, 0)), -2);
    const Value values = SampleBilinear(InsertAxis(strip.pixels, 0),
                                        Reshape(placed, {1, placed.shape().elements() / 2, 2}));
    const Shape shape = {in[0].dim(1), points.dim(0), bins[0], bins[1], points.dim(2)};
    return Transpose(Mean(Reshape(values, shape), {4}, /*keep_dims=*/false), {1, 0, 2, 3});
  };
  return {.lower = lower, .hints = RegionHints(kOpen, 1, bins, 6)};
}

constexpr Slot kDataRois[] = {{"data"}, {"rois"}};
constexpr Slot kDataRoisTrans[] = {{"data"}, {"rois"}, {"trans"}};

using enum Category;

constexpr Operator kRows[] = {
    {"ROIPooling", "_npx_roi_pooling", kDetection, "The maximum of each bin of each region.",
     kDataRois, RoiPooling},
    {"_contrib_ROIAlign", "ROIAlign", kDetection,
     "The average of bilinear samples in each bin of each region.", kDataRois, RoiAlign},
    {"_contrib_RROIAlign", "", kDetection, "ROIAlign of rotated regions.", kDataRois,
     RotatedRoiAlign},
    {"_contrib_PSROIPooling", "PSROIPooling", kDetection,
     "The average of each bin of each region, from channels kept for that bin.", kDataRois,
     PositionSensitivePooling},
    {"_contrib_DeformablePSROIPooling", "DeformablePSROIPooling", kDetection,
     "PSROIPooling of bins that are moved by offsets.", kDataRoisTrans, DeformablePoolingLayer},
};

}  // namespace

std::span<const Operator> RegionOperators() { return kRows; }

}  // namespace predictd::mxnet
