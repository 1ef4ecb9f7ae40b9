// Operators on boxes, and on the regions of images that they mark.
#include <algorithm>
#include <array>

#include "core/flow/sized.h"
#include "core/frontends/onnx/operators/common.h"
#include "core/graph/indexing.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::IndexMode;
using ops::PoolRegions;
using ops::ReduceKind;
using ops::UnaryKind;

Formula NonMaxSuppression(Attributes& attributes) {
  const bool has_centres = attributes.Bool("center_point_box", false);
  return [=](const Call& call) {
    Value boxes = call[0];
    if (has_centres) {
      RequireShape(call, "boxes", boxes, {boxes.dim(0), boxes.dim(1), 4});
      const Value centres = Slice(boxes, 2, 0, 2);
      const Value halves = Slice(boxes, 2, 2, 2) / 2;
      boxes = Concat(std::array{centres - halves, centres + halves}, 2);
    }
    flow::Suppression options{.overlap = call.Has(3) ? call.KnownFloat(call[3]) : 0,
                              .max_kept = call.Has(2) ? call.KnownInt(call[2]) : 0};
    call.Require(options.overlap >= 0 && options.overlap <= 1,
                 "expected an iou_threshold from 0 to 1, found ", options.overlap);
    if (call.Has(4)) options.score_threshold = call[4];
    return flow::SurvivingBoxes(call, boxes, call[1], options);
  };
}

// The regions along one axis, in pixels. Each field is [R, 1, 1].
struct RegionAxis {
  RegionAxis(const PoolRegions& op, Value boxes, int corner, int64_t bin_count)
      : start(Reshape(Slice(boxes, 1, corner, 1), {boxes.dim(0), 1, 1}) * op.scale -
              (op.half_pixel ? 0.5 : 0)),
        bin(start),
        samples(start) {
    const Value end = Reshape(Slice(boxes, 1, corner + 2, 1), start.shape()) * op.scale -
                      (op.half_pixel ? 0.5 : 0);
    const Value extent = op.half_pixel ? end - start : Maximum(end - start, ScalarLike(end, 1));
    bin = extent / static_cast<double>(bin_count);
    samples = op.samples > 0 ? Full(boxes.builder(), start.type(), static_cast<double>(op.samples))
                             : Apply(UnaryKind::kCeil, bin);
  }

  Value start;
  Value bin;
  Value samples;  // In each bin.
};

// Both are [R, bins, taps].
struct Taps {
  Value pixels;
  Value weights;
};

// The two pixels beside each of `most` samples. A bin with fewer repeats its last.
Taps TapsOf(const RegionAxis& axis, int64_t bins, int64_t most, int64_t size) {
  GraphBuilder& builder = axis.start.builder();
  const auto last = static_cast<double>(size - 1);
  const Value sample = Minimum(Cast(Iota(builder, most), DType::kFloat32), axis.samples - 1);
  const Value bin = Reshape(Cast(Iota(builder, bins), DType::kFloat32), {bins, 1});
  const Value at = axis.start + bin * axis.bin + (sample + 0.5) * axis.bin / axis.samples;
  const Value counts = Equal(Clip(at, -1, last + 1), at) * Less(ScalarLike(at, 0), axis.samples);
  const Value inside = Select(counts, Clip(at, 0, last), ScalarLike(at, 0));
  const Value below = Apply(UnaryKind::kFloor, inside);
  const Value fraction = inside - below;
  return {Cast(Concat(std::array{below, Clip(below + 1, 0, last)}, 2), DType::kInt64),
          Concat(std::array{counts - fraction, fraction}, 2)};
}

int64_t MostSamples(const Call& call, const PoolRegions& op, Value samples) {
  if (op.samples > 0 || samples.dim(0) == 0) return std::max<int64_t>(op.samples, 1);
  const double most = call.KnownFloat(Reduce(ReduceKind::kMaximum, samples, {0}, false));
  call.Require(most <= PoolRegions::kMaxSamples, "a bin would have ", most,
               " samples along one axis, above the limit of ", PoolRegions::kMaxSamples);
  return static_cast<int64_t>(std::max(most, 1.0));
}

