// Highway compiles this file once for each instruction set, and picks one when first called.
#include "core/backends/cpu/line_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/line_math.cc"
#include <hwy/foreach_target.h>  // Before Highway's other headers.
//
#include "core/backends/cpu/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace predictd::cpu::HWY_NAMESPACE {
namespace {

// A line's last few elements, filled out to a vector.
struct Rest : std::array<float, kLanes> {
  Rest(const float* x, int64_t count, float filler) {
    fill(filler);
    std::copy_n(x, count, data());
  }
};

// Sums `term(i)` for each vector in [0, size). Short stretches are summed in float and those in
// double, so that a long line loses nothing.
template <typename Term>
HWY_INLINE double SumVectors(int64_t size, Term term) {
  constexpr int64_t kStretch = 32 * kLanes;
  double total = 0;
  for (int64_t begin = 0; begin < size; begin += kStretch) {
    Vec sums = Splat(0);
    const int64_t end = std::min(begin + kStretch, size);
    for (int64_t i = begin; i < end; i += kLanes) sums = hn::Add(sums, term(i));
    total += hn::GetLane(hn::SumOfLanes(Tag(), sums));
  }
  return total;
}

}  // namespace

void SoftmaxLoops(const float* x, float* y, int64_t size, bool log) {
  const int64_t whole = size / kLanes * kLanes;
  Rest rest(x + whole, size - whole, -std::numeric_limits<float>::infinity());
  Vec largest = Load(rest.data());
  for (int64_t i = 0; i < whole; i += kLanes) largest = hn::Max(largest, Load(x + i));
  largest = hn::MaxOfLanes(Tag(), largest);

  const auto exponential = [largest](const float* from, float* to) HWY_ATTR {
    const Vec power = QuickExp(hn::Sub(Load(from), largest));
    Store(power, to);
    return power;
  };
  double sum = SumVectors(whole, [&](int64_t i) HWY_ATTR { return exponential(x + i, y + i); });
  if (whole < size) {
    sum += hn::GetLane(hn::SumOfLanes(Tag(), exponential(rest.data(), rest.data())));
    std::copy_n(rest.data(), size - whole, y + whole);
  }
  if (log) {
    // Beside the largest term's 1, a float would drop what makes up that term's whole result.
    sum = 0;
#pragma omp simd simdlen(8) reduction(+ : sum)
    for (int64_t i = 0; i < size; ++i) sum += y[i];
    const float shift = hn::GetLane(largest);
    const auto log_sum = static_cast<float>(std::log(sum));
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) y[i] = x[i] - shift - log_sum;
  } else {
    const auto scale = static_cast<float>(1 / sum);
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) y[i] *= scale;
  }
}

// Sums are taken in double, and the variance from the deviations, so that a large mean costs no
// accuracy.
void NormalizeLoops(const float* x, float* y, int64_t size, double epsilon) {
  const auto mean_of = [&](auto term) HWY_ATTR {
    constexpr int kWays = 16;
    std::array<double, kWays> sums{};
    int64_t i = 0;
    for (; i + kWays <= size; i += kWays) {
#pragma GCC unroll 16
      for (int way = 0; way < kWays; ++way) sums[way] += term(x[i + way]);
    }
    double total = 0;
    for (; i < size; ++i) total += term(x[i]);
#pragma GCC unroll 16
    for (const double sum : sums) total += sum;
    return total / static_cast<double>(size);
  };
  const double mean = mean_of([](double value) HWY_ATTR { return value; });
  const double variance =
      mean_of([mean](double value) HWY_ATTR { return (value - mean) * (value - mean); });
  const double scale = 1 / std::sqrt(variance + epsilon);
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) y[i] = static_cast<float>((x[i] - mean) * scale);
}

}  // namespace predictd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace predictd::cpu {

HWY_EXPORT(SoftmaxLoops);
HWY_EXPORT(NormalizeLoops);

void SoftmaxLine(const float* x, float* y, int64_t size, bool log) {
  HWY_DYNAMIC_DISPATCH(SoftmaxLoops)(x, y, size, log);
}

void NormalizeLine(const float* x, float* y, int64_t size, double epsilon) {
  HWY_DYNAMIC_DISPATCH(NormalizeLoops)(x, y, size, epsilon);
}

}  // namespace predictd::cpu
#endif
