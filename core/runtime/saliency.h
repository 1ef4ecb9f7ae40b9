// Which parts of an input decide an output. It needs no model, only a way to compute one gradient.
#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "core/tensor/tensor.h"

namespace predictd {

// The gradient of some number with respect to `input`, in its type.
using GradientAt = absl::FunctionRef<absl::StatusOr<Tensor>(const Tensor& input)>;

struct IntegrationOptions {
  static constexpr int kMaxSteps = 10'000;

  int steps = 32;                  // Each costs one gradient.
  std::optional<Tensor> baseline;  // Of the input's type. Zeros if absent.
};

// Integrated gradients: `input - baseline`, times the mean gradient on the line between the two.
// The elements, which are float32, sum to the number's change from the baseline to the input, and
// do so more nearly with more steps. `input` holds floats.
absl::StatusOr<Tensor> IntegrateGradients(const Tensor& input, GradientAt gradient_at,
                                          const IntegrationOptions& options = {});

// From plain or integrated gradients: the largest magnitude among each pixel's channels, as float32
// without `channel_axis`, scaled so that the greatest is 1. What is not finite counts as 0.
absl::StatusOr<Tensor> SaliencyMap(const Tensor& gradients, int channel_axis);

}  // namespace predictd
