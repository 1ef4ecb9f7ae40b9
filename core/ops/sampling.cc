#include "core/ops/sampling.h"

#include "core/ops/sampling_math.h"

namespace predictd::ops {

absl::StatusOr<TensorType> Resample::Infer(InputTypes inputs) const {
  PD_RETURN_IF_ERROR(CheckInputCount(inputs, 3));
  const TensorType& x = inputs[0];
  const Shape& taps = inputs[1].shape;
  PD_RETURN_IF_ERROR(CheckFloat32OrHalf(x));
  PD_RETURN_IF_ERROR(CheckAxis(x, axis));
  PD_RETURN_IF_ERROR(CheckRank("indices", inputs[1], 2));
  PD_RETURN_IF_ERROR(CheckType("indices", inputs[1], {DType::kInt64, taps}));
  PD_RETURN_IF_ERROR(CheckType("weights", inputs[2], {DType::kFloat32, taps}));
  if (x.shape[axis] == 0 && taps.elements() > 0) {
    return Invalid("cannot resample the empty axis ", axis, " of ", x);
  }
  return TensorType{x.dtype, x.shape.With(axis, taps[0])};
}

bool Resample::KeepsRows(const RowFlow& flow) const {
  return flow.output_axis != axis && HasRowsAlong(flow, {flow.output_axis, kNoRows, kNoRows});
}

absl::StatusOr<TensorType> SampleBilinear::Infer(InputTypes inputs) {
  PD_RETURN_IF_ERROR(CheckInputCount(inputs, 2));
  PD_RETURN_IF_ERROR(CheckFloat32(inputs));
  PD_RETURN_IF_ERROR(CheckRank("images", inputs[0], 4));
  PD_RETURN_IF_ERROR(CheckRank("points", inputs[1], 3));
  const Shape& images = inputs[0].shape;
  const int64_t points = inputs[1].shape[1];
  PD_RETURN_IF_ERROR(CheckType("points", inputs[1], {DType::kFloat32, {images[0], points, 2}}));
  return TensorType{DType::kFloat32, {images[0], images[1], points}};
}

bool SampleBilinear::KeepsRows(const RowFlow& flow) {
  if (flow.output_axis == 0) return HasRowsAlong(flow, {0, 0});
  return flow.output_axis == 1 ? HasRowsAlong(flow, {1, kNoRows})
                               : HasRowsAlong(flow, {kNoRows, 1});
}

absl::StatusOr<TensorType> PoolRegions::Infer(InputTypes inputs) const {
  PD_RETURN_IF_ERROR(CheckInputCount(inputs, 2));
  PD_RETURN_IF_ERROR(CheckFloat32(inputs));
  PD_RETURN_IF_ERROR(CheckRank("images", inputs[0], 4));
  PD_RETURN_IF_ERROR(CheckRank("regions", inputs[1], 2));
  const int64_t regions = inputs[1].shape[0];
  PD_RETURN_IF_ERROR(CheckType("regions", inputs[1], {DType::kFloat32, {regions, 5}}));
  if (bins_y < 1 || bins_x < 1 || groups_y < 1 || groups_x < 1) {
    return Invalid("expected positive numbers of bins and groups, found ", Shape{bins_y, bins_x},
                   " and ", Shape{groups_y, groups_x});
  }
  PD_RETURN_IF_ERROR(Validate({bins_y, bins_x, groups_y, groups_x}));
  if (samples < 0 || samples > kMaxSamples) {
    return Invalid("expected at most ", kMaxSamples, " samples along a bin, found ", samples);
  }
  const int64_t channels = inputs[0].shape[1];
  if (channels % (groups_y * groups_x) != 0) {
    return Invalid("the channels of ", inputs[0], " do not divide among ", groups_y, " by ",
                   groups_x, " positions");
  }
  return TensorType{DType::kFloat32, {regions, channels / (groups_y * groups_x), bins_y, bins_x}};
}

// A region names its image by number, so the images of a batch cannot be renumbered.
bool PoolRegions::KeepsRows(const RowFlow& flow) {
  return flow.output_axis == 0 && HasRowsAlong(flow, {kNoRows, 0});
}

RegionLayout PoolRegions::LayoutFor(const Shape& images) const {
  return {.kind = kind,
          .scale = static_cast<float>(scale),
          .samples = samples,
          .half_pixel = half_pixel,
          .images = images[0],
          .channels = images[1],
          .y = {images[2], bins_y, groups_y},
          .x = {images[3], bins_x, groups_x}};
}

absl::StatusOr<TensorType> SpreadRegions::Infer(InputTypes inputs) const {
  PD_RETURN_IF_ERROR(CheckInputCount(inputs, 3));
  PD_ASSIGN_OR_RETURN(const TensorType bins, pooling.Infer(inputs.first(2)));
  PD_RETURN_IF_ERROR(CheckType("gradient", inputs[2], bins));
  return inputs[0];
}

}  // namespace predictd::ops
