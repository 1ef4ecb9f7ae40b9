#pragma once

#include "core/backends/cpu/fusion.h"

namespace predictd::cpu {

// Softmax(queries * keys) * values, with any element-wise ops on the scores, such as a scale and a
// mask. It runs a head at a time, so the scores never leave the cache, and it reads and writes
// through the transposes that split and join the heads. The node is the last product, or the
// transpose after it.
MaybeFusion FuseAttention(const KernelRequest& request, std::span<const int> uses);

}  // namespace predictd::cpu
