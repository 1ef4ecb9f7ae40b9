#include <algorithm>
#include <array>

#include "core/backends/cpu/axis_split.h"
#include "core/backends/cpu/kernels.h"
#include "core/ops/index_math.h"
#include "core/ops/sampling_math.h"

namespace predictd::cpu {
namespace {

// Points and bins are located this many at a time, and then used for every channel.
constexpr int64_t kTile = 64;

struct Taps {
  const int64_t* indices;
  const float* weights;
  int64_t count;
};

// One new entry, from `x` [size, inner].
void ResampleEntry(const float* x, const AxisSplit& split, const Taps& taps, float* y) {
  const auto entry = [&](int64_t tap) {
    return x +
           ops::ResolveIndex(ops::IndexMode::kClamp, taps.indices[tap], split.size) * split.inner;
  };
  if (split.inner == 1) {
    float sum = 0;
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      if (taps.weights[tap] != 0) sum += taps.weights[tap] * *entry(tap);
    }
    *y = sum;
    return;
  }
  const int64_t inner = split.inner;
  std::fill_n(y, inner, 0.0F);
  for (int64_t tap = 0; tap < taps.count; ++tap) {
    const float weight = taps.weights[tap];
    if (weight == 0) continue;
    const float* terms = entry(tap);
#pragma omp simd
    for (int64_t i = 0; i < inner; ++i) y[i] += weight * terms[i];
  }
}

// The pixels along one axis that a bin's samples read, each with its share of their average.
// Working that out once, and not for each channel, saves most of the cost of sampling.
class PixelShares {
 public:
  // False if there are too many.
  bool Assign(const ops::BinSpan& span, int64_t size) {
    count_ = 0;
    for (int64_t i = 0; i < span.count; ++i) {
      const ops::Neighbours sample = span.Sample(i, size);
      if (!Add(sample.low, (1 - sample.fraction) / span.samples) ||
          !Add(sample.high, sample.fraction / span.samples)) {
        return false;
      }
    }
    return true;
  }

  template <typename Read>
  float Average(Read read) const {
    float sum = 0;
    for (int i = 0; i < count_; ++i) sum += shares_[i] * read(pixels_[i]);
    return sum;
  }

 private:
  static constexpr int kCapacity = 12;

  bool Add(int64_t pixel, float share) {
    if (pixel == ops::Neighbours::kOutside) return true;
    const auto place =
        std::find(pixels_.begin(), pixels_.begin() + count_, pixel) - pixels_.begin();
    if (place == kCapacity) return false;
    if (place == count_) {
      pixels_[count_] = pixel;
      shares_[count_++] = 0;
    }
    shares_[place] += share;
    return true;
  }

  int count_ = 0;
  std::array<int64_t, kCapacity> pixels_;
  std::array<float, kCapacity> shares_;
};

class PreparedBin {
 public:
  void Assign(const ops::RegionLayout& layout, const float* region, int64_t number) {
    bin_ = ops::BinOf(layout, region, number / layout.x.bins, number % layout.x.bins);
    has_shares_ = layout.kind == ops::RegionKind::kAverageOfSamples && bin_.y.count > 0 &&
                  y_.Assign(bin_.y, layout.y.size) && x_.Assign(bin_.x, layout.x.size);
  }

  float Pool(const ops::RegionLayout& layout, const float* images, int64_t channel) const {
    if (!has_shares_) return ops::PoolBin(layout, images, bin_, channel);
    const float* plane = ops::PlaneOf(layout, images, bin_, channel);
    return y_.Average([&](int64_t y) {
      return x_.Average([row = plane + y * layout.x.size](int64_t x) { return row[x]; });
    });
  }

 private:
  ops::Bin bin_;
  bool has_shares_ = false;
  PixelShares y_;
  PixelShares x_;
};

// Calls `visit(item, first, count)` in parallel, for each tile of each item's `size` places.
void ForEachTile(int64_t items, int64_t size, int64_t place_cost,
                 absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const int64_t tiles = (size + kTile - 1) / kTile;
  ParallelFor(items * tiles, std::min(size, kTile) * place_cost, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t first = tile % tiles * kTile;
      visit(tile / tiles, first, std::min(kTile, size - first));
    }
  });
}

}  // namespace

