// Ops that read between and across pixels. sampling_math.h has their arithmetic.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "core/ops/kinds.h"
#include "core/ops/rules.h"

namespace predictd::ops {

struct RegionLayout;

// Makes each new entry of `axis` a weighted sum of old ones. Inputs: data in float32, float16 or
// bfloat16; int64 indices [entries, taps], which are clamped; and float32 weights of that shape.
// A tap whose weight is 0 is not read, so a NaN does not spread through it.
struct Resample {
  static constexpr std::string_view kName = "Resample";
  int axis = 0;

  absl::StatusOr<TensorType> Infer(InputTypes inputs) const;
  bool KeepsRows(const RowFlow& flow) const;
  auto Fields() const { return std::tie(axis); }
};

// Interpolates images [N, C, H, W] at points [N, P, 2], giving [N, C, P], in float32. A point is
// (y, x) in pixels. Pixels outside the image count as zero, and a NaN point is outside.
struct SampleBilinear {
  static constexpr std::string_view kName = "SampleBilinear";

  static absl::StatusOr<TensorType> Infer(InputTypes inputs);
  static bool KeepsRows(const RowFlow& flow);
  static auto Fields() { return std::tie(); }
};

// Cuts regions [R, 5] of images [N, C, H, W] into bins, giving
// [R, C / (groups_y * groups_x), bins_y, bins_x], in float32. A region is its image's number and
// then x1, y1, x2, y2. An empty bin gives 0, and so does a region that is not finite or whose image
// does not exist.
struct PoolRegions {
  static constexpr std::string_view kName = "PoolRegions";
  static constexpr int64_t kMaxSamples = 256;

  RegionKind kind = RegionKind::kMaximumOfPixels;
  int64_t bins_y = 1;
  int64_t bins_x = 1;
  double scale = 1;  // From a region's coordinates to pixels.
  // For kAverageOfSamples: how many a bin has along each axis. 0 is the bin's size, rounded up.
  int64_t samples = 0;
  // For kAverageOfSamples: corners move back by half a pixel, and a region may be under one wide.
  bool half_pixel = false;
  // Position-sensitive channels. The bins are divided evenly among a grid of groups, and group
  // (y, x) of output channel c reads channel (c * groups_y + y) * groups_x + x.
  int64_t groups_y = 1;
  int64_t groups_x = 1;

  absl::StatusOr<TensorType> Infer(InputTypes inputs) const;
  static bool KeepsRows(const RowFlow& flow);
  auto Fields() const {
    return std::tie(kind, bins_y, bins_x, scale, samples, half_pixel, groups_y, groups_x);
  }

  // The op as sampling_math.h takes it.
  RegionLayout LayoutFor(const Shape& images) const;
};

// The gradient of `pooling` with respect to its images. Inputs: the images, the regions, and the
// gradient of the bins. Of equal maxima the first, row by row, takes all.
struct SpreadRegions {
  static constexpr std::string_view kName = "SpreadRegions";
  PoolRegions pooling;

  absl::StatusOr<TensorType> Infer(InputTypes inputs) const;
  auto Fields() const { return std::tie(pooling); }
};

}  // namespace predictd::ops
