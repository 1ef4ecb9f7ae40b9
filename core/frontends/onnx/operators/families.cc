#include "core/frontends/onnx/operators/families.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "core/frontends/onnx/operators/common.h"

namespace predictd::onnx {
namespace {

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
};

// In the order of their numbers.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float", DType::kFloat32},
    {"uint8", DType::kUint8},
    {"int8", DType::kInt8},
    {"uint16", DType::kUint16},
    {"int16", DType::kInt16},
    {"int32", DType::kInt32},
    {"int64", DType::kInt64},
    {"string"},
    {"bool", DType::kBool},
    {"float16", DType::kFloat16},
    {"double", DType::kFloat64},
    {"uint32", DType::kUint32},
    {"uint64", DType::kUint64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::kBfloat16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
});

std::vector<flow::Operator> JoinFamilies() {
  std::vector<flow::Operator> rows;
  for (const auto family :
       {ActivationOperators, AttentionOperators, ConvolutionOperators, DetectionOperators,
        ElementwiseOperators, IndexingOperators, NormalizationOperators, PoolingOperators,
        ProductOperators, QuantizationOperators, RecurrentOperators, ReductionOperators,
        ResizingOperators, SamplingOperators, ShapeOperators, SignalOperators, SlicingOperators}) {
    std::ranges::copy(family(), std::back_inserter(rows));
  }
  return rows;
}

}  // namespace

std::span<const flow::Operator> AllOperators() {
  static const std::vector<flow::Operator> rows = JoinFamilies();
  return rows;
}

const flow::Operator* FindOperator(std::string_view name) {
  const std::span<const flow::Operator> rows = AllOperators();
  const auto found = std::ranges::find(rows, name, &flow::Operator::name);
  return found == rows.end() ? nullptr : &*found;
}

absl::StatusOr<DType> DTypeFromNumber(int64_t number) {
  if (number < 0 || number >= std::ssize(kElementTypes)) {
    return Unsupported("element type number ", number, " is not supported");
  }
  const ElementType& type = kElementTypes[number];
  if (!type.dtype) return Unsupported("element type ", type.name, " is not supported");
  return *type.dtype;
}

}  // namespace predictd::onnx