// ONNX takes the largest of the weighted pixels, not of the samples that they add up to.
Value LargestTaps(const Call& call, const PoolRegions& op, Value images, Value numbers,
                  Value boxes) {
  const RegionAxis along_y(op, boxes, 1, op.bins_y);
  const RegionAxis along_x(op, boxes, 0, op.bins_x);
  const int64_t most = MostSamples(call, op, Maximum(along_y.samples, along_x.samples));
  const Taps y = TapsOf(along_y, op.bins_y, most, images.dim(2));
  const Taps x = TapsOf(along_x, op.bins_x, most, images.dim(3));
  // Both as [R, bins_y, bins_x, taps_y, taps_x].
  const auto rows = [](Value taps) { return InsertAxis(InsertAxis(taps, 2), 4); };
  const auto columns = [](Value taps) { return InsertAxis(InsertAxis(taps, 1), 3); };
  const Value lines =
      Reshape(numbers, {numbers.dim(0), 1, 1}) * static_cast<double>(images.dim(2)) + y.pixels;
  const Value pixels = rows(lines) * static_cast<double>(images.dim(3)) + columns(x.pixels);
  const Value read = Gather(Flatten(MoveAxis(images, 1, 0), 1), pixels, 1, IndexMode::kClamp);
  const Value weighted = Flatten(read * (rows(y.weights) * columns(x.weights)), 4);
  // Samples at the edge repeat a tap, and only one copy of it may take the gradient.
  const Value best = TopIndices(weighted, 4, 1, /*descending=*/true);
  return MoveAxis(RemoveAxis(GatherElements(weighted, best, 4, IndexMode::kClamp), 4), 0, 1);
}

Value PoolBins(const PoolRegions& op, Value images, Value numbers, Value boxes) {
  const Value first = InsertAxis(Cast(numbers, DType::kFloat32), 1);
  return images.builder().Add(op, {images, Concat(std::array{first, boxes}, 1)});
}

Formula RoiAlign(Attributes& attributes) {
  const bool takes_largest = attributes.Choice("mode", {"avg", "max"}, "avg") == "max";
  const PoolRegions op{.kind = ops::RegionKind::kAverageOfSamples,
                       .bins_y = ReadCount(attributes, "output_height", 1),
                       .bins_x = ReadCount(attributes, "output_width", 1),
                       .scale = attributes.Float("spatial_scale", 1),
                       .samples = attributes.Int("sampling_ratio", 0),
                       .half_pixel = attributes.version() >= 16 &&
                                     attributes.Choice("coordinate_transformation_mode",
                                                       {"half_pixel", "output_half_pixel"},
                                                       "half_pixel") == "half_pixel"};
  attributes.Require(op.samples >= 0 && op.samples <= PoolRegions::kMaxSamples,
                     "attribute 'sampling_ratio': expected 0 to ", PoolRegions::kMaxSamples,
                     ", found ", op.samples);
  return [=](const Call& call) {
    const Value images = AsFloat32(call, call[0]);
    const Value boxes = AsFloat32(call, call[1]);
    RequireRank(call, "images", images, 4);
    RequireShape(call, "rois", boxes, {boxes.dim(0), 4});
    RequireShape(call, "batch_indices", call[2], {boxes.dim(0)});
    const Value numbers = CheckedIndices(call[2], images.dim(0), IndexMode::kRefuse);
    return Cast(takes_largest ? LargestTaps(call, op, images, numbers, boxes)
                              : PoolBins(op, images, numbers, boxes),
                call[0].dtype());
  };
}

Formula MaxRoiPool(Attributes& attributes) {
  const Shape bins = attributes.Ints("pooled_shape");
  const double scale = attributes.Float("spatial_scale", 1);
  attributes.Require(bins.rank() == 2, "attribute 'pooled_shape': expected 2 sizes, found ", bins);
  return [=](const Call& call) {
    const Value images = AsFloat32(call, call[0]);
    const Value regions = AsFloat32(call, call[1]);
    RequireShape(call, "rois", regions, {regions.dim(0), 5});
    const Value numbers = CheckedIndices(Entry(regions, 1, 0), images.dim(0), IndexMode::kRefuse);
    const PoolRegions op{ops::RegionKind::kMaximumOfPixels, bins[0], bins[1], scale};
    return Cast(PoolBins(op, images, numbers, Slice(regions, 1, 1, 4)), call[0].dtype());
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"NonMaxSuppression", kDetection, "The best boxes that overlap no better one.",
     "boxes scores max_output_boxes_per_class? iou_threshold? score_threshold?", NonMaxSuppression,
     GradientSupport::kZero, "selected_indices"},
    {"RoiAlign", kDetection, "Pools samples of each region into bins.", "X rois batch_indices",
     RoiAlign},
    {"MaxRoiPool", kDetection, "The largest pixel in each bin of each region.", "X rois",
     MaxRoiPool},
};

}  // namespace

std::span<const Operator> DetectionOperators() { return kRows; }

}  // namespace predictd::onnx
