// The table of ONNX's default-domain operators on tensors, one family to a file.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/flow/operator.h"

namespace predictd::onnx {

std::span<const flow::Operator> AllOperators();

// Null if the table has no such row.
const flow::Operator* FindOperator(std::string_view name);

// For a number of TensorProto.DataType. The error names a type that predictd does not have.
absl::StatusOr<DType> DTypeFromNumber(int64_t number);

}  // namespace predictd::onnx
