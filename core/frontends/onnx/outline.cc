// The graph as its author wrote it.
#include <algorithm>
#include <set>

#include "core/frontends/onnx/meaning.h"
#include "core/frontends/onnx/onnx.h"
#include "core/frontends/onnx/operators/families.h"
#include "core/frontends/onnx/order.h"

namespace predictd::onnx {
namespace {

constexpr size_t kMaxListed = 16;

std::optional<TensorType> TypeOf(int64_t element_type, const std::optional<Shape>& shape) {
  const absl::StatusOr<DType> dtype = DTypeFromNumber(element_type);
  if (!dtype.ok() || !shape) return std::nullopt;
  return TensorType{*dtype, *shape};
}

std::optional<TensorType> TypeOf(const StoredTensor& tensor) {
  if (!Validate(tensor.shape).ok()) return std::nullopt;
  return TypeOf(tensor.values.element_type, tensor.shape);
}

std::string Spelled(const Attribute& attribute) {
  if (const FileGraph* graph = attribute.graph()) return Text(graph->nodes.size(), " nodes");
  if (const StoredTensor* tensor = attribute.tensor()) {
    const std::optional<TensorType> type = TypeOf(*tensor);
    return type ? ToString(*type) : ToString(tensor->shape);
  }
  const auto spell = []<typename T>(const T& value) -> std::string {
    if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string>) {
      return Text(value);
    } else if constexpr (requires { value.size(); }) {
      const std::span listed(value.data(), std::min(value.size(), kMaxListed));
      return Text("[", CommaList(listed, std::identity()),
                  value.size() > kMaxListed ? ", ...]" : "]");
    }
    return "";
  };
  return std::visit(spell, attribute.value);
}

template <typename T>
T AttributeOr(const FileNode& node, std::string_view name, const T& fallback) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->value);
  return value != nullptr ? *value : fallback;
}

// "3x3".
std::string Crossed(std::span<const int64_t> sizes) {
  std::string text;
  for (const int64_t size : sizes.first(std::min(sizes.size(), kMaxListed))) {
    text += Text(text.empty() ? "" : "x", size);
  }
  return text;
}

// `weights` is the shape of the node's second input, or empty.
std::string Summary(const FileNode& node, const Shape& weights) {
  std::vector<std::string> parts;
  const std::string& op = node.op.name;
  const bool is_convolution = (op == "Conv" || op == "ConvTranspose") && weights.rank() > 2;
  const Shape window = is_convolution ? Shape(weights.begin() + 2, weights.end())
                                      : AttributeOr(node, "kernel_shape", Shape());
  if (!window.empty()) parts.push_back(Crossed(window));
  for (const auto& [name, word] : {std::pair{"strides", "stride "}, {"dilations", "dilation "}}) {
    const Shape steps = AttributeOr(node, name, Shape());
    if (std::ranges::count(steps, 1) == steps.rank()) continue;
    const bool are_alike = std::ranges::count(steps, steps[0]) == steps.rank();
    parts.push_back(Text(word, are_alike ? Text(steps[0]) : Crossed(steps)));
  }
  const auto groups = AttributeOr<int64_t>(node, "group", 1);
  if (is_convolution && op == "Conv") parts.push_back(Text(weights[0], " filters"));
  if (is_convolution && op != "Conv" && groups == 1) parts.push_back(Text(weights[1], " filters"));
  if (groups != 1) parts.push_back(Text(groups, " groups"));
  if ((op == "Gemm" || op == "MatMul") && weights.rank() == 2) {
    parts.push_back(Text(weights[AttributeOr<int64_t>(node, "transB", 0) ? 0 : 1], " units"));
  }
  if (const auto units = AttributeOr<int64_t>(node, "hidden_size", 0)) {
    parts.push_back(Text(units, " units"));
  }
  for (const char* name : {"direction", "mode", "equation"}) {
    std::string word = AttributeOr(node, name, std::string());
    if (!word.empty()) parts.push_back(std::move(word));
  }
  return CommaList(parts, std::identity());
}

// Whether training would fit a weight of floats that is input `slot` of `op`.
bool TakesParameter(std::string_view op, size_t slot) {
  constexpr std::string_view kWithSettings[] = {
      "Clip", "DequantizeLinear", "Dropout", "OneHot",  "Pad",
      "Pow",  "QuantizeLinear",   "Resize",  "Upsample"};
  if (op == "BatchNormalization") return slot < 3;
  if (op == "NonMaxSuppression" || op == "Range") return false;
  return slot == 0 || std::ranges::count(kWithSettings, op) == 0;
}

class Outliner {
 public:
  explicit Outliner(const Document& document) : document_(document), graph_(document.graph) {}

  Outline Run() && {
    for (const StoredTensor& weight : graph_.initializers) AddWeight(weight.values.name, weight);
    for (const Declaration& input : graph_.inputs) {
      if (edges_.contains(input.name)) continue;
      Add({.role = OutlineNode::kInput,
           .name = input.name,
           .outputs = {{input.name, TypeOf(input.element_type, input.shape)}}});
    }
    const size_t first = outline_.nodes.size();
    for (const FileNode& node : graph_.nodes) AddNode(node);
    for (size_t i = 0; i < graph_.nodes.size(); ++i) Connect(graph_.nodes[i], first + i);
    for (const Declaration& output : graph_.outputs) {
      if (const OutlineEdge* edge = Find(output.name)) outline_.outputs.push_back(*edge);
    }
    return std::move(outline_);
  }

