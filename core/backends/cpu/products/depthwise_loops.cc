// Highway compiles this file once for each instruction set, and picks one when first called.
#include "core/backends/cpu/products/depthwise_loops.h"

#include "core/backends/cpu/vector_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/products/depthwise_loops.cc"
#include <hwy/foreach_target.h>  // Before Highway's other headers.
//
#include "core/backends/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace predictd::cpu::HWY_NAMESPACE {
namespace {

// With `kStride` set, the kernel is 3x3 and a block is one vector, so the weights stay in registers
// and neighbouring pixels share their loads. With 0 it takes any geometry.
template <int kStride>
class LineFilter {
 public:
  HWY_INLINE LineFilter(const ConvGeometry& conv, const DepthwiseLines& work, int64_t lane)
      : height_(conv.y.kernel),
        width_(conv.x.kernel),
        block_(kStride == 0 ? conv.block : kLanes),
        pixel_step_(kStride == 0 ? conv.x.stride * conv.block : kStride * kLanes),
        line_step_(conv.x.Reach(conv.x.output) * conv.block),
        weights_(work.weights + lane),
        residual_(work.residual),
        output_(work.output),
        bias_(work.bias != nullptr ? Load(work.bias + lane) : Splat(0)),
        low_(Splat(work.activation.low)),
        high_(Splat(work.activation.high)) {
#pragma GCC unroll 9
    for (int tap = 0; tap < 9; ++tap) {
      taps_[tap] = kStride == 0 ? Splat(0) : Load(weights_ + tap * kLanes);
    }
  }

  static void Run(const ConvGeometry& conv, const DepthwiseLines& work) {
    const int64_t pixels = conv.x.output;
    for (int64_t lane = 0; lane < conv.block; lane += kLanes) {
      const LineFilter filter(conv, work, lane);
      int64_t at = lane;
      for (int64_t line = 0; line < work.lines; ++line) {
        const float* in = work.padded + line * conv.y.stride * filter.line_step_ + lane;
        int64_t left = pixels;
        for (; left >= 4; left -= 4) filter.Pixels<4>(in, at);
        if ((left & 2) != 0) filter.Pixels<2>(in, at);
        if ((left & 1) != 0) filter.Pixels<1>(in, at);
      }
    }
  }

 private:
  // Moves `in` and `at` past them.
  template <int kPixels>
  HWY_INLINE void Pixels(const float*& in, int64_t& at) const {
    Vec sums[kPixels];
    const auto add_tap = [&](Vec weight, const float* first) HWY_ATTR {
#pragma GCC unroll 4
      for (int i = 0; i < kPixels; ++i) {
        sums[i] = hn::MulAdd(Load(first + i * pixel_step_), weight, sums[i]);
      }
    };
#pragma GCC unroll 4
    for (int i = 0; i < kPixels; ++i) sums[i] = bias_;
    if constexpr (kStride == 0) {
      const float* weight = weights_;
      for (int64_t y = 0; y < height_; ++y) {
        for (int64_t x = 0; x < width_; ++x, weight += block_) {
          add_tap(Load(weight), in + y * line_step_ + x * block_);
        }
      }
    } else {
#pragma GCC unroll 9
      for (int tap = 0; tap < 9; ++tap) {
        add_tap(taps_[tap], in + tap / 3 * line_step_ + tap % 3 * kLanes);
      }
    }
    if (residual_ != nullptr) {
#pragma GCC unroll 4
      for (int i = 0; i < kPixels; ++i)
        sums[i] = hn::Add(sums[i], Load(residual_ + at + i * block_));
    }
#pragma GCC unroll 4
    for (int i = 0; i < kPixels; ++i) Store(Clamp(sums[i], low_, high_), output_ + at + i * block_);
    in += kPixels * pixel_step_;
    at += kPixels * block_;
  }

  int64_t height_;
  int64_t width_;
  int64_t block_;
  int64_t pixel_step_;
  int64_t line_step_;
  const float* weights_;
  const float* residual_;
  float* output_;
  Vec bias_;
  Vec low_;
  Vec high_;
  Vec taps_[9];
};

}  // namespace

void DepthwiseLoops(const ConvGeometry& conv, const DepthwiseLines& work) {
  const bool is_common = conv.y.kernel == 3 && conv.x.kernel == 3 && conv.block == kLanes;
  if (is_common && conv.x.stride == 1) return LineFilter<1>::Run(conv, work);
  if (is_common && conv.x.stride == 2) return LineFilter<2>::Run(conv, work);
  LineFilter<0>::Run(conv, work);
}

}  // namespace predictd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace predictd::cpu {

HWY_EXPORT(DepthwiseLoops);

void FilterLines(const ConvGeometry& conv, const DepthwiseLines& work) {
  HWY_DYNAMIC_DISPATCH(DepthwiseLoops)(conv, work);
  if (const auto& other = work.activation.other) {
    ApplyToEach(*other, work.output, work.output, work.lines * conv.x.output * conv.block);
  }
}

}  // namespace predictd::cpu
#endif
