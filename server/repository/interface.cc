#include "server/repository/interface.h"

#include <algorithm>

namespace predictd::server {
namespace {

constexpr int64_t kAnySize = TensorSpec::kAnySize;

const PublicTensor* Find(const std::vector<PublicTensor>& tensors, std::string_view name,
                         bool may_end_in_zero) {
  auto found = std::ranges::find(tensors, name, &PublicTensor::name);
  if (found == tensors.end() && may_end_in_zero) {
    const std::string other =
        name.ends_with(":0") ? Text(name.substr(0, name.size() - 2)) : Text(name, ":0");
    found = std::ranges::find(tensors, other, &PublicTensor::name);
  }
  return found == tensors.end() ? nullptr : &*found;
}

// `to`, with its open sizes taken from those axes of `shape` that are open in `from`.
Shape Translate(const Shape& shape, const Shape& from, Shape to) {
  auto open = to.begin();
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (from[axis] != kAnySize) continue;
    open = std::find(open, to.end(), kAnySize);
    *open++ = shape[axis];
  }
  return to;
}

absl::Status CheckBatch(const std::vector<NamedTensor>& tensors, int64_t max_batch_size) {
  for (const NamedTensor& input : tensors) {
    const Shape& shape = input.tensor.shape();
    if (shape.empty() || shape[0] > max_batch_size) {
      return Invalid("input ", Quoted(input.name), ": expected a batch of at most ", max_batch_size,
                     " (max_batch_size in the model's config), found the shape ", shape);
    }
    if (const int64_t rows = tensors[0].tensor.shape()[0]; shape[0] != rows) {
      return Invalid("input ", Quoted(input.name), ": expected a batch of ", rows, " as in ",
                     Quoted(tensors[0].name), ", found the shape ", shape);
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool Fits(const Shape& shape, const Shape& pattern) {
  return std::ranges::equal(shape, pattern, [](int64_t size, int64_t wanted) {
    return wanted == kAnySize || size == wanted;
  });
}

const PublicTensor* ModelInterface::FindInput(std::string_view name) const {
  return Find(inputs, name, names_may_end_in_zero);
}

const PublicTensor* ModelInterface::FindOutput(std::string_view name) const {
  return Find(outputs, name, names_may_end_in_zero);
}

absl::Status ModelInterface::AdaptInputs(std::vector<NamedTensor>& tensors) const {
  for (auto& [name, tensor] : tensors) {
    const PublicTensor* input = FindInput(name);
    if (input == nullptr) continue;
    if (name != input->name) name = input->name;
    if (!input->is_declared) continue;
    if (!Fits(tensor.shape(), input->shape)) {
      return Invalid("input ", Quoted(name), ": expected the shape ", input->shape,
                     " (dims in the model's config), found ", tensor.shape());
    }
    if (input->reshape) {
      tensor = tensor.Reshaped(Translate(tensor.shape(), input->shape, *input->reshape));
    }
  }
  return max_batch_size > 0 ? CheckBatch(tensors, max_batch_size) : absl::OkStatus();
}

absl::Status ModelInterface::AdaptOutputs(std::vector<NamedTensor>& tensors) const {
  for (auto& [name, tensor] : tensors) {
    const PublicTensor* output = FindOutput(name);
    if (output == nullptr || !output->is_declared) continue;
    const Shape& inner = output->inner_shape();
    if (!Fits(tensor.shape(), inner)) {
      return Invalid("output ", Quoted(name), ": the model's config expects the shape ", inner,
                     ", but these inputs give ", tensor.shape());
    }
    if (output->reshape) tensor = tensor.Reshaped(Translate(tensor.shape(), inner, output->shape));
  }
  return absl::OkStatus();
}

}  // namespace predictd::server
