#include "core/ops/elementwise.h"

#include <array>
#include <cmath>

namespace predictd::ops {
namespace {

// Whether clipping would give an integer that `dtype` cannot hold. A bound is truncated.
bool LieOutside(DType dtype, double low, double high) {
  const bool is_signed = dtype >= DType::kInt8;
  const int bits = dtype == DType::kBool ? 1 : 8 * static_cast<int>(SizeOf(dtype)) - is_signed;
  const double end = std::ldexp(1, bits);
  return low >= end || std::trunc(high) < (is_signed ? -end : 0);
}

}  // namespace

absl::StatusOr<TensorType> Unary::Infer(InputTypes inputs) const {
  PD_RETURN_IF_ERROR(CheckInputCount(inputs, 1));
  if (kind >= UnaryKind::kReciprocal && !IsFloat(inputs[0].dtype)) {
    return Invalid("expected floats, found ", inputs[0]);
  }
  const DType dtype = inputs[0].dtype;
  if (kind == UnaryKind::kClip && !IsFloat(dtype) && LieOutside(dtype, alpha, beta)) {
    return Invalid("no ", dtype, " lies between the bounds ", alpha, " and ", beta);
  }
  return inputs[0];
}

absl::StatusOr<TensorType> Binary::Infer(InputTypes inputs) const {
  PD_RETURN_IF_ERROR(CheckInputCount(inputs, 2));
  if (inputs[0].dtype != inputs[1].dtype) {
    return Invalid("expected one dtype, found ", inputs[0], " and ", inputs[1]);
  }
  if (kind == BinaryKind::kAtan2 && !IsFloat(inputs[0].dtype)) {
    return Invalid("expected floats, found ", inputs[0]);
  }
  if (kind >= BinaryKind::kBitAnd && IsFloat(inputs[0].dtype)) {
    return Invalid("expected integers or bool, found ", inputs[0]);
  }
  PD_ASSIGN_OR_RETURN(Shape shape, BroadcastShapes(inputs[0].shape, inputs[1].shape));
  return TensorType{inputs[0].dtype, std::move(shape)};
}

absl::StatusOr<TensorType> Chain::Infer(InputTypes inputs) const {
  size_t expected_inputs = 1;
  for (const Step& step : steps) expected_inputs += std::holds_alternative<Binary>(step.op) ? 1 : 0;
  PD_RETURN_IF_ERROR(CheckInputCount(inputs, expected_inputs));
  if (stored_as) {
    std::vector<TensorType> widened(inputs.begin(), inputs.end());
    for (TensorType& input : widened) {
      PD_RETURN_IF_ERROR(CheckFloat32OrHalf(input));
      input.dtype = DType::kFloat32;
    }
    PD_ASSIGN_OR_RETURN(TensorType wide, Chain{steps}.Infer(widened));
    return TensorType{*stored_as, std::move(wide.shape)};
  }

  TensorType type = inputs[0];
  size_t next_input = 1;
  for (const Step& step : steps) {
    if (const auto* unary = std::get_if<Unary>(&step.op)) {
      PD_ASSIGN_OR_RETURN(type, unary->Infer({&type, 1}));
    } else {
      PD_ASSIGN_OR_RETURN(type,
                          std::get<Binary>(step.op).Infer(std::array{type, inputs[next_input++]}));
    }
  }
  return type;
}

absl::StatusOr<TensorType> Select::Infer(InputTypes inputs) {
  PD_RETURN_IF_ERROR(CheckInputCount(inputs, 3));
  if (inputs[0].dtype != DType::kBool)
    return Invalid("expected a bool condition, found ", inputs[0]);
  PD_ASSIGN_OR_RETURN(TensorType result, Binary{}.Infer(inputs.subspan(1)));
  PD_ASSIGN_OR_RETURN(result.shape, BroadcastShapes(inputs[0].shape, result.shape));
  return result;
}

absl::StatusOr<TensorType> Cast::Infer(InputTypes inputs) const {
  PD_RETURN_IF_ERROR(CheckInputCount(inputs, 1));
  return TensorType{dtype, inputs[0].shape};
}

}  // namespace predictd::ops
