// Highway compiles this file once for each instruction set, and picks one when first called.
#include "core/backends/cpu/products/winograd_transforms.h"

#include <array>

#include "core/backends/cpu/vector_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/products/winograd_transforms.cc"
#include <hwy/foreach_target.h>  // Before Highway's other headers.
//
#include "core/backends/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace predictd::cpu::HWY_NAMESPACE {
namespace {

// factor * x + y
HWY_INLINE Vec Scaled(double factor, Vec x, Vec y) { return hn::MulAdd(Splat(factor), x, y); }

// The transforms along one axis. `Spread` turns a patch into terms, `SpreadTaps` does the same for
// a filter, and `Collect` turns the sums of their products into outputs.
template <int kTile>
struct Method;

// Interpolates at 0, 1, -1 and infinity.
template <>
struct Method<2> {
  static std::array<double, 4> SpreadTaps(double first, double middle, double last) {
    return {first, (first + middle + last) / 2, (first - middle + last) / 2, last};
  }

  static HWY_INLINE void Spread(const Vec* d, float* out, int64_t step) {
    Store(hn::Sub(d[0], d[2]), out);
    Store(hn::Add(d[1], d[2]), out + step);
    Store(hn::Sub(d[2], d[1]), out + 2 * step);
    Store(hn::Sub(d[3], d[1]), out + 3 * step);
  }

  static HWY_INLINE void Collect(const float* in, int64_t step, Vec* out) {
    const Vec plus = Load(in + step);
    const Vec minus = Load(in + 2 * step);
    out[0] = hn::Add(Load(in), hn::Add(plus, minus));
    out[1] = hn::Add(Load(in + 3 * step), hn::Sub(plus, minus));
  }
};

// Interpolates at 0, infinity, and plus and minus two points that are exact in binary and lose
// fewer digits than the usual 1 and 2.
template <>
struct Method<4> {
  static constexpr double kA = 0.625;
  static constexpr double kB = 1.5;

  static std::array<double, 6> SpreadTaps(double first, double middle, double last) {
    constexpr double kNearScale = 1 / (2 * kA * kA * (kA * kA - kB * kB));
    constexpr double kFarScale = 1 / (2 * kB * kB * (kB * kB - kA * kA));
    const auto at = [&](double point) { return first + point * (middle + point * last); };
    return {first * (1 / (kA * kA * kB * kB)),
            at(kA) * kNearScale,
            at(-kA) * kNearScale,
            at(kB) * kFarScale,
            at(-kB) * kFarScale,
            last};
  }

  static HWY_INLINE void Spread(const Vec* d, float* out, int64_t step) {
    const Vec near_even = Scaled(-kB * kB, d[2], d[4]);
    const Vec near_odd = Scaled(-kB * kB, d[1], d[3]);
    const Vec far_even = Scaled(-kA * kA, d[2], d[4]);
    const Vec far_odd = Scaled(-kA * kA, d[1], d[3]);
    // The first and last terms are the product of both pairs of roots, so they reuse one's.
    Store(Scaled(-kA * kA, Scaled(-kB * kB, d[0], d[2]), near_even), out);
    Store(Scaled(kA, near_odd, near_even), out + step);
    Store(hn::NegMulAdd(Splat(kA), near_odd, near_even), out + 2 * step);
    Store(Scaled(kB, far_odd, far_even), out + 3 * step);
    Store(hn::NegMulAdd(Splat(kB), far_odd, far_even), out + 4 * step);
    Store(Scaled(-kA * kA, near_odd, Scaled(-kB * kB, d[3], d[5])), out + 5 * step);
  }

  static HWY_INLINE void Collect(const float* in, int64_t step, Vec* out) {
    const Vec near_even = hn::Add(Load(in + step), Load(in + 2 * step));
    const Vec near_odd = hn::Sub(Load(in + step), Load(in + 2 * step));
    const Vec far_even = hn::Add(Load(in + 3 * step), Load(in + 4 * step));
    const Vec far_odd = hn::Sub(Load(in + 3 * step), Load(in + 4 * step));
    out[0] = hn::Add(Load(in), hn::Add(near_even, far_even));
    out[1] = Scaled(kA, near_odd, hn::Mul(Splat(kB), far_odd));
    out[2] = Scaled(kA * kA, near_even, hn::Mul(Splat(kB * kB), far_even));
    out[3] = Scaled(kA * kA * kA, near_odd, Scaled(kB * kB * kB, far_odd, Load(in + 5 * step)));
  }
};

// A tile, by its first output pixel.
struct Place {
  Place(const WinogradTiling& tiling, int64_t index)
      : image(index / tiling.tiles_per_image()),
        y(index % tiling.tiles_per_image() / tiling.tiles_across() * tiling.tile),
        x(index % tiling.tiles_across() * tiling.tile) {}

