// model.json holds a GraphDef in protobuf's JSON form, in which any zero or empty field may be left
// out. simdjson keeps the order of keys, which is that of the signature's outputs.
#include <simdjson.h>

#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "core/base/saved_text.h"
#include "core/frontends/tensorflow/foreign_files.h"
#include "core/frontends/tensorflow/readers.h"
#include "core/frontends/tensorflow/shards.h"

namespace predictd::tensorflow {
namespace {

using Json = simdjson::dom::element;

// Thrown within this file, so that each field needs no check of its own.
struct Malformed {
  std::string message;
};

[[noreturn]] void Mismatch(std::string_view expected, Json found) {
  throw Malformed{Text("expected ", expected, ", found ", Quoted(simdjson::minify(found)))};
}

// Puts `what` and its name before the message of anything malformed that `read` finds.
template <typename Read>
void Within(std::string_view what, std::string_view name, Read read) {
  try {
    read();
  } catch (Malformed& error) {
    error.message = Text(what, " ", Quoted(name), ": ", error.message);
    throw;
  }
}

simdjson::dom::object Object(Json json) {
  simdjson::dom::object object;
  if (json.get(object) != simdjson::SUCCESS) Mismatch("an object", json);
  return object;
}

// Null counts as absent.
std::optional<Json> Field(const std::optional<Json>& object, std::string_view key) {
  Json field;
  if (!object || Object(*object)[key].get(field) != simdjson::SUCCESS) return std::nullopt;
  return field.is_null() ? std::nullopt : std::optional(field);
}

std::vector<Json> Items(const std::optional<Json>& json) {
  std::vector<Json> items;
  if (!json) return items;
  simdjson::dom::array array;
  if (json->get(array) != simdjson::SUCCESS) Mismatch("a list", *json);
  for (const Json item : array) items.push_back(item);
  return items;
}

std::string String(Json json) {
  std::string_view text;
  if (json.get(text) != simdjson::SUCCESS) Mismatch("a string", json);
  return std::string(text);
}

std::string RequiredString(const std::optional<Json>& object, std::string_view key) {
  const std::optional<Json> field = Field(object, key);
  if (!field) throw Malformed{Text("the field ", Quoted(key), " is missing")};
  return String(*field);
}

double Real(Json json) {
  double number = 0;
  if (json.get(number) == simdjson::SUCCESS) return number;
  if (json.is_string() && absl::SimpleAtod(String(json), &number)) return number;  // "Infinity".
  Mismatch("a number", json);
}

// The file has the shortest decimal that gives the same float.
double Float(Json json) { return static_cast<float>(Real(json)); }

int64_t Integer(Json json) {
  int64_t number = 0;
  if (json.get(number) == simdjson::SUCCESS) return number;
  if (json.is_string() && absl::SimpleAtoi(String(json), &number)) return number;
  constexpr double kMaxExact = 0x1p53;
  if (json.is_double() && std::abs(Real(json)) <= kMaxExact && std::fmod(Real(json), 1) == 0) {
    return static_cast<int64_t>(Real(json));
  }
  Mismatch("an integer", json);
}

bool Truth(Json json) {
  bool truth = false;
  if (json.get(truth) != simdjson::SUCCESS) Mismatch("true or false", json);
  return truth;
}

// Base64, or in old files a list of byte values.
std::string Bytes(Json json) {
  std::string bytes;
  if (json.is_array()) {
    for (const Json byte : Items(json)) bytes.push_back(static_cast<char>(Integer(byte)));
  } else if (!absl::Base64Unescape(String(json), &bytes)) {
    Mismatch("base64", json);
  }
  return bytes;
}

// Old files give the number.
std::string ReadTypeName(Json json) {
  return json.is_string() ? String(json) : TypeName(Integer(json));
}

PartialShape ReadShape(const std::optional<Json>& json) {
  const std::optional<Json> is_unknown = Field(json, "unknownRank");
  if (!json || (is_unknown && Truth(*is_unknown))) return std::nullopt;
  Shape shape;
  for (const Json axis : Items(Field(json, "dim"))) {
    const std::optional<Json> size = Field(axis, "size");
    shape.push_back(size ? Integer(*size) : 0);
  }
  return shape;
}

flow::AttributeValue ReadList(Json list) {
  std::vector<double> floats;
  for (const Json item : Items(Field(list, "f"))) floats.push_back(Float(item));
  if (!floats.empty()) return floats;
  std::vector<std::string> names;
  for (const Json item : Items(Field(list, "s"))) names.push_back(Bytes(item));
  for (const Json item : Items(Field(list, "type"))) names.push_back(ReadTypeName(item));
  for (const Json item : Items(Field(list, "func"))) names.push_back(RequiredString(item, "name"));
  if (!names.empty()) return names;
  Shape integers;
  for (const Json item : Items(Field(list, "i"))) integers.push_back(Integer(item));
  for (const Json item : Items(Field(list, "b"))) integers.push_back(Truth(item) ? 1 : 0);
  return integers;
}

// Nothing for a tensor, whose elements are in the shards, and for a shape of unknown rank.
std::optional<flow::AttributeValue> ReadValue(Json value) {
  if (const auto type = Field(value, "type")) return TypeAttribute(ReadTypeName(*type));
  if (const auto integer = Field(value, "i")) return Integer(*integer);
  if (const auto real = Field(value, "f")) return Float(*real);
  if (const auto truth = Field(value, "b")) return int64_t{Truth(*truth)};
  if (const auto text = Field(value, "s")) return Bytes(*text);
  if (const auto list = Field(value, "list")) return ReadList(*list);
  if (const auto function = Field(value, "func")) return RequiredString(function, "name");
  if (PartialShape shape = ReadShape(Field(value, "shape"))) return *std::move(shape);
  return std::nullopt;
}

void ReadAttribute(std::string_view name, Json value, Node& node) {
  if (name == "_output_shapes") {
    for (const Json shape : Items(Field(Field(value, "list"), "shape"))) {
      node.output_shapes.push_back(ReadShape(shape));
    }
  } else if (std::optional<flow::AttributeValue> read = ReadValue(value)) {
    node.attributes[std::string(name)] = *std::move(read);
  }
}

Node ReadNode(Json json) {
  Node node{.name = RequiredString(json, "name")};
  Within("node", node.name, [&] {
    node.op = RequiredString(json, "op");
    for (const Json input : Items(Field(json, "input"))) node.inputs.push_back(String(input));
    const std::optional<Json> attributes = Field(json, "attr");
    if (!attributes) return;
    for (const auto field : Object(*attributes)) {
      Within("attribute", field.key, [&] { ReadAttribute(field.key, field.value, node); });
    }
  });
  return node;
}

Function ReadFunction(Json json) {
  Function function;
  const std::optional<Json> signature = Field(json, "signature");
  for (const Json argument : Items(Field(signature, "inputArg"))) {
    function.nodes.push_back({RequiredString(argument, "name"), std::string(kArgumentOp)});
    ++function.argument_count;
  }
  for (const Json node : Items(Field(json, "nodeDef"))) function.nodes.push_back(ReadNode(node));
  for (const Json result : Items(Field(signature, "outputArg"))) {
    function.results.push_back(RequiredString(Field(json, "ret"), RequiredString(result, "name")));
  }
  return function;
}

std::vector<SignatureEntry> ReadEntries(const std::optional<Json>& json) {
  std::vector<SignatureEntry> entries;
  if (!json) return entries;
  for (const auto field : Object(*json)) {
    Within("signature entry", field.key, [&] {
      const std::optional<Json> name = Field(field.value, "name");
      entries.push_back({std::string(field.key), name ? String(*name) : std::string(field.key),
                         ReadShape(Field(field.value, "tensorShape"))});
    });
  }
  return entries;
}

GraphDef ReadTopology(Json model) {
  GraphDef graph;
  const std::optional<Json> topology = Field(model, "modelTopology");
  for (const Json node : Items(Field(topology, "node"))) graph.main.nodes.push_back(ReadNode(node));
  for (const Json function : Items(Field(Field(topology, "library"), "function"))) {
    const std::string name = RequiredString(Field(function, "signature"), "name");
    Within("function", name, [&] { graph.library[name] = ReadFunction(function); });
  }
  if (const auto producer = Field(Field(topology, "versions"), "producer")) {
    graph.producer = Integer(*producer);
  }
  std::optional<Json> signature = Field(Field(model, "userDefinedMetadata"), "signature");
  if (!signature) signature = Field(model, "signature");
  graph.inputs = ReadEntries(Field(signature, "inputs"));
  graph.outputs = ReadEntries(Field(signature, "outputs"));
  return graph;
}

StoredWeight ReadWeight(Json json) {
  StoredWeight weight{.name = RequiredString(json, "name")};
  Within("weight", weight.name, [&] {
    weight.dtype = RequiredString(json, "dtype");
    for (const Json size : Items(Field(json, "shape"))) weight.shape.push_back(Integer(size));
    const std::optional<Json> stored = Field(json, "quantization");
    if (!stored) return;
    Quantization quantization{.dtype = RequiredString(stored, "dtype")};
    if (const auto scale = Field(stored, "scale")) quantization.scale = Real(*scale);
    if (const auto min = Field(stored, "min")) quantization.min = Real(*min);
    weight.quantization = std::move(quantization);
  });
  return weight;
}

std::vector<WeightGroup> ReadManifest(Json model) {
  std::vector<WeightGroup> manifest;
  for (const Json json : Items(Field(model, "weightsManifest"))) {
    WeightGroup& group = manifest.emplace_back();
    for (const Json shard : Items(Field(json, "paths"))) group.shards.push_back(String(shard));
    for (const Json weight : Items(Field(json, "weights"))) {
      group.weights.push_back(ReadWeight(weight));
    }
  }
  return manifest;
}

// Keras's own JSON is the same as a layers model's topology.
bool DescribesLayers(Json model) {
  const std::optional<Json> format = Field(model, "format");
  const Json topology = Field(model, "modelTopology").value_or(model);
  return (format && String(*format) == "layers-model") || Field(topology, "model_config") ||
         Field(topology, "class_name");
}

struct ModelJson {
  GraphDef graph;
  std::vector<WeightGroup> manifest;
};

absl::StatusOr<ModelJson> ReadModelJson(const std::string& path) {
  PD_ASSIGN_OR_RETURN(const std::string bytes, ReadGraphFile(path));
  const std::string_view text = WithoutByteOrderMark(bytes);
  simdjson::dom::parser parser;
  Json model;
  if (const simdjson::error_code error = parser.parse(text.data(), text.size()).get(model)) {
    PD_RETURN_IF_ERROR(CheckJsonSyntax(text));  // simdjson does not say where.
    return Invalid("cannot read the JSON: ", simdjson::error_message(error));
  }
  try {
    if (DescribesLayers(model)) return IsLayersModel();
    ModelJson read{ReadTopology(model), ReadManifest(model)};
    if (!read.graph.main.nodes.empty()) return read;
    return Invalid("this is not a TF.js graph model: it has no nodes under 'modelTopology'");
  } catch (const Malformed& error) {
    return Invalid(error.message);
  }
}

}  // namespace

absl::StatusOr<GraphDef> ReadTfjsModel(const std::string& path, Weights weights) {
  PD_ASSIGN_OR_RETURN(ModelJson model, ReadModelJson(path));
  PD_RETURN_IF_ERROR(FillConstants(path, model.manifest, weights, model.graph));
  return std::move(model.graph);
}

absl::StatusOr<std::vector<std::string>> ReadShardPaths(const std::string& path) {
  PD_ASSIGN_OR_RETURN(const ModelJson model, ReadModelJson(path));
  std::vector<std::string> paths;
  for (const WeightGroup& group : model.manifest) {
    for (const std::string& shard : group.shards) {
      PD_ASSIGN_OR_RETURN(paths.emplace_back(), ShardPath(path, shard));
    }
  }
  return paths;
}

}  // namespace predictd::tensorflow
