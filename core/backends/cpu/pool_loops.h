#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/ops/kinds.h"

namespace predictd::cpu::pool {

// The part of a window that lies on real input, along one axis.
struct Taps {
  int64_t begin;  // Offsets in floats.
  int64_t end;
  int64_t step;
  int64_t divisor;  // This axis's factor of what an average divides by.
};

struct Axis {
  int64_t extent = 1;
  int64_t places = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t counted_pad_after = 0;
  int64_t pitch = 1;  // Floats from one input position to the next.

  Taps At(int64_t place, bool count_padding) const {
    const int64_t start = place * stride - pad_before;
    const auto taps_before = [&](int64_t limit) {
      const int64_t room = std::max<int64_t>(limit - start, 0);
      return std::min(kernel, dilation == 1 ? room : (room + dilation - 1) / dilation);
    };
    const int64_t first = taps_before(0);
    const int64_t last = taps_before(extent);
    return {.begin = (start + first * dilation) * pitch,
            .end = (start + last * dilation) * pitch,
            .step = dilation * pitch,
            .divisor = count_padding ? taps_before(extent + counted_pad_after) : last - first};
  }
};

// Every pooling is treated as one over depth, height and width, with `lanes` floats at each
// position.
struct Pooling {
  ops::PoolKind kind;
  int64_t planes;
  int64_t lanes;
  std::array<Axis, 3> axes;
};

// Computes output rows [begin, end), which are counted through all the planes.
void PoolRows(const Pooling& pooling, const float* input, float* output, int64_t begin,
              int64_t end);

}  // namespace predictd::cpu::pool
