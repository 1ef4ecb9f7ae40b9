#include "protos/introspection_codec.h"

#include <algorithm>

#include "protos/tensor_codec.h"

namespace predictd {

void EncodeTensor(const NamedTensor& tensor, v1::Tensor& message) {
  const Shape& shape = tensor.tensor.shape();
  const std::span<const std::byte> bytes = tensor.tensor.bytes();
  message.set_name(tensor.name);
  message.set_datatype(std::string(DatatypeName(tensor.tensor.dtype())));
  message.mutable_shape()->Add(shape.begin(), shape.end());
  message.set_contents(bytes.data(), bytes.size());
}

void EncodeTensors(std::span<const NamedTensor> tensors, TensorMessages& messages) {
  for (const NamedTensor& tensor : tensors) EncodeTensor(tensor, *messages.Add());
}

absl::StatusOr<Tensor> DecodeTensor(const v1::Tensor& message) {
  PD_ASSIGN_OR_RETURN(const DType dtype, ParseDatatype(message.datatype()));
  if (message.shape_size() > kMaxRank) {
    return Invalid("expected at most ", kMaxRank, " axes, found ", message.shape_size());
  }
  PD_ASSIGN_OR_RETURN(Tensor tensor,
                      Tensor::Copy({dtype, Shape(message.shape().begin(), message.shape().end())},
                                   std::as_bytes(std::span(message.contents()))));
  const auto is_not_boolean = [](unsigned char byte) { return byte > 1; };
  if (dtype == DType::kBool && std::ranges::any_of(message.contents(), is_not_boolean)) {
    return Invalid("expected only the bytes 0 and 1 for BOOL");
  }
  return tensor;
}

absl::StatusOr<std::vector<NamedTensor>> DecodeTensors(const TensorMessages& messages,
                                                       std::string_view role) {
  std::vector<NamedTensor> tensors;
  for (const v1::Tensor& message : messages) {
    absl::StatusOr<Tensor> tensor = DecodeTensor(message);
    if (!tensor.ok()) {
      const std::string& name = message.name();
      return WithContext(tensor.status(),
                         Text(role, " ", name.empty() ? Text(tensors.size()) : Quoted(name)));
    }
    tensors.push_back({message.name(), *std::move(tensor)});
  }
  return tensors;
}

}  // namespace predictd
