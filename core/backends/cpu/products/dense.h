// A matrix product whose second factor is one constant matrix.
#pragma once

#include "core/backends/cpu/kernel.h"

namespace predictd::cpu {

bool SuitsDense(const ops::MatMul& op, const KernelRequest& request);

absl::StatusOr<Kernel> DenseKernel(const ops::MatMul& op, const KernelRequest& request);

}  // namespace predictd::cpu
