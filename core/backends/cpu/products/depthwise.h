// Convolutions with one filter for each channel, alone or with the 1x1 layer before them.
#pragma once

#include "core/backends/cpu/fusion.h"
#include "core/backends/cpu/products/conv_geometry.h"

namespace predictd::cpu {

bool SuitsDepthwise(const ConvGeometry& geometry);

absl::StatusOr<Kernel> DepthwiseKernel(const ConvGeometry& geometry, const KernelRequest& request);

// If the node is depthwise and is the only reader of a 1x1 convolution, runs both a few channels
// at a time. What lies between them, the largest tensor of such a network, never leaves the cache.
MaybeFusion FuseDepthwise(const KernelRequest& request, std::span<const int> uses);

}  // namespace predictd::cpu
