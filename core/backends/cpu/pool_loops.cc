// Highway compiles this file once for each instruction set, and picks one when first called.
#include "core/backends/cpu/pool_loops.h"

#include <limits>
#include <span>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/pool_loops.cc"
#include <hwy/foreach_target.h>  // Before Highway's other headers.
//
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace predictd::cpu::pool::HWY_NAMESPACE {
namespace {

enum class Way : uint8_t { kMaximum, kShortSum, kLongSum };

// The fixed number of lanes lets the compiler use vectors.
template <int kLanes, Way kWay>
HWY_INLINE void PoolWindow(const float* plane, const Taps& zs, const Taps& ys, const Taps& xs,
                           float divisor, float* out) {
  using Total = std::conditional_t<kWay == Way::kLongSum, double, float>;
  constexpr bool kIsMaximum = kWay == Way::kMaximum;
  Total totals[kLanes];
  for (Total& total : totals) total = kIsMaximum ? std::numeric_limits<float>::lowest() : 0;
  for (int64_t z = zs.begin; z < zs.end; z += zs.step) {
    for (int64_t y = z + ys.begin; y < z + ys.end; y += ys.step) {
      for (int64_t x = y + xs.begin; x < y + xs.end; x += xs.step) {
#pragma omp simd
        for (int lane = 0; lane < kLanes; ++lane) {
          const Total value = plane[x + lane];
          const Total total = totals[lane];
          totals[lane] = kIsMaximum ? (value > total ? value : total) : total + value;
        }
      }
    }
  }
#pragma omp simd
  for (int lane = 0; lane < kLanes; ++lane) {
    out[lane] = static_cast<float>(kIsMaximum ? totals[lane] : totals[lane] / divisor);
  }
}

template <int kLanes, Way kWay>
void PoolStrip(const Pooling& pooling, const float* input, float* output, int64_t begin,
               int64_t end, std::span<const Taps> columns) {
  const auto& [depth, height, width] = pooling.axes;
  const bool count_padding = pooling.kind == ops::PoolKind::kAverage;
  const bool is_sum = pooling.kind == ops::PoolKind::kSum;
  const int64_t lanes = pooling.lanes;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t layer = row / height.places;
    const float* plane = input + layer / depth.places * depth.extent * depth.pitch;
    const Taps zs = depth.At(layer % depth.places, count_padding);
    const Taps ys = height.At(row % height.places, count_padding);
    const auto row_divisor = static_cast<float>(zs.divisor * ys.divisor);
    float* out = output + row * width.places * lanes;
    for (const Taps& xs : columns) {
      const float divisor = is_sum ? 1 : std::max(row_divisor * xs.divisor, 1.0F);
      for (int64_t lane = 0; lane < lanes; lane += kLanes, out += kLanes) {
        PoolWindow<kLanes, kWay>(plane + lane, zs, ys, xs, divisor, out);
      }
    }
  }
}

template <int kLanes>
auto StripPooler(const Pooling& pooling) {
  if (pooling.kind == ops::PoolKind::kMaximum) return PoolStrip<kLanes, Way::kMaximum>;
  // A float32 sum over a whole image would lose its fourth digit.
  constexpr double kMostShortTaps = 64;
  double taps = 1;
  for (const Axis& axis : pooling.axes) taps *= static_cast<double>(axis.kernel);
  return taps <= kMostShortTaps ? PoolStrip<kLanes, Way::kShortSum>
                                : PoolStrip<kLanes, Way::kLongSum>;
}

}  // namespace

// Every row has the same windows across, so they are worked out once for a strip of columns.
void PoolLoops(const Pooling& pooling, const float* input, float* output, int64_t begin,
               int64_t end) {
  const auto pool_strip =
      pooling.lanes % 8 == 0 ? StripPooler<8>(pooling) : StripPooler<1>(pooling);
  const Axis& width = pooling.axes[2];
  std::array<Taps, 256> columns;
  for (int64_t first = 0; first < width.places; first += std::ssize(columns)) {
    const int64_t count = std::min(std::ssize(columns), width.places - first);
    for (int64_t i = 0; i < count; ++i) {
      columns[i] = width.At(first + i, pooling.kind == ops::PoolKind::kAverage);
    }
    pool_strip(pooling, input, output + first * pooling.lanes, begin, end,
               std::span(columns).first(count));
  }
}

}  // namespace predictd::cpu::pool::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace predictd::cpu::pool {

HWY_EXPORT(PoolLoops);

void PoolRows(const Pooling& pooling, const float* input, float* output, int64_t begin,
              int64_t end) {
  HWY_DYNAMIC_DISPATCH(PoolLoops)(pooling, input, output, begin, end);
}

}  // namespace predictd::cpu::pool
#endif
