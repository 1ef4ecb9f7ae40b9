// For code that passes tensors between runs on the host.
#pragma once

#include <span>

#include "core/tensor/tensor.h"

namespace predictd {

// A view of entry `index` of axis 0, which must exist, without that axis.
Tensor EntryOf(const Tensor& tensor, int64_t index);

// `type` must be valid. The system zeroes a large block only as its pages are touched.
absl::StatusOr<Tensor> Zeros(const TensorType& type);

// Copies each of `outputs` that is a view of one of `inputs`, whose memory may be borrowed.
absl::Status DetachFrom(std::span<const Tensor> inputs, std::span<Tensor> outputs);

}  // namespace predictd
