#include "core/frontends/tensorflow/graph_def.h"

#include <algorithm>

#include "core/frontends/tensorflow/foreign_files.h"
#include "core/frontends/tensorflow/operators/families.h"

namespace predictd::tensorflow {
namespace {

struct DataType {
  int number;
  std::string_view name;
  std::optional<DType> dtype;
};

constexpr DataType kDataTypes[] = {
    {1, "DT_FLOAT", DType::kFloat32},
    {2, "DT_DOUBLE", DType::kFloat64},
    {3, "DT_INT32", DType::kInt32},
    {4, "DT_UINT8", DType::kUint8},
    {5, "DT_INT16", DType::kInt16},
    {6, "DT_INT8", DType::kInt8},
    {7, "DT_STRING"},
    {8, "DT_COMPLEX64"},
    {9, "DT_INT64", DType::kInt64},
    {10, "DT_BOOL", DType::kBool},
    {11, "DT_QINT8"},
    {12, "DT_QUINT8"},
    {13, "DT_QINT32"},
    {14, "DT_BFLOAT16", DType::kBfloat16},
    {15, "DT_QINT16"},
    {16, "DT_QUINT16"},
    {17, "DT_UINT16", DType::kUint16},
    {18, "DT_COMPLEX128"},
    {19, "DT_HALF", DType::kFloat16},
    {20, "DT_RESOURCE"},
    {21, "DT_VARIANT"},
    {22, "DT_UINT32", DType::kUint32},
    {23, "DT_UINT64", DType::kUint64},
};

// A reference to a variable has the number of the variable's type, plus this.
constexpr int64_t kReferenceOffset = 100;
constexpr std::string_view kReferenceSuffix = "_REF";

}  // namespace

bool IsComplete(const PartialShape& shape) {
  return shape && std::ranges::all_of(*shape, [](int64_t size) { return size >= 0; });
}

std::string TypeName(int64_t number) {
  const int64_t plain = number > kReferenceOffset ? number - kReferenceOffset : number;
  const auto* const type = std::ranges::find(kDataTypes, plain, &DataType::number);
  return type == std::end(kDataTypes) ? Text("number ", number) : std::string(type->name);
}

flow::AttributeValue TypeAttribute(int64_t number) { return TypeAttribute(TypeName(number)); }

flow::AttributeValue TypeAttribute(std::string_view name) {
  if (name.ends_with(kReferenceSuffix)) name.remove_suffix(kReferenceSuffix.size());
  if (name == "DT_COMPLEX64") return std::string(kComplex64);
  if (name == "DT_COMPLEX128") return std::string(kComplex128);
  if (name == "DT_RESOURCE") return NotFrozen();
  const auto* const type = std::ranges::find(kDataTypes, name, &DataType::name);
  if (type != std::end(kDataTypes) && type->dtype) return *type->dtype;
  return Unsupported("the dtype ", Quoted(name), " is not supported");
}

absl::StatusOr<TensorType> HeldType(const flow::AttributeValue& type, const PartialShape& shape) {
  if (const auto* error = std::get_if<absl::Status>(&type)) return *error;
  if (!shape) return Invalid("expected a shape, found an unknown rank");
  TensorType held{.shape = *shape};
  if (const auto* dtype = std::get_if<DType>(&type)) {
    held.dtype = *dtype;
  } else if (const auto* complex = std::get_if<std::string>(&type)) {
    held.dtype = *complex == kComplex64 ? DType::kFloat32 : DType::kFloat64;
    held.shape.push_back(2);
  } else {
    return Invalid("expected a dtype");
  }
  PD_RETURN_IF_ERROR(Validate(held.shape));
  return held;
}

flow::AttributeValue TensorAttribute(absl::StatusOr<Tensor> tensor) {
  if (!tensor.ok()) return tensor.status();
  return *std::move(tensor);
}

}  // namespace predictd::tensorflow
