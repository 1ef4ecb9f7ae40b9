// The matrix product under the back end's own convolutions, dense and recurrent layers and
// attention. It runs on the calling thread, and needs no code generated for a shape.
//
// The left factor is read where it lies, through tables of offsets, so a convolution copies no
// patches. The right one is packed into panels two vectors wide: [panel][depth][column].
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "core/ops/blocks.h"
#include "core/ops/elementwise.h"

namespace predictd::cpu {

// Of floats, in the widest vectors that this processor has.
int64_t VectorLanes();
inline int64_t PanelWidth() { return 2 * VectorLanes(); }

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// An epilogue's activation: bounds, which cost nothing in registers, or else any other function.
struct Activation {
  static Activation Of(const std::optional<ops::Unary>& unary);

  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  std::optional<ops::Unary> other;
};

// Row r is `run_length` floats from `data + rows[r] + run`, for each of `runs` in turn.
struct LeftFactor {
  const float* data;
  std::span<const int64_t> rows;
  std::span<const int64_t> runs;
  int64_t run_length;
};

inline constexpr int64_t kOneRun[] = {0};

struct RightFactor {
  const float* panels;
  int64_t columns;
};

// Row r of the product starts at `data + rows[r]`. Its columns follow each other, or lie in blocks
// that are `block_step` apart and whose spare lanes are set to zero.
struct Destination {
  float* data;
  const int64_t* rows;
  int block = ops::kPlain;  // A multiple of `VectorLanes()`.
  int64_t block_step = 0;
  const float* bias = nullptr;      // Optional, for each column.
  const float* residual = nullptr;  // Optional. Laid out as `data` is, and may be the same.
  Activation activation;
};

// Computes the columns of `panels`.
void Multiply(const LeftFactor& left, const RightFactor& right, Range panels,
              const Destination& destination);

}  // namespace predictd::cpu