  void Advance(const WinogradTiling& tiling) {
    x += tiling.tile;
    if (x < tiling.conv.x.output) return;
    x = 0;
    y += tiling.tile;
    if (y < tiling.conv.y.output) return;
    y = 0;
    ++image;
  }

  int64_t image;
  int64_t y;
  int64_t x;
};

template <int kTile>
class Transforms {
 public:
  static void Filters(int64_t channels, const float* taps, float* terms) {
    constexpr int64_t kWidth = 2 * kLanes;
    for (int64_t channel = 0; channel < channels; ++channel, taps += 9 * kWidth, terms += kWidth) {
      // Gathered first, since the terms' places share their cache sets.
      std::array<std::array<float, kWidth>, size_t{kPatch} * kPatch> lines;
      for (int64_t filter = 0; filter < kWidth; ++filter) {
        const auto column = [&](int x) {
          const float* top = taps + x * kWidth + filter;
          return Method<kTile>::SpreadTaps(top[0], top[3 * kWidth], top[6 * kWidth]);
        };
        const std::array columns = {column(0), column(1), column(2)};
#pragma GCC unroll 6
        for (int y = 0; y < kPatch; ++y) {
          const auto row = Method<kTile>::SpreadTaps(columns[0][y], columns[1][y], columns[2][y]);
#pragma GCC unroll 6
          for (int x = 0; x < kPatch; ++x)
            lines[y * kPatch + x][filter] = static_cast<float>(row[x]);
        }
      }
      for (size_t term = 0; term < lines.size(); ++term) {
        std::copy_n(lines[term].data(), kWidth, terms + term * channels * kWidth);
      }
    }
  }

  static void Inputs(const WinogradTiling& tiling, Range tiles, const float* input,
                     const Patches& patches) {
    const ConvGeometry conv = tiling.conv;
    const Place first(tiling, tiles.begin);
    for (int64_t block = 0; block < conv.input_blocks(); ++block) {
      float* terms = patches.data + block * patches.block_step;
      Place place = first;
      for (int64_t i = 0; i < tiles.size(); ++i, terms += conv.block, place.Advance(tiling)) {
        const float* plane =
            input + (place.image * conv.input_blocks() + block) * conv.input_plane();
        for (int64_t lane = 0; lane < conv.block; lane += kLanes) {
          Patch(conv, place, plane + lane, terms + lane, patches.term_step);
        }
      }
    }
  }

  static void Outputs(const WinogradTiling& tiling, Range tiles, Range filters, const float* sums,
                      int64_t term_step, const TileOutput& output) {
    const ConvGeometry conv = tiling.conv;
    const int64_t image_step = conv.output_blocks() * conv.output_plane();
    int64_t planes[2];
    for (int64_t i = 0; i < 2; ++i) {
      const int64_t filter = filters.begin + i * kLanes;
      planes[i] = filter / conv.block * conv.output_plane() + filter % conv.block;
    }
    Place place(tiling, tiles.begin);
    for (int64_t i = 0; i < tiles.size(); ++i, sums += 2 * kLanes, place.Advance(tiling)) {
      const int64_t corner =
          place.image * image_step + (place.y * conv.x.output + place.x) * conv.block;
      for (int64_t column = 0; column < filters.size(); column += kLanes) {
        const Vec bias = output.bias ? Load(output.bias + filters.begin + column) : Splat(0);
        Tile(conv, place, sums + column, term_step, bias, corner + planes[column / kLanes], output);
      }
    }
  }

 private:
  static constexpr int kPatch = kTile + 2;

  static HWY_INLINE void Patch(const ConvGeometry& conv, const Place& place, const float* plane,
                               float* terms, int64_t term_step) {
    const int64_t top = place.y - conv.y.pad_before;
    const int64_t left = place.x - conv.x.pad_before;
    const bool is_inside = left >= 0 && left + kPatch <= conv.x.input;
    alignas(64) std::array<float, kLanes * kPatch * kPatch> half;  // [x][y]
    Vec line[kPatch];
    for (int y = 0; y < kPatch; ++y) {
      const int64_t start = ((top + y) * conv.x.input + left) * conv.block;
      const bool is_real = top + y >= 0 && top + y < conv.y.input;
      if (is_inside && is_real) {
#pragma GCC unroll 6
        for (int x = 0; x < kPatch; ++x) line[x] = Load(plane + start + x * int64_t{conv.block});
      } else {
#pragma GCC unroll 6
        for (int x = 0; x < kPatch; ++x) {
          const bool is_padding = !is_real || left + x < 0 || left + x >= conv.x.input;
          line[x] = is_padding ? Splat(0) : Load(plane + (start + x * int64_t{conv.block}));
        }
      }
      Method<kTile>::Spread(line, &half[y * kLanes], kPatch * kLanes);
    }
    for (int x = 0; x < kPatch; ++x) {
#pragma GCC unroll 6
      for (int y = 0; y < kPatch; ++y) line[y] = Load(&half[(x * kPatch + y) * kLanes]);
      Method<kTile>::Spread(line, terms + x * term_step, kPatch * term_step);
    }
  }

