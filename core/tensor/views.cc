#include "core/tensor/views.h"

#include <algorithm>
#include <cstdlib>
#include <functional>

namespace predictd {
namespace {

bool IsViewOf(const Tensor& part, const Tensor& whole) {
  const std::less<> before;
  const std::byte* first = whole.bytes().data();
  return !before(part.bytes().data(), first) &&
         before(part.bytes().data(), first + whole.bytes().size());
}

}  // namespace

Tensor EntryOf(const Tensor& tensor, int64_t index) {
  return tensor.Rows(index, 1).Reshaped({tensor.shape().begin() + 1, tensor.shape().end()});
}

absl::StatusOr<Tensor> Zeros(const TensorType& type) {
  const std::shared_ptr<void> memory(std::calloc(std::max<size_t>(type.bytes(), 1), 1), std::free);
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(Text("cannot allocate ", ByteSize(type.bytes())));
  }
  return Tensor::Borrow(type, {static_cast<const std::byte*>(memory.get()), type.bytes()}, memory);
}

absl::Status DetachFrom(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  for (Tensor& output : outputs) {
    if (std::ranges::any_of(inputs, [&](const Tensor& input) { return IsViewOf(output, input); })) {
      PD_ASSIGN_OR_RETURN(output, Tensor::Copy(output.type(), output.bytes()));
    }
  }
  return absl::OkStatus();
}

}  // namespace predictd
