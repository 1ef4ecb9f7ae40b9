#include "core/backends/cpu/products/panels.h"

#include <algorithm>

#include "core/backends/cpu/constants.h"

namespace predictd::cpu {

void PackPanel(const MatrixView& matrix, int64_t panel, float* to) {
  const int64_t width = PanelWidth();
  const int64_t columns = std::clamp<int64_t>(matrix.columns - panel * width, 0, width);
  if (columns < width) std::fill_n(to, matrix.depth * width, 0.0F);
  const float* first = matrix.data + panel * width * matrix.column_step;
  if (matrix.column_step == 1) {
    for (int64_t d = 0; d < matrix.depth; ++d) {
      std::copy_n(first + d * matrix.depth_step, columns, to + d * width);
    }
    return;
  }
  // A stretch of each column at a time, since columns often share their cache sets.
  constexpr int64_t kStretch = 64;
  for (int64_t begin = 0; begin < matrix.depth; begin += kStretch) {
    const int64_t end = std::min(begin + kStretch, matrix.depth);
    for (int64_t column = 0; column < columns; ++column) {
      const float* from = first + column * matrix.column_step;
#pragma GCC unroll 4
      for (int64_t d = begin; d < end; ++d) to[d * width + column] = from[d * matrix.depth_step];
    }
  }
}

void PackPanels(const MatrixView& matrix, float* to) {
  for (int64_t panel = 0; panel < PanelCount(matrix.columns); ++panel) {
    PackPanel(matrix, panel, to + panel * matrix.depth * PanelWidth());
  }
}

absl::StatusOr<const float*> PackedInput(const KernelRequest& request, int index,
                                         const Fingerprint& form, int64_t floats,
                                         absl::FunctionRef<void(const float*, float*)> pack) {
  const auto make = [&](const Tensor& plain) -> absl::StatusOr<Tensor> {
    PD_ASSIGN_OR_RETURN(Tensor packed, Tensor::Allocate({DType::kFloat32, {floats}}));
    pack(plain.values<float>().data(), packed.mutable_values<float>().data());
    return packed;
  };
  PD_ASSIGN_OR_RETURN(const std::byte* packed,
                      request.constants->GetPacked(request.node.inputs[index],
                                                   Fingerprint::Of(form, VectorLanes()), make));
  return reinterpret_cast<const float*>(packed);
}

}  // namespace predictd::cpu
