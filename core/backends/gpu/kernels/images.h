// Kernels that read between and across pixels. Each item is an element of the result.
#pragma once

#include "core/backends/gpu/kernels/lines.h"
#include "core/ops/sampling_math.h"

namespace predictd::gpu {

struct PoolKernel {
  int64_t items = 0;
  int team_size = 1;
  ops::PoolKind kind = ops::PoolKind::kMaximum;
  WindowAxes axes;
  std::array<int64_t, kSpatialAxes> counted_pad_after = {};
  int64_t lanes = 1;  // The elements at each pixel.
  Source source;
  Target result;

  template <typename Team>
  PD_HOST_DEVICE void operator()(int64_t item, const Team& team) const {
    const AxisLayout images{axes[0].extent * axes[1].extent * axes[2].extent, lanes};
    const AxisLayout::Place place =
        images.WithSize(axes[0].places * axes[1].places * axes[2].places).PlaceOf(item);
    const Line image = images.LineAt(place.line);
    const Patch patch(axes, place.entry);
    const auto tap = [&](int64_t i) {
      return source.Load<float>(image[patch.TapAt(axes, i).in_image]);
    };
    const auto larger = [](float a, float b) { return std::fmax(a, b); };
    const float pooled =
        kind == ops::PoolKind::kMaximum
            ? team.Reduce(patch.size(), std::numeric_limits<float>::lowest(), tap, larger)
            : team.Reduce(patch.size(), 0.0F, tap, Sum()) / Divisor(patch);
    if (team.is_leader()) result.Store(item, pooled);
  }

  PD_HOST_DEVICE float Divisor(const Patch& patch) const {
    if (kind == ops::PoolKind::kSum) return 1;
    auto taps = static_cast<float>(patch.size());
    if (kind == ops::PoolKind::kAverage) {
      taps = 1;
      for (int i = 0; i < kSpatialAxes; ++i) {
        taps *= axes[i].TapsBefore(patch.places[i], axes[i].extent + counted_pad_after[i]);
      }
    }
    return taps < 1 ? 1 : taps;
  }
};

struct ResampleKernel {
  int64_t items = 0;
  Lines lines;
  int64_t entries = 0;  // The result's size along the axis.
  int64_t taps = 0;
  const int64_t* indices = nullptr;
  const float* weights = nullptr;

  PD_HOST_DEVICE void operator()(int64_t item) const {
    const AxisLayout::Place place = lines.layout.WithSize(entries).PlaceOf(item);
    const Line line = lines.layout.LineAt(place.line);
    float total = 0;
    for (int64_t tap = place.entry * taps; tap < (place.entry + 1) * taps; ++tap) {
      if (weights[tap] == 0) continue;
      const int64_t entry =
          ops::ResolveIndex(ops::IndexMode::kClamp, indices[tap], lines.layout.size);
      total += weights[tap] * lines.source.Load<float>(line[entry]);
    }
    lines.result.Store(item, total);
  }
};

struct SampleBilinearKernel {
  int64_t items = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t point_count = 0;  // For each image.
  const float* images = nullptr;
  const float* points = nullptr;
  float* result = nullptr;

  PD_HOST_DEVICE void operator()(int64_t item) const {
    const int64_t plane = item / point_count;
    const float* point = points + 2 * (plane / channels * point_count + item % point_count);
    result[item] =
        ops::SamplePlane(images + plane * height * width, height, width, point[0], point[1]);
  }
};

struct PoolRegionsKernel {
  static constexpr int kRegionSize = 5;

  int64_t items = 0;
  ops::RegionLayout layout = {};
  int64_t channels = 0;  // Of the result.
  const float* images = nullptr;
  const float* regions = nullptr;
  float* result = nullptr;

  PD_HOST_DEVICE void operator()(int64_t item) const {
    const int64_t row = item / layout.x.bins;
    const int64_t plane = row / layout.y.bins;
    const ops::Bin bin = ops::BinOf(layout, regions + plane / channels * kRegionSize,
                                    row % layout.y.bins, item % layout.x.bins);
    result[item] = ops::PoolBin(layout, images, bin, plane % channels);
  }
};

// Each item is a plane of the result.
struct SpreadRegionsKernel {
  int64_t items = 0;
  ops::PooledRegions pooled = {};
  float* result = nullptr;

  PD_HOST_DEVICE void operator()(int64_t item) const { pooled.SpreadOverPlane(item, result); }
};

}  // namespace predictd::gpu
