#include "core/backends/gpu/kernels/images.h"

#include <algorithm>

#include "core/backends/gpu/tasks.h"

namespace predictd::gpu {

Task TaskFor(const ops::Pool& op, const TaskRequest& request) {
  const TensorType& result = request.node.type;
  const Shape extent = ops::SpatialShape(request.input(0).shape, op.block);
  PoolKernel pool{.items = result.shape.elements(),
                  .kind = op.kind,
                  .axes = MakeWindowAxes(op.window, extent, op.kernel,
                                         ops::SpatialShape(result.shape, op.block)),
                  .lanes = std::max(op.block, 1),
                  .source = {nullptr, result.dtype},
                  .result = {nullptr, result.dtype}};
  int64_t taps = 1;
  for (int i = 0; i < extent.rank(); ++i) {
    pool.counted_pad_after[kSpatialAxes - extent.rank() + i] =
        op.window.pad_after[i] - (op.overhang.empty() ? 0 : op.overhang[i]);
    taps *= std::min(op.kernel[i], extent[i]);
  }
  pool.team_size = ChooseTeamSize(pool.items, taps, pool.lanes > 1 || pool.axes.back().places > 1);
  return Launching(pool, [](PoolKernel& kernel, const Buffers& buffers) {
    kernel.source.data = buffers.inputs[0];
    kernel.result.data = buffers.output;
  });
}

Task TaskFor(const ops::SampleBilinear& /*op*/, const TaskRequest& request) {
  const Shape& images = request.input(0).shape;
  const Shape& result = request.node.type.shape;
  const SampleBilinearKernel sample{.items = result.elements(),
                                    .channels = images[1],
                                    .height = images[2],
                                    .width = images[3],
                                    .point_count = result[2]};
  return Launching(sample, [](SampleBilinearKernel& kernel, const Buffers& buffers) {
    kernel.images = buffers.in(0);
    kernel.points = buffers.in(1);
    kernel.result = buffers.out();
  });
}

Task TaskFor(const ops::PoolRegions& op, const TaskRequest& request) {
  const Shape& result = request.node.type.shape;
  const PoolRegionsKernel pool{result.elements(), op.LayoutFor(request.input(0).shape), result[1]};
  return Launching(pool, [](PoolRegionsKernel& kernel, const Buffers& buffers) {
    kernel.images = buffers.in(0);
    kernel.regions = buffers.in(1);
    kernel.result = buffers.out();
  });
}

Task TaskFor(const ops::SpreadRegions& op, const TaskRequest& request) {
  const Shape& images = request.input(0).shape;
  const SpreadRegionsKernel spread{
      .items = images.Product(0, 2),
      .pooled = {.layout = op.pooling.LayoutFor(images), .count = request.input(1).shape[0]}};
  return Launching(spread, [](SpreadRegionsKernel& kernel, const Buffers& buffers) {
    kernel.pooled.images = buffers.in(0);
    kernel.pooled.regions = buffers.in(1);
    kernel.pooled.gradient = buffers.in(2);
    kernel.result = buffers.out();
  });
}

absl::Status TaskFor(const ops::SuppressOverlaps& /*op*/, const TaskRequest& /*request*/) {
  return Unsupported("each box's fate depends on those before it");
}

}  // namespace predictd::gpu
