#include "core/frontends/tensorflow/shards.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <set>

#include "core/base/file.h"
#include "core/base/lookalikes.h"
#include "core/tensor/convert.h"

namespace predictd::tensorflow {
namespace {

struct StoredType {
  std::string_view name;
  DType dtype;
};

// A bool is read as a byte, since any value but 0 is true.
constexpr StoredType kStoredTypes[] = {
    {"float32", DType::kFloat32},   {"int32", DType::kInt32},   {"bool", DType::kUint8},
    {"uint8", DType::kUint8},       {"uint16", DType::kUint16}, {"float16", DType::kFloat16},
    {"complex64", DType::kFloat32},
};

// Takes `count` bytes off the front of `rest`.
absl::StatusOr<std::span<const std::byte>> Take(std::string_view& rest, size_t count) {
  if (count > rest.size()) {
    return Invalid("it takes ", count, " bytes, and ", rest.size(),
                   " are left: a shard is truncated, or belongs to another model");
  }
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return std::as_bytes(std::span(taken));
}

absl::Status SkipStrings(std::string_view& rest, int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    uint32_t length = 0;
    PD_ASSIGN_OR_RETURN(const auto prefix, Take(rest, sizeof(length)));
    std::memcpy(&length, prefix.data(), sizeof(length));
    PD_RETURN_IF_ERROR(Take(rest, length).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Dequantize(const Tensor& stored, const Quantization& quantization,
                                  bool is_integer) {
  if (quantization.dtype == "float16") return Convert(stored, DType::kFloat32);
  if (quantization.dtype != "uint8" && quantization.dtype != "uint16") {
    return Unsupported("quantization: expected uint8, uint16 or float16, found ",
                       Quoted(quantization.dtype));
  }
  if (!quantization.scale || !quantization.min) {
    return Invalid("quantization to ", quantization.dtype, " needs a 'scale' and a 'min'");
  }
  PD_ASSIGN_OR_RETURN(Tensor wide, Convert(stored, DType::kFloat64));
  for (double& value : wide.mutable_values<double>()) {
    value = value * *quantization.scale + *quantization.min;
    if (is_integer) value = std::floor(value + 0.5);  // Halves go up, as in JavaScript.
  }
  return Convert(wide, is_integer ? DType::kInt32 : DType::kFloat32);
}

absl::StatusOr<flow::AttributeValue> TakeWeight(std::string_view& rest,
                                                const StoredWeight& weight) {
  PD_RETURN_IF_ERROR(Validate(weight.shape));
  if (weight.dtype == "string") {
    PD_RETURN_IF_ERROR(SkipStrings(rest, weight.shape.elements()));
    return TypeAttribute("DT_STRING");
  }
  const std::string& name = weight.quantization ? weight.quantization->dtype : weight.dtype;
  const auto* const stored = std::ranges::find(kStoredTypes, name, &StoredType::name);
  if (stored == std::end(kStoredTypes)) return Unsupported("unknown dtype ", Quoted(name));
  TensorType type{stored->dtype, weight.shape};
  if (weight.dtype == "complex64") type.shape.push_back(2);
  PD_RETURN_IF_ERROR(Validate(type.shape));

  PD_ASSIGN_OR_RETURN(const auto bytes, Take(rest, type.bytes()));
  PD_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Copy(type, bytes));
  if (weight.quantization) {
    PD_ASSIGN_OR_RETURN(tensor, Dequantize(tensor, *weight.quantization, weight.dtype == "int32"));
  }
  return TensorAttribute(weight.dtype == "bool" ? Convert(tensor, DType::kBool) : tensor);
}

class WeightReader {
 public:
  explicit WeightReader(const std::string& model_path) : model_path_(model_path) {}

  absl::Status Read(const WeightGroup& group) {
    PD_ASSIGN_OR_RETURN(const std::string joined, Join(group));
    const std::string shards =
        group.shards.empty()
            ? "no shard"
            : Text(Quoted(group.shards[0]), group.shards.size() > 1 ? " and the rest" : "");
    std::string_view rest = joined;
    for (const StoredWeight& weight : group.weights) {
      absl::StatusOr<flow::AttributeValue> value = TakeWeight(rest, weight);
      if (!value.ok()) {
        return WithContext(value.status(), Text("weight ", Quoted(weight.name), " in ", shards));
      }
      values_[weight.name] = *std::move(value);
    }
    // Some tools pad the end to a whole word. More means that the weights lie elsewhere than told.
    if (rest.size() < sizeof(float)) return absl::OkStatus();
    return Invalid("the manifest lists ", joined.size() - rest.size(), " bytes of weights in ",
                   shards, ", found ", joined.size(), ": a shard belongs to another model");
  }

  // Conversion narrows 64-bit constants but leaves the graph's types, so this widens them again.
  flow::AttributeValue ValueOf(const Node& constant) const {
    const auto found = values_.find(constant.name);
    if (found == values_.end()) return Invalid("the manifest has no weight of this name");
    const auto* tensor = std::get_if<Tensor>(&found->second);
    const auto type = constant.attributes.find("dtype");
    if (tensor == nullptr || type == constant.attributes.end()) return found->second;
    const absl::StatusOr<TensorType> wanted = HeldType(type->second, Shape());
    if (!wanted.ok()) return wanted.status();
    return TensorAttribute(Convert(*tensor, wanted->dtype));
  }

 private:
  absl::StatusOr<std::string> Join(const WeightGroup& group) {
    std::string joined;
    for (const std::string& shard : group.shards) {
      PD_ASSIGN_OR_RETURN(const std::string path, ShardPath(model_path_, shard));
      // Otherwise a short manifest could fill the memory with one file.
      if (!opened_.insert(path).second) return Invalid("shard ", Quoted(shard), " is listed twice");
      PD_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
      PD_RETURN_IF_ERROR(WithContext(RefuseFailedDownload(bytes), Text("shard ", Quoted(shard))));
      joined += bytes;
    }
    return joined;
  }

  const std::string& model_path_;
  std::set<std::string> opened_;
  flow::AttributeMap values_;
};

}  // namespace

absl::StatusOr<std::string> ShardPath(const std::string& model_path, const std::string& shard) {
  const std::filesystem::path relative = std::filesystem::path(shard).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      shard.find('\0') != std::string::npos || shard.find("://") != std::string::npos) {
    return Invalid("shard ", Quoted(shard), " is not a file within the model's folder");
  }
  return (std::filesystem::path(model_path).parent_path() / relative).string();
}

absl::Status FillConstants(const std::string& model_path, const std::vector<WeightGroup>& manifest,
                           Weights weights, GraphDef& graph) {
  WeightReader reader(model_path);
  std::map<std::string_view, const StoredWeight*> stored;
  for (const WeightGroup& group : manifest) {
    if (weights == Weights::kRead) PD_RETURN_IF_ERROR(reader.Read(group));
    for (const StoredWeight& weight : group.weights) stored[weight.name] = &weight;
  }
  const auto fill = [&](Function& function) {
    for (Node& node : function.nodes) {
      if (node.op != "Const") continue;
      if (const auto weight = stored.find(node.name); weight != stored.end()) {
        node.output_shapes = {weight->second->shape};
      }
      if (weights == Weights::kRead) node.attributes["value"] = reader.ValueOf(node);
    }
  };
  fill(graph.main);
  for (auto& [name, function] : graph.library) fill(function);
  return absl::OkStatus();
}

}  // namespace predictd::tensorflow
