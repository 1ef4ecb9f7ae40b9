#pragma once

#include "core/backends/cpu/kernel.h"

namespace predictd::cpu {

// Runs a float32 Chain on `count` values in place, on the calling thread. They stand for its first
// input's elements from `first` on. `inputs` are the node's, and the first is not read.
using ChainOnValues = std::function<void(std::span<const std::byte* const> inputs, int64_t first,
                                         int64_t count, float* values)>;
ChainOnValues MakeChainOnValues(const ops::Chain& op, const KernelRequest& request);

}  // namespace predictd::cpu
