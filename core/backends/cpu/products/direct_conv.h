// A convolution as one matrix product, whose rows are the output's pixels.
#pragma once

#include "core/backends/cpu/products/conv_geometry.h"

namespace predictd::cpu {

bool SuitsDirectConv(const ConvGeometry& geometry);

absl::StatusOr<Kernel> DirectConvKernel(const ConvGeometry& geometry, const KernelRequest& request);

// The right factor. Its depth runs through [input block][kernel y][kernel x][lane].
absl::StatusOr<const float*> PackedDirectWeights(const ConvGeometry& geometry,
                                                 const KernelRequest& request);

}  // namespace predictd::cpu
