#include "client/ctl/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/file.h"
#include "core/base/lookalikes.h"
#include "core/frontends/mxnet/params.h"
#include "core/image/preprocess.h"
#include "core/tensor/convert.h"
#include "core/tensor/npy.h"

namespace predictd::ctl {
namespace {

// A flag's values, by input name.
using Assignments = std::map<std::string, std::string>;

// Both names and paths may hold '=', so the model's names decide where an argument splits.
absl::StatusOr<std::pair<std::string, std::string>> SplitArgument(const std::string& argument,
                                                                  std::span<const TensorSpec> specs,
                                                                  std::string_view role) {
  const size_t first = argument.find('=');
  for (size_t at = first; at != std::string::npos; at = argument.find('=', at + 1)) {
    const std::string name = argument.substr(0, at);
    if (std::ranges::find(specs, name, &TensorSpec::name) != specs.end()) {
      return std::pair(name, argument.substr(at + 1));
    }
    for (const TensorSpec& spec : specs) {  // TensorFlow's other spelling.
      if (name == spec.name + ":0" || name + ":0" == spec.name) {
        return std::pair(spec.name, argument.substr(at + 1));
      }
    }
  }
  const bool is_unnamed = first == std::string::npos || access(argument.c_str(), F_OK) == 0;
  if (is_unnamed && specs.size() == 1) return std::pair(specs[0].name, argument);
  if (specs.empty()) return Invalid("the model has no further ", role, " for ", Quoted(argument));
  const std::string names = CommaList(specs, [](const auto& spec) { return Quoted(spec.name); });
  if (is_unnamed) {
    return Invalid("put NAME= before ", Quoted(argument), "; the model's ", role, "s are ", names);
  }
  return Invalid("the model has no ", role, " ", Quoted(argument.substr(0, first)), "; its ", role,
                 "s are ", names);
}

absl::StatusOr<Assignments> Assign(std::string_view flag, std::span<const std::string> arguments,
                                   std::span<const TensorSpec> specs,
                                   std::string_view role = "input") {
  Assignments assignments;
  for (const std::string& argument : arguments) {
    const auto split = SplitArgument(argument, specs, role);
    if (!split.ok()) return WithContext(split.status(), flag);
    if (!assignments.insert(*split).second) {
      return Invalid(flag, " is given twice for ", Quoted(split->first));
    }
  }
  return assignments;
}

absl::StatusOr<Tensor> ArrayOfNpz(std::string_view bytes, std::string_view name) {
  PD_ASSIGN_OR_RETURN(std::vector<mxnet::StoredArray> arrays, mxnet::ParseParams(bytes));
  for (mxnet::StoredArray& array : arrays) {
    const bool is_meant = arrays.size() == 1 || (!name.empty() && array.name == name);
    if (is_meant && array.tensor) return *std::move(array.tensor);
  }
  return Invalid("expected a .npz file with one array",
                 name.empty() ? "" : Text(", or with one called ", Quoted(name)), ", found ",
                 arrays.size(), " arrays");
}

absl::StatusOr<Tensor> ReadInput(const std::string& path, const TensorSpec& spec) {
  PD_ASSIGN_OR_RETURN(const Tensor stored, ReadTensor(path, spec.name));
  absl::StatusOr<Tensor> tensor = ConvertInput(stored, spec.dtype);
  if (!tensor.ok()) return WithContext(tensor.status(), Quoted(path));
  return tensor;
}

// The metadata's shape, as a batch of one.
absl::StatusOr<Shape> DefaultShape(const TensorSpec& spec) {
  if (spec.shape == Shape{TensorSpec::kAnySize}) {
    return Invalid("the model leaves its shape open, so --random needs --shape ",
                   Printable(spec.name), "=SIZE,SIZE,...");
  }
  Shape shape = spec.shape;
  if (!shape.empty() && shape[0] == TensorSpec::kAnySize) shape[0] = 1;
  if (std::ranges::find(shape, TensorSpec::kAnySize) == shape.end()) return shape;
  std::string pattern;
  for (const int64_t size : shape) {
    pattern += Text(pattern.empty() ? "" : ",", size == TensorSpec::kAnySize ? "SIZE" : Text(size));
  }
  return Invalid("the model leaves some of its sizes open, so --random needs --shape ",
                 Printable(spec.name), "=", pattern);
}

// Floats are uniform in [0, 1). Integers are 0 or 1, which are valid in nearly any role. The
// standard fixes the engine's output, but not that of its distributions.
absl::StatusOr<Tensor> RandomInput(const TensorSpec& spec, const Assignments& shapes,
                                   std::mt19937& engine) {
  const auto given = shapes.find(spec.name);
  PD_ASSIGN_OR_RETURN(const Shape shape, given == shapes.end() ? DefaultShape(spec)
                                                               : ParseShapeArgument(given->second));
  PD_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate({DType::kFloat32, shape}));
  for (float& value : tensor.mutable_values<float>()) {
    value = IsFloat(spec.dtype) ? static_cast<float>(engine() >> 8) * 0x1p-24F : engine() & 1;
  }
  return Convert(tensor, spec.dtype);
}

bool IsFaithful(double before, double after, DType dtype) {
  if (IsFloat(dtype)) return std::isfinite(before) == std::isfinite(after);
  // The largest int64 reads as 2^63, although it is one less.
  return before == after && (dtype != DType::kInt64 || before < 0x1p63);
}

}  // namespace

