// The arithmetic of SampleBilinear, PoolRegions and SpreadRegions, for every back end. Whatever the
// coordinates are, nothing is read outside the image, and the work is bounded by the image's size.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/base/host_device.h"
#include "core/ops/kinds.h"

namespace predictd::ops {

// The two neighbouring pixels along one axis between which a coordinate lies.
struct Neighbours {
  static constexpr int64_t kOutside = -1;

  int64_t low = kOutside;
  int64_t high = kOutside;
  float fraction = 0;  // The weight of `high`.
};

PD_HOST_DEVICE inline Neighbours NeighboursOf(float at, int64_t size) {
  const bool is_near = at > -1 && at < static_cast<float>(size);
  if (!is_near) return {};
  const float floor = std::floor(at);
  const auto low = static_cast<int64_t>(floor);
  return {low < size ? low : Neighbours::kOutside, low + 1 < size ? low + 1 : Neighbours::kOutside,
          at - floor};
}

// The same, once a coordinate up to a pixel outside the image has moved to its edge.
PD_HOST_DEVICE inline Neighbours EdgeNeighboursOf(float at, int64_t size) {
  const bool is_near = at >= -1 && at <= static_cast<float>(size);
  if (!is_near) return {};
  const auto last = static_cast<float>(size - 1);
  const float inside = at < 0 ? 0 : at;
  return NeighboursOf(inside > last ? last : inside, size);
}

PD_HOST_DEVICE inline float InterpolateRow(const float* row, const Neighbours& x) {
  const float low = x.low == Neighbours::kOutside ? 0 : row[x.low] * (1 - x.fraction);
  return x.high == Neighbours::kOutside ? low : low + row[x.high] * x.fraction;
}

PD_HOST_DEVICE inline float Interpolate(const float* plane, int64_t width, const Neighbours& y,
                                        const Neighbours& x) {
  float sum = 0;
  if (y.low != Neighbours::kOutside)
    sum += InterpolateRow(plane + y.low * width, x) * (1 - y.fraction);
  if (y.high != Neighbours::kOutside) sum += InterpolateRow(plane + y.high * width, x) * y.fraction;
  return sum;
}

// One element of SampleBilinear's result.
PD_HOST_DEVICE inline float SamplePlane(const float* plane, int64_t height, int64_t width, float y,
                                        float x) {
  return Interpolate(plane, width, NeighboursOf(y, height), NeighboursOf(x, width));
}

struct RegionAxis {
  int64_t size;  // Of the image.
  int64_t bins;
  int64_t groups;
};

// A PoolRegions op, and the shape of its images.
struct RegionLayout {
  RegionKind kind;
  float scale;
  int64_t samples;
  bool half_pixel;
  int64_t images;
  int64_t channels;
  RegionAxis y;
  RegionAxis x;
};

// What a bin reads along one axis: `count` pixels from `first`, or `count` samples.
struct BinSpan {
  int64_t first = 0;
  int64_t count = 0;
  float start = 0;
  float length = 0;
  float samples = 0;  // In all, with those that are passed over for lying outside the image.
  float passed = 0;   // Before the first that is read.

