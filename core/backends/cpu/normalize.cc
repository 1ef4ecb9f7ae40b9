// Sums are taken in double, and the variance from the deviations, so that a large mean costs no
// accuracy.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/backends/cpu/axis_split.h"
#include "core/backends/cpu/kernels.h"
#include "core/backends/cpu/line_math.h"

namespace predictd::cpu {
namespace {

void NormalizeStrip(const float* x, float* y, const AxisSplit& split, int64_t width,
                    double epsilon) {
  const int64_t end = split.size * split.inner;
  const auto size = static_cast<double>(split.size);
  std::array<double, kStripWidth> means;
  std::array<double, kStripWidth> scales;
  std::fill_n(means.begin(), width, 0.0);
  std::fill_n(scales.begin(), width, 0.0);
  for (int64_t at = 0; at < end; at += split.inner) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) means[i] += x[at + i];
  }
  for (int64_t i = 0; i < width; ++i) means[i] /= size;
  for (int64_t at = 0; at < end; at += split.inner) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i)
      scales[i] += (x[at + i] - means[i]) * (x[at + i] - means[i]);
  }
  for (int64_t i = 0; i < width; ++i) scales[i] = 1 / std::sqrt(scales[i] / size + epsilon);
  for (int64_t at = 0; at < end; at += split.inner) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) {
      y[at + i] = static_cast<float>((x[at + i] - means[i]) * scales[i]);
    }
  }
}

}  // namespace

Kernel KernelFor(const ops::Normalize& op, const KernelRequest& request) {
  Kernel kernel;
  kernel.run = [split = AxisSplit(request.input(0).shape, op.axis),
                epsilon = op.epsilon](const Buffers& buffers) {
    ForEachStrip(split, [&](const Strip& strip) {
      const float* x = buffers.in(0) + strip.Offset(split);
      float* y = buffers.out() + strip.Offset(split);
      if (split.inner == 1) return NormalizeLine(x, y, split.size, epsilon);
      return NormalizeStrip(x, y, split, strip.width, epsilon);
    });
    return absl::OkStatus();
  };
  kernel.memory.can_overwrite = 0;
  return kernel;
}

}  // namespace predictd::cpu
