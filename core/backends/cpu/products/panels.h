// Packs right factors for `Multiply`.
#pragma once

#include "core/backends/cpu/kernel.h"
#include "core/backends/cpu/products/multiply.h"

namespace predictd::cpu {

// Entry (d, c) is at `data + d * depth_step + c * column_step`.
struct MatrixView {
  const float* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_step;
  int64_t column_step;
};

inline int64_t PanelCount(int64_t columns) { return DivideUp(columns, PanelWidth()); }
inline int64_t PackedFloats(int64_t depth, int64_t columns) {
  return depth * PanelCount(columns) * PanelWidth();
}

// Writes `depth` rows of one panel, with zeros past the last column.
void PackPanel(const MatrixView& matrix, int64_t panel, float* to);
void PackPanels(const MatrixView& matrix, float* to);

// Constant input `index` as `pack` writes it into `floats` floats, made once for the whole model.
// `form` stands for what `pack` does.
absl::StatusOr<const float*> PackedInput(const KernelRequest& request, int index,
                                         const Fingerprint& form, int64_t floats,
                                         absl::FunctionRef<void(const float*, float*)> pack);

}  // namespace predictd::cpu
