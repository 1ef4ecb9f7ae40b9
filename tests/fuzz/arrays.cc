#include <algorithm>

#include "core/frontends/mxnet/npz.h"
#include "core/tensor/npy.h"
#include "tests/fuzz/targets.h"

namespace predictd::fuzz {
namespace {

constexpr mxnet::ParamsLimits kLimits{.max_growth_bytes = 1 << 20};

// It also reads every element, so one that lies outside the tensor's memory is found.
void RequireRoundTrip(const Tensor& tensor) {
  if (tensor.dtype() == DType::kBfloat16) return;
  const absl::StatusOr<std::string> file = SerializeNpy(tensor);
  Require(file.ok(), "an array that was read can be written");
  const absl::StatusOr<Tensor> again = ParseNpy(*file);
  Require(again.ok() && again->type() == tensor.type() &&
              std::ranges::equal(again->bytes(), tensor.bytes()),
          "an array that was written reads back the same");
}

absl::Status CheckArrays(const absl::StatusOr<std::vector<mxnet::StoredArray>>& arrays) {
  PD_RETURN_IF_ERROR(Checked(arrays.status()));
  for (const mxnet::StoredArray& array : *arrays) {
    if (array.tensor) RequireRoundTrip(*array.tensor);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadParams(std::string_view file) {
  return CheckArrays(mxnet::ParseParams(file, kLimits));
}

absl::Status ReadNumpy(std::string_view npy_or_npz) {
  if (npy_or_npz.starts_with("PK")) return CheckArrays(mxnet::ParseNpz(npy_or_npz, kLimits));
  const absl::StatusOr<Tensor> tensor = ParseNpy(npy_or_npz);
  if (tensor.ok()) RequireRoundTrip(*tensor);
  return Checked(tensor.status());
}

}  // namespace predictd::fuzz
