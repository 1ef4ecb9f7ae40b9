#include <algorithm>
#include <array>
#include <cmath>

#include "core/backends/cpu/axis_split.h"
#include "core/backends/cpu/kernels.h"
#include "core/backends/cpu/line_math.h"
#include "core/backends/cpu/vector_math.h"
#include "core/tensor/convert.h"

namespace predictd::cpu {
namespace {

using ops::BinaryKind;

constexpr int64_t kTile = kStripWidth;

// Accumulates in the wide type T, so that a long float32 sum loses nothing.
template <typename T, BinaryKind kStep>
void ReduceStrip(const AxisSplit& split, const Strip& strip, DType dtype, DType wide,
                 const Buffers& buffers) {
  std::array<T, kTile> totals;
  std::array<T, kTile> terms;
  const size_t element_bytes = SizeOf(dtype);
  const std::byte* source = buffers.inputs[0] + strip.Offset(split) * element_bytes;
  if (split.size == 0) {
    std::fill_n(totals.begin(), strip.width, kStep == BinaryKind::kMultiply ? 1 : 0);
  } else {
    ConvertElements(dtype, source, wide, totals.data(), strip.width);
  }
  // A strip as wide as the tensor is contiguous, and a tile may take several of its rows.
  const int64_t rows_per_tile = std::max<int64_t>(kTile / split.inner, 1);
  for (int64_t row = 1; row < split.size; row += rows_per_tile) {
    const int64_t count = std::min(rows_per_tile, split.size - row) * strip.width;
    ConvertElements(dtype, source + row * split.inner * element_bytes, wide, terms.data(), count);
    for (int64_t line = 0; line < strip.width; ++line) {
      T total = totals[line];
      for (int64_t i = line; i < count; i += strip.width) {
        total = ops::ApplyToScalars(kStep, total, terms[i]);
      }
      totals[line] = total;
    }
  }
  ConvertElements(wide, totals.data(), dtype,
                  buffers.output + strip.Offset(split, 1) * element_bytes, strip.width);
}

template <typename T>
auto StripReducer(ops::ReduceKind kind) {
  return kind == ops::ReduceKind::kSum       ? ReduceStrip<T, BinaryKind::kAdd>
         : kind == ops::ReduceKind::kProduct ? ReduceStrip<T, BinaryKind::kMultiply>
         : kind == ops::ReduceKind::kMaximum ? ReduceStrip<T, BinaryKind::kMaximum>
                                             : ReduceStrip<T, BinaryKind::kMinimum>;
}

template <typename T>
void AccumulateStrip(const AxisSplit& split, const Strip& strip, DType dtype, DType wide,
                     const Buffers& buffers) {
  std::array<T, kTile> totals;
  std::array<T, kTile> terms;
  std::fill_n(totals.begin(), strip.width, 0);
  const int64_t rows_per_tile = std::max<int64_t>(kTile / split.inner, 1);
  for (int64_t row = 0; row < split.size; row += rows_per_tile) {
    const int64_t count = std::min(rows_per_tile, split.size - row) * strip.width;
    const size_t offset = (strip.Offset(split) + row * split.inner) * SizeOf(dtype);
    ConvertElements(dtype, buffers.inputs[0] + offset, wide, terms.data(), count);
    for (int64_t line = 0; line < strip.width; ++line) {
      for (int64_t i = line; i < count; i += strip.width) {
        terms[i] = totals[line] = ops::scalar::Add(totals[line], terms[i]);
      }
    }
    ConvertElements(wide, terms.data(), dtype, buffers.output + offset, count);
  }
}

constexpr ops::Unary kExp{ops::UnaryKind::kExp};

// For `width` lines whose elements are `split.inner` apart.
void SoftmaxStrip(const float* x, float* y, const AxisSplit& split, int64_t width, bool log) {
  const int64_t end = split.size * split.inner;
  std::array<float, kTile> largest;
  std::copy_n(x, width, largest.begin());
  for (int64_t at = split.inner; at < end; at += split.inner) {
    ApplyToEach(BinaryKind::kMaximum, largest.data(), x + at, largest.data(), width);
  }
  std::array<double, kTile> sums;
  std::array<float, kTile> terms;
  std::fill_n(sums.begin(), width, 0.0);
  for (int64_t at = 0; at < end; at += split.inner) {
    float* exps = log ? terms.data() : y + at;
    ApplyToEach(BinaryKind::kSubtract, x + at, largest.data(), y + at, width);
    ApplyToEach(kExp, y + at, exps, width);
    for (int64_t line = 0; line < width; ++line) sums[line] += exps[line];
  }
  for (int64_t line = 0; line < width; ++line) {
    terms[line] = static_cast<float>(log ? std::log(sums[line]) : sums[line]);
  }
  for (int64_t at = 0; at < end; at += split.inner) {
    ApplyToEach(log ? BinaryKind::kSubtract : BinaryKind::kDivide, y + at, terms.data(), y + at,
                width);
  }
}

}  // namespace

Kernel KernelFor(const ops::Reduce& op, const KernelRequest& request) {
  const DType dtype = request.node.type.dtype;
  const AxisSplit split(request.input(0).shape, op.axis);
  const auto choice = VisitWideType(dtype, [&]<typename T>(T /*example*/, DType wide) {
    return std::pair(StripReducer<T>(op.kind), wide);
  });
  return {[=, reduce = choice.first, wide = choice.second](const Buffers& buffers) {
    ForEachStrip(split, [&](const Strip& strip) { reduce(split, strip, dtype, wide, buffers); });
    return absl::OkStatus();
  }};
}

Kernel KernelFor(const ops::CumulativeSum& op, const KernelRequest& request) {
  Kernel kernel;
  kernel.run = [dtype = request.node.type.dtype,
                split = AxisSplit(request.node.type.shape, op.axis)](const Buffers& buffers) {
    VisitWideType(dtype, [&]<typename T>(T /*example*/, DType wide) {
      ForEachStrip(split, [&](const Strip& strip) {
        AccumulateStrip<T>(split, strip, dtype, wide, buffers);
      });
    });
    return absl::OkStatus();
  };
  kernel.memory.can_overwrite = 0;
  return kernel;
}

Kernel KernelFor(const ops::Softmax& op, const KernelRequest& request) {
  return {
      [split = AxisSplit(request.input(0).shape, op.axis), log = op.log](const Buffers& buffers) {
        ForEachStrip(split, [&](const Strip& strip) {
          const float* x = buffers.in(0) + strip.Offset(split);
          float* y = buffers.out() + strip.Offset(split);
          if (split.inner == 1) return SoftmaxLine(x, y, split.size, log);
          return SoftmaxStrip(x, y, split, strip.width, log);
        });
        return absl::OkStatus();
      }};
}

}  // namespace predictd::cpu