absl::StatusOr<Shape> ParseShapeArgument(std::string_view argument) {
  const std::string sizes(argument.substr(argument.rfind('=') + 1));
  std::vector<std::string> pieces;
  if (!sizes.empty()) pieces = absl::StrSplit(sizes, ',');
  Shape shape(pieces.size());
  for (size_t axis = 0; axis < pieces.size(); ++axis) {
    if (!absl::SimpleAtoi(pieces[axis], &shape[axis])) {
      return Invalid("expected sizes such as 1,3,224,224, found ", Quoted(sizes));
    }
  }
  PD_RETURN_IF_ERROR(Validate(shape));
  return shape;
}

absl::StatusOr<Tensor> ReadTensor(const std::string& path, std::string_view name) {
  PD_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  if (image::IsPicture(bytes)) {
    return Invalid(Quoted(path),
                   " is a picture; `predictctl infer MODEL PICTURE` sends those, without --input");
  }
  PD_RETURN_IF_ERROR(WithContext(RefuseFailedDownload(bytes), Quoted(path)));
  absl::StatusOr<Tensor> tensor =
      bytes.starts_with("PK\x03\x04") ? ArrayOfNpz(bytes, name) : ParseNpy(bytes);
  if (!tensor.ok()) return WithContext(tensor.status(), Quoted(path));
  return tensor;
}

absl::StatusOr<Tensor> ConvertInput(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  PD_ASSIGN_OR_RETURN(Tensor converted, Convert(tensor, dtype));
  PD_ASSIGN_OR_RETURN(const Tensor before, Convert(tensor, DType::kFloat64));
  PD_ASSIGN_OR_RETURN(const Tensor after, Convert(converted, DType::kFloat64));
  const std::span<const double> wanted = before.values<double>();
  const std::span<const double> found = after.values<double>();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!IsFaithful(wanted[i], found[i], dtype)) {
      return Invalid("the model takes ", dtype, ", which cannot hold ", wanted[i], " (element ", i,
                     " of this ", tensor.dtype(), " array)");
    }
  }
  return converted;
}

absl::StatusOr<std::vector<NamedTensor>> MakeInputs(const InputOptions& options,
                                                    std::span<const TensorSpec> specs) {
  PD_ASSIGN_OR_RETURN(const Assignments files, Assign("--input", options.files, specs));
  PD_ASSIGN_OR_RETURN(const Assignments shapes, Assign("--shape", options.shapes, specs));
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the default seed makes every run the same.
  std::mt19937 engine;
  std::vector<NamedTensor> inputs;
  for (const TensorSpec& spec : specs) {
    const auto file = files.find(spec.name);
    if (file != files.end() && shapes.contains(spec.name)) {
      return Invalid(Quoted(spec.name), " has both --input and --shape; a file has its own shape");
    }
    if (file == files.end() && !options.random) continue;
    absl::StatusOr<Tensor> tensor =
        file != files.end() ? ReadInput(file->second, spec) : RandomInput(spec, shapes, engine);
    if (!tensor.ok()) return WithContext(tensor.status(), Text("input ", Quoted(spec.name)));
    inputs.push_back({spec.name, *std::move(tensor)});
  }
  return inputs;
}

absl::StatusOr<std::vector<NamedTensor>> ReadTensorsFor(std::string_view flag,
                                                        std::string_view role,
                                                        std::span<const std::string> arguments,
                                                        std::span<const TensorSpec> specs) {
  PD_ASSIGN_OR_RETURN(const Assignments files, Assign(flag, arguments, specs, role));
  std::vector<NamedTensor> tensors;
  for (const TensorSpec& spec : specs) {
    const auto file = files.find(spec.name);
    if (file == files.end()) continue;
    absl::StatusOr<Tensor> tensor = ReadInput(file->second, spec);
    if (!tensor.ok()) return WithContext(tensor.status(), flag);
    tensors.push_back({spec.name, *std::move(tensor)});
  }
  return tensors;
}

absl::StatusOr<std::vector<std::string>> ReadPictures(std::span<const std::string> paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    PD_ASSIGN_OR_RETURN(files.emplace_back(), ReadFile(path));
    PD_RETURN_IF_ERROR(WithContext(RefuseFailedDownload(files.back()), Quoted(path)));
    if (!image::IsPicture(files.back())) {
      return Invalid(Quoted(path), " is not a JPEG or PNG file",
                     absl::EndsWithIgnoreCase(path, ".npy") ? "; put --input before a tensor" : "");
    }
  }
  return files;
}

}  // namespace predictd::ctl
