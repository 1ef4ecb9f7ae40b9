// The tensors of protos/introspection.proto, for the server and the client.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/tensor/tensor.h"
#include "protos/introspection.pb.h"

namespace predictd {

using TensorMessages = google::protobuf::RepeatedPtrField<v1::Tensor>;

void EncodeTensor(const NamedTensor& tensor, v1::Tensor& message);
void EncodeTensors(std::span<const NamedTensor> tensors, TensorMessages& messages);

// Both copy the contents. `role`, such as "input", goes before a tensor's name in an error.
absl::StatusOr<Tensor> DecodeTensor(const v1::Tensor& message);
absl::StatusOr<std::vector<NamedTensor>> DecodeTensors(const TensorMessages& messages,
                                                       std::string_view role);

}  // namespace predictd
