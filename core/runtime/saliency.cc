#include "core/runtime/saliency.h"

#include <algorithm>
#include <cmath>

#include "core/tensor/convert.h"
#include "core/tensor/views.h"

namespace predictd {
namespace {

absl::Status CheckIntegration(const Tensor& input, const IntegrationOptions& options) {
  if (!IsFloat(input.dtype())) {
    return Invalid("integrated gradients need an input of floats, found ", input.type());
  }
  if (options.steps < 1 || options.steps > IntegrationOptions::kMaxSteps) {
    return Invalid("expected 1 to ", IntegrationOptions::kMaxSteps, " steps, found ",
                   options.steps);
  }
  if (options.baseline && options.baseline->type() != input.type()) {
    return Invalid("the baseline: expected ", input.type(), ", found ", options.baseline->type());
  }
  return absl::OkStatus();
}

// The point that is `fraction` of the way between two float64 tensors.
absl::StatusOr<Tensor> Between(const Tensor& from, const Tensor& to, double fraction, DType dtype) {
  PD_ASSIGN_OR_RETURN(Tensor point, Tensor::Allocate(from.type()));
  std::ranges::transform(from.values<double>(), to.values<double>(),
                         point.mutable_values<double>().begin(),
                         [&](double a, double b) { return std::lerp(a, b, fraction); });
  return Convert(point, dtype);
}

}  // namespace

absl::StatusOr<Tensor> IntegrateGradients(const Tensor& input, GradientAt gradient_at,
                                          const IntegrationOptions& options) {
  PD_RETURN_IF_ERROR(CheckIntegration(input, options));
  PD_ASSIGN_OR_RETURN(const Tensor end, Convert(input, DType::kFloat64));
  PD_ASSIGN_OR_RETURN(const Tensor start, options.baseline
                                              ? Convert(*options.baseline, DType::kFloat64)
                                              : Zeros(end.type()));
  PD_ASSIGN_OR_RETURN(Tensor total, Zeros(end.type()));
  const std::span<double> sums = total.mutable_values<double>();
  for (int step = 0; step < options.steps; ++step) {
    // The middle of each step: its error falls with the square of their number.
    PD_ASSIGN_OR_RETURN(const Tensor point,
                        Between(start, end, (step + 0.5) / options.steps, input.dtype()));
    PD_ASSIGN_OR_RETURN(const Tensor gradient, gradient_at(point));
    if (gradient.shape() != input.shape()) {
      return Invalid("expected a gradient of ", input.type(), ", found ", gradient.type());
    }
    PD_ASSIGN_OR_RETURN(const Tensor wide, Convert(gradient, DType::kFloat64));
    std::ranges::transform(sums, wide.values<double>(), sums.begin(), std::plus<>());
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] *= (end.values<double>()[i] - start.values<double>()[i]) / options.steps;
  }
  return Convert(total, DType::kFloat32);
}

absl::StatusOr<Tensor> SaliencyMap(const Tensor& gradients, int channel_axis) {
  Shape shape = gradients.shape();
  if (!shape.HasAxis(channel_axis)) {
    return Invalid("no axis ", channel_axis, " in ", gradients.type());
  }
  const int64_t inner = shape.Product(channel_axis + 1, shape.rank());
  const int64_t image_size = inner * shape[channel_axis];
  shape.erase(shape.begin() + channel_axis);
  PD_ASSIGN_OR_RETURN(const Tensor floats, Convert(gradients, DType::kFloat32));
  PD_ASSIGN_OR_RETURN(Tensor map, Zeros({DType::kFloat32, shape}));
  const std::span<const float> values = floats.values<float>();
  const std::span<float> pixels = map.mutable_values<float>();
  float greatest = 0;
  for (int64_t at = 0; at < std::ssize(values); ++at) {
    if (!std::isfinite(values[at])) continue;
    float& pixel = pixels[at / image_size * inner + at % inner];
    pixel = std::max(pixel, std::abs(values[at]));
    greatest = std::max(greatest, pixel);
  }
  if (greatest > 0) {
    for (float& pixel : pixels) pixel /= greatest;
  }
  return map;
}

}  // namespace predictd
