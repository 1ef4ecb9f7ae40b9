// The vector loops on either side of Winograd's matrix products.
#pragma once

#include "core/backends/cpu/products/conv_geometry.h"

namespace predictd::cpu {

// Tiles are counted line by line through the whole batch.
struct WinogradTiling {
  ConvGeometry conv;  // With whole blocks.
  int tile;           // 2 or 4.

  int terms() const { return (tile + 2) * (tile + 2); }
  int64_t tiles_across() const { return DivideUp(conv.x.output, tile); }
  int64_t tiles_per_image() const { return tiles_across() * DivideUp(conv.y.output, tile); }
};

// One panel of filters, from [channel][tap][filter] to [term][channel][filter].
void TransformFilters(const WinogradTiling& tiling, const float* taps, float* terms);

// [term][input block][tile][lane]
struct Patches {
  float* data;
  int64_t term_step;
  int64_t block_step;
};

void TransformPatches(const WinogradTiling& tiling, Range tiles, const float* input,
                      const Patches& patches);

struct TileOutput {
  float* data;
  const float* bias;      // Or null.
  const float* residual;  // Or null. May be `data`.
  Activation activation;
};

// `sums` is [term][tile][filter of the panel], with terms `term_step` apart.
void FinishTiles(const WinogradTiling& tiling, Range tiles, Range filters, const float* sums,
                 int64_t term_step, const TileOutput& output);

}  // namespace predictd::cpu