Kernel KernelFor(const ops::Resample& op, const KernelRequest& request) {
  return {[split = AxisSplit(request.input(0).shape, op.axis), entries = request.input(1).shape[0],
           taps = request.input(1).shape[1]](const Buffers& buffers) {
    ParallelFor(split.outer * entries, split.inner * taps, [&](int64_t begin, int64_t end) {
      const float* x = buffers.in(0) + begin / entries * split.size * split.inner;
      for (int64_t item = begin, entry = begin % entries; item < end; ++item, ++entry) {
        if (entry == entries) {
          entry = 0;
          x += split.size * split.inner;
        }
        ResampleEntry(x, split,
                      {buffers.in<int64_t>(1) + entry * taps, buffers.in(2) + entry * taps, taps},
                      buffers.out() + item * split.inner);
      }
    });
    return absl::OkStatus();
  }};
}

Kernel KernelFor(const ops::SampleBilinear& /*op*/, const KernelRequest& request) {
  return {[images = request.input(0).shape,
           points = request.input(1).shape[1]](const Buffers& buffers) {
    const int64_t channels = images[1];
    const int64_t height = images[2];
    const int64_t width = images[3];
    ForEachTile(images[0], points, 4 * channels, [&](int64_t image, int64_t first, int64_t count) {
      const float* coordinates = buffers.in(1) + (image * points + first) * 2;
      std::array<ops::Neighbours, kTile> ys;
      std::array<ops::Neighbours, kTile> xs;
      for (int64_t i = 0; i < count; ++i) {
        ys[i] = ops::NeighboursOf(coordinates[2 * i], height);
        xs[i] = ops::NeighboursOf(coordinates[2 * i + 1], width);
      }
      for (int64_t plane = image * channels; plane < (image + 1) * channels; ++plane) {
        const float* pixels = buffers.in(0) + plane * height * width;
        float* y = buffers.out() + plane * points + first;
        for (int64_t i = 0; i < count; ++i) y[i] = ops::Interpolate(pixels, width, ys[i], xs[i]);
      }
    });
    return absl::OkStatus();
  }};
}

Kernel KernelFor(const ops::PoolRegions& op, const KernelRequest& request) {
  return {[layout = op.LayoutFor(request.input(0).shape), regions = request.node.type.shape[0],
           channels = request.node.type.shape[1]](const Buffers& buffers) {
    const int64_t size = layout.y.bins * layout.x.bins;
    ForEachTile(regions, size, 16 * channels, [&](int64_t region, int64_t first, int64_t count) {
      std::array<PreparedBin, kTile> bins;
      for (int64_t i = 0; i < count; ++i)
        bins[i].Assign(layout, buffers.in(1) + region * 5, first + i);
      for (int64_t channel = 0; channel < channels; ++channel) {
        float* y = buffers.out() + (region * channels + channel) * size + first;
        for (int64_t i = 0; i < count; ++i) y[i] = bins[i].Pool(layout, buffers.in(0), channel);
      }
    });
    return absl::OkStatus();
  }};
}

Kernel KernelFor(const ops::SpreadRegions& op, const KernelRequest& request) {
  return {[layout = op.pooling.LayoutFor(request.input(0).shape),
           bins = request.input(2).shape](const Buffers& buffers) {
    const ops::PooledRegions pooled{layout, bins[0], buffers.in(0), buffers.in(1), buffers.in(2)};
    const int64_t plane_cost = layout.y.size * layout.x.size + 16 * bins.With(1, 1).elements();
    ParallelFor(layout.images * layout.channels, plane_cost, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane)
        pooled.SpreadOverPlane(plane, buffers.out());
    });
    return absl::OkStatus();
  }};
}

}  // namespace predictd::cpu