  PD_HOST_DEVICE Neighbours Sample(int64_t index, int64_t size) const {
    return EdgeNeighboursOf(start + (passed + static_cast<float>(index) + 0.5F) * length / samples,
                            size);
  }
};

PD_HOST_DEVICE inline BinSpan PixelsBetween(float begin, float end, int64_t size) {
  const auto limit = static_cast<float>(size);
  const bool meets_image = begin < end && begin < limit && end > 0;
  if (!meets_image) return {};
  const int64_t first = begin > 0 ? static_cast<int64_t>(begin) : 0;
  return {first, (end < limit ? static_cast<int64_t>(end) : size) - first};
}

PD_HOST_DEVICE inline BinSpan SamplesAcross(float start, float length, int64_t samples,
                                            int64_t size) {
  if (samples > 0) return {0, samples, start, length, static_cast<float>(samples)};
  const float all = std::ceil(length);
  if (all < 1) return {};
  // So many samples are nearly a pixel apart, and this many of them span the image.
  const auto most = static_cast<float>(2 * size + 8);
  const float before_image = std::floor((-2 - start) * (all / length));
  const float passed = all > most && before_image > 0 ? before_image : 0;
  if (passed >= all) return {};
  return {0,     static_cast<int64_t>(all - passed < most ? all - passed : most),
          start, length,
          all,   passed};
}

// Bin number `bin` of a region that reaches from `low` to `high` along `axis`.
PD_HOST_DEVICE inline BinSpan SpanOfBin(const RegionLayout& layout, const RegionAxis& axis,
                                        float low, float high, int64_t bin) {
  float start = 0;
  float extent = 0;
  float least = 1;
  if (layout.kind == RegionKind::kMaximumOfPixels) {
    start = std::round(low * layout.scale);
    extent = std::round(high * layout.scale) - start + 1;
  } else if (layout.kind == RegionKind::kAverageOfPixels) {
    start = std::round(low) * layout.scale;
    extent = (std::round(high) + 1) * layout.scale - start;
    least = 0.1F;
  } else {
    const float shift = layout.half_pixel ? 0.5F : 0;
    start = low * layout.scale - shift;
    extent = high * layout.scale - shift - start;
    if (layout.half_pixel) least = extent;
  }
  if (!std::isfinite(extent)) return {};
  const float length = (extent < least ? least : extent) / static_cast<float>(axis.bins);
  const float begin = static_cast<float>(bin) * length;
  const float end = static_cast<float>(bin + 1) * length;
  if (layout.kind == RegionKind::kMaximumOfPixels) {
    return PixelsBetween(std::floor(begin) + start, std::ceil(end) + start, axis.size);
  }
  if (layout.kind == RegionKind::kAverageOfPixels) {
    return PixelsBetween(std::floor(begin + start), std::ceil(end + start), axis.size);
  }
  return SamplesAcross(start + begin, length, layout.samples, axis.size);
}

// One bin of one region. It is the same for every channel.
struct Bin {
  int64_t first_plane = 0;  // Of the images' N * C, the one that output channel 0 reads.
  BinSpan y;
  BinSpan x;
};

PD_HOST_DEVICE inline Bin BinOf(const RegionLayout& layout, const float* region, int64_t bin_y,
                                int64_t bin_x) {
  const bool has_image =
      layout.images > 0 && region[0] > -1 && region[0] < static_cast<float>(layout.images);
  if (!has_image) return {};
  const int64_t group = bin_y * layout.y.groups / layout.y.bins * layout.x.groups +
                        bin_x * layout.x.groups / layout.x.bins;
  return {static_cast<int64_t>(region[0]) * layout.channels + group,
          SpanOfBin(layout, layout.y, region[2], region[4], bin_y),
          SpanOfBin(layout, layout.x, region[1], region[3], bin_x)};
}

PD_HOST_DEVICE inline const float* PlaneOf(const RegionLayout& layout, const float* images,
                                           const Bin& bin, int64_t channel) {
  const int64_t plane = bin.first_plane + channel * layout.y.groups * layout.x.groups;
  return images + plane * layout.y.size * layout.x.size;
}

// One element of PoolRegions' result.
PD_HOST_DEVICE inline float PoolBin(const RegionLayout& layout, const float* images, const Bin& bin,
                                    int64_t channel) {
  if (bin.y.count == 0 || bin.x.count == 0) return 0;
  const float* plane = PlaneOf(layout, images, bin, channel);
  const int64_t width = layout.x.size;
  float sum = 0;
  if (layout.kind == RegionKind::kAverageOfSamples) {
    for (int64_t i = 0; i < bin.y.count; ++i) {
      const Neighbours y = bin.y.Sample(i, layout.y.size);
      for (int64_t j = 0; j < bin.x.count; ++j) {
        sum += Interpolate(plane, width, y, bin.x.Sample(j, width));
      }
    }
    return sum / (bin.y.samples * bin.x.samples);
  }
  float largest = std::numeric_limits<float>::lowest();
  for (int64_t i = 0; i < bin.y.count; ++i) {
    const float* row = plane + (bin.y.first + i) * width + bin.x.first;
    for (int64_t j = 0; j < bin.x.count; ++j) {
      largest = row[j] > largest ? row[j] : largest;
      sum += row[j];
    }
  }
  if (layout.kind == RegionKind::kMaximumOfPixels) return largest;
  return sum / static_cast<float>(bin.y.count * bin.x.count);
}

PD_HOST_DEVICE inline void SpreadOverRow(float amount, const Neighbours& x, float* row) {
  if (x.low != Neighbours::kOutside) row[x.low] += amount * (1 - x.fraction);
  if (x.high != Neighbours::kOutside) row[x.high] += amount * x.fraction;
}

// Adds to each of `sums` its pixel's share of `amount`, the gradient of a bin that is not empty.
PD_HOST_DEVICE inline void SpreadBin(const RegionLayout& layout, const float* plane, const Bin& bin,
                                     float amount, float* sums) {
  const int64_t width = layout.x.size;
  if (layout.kind == RegionKind::kAverageOfSamples) {
    const float share = amount / (bin.y.samples * bin.x.samples);
    for (int64_t i = 0; i < bin.y.count; ++i) {
      const Neighbours y = bin.y.Sample(i, layout.y.size);
      for (int64_t j = 0; j < bin.x.count; ++j) {
        const Neighbours x = bin.x.Sample(j, width);
        if (y.low != Neighbours::kOutside) {
          SpreadOverRow(share * (1 - y.fraction), x, sums + y.low * width);
        }
        if (y.high != Neighbours::kOutside) {
          SpreadOverRow(share * y.fraction, x, sums + y.high * width);
        }
      }
    }
    return;
  }
  const float share = amount / static_cast<float>(bin.y.count * bin.x.count);
  float largest = std::numeric_limits<float>::lowest();
  int64_t winner = -1;
  for (int64_t i = 0; i < bin.y.count; ++i) {
    const int64_t first = (bin.y.first + i) * width + bin.x.first;
    for (int64_t pixel = first; pixel < first + bin.x.count; ++pixel) {
      if (layout.kind == RegionKind::kAverageOfPixels) {
        sums[pixel] += share;
      } else if (plane[pixel] > largest) {
        largest = plane[pixel];
        winner = pixel;
      }
    }
  }
  if (winner >= 0) sums[winner] += amount;
}

// The inputs of a SpreadRegions op.
struct PooledRegions {
  RegionLayout layout;
  int64_t count;  // Of the regions.
  const float* images;
  const float* regions;
  const float* gradient;

  // Writes one of the N * C planes of `result`. Its terms are always added in the same order.
  PD_HOST_DEVICE void SpreadOverPlane(int64_t plane, float* result) const {
    const int64_t pixels = layout.y.size * layout.x.size;
    const int64_t bins = layout.y.bins * layout.x.bins;
    const int64_t groups = layout.y.groups * layout.x.groups;
    float* sums = result + plane * pixels;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) sums[pixel] = 0;
    const int64_t channel = plane % layout.channels / groups;
    for (int64_t region = 0; region < count; ++region) {
      const float* amounts = gradient + (region * (layout.channels / groups) + channel) * bins;
      for (int64_t at = 0; at < bins; ++at) {
        const Bin bin = BinOf(layout, regions + region * 5, at / layout.x.bins, at % layout.x.bins);
        if (bin.y.count == 0 || bin.x.count == 0) continue;
        if (bin.first_plane + channel * groups != plane) continue;
        SpreadBin(layout, images + plane * pixels, bin, amounts[at], sums);
      }
    }
  }
};

}  // namespace predictd::ops
