#include "core/frontends/tensorflow/outline.h"

#include <algorithm>

#include "core/frontends/tensorflow/endpoints.h"
#include "core/frontends/tensorflow/nodes.h"
#include "core/frontends/tensorflow/operators/families.h"

namespace predictd::tensorflow {
namespace {

// A few bytes can name any output of a node, and with it all those before.
constexpr int kMaxImpliedOutputs = 1 << 20;

std::string Spelled(const flow::AttributeValue& value) {
  const auto text = [](const auto& item) { return Text(item); };
  return std::visit(
      [&]<typename T>(const T& held) -> std::string {
        if constexpr (std::same_as<T, Tensor>) {
          return ToString(held.type());
        } else if constexpr (std::same_as<T, absl::Status>) {
          return "unsupported";
        } else if constexpr (std::same_as<T, std::vector<double>> ||
                             std::same_as<T, std::vector<std::string>>) {
          return Text("[", CommaList(held, text), "]");
        } else {
          return Text(held);
        }
      },
      value);
}

// "3x3" of [1,3,3,1], or "2" of [1,2,2,1] if `may_shorten`.
std::string SpatialSizes(const Node& node, const Shape& sizes, bool may_shorten) {
  if (sizes.size() < 3) return ToString(sizes);
  const auto* format = node.Find<std::string>("data_format");
  const int first = format != nullptr && format->starts_with("NC") ? 2 : 1;
  const Shape spatial(sizes.begin() + first, sizes.end() - (2 - first));
  if (may_shorten && std::ranges::count(spatial, spatial[0]) == spatial.rank())
    return Text(spatial[0]);
  std::string text;
  for (const int64_t size : spatial) text += Text(text.empty() ? "" : "x", size);
  return text;
}

// The shape of the constant that `edge` reads, directly or through an Identity.
PartialShape ConstantShape(const Wiring& main, Edge edge) {
  const Vertex* source = &main.vertices[edge.vertex];
  if (source->kind == Kind::kIdentity && !source->inputs.empty()) {
    source = &main.vertices[source->inputs[0].vertex];
  }
  if (source->kind != Kind::kConst || source->node->output_shapes.empty()) return std::nullopt;
  return source->node->output_shapes[0];
}

std::string Summary(const Wiring& main, const Vertex& vertex) {
  const Node& node = *vertex.node;
  const Shape weights =
      vertex.inputs.size() > 1 ? ConstantShape(main, vertex.inputs[1]).value_or(Shape()) : Shape();
  const bool has_filter = node.op.find("Conv") != std::string::npos && weights.rank() > 3;
  std::vector<std::string> parts;
  if (has_filter) {
    std::string& window = parts.emplace_back();
    for (int axis = 0; axis < weights.rank() - 2; ++axis)
      window += Text(axis ? "x" : "", weights[axis]);
  } else if (const auto* window = node.Find<Shape>("ksize")) {
    parts.push_back(SpatialSizes(node, *window, /*may_shorten=*/false));
  }
  if (const auto* strides = node.Find<Shape>("strides")) {
    const std::string stride = SpatialSizes(node, *strides, /*may_shorten=*/true);
    if (stride != "1") parts.push_back("stride " + stride);
  }
  if (has_filter && node.op.find("Depthwise") == std::string::npos &&
      node.op.find("Backprop") == std::string::npos) {
    parts.push_back(Text(weights.back(), " filters"));
  }
  if (node.op.ends_with("MatMul") && weights.rank() == 2) {
    const auto* is_transposed = node.Find<int64_t>("transpose_b");
    parts.push_back(
        Text(weights[is_transposed != nullptr && *is_transposed != 0 ? 0 : 1], " units"));
  }
  if (const auto* fused = node.Find<std::vector<std::string>>("fused_ops")) {
    parts.insert(parts.end(), fused->begin(), fused->end());
  }
  return CommaList(parts, [](const std::string& part) { return part; });
}

OutlineTensor TensorAt(const GraphDef& graph, const Wiring& main, Edge edge, SlotType type) {
  const Endpoint endpoint = EndpointAt(graph, main, edge);
  OutlineTensor tensor{.name = endpoint.name};
  if (type && endpoint.shape) tensor.type = {*type, *endpoint.shape};
  return tensor;
}

void DescribeLayer(const GraphDef& graph, const Wiring& main, const Vertex& vertex,
                   OutlineNode& layer) {
  layer.op = vertex.node->op;
  if (vertex.builtin != nullptr) {
    layer.category = vertex.builtin->category;
  } else if (graph.library.contains(layer.op)) {
    layer.category = Category::kControlFlow;
  } else if (const flow::Operator* row = FindOperator(layer.op)) {
    layer.category = row->category;
  }
  layer.refusal = std::string(CheckNode(graph, vertex).message());
  layer.summary = Summary(main, vertex);
  for (const auto& [name, value] : vertex.node->attributes) {
    if (!name.starts_with('_')) layer.attributes.push_back({name, Spelled(value)});
  }
  for (const Edge input : vertex.inputs) layer.inputs.push_back({input.vertex, input.output});
}

OutlineNode Describe(const GraphDef& graph, const Wiring& main, int number) {
  const Vertex& vertex = main.vertices[number];
  OutlineNode node{.name = vertex.node->name};
  const std::vector<SlotType> types = OutputTypes(vertex);
  for (int output = 0; output < std::ssize(types); ++output) {
    node.outputs.push_back(TensorAt(graph, main, {number, output}, types[output]));
  }
  if (vertex.kind == Kind::kPlaceholder) {
    node.role = OutlineNode::kInput;
  } else if (vertex.kind == Kind::kConst ||
             (vertex.kind == Kind::kVariable && vertex.inputs.empty())) {
    node.role = OutlineNode::kWeight;
    const std::optional<TensorType>& type = node.outputs[0].type;
    node.is_parameter = type && IsFloat(type->dtype) && !type->shape.empty();
  } else {
    DescribeLayer(graph, main, vertex, node);
  }
  return node;
}

// The mean and the variance of a batch normalisation are not fitted.
void MarkStatistics(const Wiring& main, Outline& outline) {
  for (const Vertex& vertex : main.vertices) {
    if (!vertex.node->op.starts_with("FusedBatchNorm")) continue;
    for (size_t slot = 3; slot < vertex.inputs.size(); ++slot) {
      int source = vertex.inputs[slot].vertex;
      const Vertex& read = main.vertices[source];
      if (read.kind == Kind::kIdentity && !read.inputs.empty()) source = read.inputs[0].vertex;
      outline.nodes[source].is_parameter = false;
    }
  }
}

}  // namespace

absl::StatusOr<Outline> MakeOutline(const GraphDef& graph) {
  PD_ASSIGN_OR_RETURN(const Wiring main, Wire(graph.main));
  Outline outline;
  for (int number = 0; number < std::ssize(main.vertices); ++number) {
    outline.nodes.push_back(Describe(graph, main, number));
  }
  MarkStatistics(main, outline);

  PD_ASSIGN_OR_RETURN(const std::vector<Endpoint> listed, FindListedOutputs(graph, main, {}));
  for (const Endpoint& output : listed)
    outline.outputs.push_back({output.edge.vertex, output.edge.output});
  if (listed.empty()) {
    for (const int vertex : WithoutLeftovers(main, FindUnread(main)))
      outline.outputs.push_back({vertex, 0});
  }

  // Only its readers tell how many outputs a call, a Switch or an unknown operator has.
  std::vector<OutlineEdge> edges = outline.outputs;
  for (const OutlineNode& node : outline.nodes)
    edges.insert(edges.end(), node.inputs.begin(), node.inputs.end());
  int implied = 0;
  for (const OutlineEdge edge : edges) {
    std::vector<OutlineTensor>& outputs = outline.nodes[edge.node].outputs;
    while (std::ssize(outputs) <= edge.output) {
      if (++implied > kMaxImpliedOutputs) {
        return Invalid("the nodes have more than the limit of ", kMaxImpliedOutputs, " outputs");
      }
      outputs.push_back(TensorAt(graph, main, {edge.node, static_cast<int>(outputs.size())}, {}));
    }
  }
  return outline;
}

}  // namespace predictd::tensorflow
