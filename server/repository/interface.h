// A model as its clients see it: what its files say, narrowed by its config.pbtxt.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/program.h"
#include "core/image/preprocess.h"

namespace predictd::server {

// Whether `shape` is `pattern` with its open sizes filled in.
bool Fits(const Shape& shape, const Shape& pattern);

// `shape` includes the batch axis.
struct PublicTensor : TensorSpec {
  // Whether the config gives the shape, which then binds.
  bool is_declared = false;
  // The shape inside the model, if that differs. Its open sizes are those of `shape`, in order.
  std::optional<Shape> reshape;
  // Of an output's classes, by index. Null if there are none.
  std::shared_ptr<const std::vector<std::string>> labels;

  const Shape& inner_shape() const { return reshape ? *reshape : shape; }
};

struct ModelInterface {
  std::vector<PublicTensor> inputs;
  // May include internal tensors. A request that names no outputs gets these.
  std::vector<PublicTensor> outputs;
  // The config's, or 0. Above 0, axis 0 of every input is the batch, and may be no longer.
  int64_t max_batch_size = 0;
  // If set, the input that it names, which is never empty, also takes JPEG and PNG files.
  std::optional<image::Preprocessing> image;
  // Whether "x" and "x:0" are one tensor, as in TensorFlow.
  bool names_may_end_in_zero = false;

  // Null unless the tensor is public.
  const PublicTensor* FindInput(std::string_view name) const;
  const PublicTensor* FindOutput(std::string_view name) const;

  // Checks a request's shapes against the declared ones and `max_batch_size`, and applies
  // `reshape`. It spells names as the model does, and leaves wrong ones and dtypes to the model.
  absl::Status AdaptInputs(std::vector<NamedTensor>& tensors) const;
  // Undoes `reshape`. A shape that contradicts the declared one is INVALID_ARGUMENT.
  absl::Status AdaptOutputs(std::vector<NamedTensor>& tensors) const;
};

}  // namespace predictd::server
