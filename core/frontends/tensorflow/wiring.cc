#include "core/frontends/tensorflow/wiring.h"

#include <algorithm>
#include <charconv>

#include "core/flow/script.h"
#include "core/frontends/tensorflow/operators/families.h"

namespace predictd::tensorflow {
namespace {

// The flat number of the first output called `name`. An operator with several names has one output
// of each, or else a list of them as its last.
int FirstOutputNamed(const Vertex& vertex, std::string_view name) {
  if (vertex.builtin != nullptr) {
    const std::vector<TypedName> outputs = TypedNames(vertex.builtin->outputs);
    if (outputs.size() < 2) return 0;
    return static_cast<int>(std::ranges::find(outputs, name, &TypedName::name) - outputs.begin());
  }
  const flow::Operator* row = FindOperator(vertex.node->op);
  if (row == nullptr || row->outputs.find(' ') == std::string_view::npos) return 0;
  const auto outputs = OutputsOf(*row, vertex.node->attributes);
  if (!outputs.ok()) return 0;  // The node will be refused.
  return static_cast<int>(std::ranges::find(*outputs, name, &NodeOutput::name) - outputs->begin());
}

Vertex VertexOf(const Node& node, bool is_argument) {
  if (is_argument) return {.node = &node, .kind = Kind::kGiven};
  const Builtin* builtin = FindBuiltin(node.op);
  return {&node, builtin, builtin != nullptr ? builtin->kind : Kind::kOther};
}

}  // namespace

std::string Vertex::Label() const { return ToString(flow::Origin{node->name, node->op}); }

absl::StatusOr<Edge> Wiring::Find(std::string_view tensor) const {
  const bool is_control = tensor.starts_with('^');
  const std::string_view whole = tensor.substr(is_control ? 1 : 0);
  const size_t first_colon = whole.find(':');
  const size_t last_colon = whole.rfind(':');
  const auto found = numbers.find(whole.substr(0, first_colon));
  if (found == numbers.end()) {
    return Invalid("the graph has no node ", Quoted(whole.substr(0, first_colon)));
  }
  if (is_control) return Edge{found->second, Edge::kControl};
  if (first_colon == std::string_view::npos) return Edge{found->second, 0};

  uint16_t index = 0;
  const std::string_view digits = whole.substr(last_colon + 1);
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), index);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    return Invalid("expected the number of an output after the colon, found ", Quoted(tensor));
  }
  if (first_colon == last_colon) return Edge{found->second, index};
  const std::string_view name = whole.substr(first_colon + 1, last_colon - first_colon - 1);
  return Edge{found->second, FirstOutputNamed(vertices[found->second], name) + index};
}

absl::StatusOr<Wiring> Wire(const Function& function) {
  Wiring wiring;
  for (const Node& node : function.nodes) {
    const int number = static_cast<int>(wiring.vertices.size());
    if (!wiring.numbers.emplace(node.name, number).second) {
      return Invalid("two nodes are named ", Quoted(node.name));
    }
    wiring.vertices.push_back(VertexOf(node, number < function.argument_count));
  }
  for (Vertex& vertex : wiring.vertices) {
    for (const std::string& input : vertex.node->inputs) {
      const absl::StatusOr<Edge> edge = wiring.Find(input);
      if (!edge.ok()) return WithContext(edge.status(), Text("an input of ", vertex.Label()));
      (edge->output == Edge::kControl ? vertex.controls : vertex.inputs).push_back(*edge);
    }
  }
  for (const std::string& result : function.results) {
    const absl::StatusOr<Edge> edge = wiring.Find(result);
    if (!edge.ok()) return WithContext(edge.status(), Text("result ", wiring.results.size()));
    wiring.results.push_back(*edge);
  }
  return wiring;
}

std::string TensorName(const Node& node, int output) {
  return output == 0 ? node.name : Text(node.name, ":", output);
}

}  // namespace predictd::tensorflow
