// One function for each core op, and the parts that they share. `MakeTask` chooses among them.
#pragma once

#include "core/backends/gpu/kernels/positions.h"
#include "core/backends/gpu/task.h"

namespace predictd::gpu {

// elementwise.cc
absl::StatusOr<Task> TaskFor(const ops::Unary& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::Binary& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::Chain& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::Cast& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::Select& op, const TaskRequest& request);
// The inputs broadcast to the result.
absl::StatusOr<Task> ChainTask(const ops::Chain& chain, std::span<const TensorType> inputs,
                               const TensorType& result);

// movement.cc
absl::StatusOr<Task> TaskFor(const ops::Broadcast& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::Transpose& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::Slice& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::Concat& op, const TaskRequest& request);
Task TaskFor(const ops::ToBlocks& op, const TaskRequest& request);
Task TaskFor(const ops::FromBlocks& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::Gather& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::GatherElements& op, const TaskRequest& request);
Task TaskFor(const ops::Scatter& op, const TaskRequest& request);

// Element [i, j, ...] is at `offset + i * strides[0] + j * strides[1] + ...`.
struct Strided {
  Shape strides;
  int64_t offset = 0;
};
// Both leave the kernel's addresses null. `type` is that of what is copied, and is not empty.
absl::StatusOr<CopyKernel> MakeCopy(const TensorType& type, const Strided& from, const Strided& to);
BlocksKernel MakeToBlocks(const TensorType& plain, int64_t block);

// lines.cc
Task TaskFor(const ops::Reduce& op, const TaskRequest& request);
Task TaskFor(const ops::Softmax& op, const TaskRequest& request);
Task TaskFor(const ops::Normalize& op, const TaskRequest& request);
Task TaskFor(const ops::CumulativeSum& op, const TaskRequest& request);
Task TaskFor(const ops::TopIndices& op, const TaskRequest& request);
Task TaskFor(const ops::Resample& op, const TaskRequest& request);

// images.cc
Task TaskFor(const ops::Pool& op, const TaskRequest& request);
Task TaskFor(const ops::SampleBilinear& op, const TaskRequest& request);
Task TaskFor(const ops::PoolRegions& op, const TaskRequest& request);
Task TaskFor(const ops::SpreadRegions& op, const TaskRequest& request);
absl::Status TaskFor(const ops::SuppressOverlaps& op, const TaskRequest& request);

// Each in the file of its name.
absl::StatusOr<Task> TaskFor(const ops::Conv& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::MatMul& op, const TaskRequest& request);
absl::StatusOr<Task> TaskFor(const ops::Recurrence& op, const TaskRequest& request);

// The rest is in task.cc.

// With axes of 1 dropped and neighbours merged where they can be. UNIMPLEMENTED if too many remain.
absl::StatusOr<View> MakeView(const Shape& shape, const Strided& layout);
// Of `source` seen as `shape`.
Shape BroadcastStrides(const Shape& source, const Shape& shape);
AxisLayout LayoutAround(const Shape& shape, int axis);
// The three shapes have spatial axes only.
WindowAxes MakeWindowAxes(const ops::Window& window, const Shape& extent, const Shape& kernel,
                          const Shape& places);

// For `items` that each combine `terms`. If neighbouring items read neighbouring memory they need
// no team to use it well.
int ChooseTeamSize(int64_t items, int64_t terms, bool items_are_neighbours);

// The task that launches `kernel` once `bind(kernel, buffers)` has filled in its addresses.
template <typename Kernel, typename Bind>
Task Launching(const Kernel& kernel, Bind bind) {
  return {[kernel, bind](Stream& stream, const Buffers& buffers) {
    Kernel bound = kernel;
    bind(bound, buffers);
    return stream.Launch(&bound);
  }};
}

}  // namespace predictd::gpu
