#include "server/repository/warm_up.h"

#include <algorithm>
#include <random>
#include <utility>

#include "core/tensor/convert.h"
#include "core/tensor/views.h"

namespace predictd::server {
namespace {

using Data = WarmUpInput::Data;

constexpr size_t kMaxPictureBytes = size_t{64} << 20;

absl::Status CheckSize(const TensorType& type, size_t max_bytes) {
  PD_RETURN_IF_ERROR(Validate(type.shape));
  if (type.bytes() <= max_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Text(type, " takes more than ", ByteSize(max_bytes), " (--max-scratch-bytes)"));
}

// Floats are in [0, 1). Integers are 0 or 1, since they may be indices.
absl::StatusOr<Tensor> Random(const TensorType& type) {
  PD_ASSIGN_OR_RETURN(Tensor numbers, Tensor::Allocate({DType::kFloat32, type.shape}));
  std::minstd_rand engine;  // NOLINT(*-random-generator-seed, cert-*): every load does the same.
  std::uniform_real_distribution<float> draw(0, IsFloat(type.dtype) ? 1 : 2);
  std::ranges::generate(numbers.mutable_values<float>(), [&] { return draw(engine); });
  return Convert(numbers, type.dtype);
}

// The file holds the whole tensor or, as in Triton, one row that is repeated.
absl::StatusOr<Tensor> FromFile(const TensorType& type, const std::string& file,
                                const ModelFolder& folder, bool has_batch_axis) {
  PD_ASSIGN_OR_RETURN(const std::string bytes, folder.Read(file, type.bytes()));
  const size_t row_bytes = type.bytes() / (has_batch_axis ? type.shape[0] : 1);
  if (bytes.size() != row_bytes && bytes.size() != type.bytes()) {
    return Invalid(Quoted(file), ": expected the ", row_bytes, " bytes of ",
                   has_batch_axis ? "one row of " : "", type, ", found ", bytes.size());
  }
  PD_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  for (size_t offset = 0; offset < type.bytes(); offset += bytes.size()) {
    std::ranges::copy(std::as_bytes(std::span(bytes)), &tensor.mutable_bytes()[offset]);
  }
  return tensor;
}

absl::StatusOr<Tensor> FromPicture(const WarmUpInput& input, DType dtype, const ModelFolder& folder,
                                   const ModelInterface& interface, size_t max_bytes) {
  if (!interface.image || interface.image->input != input.name) {
    return Invalid("TYPE_STRING is only for an input that takes pictures (image_size)");
  }
  PD_RETURN_IF_ERROR(CheckSize({dtype, interface.image->BatchShape(input.shape[0])}, max_bytes));
  PD_ASSIGN_OR_RETURN(const std::string bytes, folder.Read(input.file, kMaxPictureBytes));
  const std::vector<std::string_view> pictures(input.shape[0], bytes);
  return image::Preprocess(*interface.image, pictures, dtype);
}

absl::StatusOr<Tensor> MakeInput(const WarmUpInput& input, const ModelFolder& folder,
                                 const ModelInterface& interface, size_t max_bytes) {
  const PublicTensor* spec = interface.FindInput(input.name);
  if (spec == nullptr) return Invalid("the model has no such input");
  if (input.data == Data::kPicture) {
    return FromPicture(input, spec->dtype, folder, interface, max_bytes);
  }
  const TensorType type{input.dtype.value_or(spec->dtype), input.shape};
  PD_RETURN_IF_ERROR(CheckSize(type, max_bytes));
  if (input.data == Data::kFile) {
    return FromFile(type, input.file, folder, interface.max_batch_size > 0);
  }
  return input.data == Data::kRandom ? Random(type) : Zeros(type);
}

}  // namespace

absl::StatusOr<std::vector<NamedTensor>> MakeZeros(std::span<const NamedType> inputs,
                                                   size_t max_bytes) {
  std::vector<NamedTensor> tensors;
  for (const NamedType& input : inputs) {
    PD_RETURN_IF_ERROR(CheckSize(input.type, max_bytes));
    PD_ASSIGN_OR_RETURN(Tensor zeros, Zeros(input.type));
    tensors.push_back({input.name, std::move(zeros)});
  }
  return tensors;
}

absl::StatusOr<std::vector<NamedTensor>> MakeSample(const WarmUpConfig& warm_up,
                                                    const ModelFolder& folder,
                                                    const ModelInterface& interface,
                                                    size_t max_bytes) {
  std::vector<NamedTensor> tensors;
  for (const WarmUpInput& input : warm_up.inputs) {
    absl::StatusOr<Tensor> tensor = MakeInput(input, folder, interface, max_bytes);
    PD_RETURN_IF_ERROR(WithContext(tensor.status(), Text("input ", Quoted(input.name))));
    tensors.push_back({input.name, *std::move(tensor)});
  }
  PD_RETURN_IF_ERROR(interface.AdaptInputs(tensors));
  return tensors;
}

}  // namespace predictd::server
