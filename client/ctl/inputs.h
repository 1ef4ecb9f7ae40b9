// Turns --input, --random and --shape into a model's input tensors.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/program.h"
#include "core/tensor/tensor.h"

namespace predictd::ctl {

// "NAME=" may be left out for a model with one input.
struct InputOptions {
  std::vector<std::string> files;   // NAME=FILE.npy
  bool random = false;              // For the inputs that have no file.
  std::vector<std::string> shapes;  // NAME=1,3,224,224
};

// The sizes in a --shape argument. None make a scalar.
absl::StatusOr<Shape> ParseShapeArgument(std::string_view argument);

// A .npy file, or of a .npz file the only array or else the one called `name`. Errors name the
// file.
absl::StatusOr<Tensor> ReadTensor(const std::string& path, std::string_view name = "");

// Lets floats round, but refuses any other change of value.
absl::StatusOr<Tensor> ConvertInput(const Tensor& tensor, DType dtype);

// In the order of `specs`, and of their dtypes. Inputs that were not asked for are left out, and
// shapes are not checked: the model decides both.
absl::StatusOr<std::vector<NamedTensor>> MakeInputs(const InputOptions& options,
                                                    std::span<const TensorSpec> specs);

// The same for another flag's NAME=FILE.npy. `role` is what the tensors are to the model: "output".
absl::StatusOr<std::vector<NamedTensor>> ReadTensorsFor(std::string_view flag,
                                                        std::string_view role,
                                                        std::span<const std::string> arguments,
                                                        std::span<const TensorSpec> specs);

// The contents of JPEG and PNG files.
absl::StatusOr<std::vector<std::string>> ReadPictures(std::span<const std::string> paths);

}  // namespace predictd::ctl