  static HWY_INLINE void Tile(const ConvGeometry& conv, const Place& place, const float* sums,
                              int64_t term_step, Vec bias, int64_t at, const TileOutput& output) {
    alignas(64) std::array<float, kLanes * kTile * kPatch> half;  // [y][x]
    Vec line[kTile];
    for (int x = 0; x < kPatch; ++x) {
      Method<kTile>::Collect(sums + x * term_step, kPatch * term_step, line);
#pragma GCC unroll 4
      for (int y = 0; y < kTile; ++y) Store(line[y], &half[(y * kPatch + x) * kLanes]);
    }
    const int64_t height = std::min<int64_t>(kTile, conv.y.output - place.y);
    const int64_t width = std::min<int64_t>(kTile, conv.x.output - place.x);
    const Vec low = Splat(output.activation.low);
    const Vec high = Splat(output.activation.high);
    float* const out = output.data;
    const float* const residual = output.residual;
    for (int64_t y = 0; y < height; ++y, at += conv.x.output * conv.block) {
      float* const spare = &half[y * kPatch * kLanes];
      Method<kTile>::Collect(spare, kLanes, line);
#pragma GCC unroll 4
      for (int x = 0; x < kTile; ++x) {
        line[x] = hn::Add(line[x], bias);
        if (residual != nullptr && x < width) {
          line[x] = hn::Add(line[x], Load(residual + at + x * int64_t{conv.block}));
        }
      }
      if (output.activation.other) ActivateThrough(*output.activation.other, line, spare);
#pragma GCC unroll 4
      for (int x = 0; x < kTile; ++x) {
        if (x < width) Store(Clamp(line[x], low, high), out + at + x * int64_t{conv.block});
      }
    }
  }

  static HWY_INLINE void ActivateThrough(const ops::Unary& activation, Vec* line, float* spare) {
#pragma GCC unroll 4
    for (int x = 0; x < kTile; ++x) Store(line[x], spare + x * kLanes);
    ApplyToEach(activation, spare, spare, kTile * kLanes);
#pragma GCC unroll 4
    for (int x = 0; x < kTile; ++x) line[x] = Load(spare + x * kLanes);
  }
};

}  // namespace

void FilterLoops(const WinogradTiling& tiling, const float* taps, float* terms) {
  const auto loops = tiling.tile == 2 ? Transforms<2>::Filters : Transforms<4>::Filters;
  loops(tiling.conv.channels, taps, terms);
}

void InputLoops(const WinogradTiling& tiling, Range tiles, const float* input,
                const Patches& patches) {
  const auto loops = tiling.tile == 2 ? Transforms<2>::Inputs : Transforms<4>::Inputs;
  loops(tiling, tiles, input, patches);
}

void OutputLoops(const WinogradTiling& tiling, Range tiles, Range filters, const float* sums,
                 int64_t term_step, const TileOutput& output) {
  const auto loops = tiling.tile == 2 ? Transforms<2>::Outputs : Transforms<4>::Outputs;
  loops(tiling, tiles, filters, sums, term_step, output);
}

}  // namespace predictd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace predictd::cpu {

HWY_EXPORT(FilterLoops);
HWY_EXPORT(InputLoops);
HWY_EXPORT(OutputLoops);

void TransformFilters(const WinogradTiling& tiling, const float* taps, float* terms) {
  HWY_DYNAMIC_DISPATCH(FilterLoops)(tiling, taps, terms);
}

void TransformPatches(const WinogradTiling& tiling, Range tiles, const float* input,
                      const Patches& patches) {
  HWY_DYNAMIC_DISPATCH(InputLoops)(tiling, tiles, input, patches);
}

void FinishTiles(const WinogradTiling& tiling, Range tiles, Range filters, const float* sums,
                 int64_t term_step, const TileOutput& output) {
  HWY_DYNAMIC_DISPATCH(OutputLoops)(tiling, tiles, filters, sums, term_step, output);
}

}  // namespace predictd::cpu
#endif
