// Winograd's F(4x4, 3x3) and F(2x2, 3x3), which multiply 1/4 and 4/9 as often as a direct
// convolution. Each patch of input and each filter is transformed to 36 or 16 terms. For each term
// the sum over channels is a matrix product, and a last transform turns the sums into a tile.
#pragma once

#include "core/backends/cpu/products/conv_geometry.h"

namespace predictd::cpu {

// The side of the tile that should be fastest, or nothing if a direct convolution should. The batch
// size has no say, so that a model's weights are packed one way for all of them.
std::optional<int> ChooseWinogradTile(const ConvGeometry& geometry);

absl::StatusOr<Kernel> WinogradKernel(const ConvGeometry& geometry, int tile,
                                      const KernelRequest& request);

}  // namespace predictd::cpu
