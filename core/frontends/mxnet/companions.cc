#include "core/frontends/mxnet/companions.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/saved_text.h"
#include "core/graph/graph.h"

namespace predictd::mxnet {
namespace {

using Json = nlohmann::json;

constexpr int64_t kOpenSize = TensorSpec::kAnySize;
constexpr size_t kMaxJsonBytes = 1 << 20;

struct DeclaredShape {
  std::string name;
  Shape shape;
};

absl::StatusOr<Json> ParseJson(std::string_view text) {
  if (text.size() > kMaxJsonBytes) return Invalid("it is larger than ", ByteSize(kMaxJsonBytes));
  Json json = Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) PD_RETURN_IF_ERROR(CheckJsonSyntax(text));
  return json;
}

// The value of the first of `keys` that `object` has, or else null.
const Json& Member(const Json& object, std::initializer_list<const char*> keys) {
  static const Json absent;
  for (const char* key : keys) {
    if (const auto found = object.find(key); found != object.end()) return *found;
  }
  return absent;
}

std::string StringOrEmpty(const Json& json) {
  return json.is_string() ? json.get<std::string>() : "";
}

// 0, -1 and null all mean a size that varies.
absl::StatusOr<Shape> ReadShape(const Json& sizes) {
  const auto is_size = [](const Json& size) { return size.is_number_integer() || size.is_null(); };
  if (!sizes.is_array() || sizes.empty() || !std::all_of(sizes.begin(), sizes.end(), is_size)) {
    return Invalid("expected a list of whole numbers as its shape");
  }
  Shape shape;
  for (const Json& size : sizes) shape.push_back(size.is_null() ? 0 : size.get<int64_t>());
  std::ranges::replace(shape, kOpenSize, 0);
  PD_RETURN_IF_ERROR(Validate(shape));
  std::ranges::replace(shape, 0, kOpenSize);
  return shape;
}

absl::StatusOr<std::vector<DeclaredShape>> ParseShapes(std::string_view text) {
  PD_ASSIGN_OR_RETURN(const Json root, ParseJson(text));
  const Json& entries = root.is_array() ? root : Member(root, {"inputs"});
  if (!entries.is_array()) {
    return Invalid(R"(expected {"inputs": [{"data_name": ..., "data_shape": [...]}]} or )",
                   R"([{"name": ..., "shape": [...]}])");
  }
  std::vector<DeclaredShape> shapes;
  for (const Json& entry : entries) {
    const Json& name = Member(entry, {"data_name", "name"});
    if (!name.is_string()) return Invalid("entry ", shapes.size() + 1, " has no name");
    absl::StatusOr<Shape> shape = ReadShape(Member(entry, {"data_shape", "shape"}));
    if (!shape.ok()) return WithContext(shape.status(), Quoted(StringOrEmpty(name)));
    shapes.push_back({StringOrEmpty(name), *std::move(shape)});
  }
  return shapes;
}

// A shape to warm up with for every input, or nothing if any is open.
std::vector<NamedType> CompleteShapes(const std::vector<DeclaredShape>& shapes,
                                      const Program& program) {
  std::vector<NamedType> types;
  for (const TensorSpec& input : program.inputs) {
    const auto declared = std::ranges::find(shapes, input.name, &DeclaredShape::name);
    if (declared == shapes.end()) return {};
    Shape shape = declared->shape;
    if (shape[0] == kOpenSize) shape[0] = 1;
    if (std::ranges::count(shape, kOpenSize) > 0) return {};
    types.push_back({input.name, {input.dtype, shape}});
  }
  return types;
}

absl::Status CheckFit(const std::vector<NamedType>& inputs, const Program& program) {
  Signature signature{.inputs = inputs};
  for (const TensorSpec& output : program.outputs) signature.outputs.push_back(output.name);
  return WithContext(program.segment->Lower(signature).status(), "its shapes do not fit the model");
}

// What the file says of the sizes after the batch's, with its gaps filled from `known`.
Shape Refined(const Shape& known, const Shape& declared) {
  Shape shape = declared.With(0, kOpenSize);
  for (int axis = 1; known.rank() == shape.rank() && axis < shape.rank(); ++axis) {
    if (shape[axis] == kOpenSize) shape[axis] = known[axis];
  }
  return shape;
}

}  // namespace

absl::Status AddInputShapes(const std::string& path, std::string_view json, Program& program) {
  PD_ASSIGN_OR_RETURN(const std::vector<DeclaredShape> shapes, ParseShapes(json));
  if (std::vector<NamedType> complete = CompleteShapes(shapes, program); !complete.empty()) {
    PD_RETURN_IF_ERROR(CheckFit(complete, program));
    program.declared_inputs = std::move(complete);
  }
  std::vector<std::string> strangers;
  for (const auto& [name, shape] : shapes) {
    const auto input = std::ranges::find(program.inputs, name, &TensorSpec::name);
    if (input == program.inputs.end()) {
      strangers.push_back(name);
    } else {
      input->shape = Refined(input->shape, shape);
    }
  }
  if (!strangers.empty()) {
    program.warnings.push_back(
        Text(Quoted(path), " gives a shape to ", Quoted(strangers[0]),
             strangers.size() > 1 ? " and others" : "", ", but the model's inputs are ",
             CommaList(program.inputs, [](const auto& input) { return Quoted(input.name); })));
  }
  return absl::OkStatus();
}

Manifest ParseManifest(std::string_view json) {
  const absl::StatusOr<Json> root = ParseJson(json);
  if (!root.ok()) return {};
  const Json& model = Member(*root, {"model", "Model"});
  // Release 0.4 names the files. Later ones name the model, and load its epoch 0.
  const std::string name = StringOrEmpty(Member(model, {"modelName"}));
  return {
      .params = name.empty() ? StringOrEmpty(Member(model, {"Parameters"})) : name + "-0000.params",
      .signature = StringOrEmpty(Member(model, {"Signature"}))};
}

}  // namespace predictd::mxnet