 private:
  const OutlineEdge* Find(std::string_view name) const {
    const auto found = edges_.find(name);
    return found == edges_.end() ? nullptr : &found->second;
  }

  void Add(OutlineNode node) {
    for (int output = 0; output < node.outputs.size(); ++output) {
      const std::string& name = node.outputs[output].name;
      if (!name.empty())
        edges_.emplace(name, OutlineEdge{static_cast<int>(outline_.nodes.size()), output});
    }
    outline_.nodes.push_back(std::move(node));
  }

  // It is a parameter once some node is found to take it as one.
  void AddWeight(const std::string& name, const StoredTensor& tensor) {
    Add({.role = OutlineNode::kWeight,
         .name = name,
         .outputs = {{name, TypeOf(tensor)}},
         .is_parameter = false});
  }

  void AddNode(const FileNode& node) {
    const bool is_constant = node.op == OperatorId{.name = "Constant"} &&
                             node.outputs.size() == 1 && node.attributes.size() == 1;
    if (is_constant && node.attributes[0].tensor() != nullptr) {
      AddWeight(node.outputs[0], *node.attributes[0].tensor());
      return;
    }
    OutlineNode layer{.name = node.name, .op = ToString(node.op)};
    const Meaning meaning = FindMeaning(document_, node.op);
    if (meaning.plain != nullptr) layer.category = meaning.plain->category;
    if (meaning.scripted != nullptr) layer.category = meaning.scripted->category;
    if (meaning.function != nullptr) layer.category = Category::kMiscellaneous;
    layer.refusal = std::string(Refusal(node, meaning).message());
    for (const Attribute& attribute : node.attributes) {
      layer.attributes.push_back({attribute.name, Spelled(attribute)});
    }
    for (const std::string& name : node.outputs) {
      const auto declared = graph_.declared.find(name);
      layer.outputs.push_back({name});
      if (declared == graph_.declared.end()) continue;
      layer.outputs.back().type = TypeOf(declared->second.element_type, declared->second.shape);
    }
    Add(std::move(layer));
  }

  absl::Status Refusal(const FileNode& node, const Meaning& meaning) {
    if (meaning.function != nullptr) {
      const auto [found, is_new] = function_refusals_.try_emplace(meaning.function);
      if (is_new) found->second = RefuseUnknownOperators(document_, meaning.function->body.nodes);
      return found->second;
    }
    if (!meaning.is_known()) return Unsupported("unsupported operator");
    PD_ASSIGN_OR_RETURN(const int version, VersionOf(document_.operator_sets, node.op.domain));
    if (meaning.plain == nullptr) return RefuseUnknownOperators(document_, {&node, 1});
    flow::AttributeMap values;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.tensor() != nullptr) return absl::OkStatus();  // Its elements are not at hand.
      values.emplace(attribute.name, PlainValue(attribute));
    }
    flow::Attributes attributes(values, version, node.output_count());
    meaning.plain->configure(attributes);
    return CheckRead(attributes);
  }

  void Connect(const FileNode& node, size_t index) {
    OutlineNode& layer = outline_.nodes[index];
    if (layer.role != OutlineNode::kLayer) return;
    std::set<std::string_view> settings;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (!TakesParameter(node.op.name, slot)) settings.insert(node.inputs[slot]);
    }
    Shape weights;
    for (const std::string_view name : NamesRead(node)) {
      const OutlineEdge* edge = Find(name);
      if (edge == nullptr) continue;
      layer.inputs.push_back(*edge);
      OutlineNode& source = outline_.nodes[edge->node];
      if (source.role != OutlineNode::kWeight || !source.outputs[0].type) continue;
      const TensorType& type = *source.outputs[0].type;
      if (node.inputs.size() > 1 && name == node.inputs[1]) weights = type.shape;
      // Scalars are the numbers in a formula, and quantised weights are bytes.
      const bool may_be_fitted =
          !type.shape.empty() &&
          (IsFloat(type.dtype) ||
           (SizeOf(type.dtype) == 1 && type.dtype != DType::kBool && type.shape.rank() > 1));
      source.is_parameter |= may_be_fitted && !settings.contains(name);
    }
    layer.summary = Summary(node, weights);
  }

  const Document& document_;
  const FileGraph& graph_;
  Outline outline_{.platform = std::string(kPlatform)};
  std::map<std::string, OutlineEdge, std::less<>> edges_;
  std::map<const Function*, absl::Status> function_refusals_;
};

}  // namespace

absl::StatusOr<Outline> ReadOutline(const std::string& path) {
  PD_ASSIGN_OR_RETURN(const Document document, ReadDocument(path));
  return Outliner(document).Run();
}

}  // namespace predictd::onnx
