#include "core/flow/datum.h"

#include <algorithm>

#include "core/tensor/convert.h"

namespace predictd::flow {

std::string ToString(const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return ToString(tensor->type());
  const auto* object = std::get_if<std::shared_ptr<Object>>(&datum);
  return object != nullptr && *object != nullptr ? (*object)->kind() : "nothing";
}

absl::Status HostCall::Mismatch(int slot, std::string_view expected) const {
  return Invalid("input ", slot, ": expected ", expected, ", found ",
                 ToString(slot < size() ? inputs_[slot] : Datum()));
}

absl::StatusOr<Tensor> HostCall::TensorAt(int slot) const {
  const Tensor* tensor = slot < size() ? std::get_if<Tensor>(&inputs_[slot]) : nullptr;
  if (tensor == nullptr) return Mismatch(slot, "a tensor");
  return *tensor;
}

absl::StatusOr<Shape> HostCall::IntsAt(int slot) const {
  PD_ASSIGN_OR_RETURN(const Tensor tensor, TensorAt(slot));
  if (IsFloat(tensor.dtype())) return Mismatch(slot, "integers");
  PD_RETURN_IF_ERROR(CheckRoom(static_cast<double>(tensor.shape().elements()) * sizeof(int64_t)));
  Shape numbers(tensor.shape().elements());
  ConvertElements(tensor.dtype(), tensor.bytes().data(), DType::kInt64, numbers.data(),
                  tensor.shape().elements());
  return numbers;
}

absl::StatusOr<int64_t> HostCall::IntAt(int slot) const {
  PD_ASSIGN_OR_RETURN(const Shape numbers, IntsAt(slot));
  if (numbers.size() != 1) return Mismatch(slot, "one integer");
  return numbers[0];
}

absl::Status HostCall::CheckRoom(double bytes) const {
  if (bytes <= static_cast<double>(max_bytes_)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Text("it needs ", ByteSize(bytes), ", and the limit is ", ByteSize(max_bytes_)));
}

absl::StatusOr<Tensor> HostCall::Zeros(const TensorType& type) const {
  PD_RETURN_IF_ERROR(Validate(type.shape));
  PD_RETURN_IF_ERROR(CheckRoom(type.bytes()));
  return predictd::Zeros(type);
}

absl::StatusOr<Tensor> HostCall::Stack(std::span<const Tensor* const> parts,
                                       const TensorType& entry) const {
  TensorType type = entry;
  type.shape.insert(type.shape.begin(), std::ssize(parts));
  PD_ASSIGN_OR_RETURN(Tensor stack, Zeros(type));
  for (size_t index = 0; index < parts.size(); ++index) {
    if (parts[index] == nullptr) continue;
    if (parts[index]->type() != entry) {
      return Invalid("entry ", index, ": expected ", entry, ", found ", parts[index]->type());
    }
    std::ranges::copy(parts[index]->bytes(), stack.mutable_bytes().data() + index * entry.bytes());
  }
  return stack;
}

Tensor IntScalar(int64_t number, DType dtype) {
  const auto memory = std::make_shared<int64_t>();
  ConvertElements(DType::kInt64, &number, dtype, memory.get(), 1);
  return *Tensor::Borrow({dtype, {}},
                         {reinterpret_cast<const std::byte*>(memory.get()), SizeOf(dtype)}, memory);
}

}  // namespace predictd::flow
