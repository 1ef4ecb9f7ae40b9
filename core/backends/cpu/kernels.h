// One function for each core op. `MakeKernel` chooses among them.
#pragma once

#include "core/backends/cpu/kernel.h"

namespace predictd::cpu {

// elementwise.cc
Kernel KernelFor(const ops::Unary& op, const KernelRequest& request);
Kernel KernelFor(const ops::Binary& op, const KernelRequest& request);
Kernel KernelFor(const ops::Chain& op, const KernelRequest& request);
Kernel KernelFor(const ops::Select& op, const KernelRequest& request);
Kernel KernelFor(const ops::Cast& op, const KernelRequest& request);

// reduce.cc
Kernel KernelFor(const ops::Reduce& op, const KernelRequest& request);
Kernel KernelFor(const ops::CumulativeSum& op, const KernelRequest& request);
Kernel KernelFor(const ops::Softmax& op, const KernelRequest& request);

// gather.cc
Kernel KernelFor(const ops::Iota& op, const KernelRequest& request);
Kernel KernelFor(const ops::Gather& op, const KernelRequest& request);
Kernel KernelFor(const ops::GatherElements& op, const KernelRequest& request);
Kernel KernelFor(const ops::Scatter& op, const KernelRequest& request);

// sampling.cc
Kernel KernelFor(const ops::Resample& op, const KernelRequest& request);
Kernel KernelFor(const ops::SampleBilinear& op, const KernelRequest& request);
Kernel KernelFor(const ops::PoolRegions& op, const KernelRequest& request);
Kernel KernelFor(const ops::SpreadRegions& op, const KernelRequest& request);

// sort.cc
Kernel KernelFor(const ops::TopIndices& op, const KernelRequest& request);

// boxes.cc
Kernel KernelFor(const ops::SuppressOverlaps& op, const KernelRequest& request);

// movement.cc
Kernel KernelFor(const ops::Broadcast& op, const KernelRequest& request);
Kernel KernelFor(const ops::Transpose& op, const KernelRequest& request);
Kernel KernelFor(const ops::Slice& op, const KernelRequest& request);
Kernel KernelFor(const ops::Concat& op, const KernelRequest& request);

// blocks.cc
Kernel KernelFor(const ops::ToBlocks& op, const KernelRequest& request);
Kernel KernelFor(const ops::FromBlocks& op, const KernelRequest& request);

// Each in the file of its name. The last two may throw oneDNN's errors.
Kernel KernelFor(const ops::Normalize& op, const KernelRequest& request);
Kernel KernelFor(const ops::Pool& op, const KernelRequest& request);
absl::StatusOr<Kernel> KernelFor(const ops::Recurrence& op, const KernelRequest& request);
absl::StatusOr<Kernel> KernelFor(const ops::Conv& op, const KernelRequest& request);
absl::StatusOr<Kernel> KernelFor(const ops::MatMul& op, const KernelRequest& request);

}  // namespace predictd::cpu
