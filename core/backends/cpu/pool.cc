// Pooling is written here and not taken from oneDNN, whose averages count other padding than
// MXNet's, and whose code generation would slow planning.
#include <algorithm>

#include "core/backends/cpu/interruption.h"
#include "core/backends/cpu/kernels.h"
#include "core/backends/cpu/pool_loops.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

using pool::Axis;
using pool::Pooling;

Pooling PoolingOf(const ops::Pool& op, const Shape& input, const Shape& output) {
  Pooling pooling{op.kind, input.Product(0, 2), std::max(op.block, 1)};
  int64_t pitch = pooling.lanes;
  for (int index = 2, source = op.kernel.rank() - 1; index >= 0; --index, --source) {
    Axis& axis = pooling.axes[index];
    if (source >= 0) {
      const int64_t overhang = op.overhang.empty() ? 0 : op.overhang[source];
      axis = {.extent = input[2 + source],
              .places = output[2 + source],
              .kernel = op.kernel[source],
              .stride = op.window.stride[source],
              .dilation = op.window.dilation[source],
              .pad_before = op.window.pad_before[source],
              .counted_pad_after = op.window.pad_after[source] - overhang};
    }
    axis.pitch = pitch;
    pitch *= axis.extent;
  }
  return pooling;
}

}  // namespace

Kernel KernelFor(const ops::Pool& op, const KernelRequest& request) {
  const Pooling pooling = PoolingOf(op, request.input(0).shape, request.node.type.shape);
  const int64_t rows = pooling.planes * pooling.axes[0].places * pooling.axes[1].places;
  const int64_t cost = request.input(0).shape.elements() / rows;
  // A wide window makes the time grow faster than the image.
  constexpr double kTapsBetweenChecks = 1 << 24;
  auto row_taps = static_cast<double>(pooling.lanes * pooling.axes[2].places);
  for (const Axis& axis : pooling.axes)
    row_taps *= std::clamp<int64_t>(axis.extent, 1, axis.kernel);
  const auto stretch = static_cast<int64_t>(1 + kTapsBetweenChecks / row_taps);
  return {[=](const Buffers& buffers) {
    ParallelFor(rows, cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end && !IsInterrupted(); row += stretch) {
        pool::PoolRows(pooling, buffers.in(0), buffers.out(), row, std::min(row + stretch, end));
      }
    });
    return absl::OkStatus();
  }};
}

}  // namespace predictd::cpu
