#include "core/describe/structure.h"

#include <algorithm>

namespace predictd::describe {
namespace {

// `roots` and all that they read, each after its inputs. Depth first and without recursion, so
// roots that are in order stay so.
std::vector<int> Walk(const Outline& outline, std::span<const int> roots) {
  std::vector<int> order;
  std::vector<bool> is_seen(outline.nodes.size());
  std::vector<std::pair<int, size_t>> path;  // Each node, and how many of its inputs are done.
  const auto enter = [&](int node) {
    if (!is_seen[node]) path.emplace_back(node, 0);
    is_seen[node] = true;
  };
  for (const int root : roots) {
    for (enter(root); !path.empty();) {
      auto& [node, done] = path.back();
      if (const auto& inputs = outline.nodes[node].inputs; done < inputs.size()) {
        enter(inputs[done++].node);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

std::optional<OutlineEdge> FindTensor(const Outline& outline, const std::string& name) {
  for (int node = 0; node < std::ssize(outline.nodes); ++node) {
    const std::vector<OutlineTensor>& outputs = outline.nodes[node].outputs;
    for (int output = 0; output < std::ssize(outputs); ++output) {
      if (IsSameTensor(outputs[output].name, name)) return OutlineEdge{node, output};
    }
  }
  return std::nullopt;
}

bool OnlyHandsOn(const OutlineNode& layer) {
  using enum Category;
  constexpr Category kKinds[] = {kShapeAndType, kExpanding, kRearranging, kJoiningAndSplitting,
                                 kQuantisation};
  return layer.refusal.empty() &&
         (layer.op == "Identity" || std::ranges::count(kKinds, layer.category) > 0);
}

}  // namespace

const std::string& NameOf(const Outline& outline, OutlineEdge edge) {
  const OutlineNode& node = outline.nodes[edge.node];
  const bool is_named =
      edge.output < std::ssize(node.outputs) && !node.outputs[edge.output].name.empty();
  return is_named ? node.outputs[edge.output].name : node.name;
}

std::map<std::string_view, int> LayersByName(const Outline& outline) {
  std::map<std::string_view, int> layers;
  for (int id = 0; id < std::ssize(outline.nodes); ++id) {
    if (outline.nodes[id].role != OutlineNode::kLayer) continue;
    const auto [entry, is_new] = layers.emplace(outline.nodes[id].name, id);
    if (!is_new) entry->second = -1;
  }
  std::erase_if(layers, [](const auto& entry) { return entry.second == -1; });
  return layers;
}

bool IsSameTensor(const std::string& a, const std::string& b) {
  const auto stem = [](std::string_view name) {
    return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
  };
  return stem(a) == stem(b);
}

const TensorSpec* FindInput(const Subject& subject, int node) {
  if (subject.model == nullptr) return nullptr;
  const std::vector<TensorSpec>& inputs = subject.model->program().inputs;
  const std::string& name = NameOf(*subject.outline, {node, 0});
  auto found = std::ranges::find(inputs, name, &TensorSpec::name);
  if (found == inputs.end()) {
    found = std::ranges::find_if(
        inputs, [&](const TensorSpec& input) { return IsSameTensor(input.name, name); });
  }
  return found == inputs.end() ? nullptr : &*found;
}

std::vector<OutlineEdge> FindOutputs(const Subject& subject) {
  const Outline& outline = *subject.outline;
  if (subject.model == nullptr) return outline.outputs;
  const std::vector<TensorSpec>& served = subject.model->program().outputs;
  const auto is_same = [&](OutlineEdge edge, const TensorSpec& spec) {
    return IsSameTensor(NameOf(outline, edge), spec.name);
  };
  if (std::ranges::equal(outline.outputs, served, is_same)) return outline.outputs;
  std::vector<OutlineEdge> outputs;
  for (const TensorSpec& spec : served) {
    const std::optional<OutlineEdge> edge = FindTensor(outline, spec.name);
    if (!edge) return outline.outputs;
    outputs.push_back(*edge);
  }
  return outputs;
}

std::vector<int> OrderNodes(const Subject& subject, std::span<const OutlineEdge> outputs) {
  const Outline& outline = *subject.outline;
  std::vector<int> roots;
  for (const OutlineEdge output : outputs) roots.push_back(output.node);
  for (int id = 0; id < std::ssize(outline.nodes); ++id) {
    const bool is_input = outline.nodes[id].role == OutlineNode::kInput;
    if (outputs.empty() || (is_input && FindInput(subject, id) != nullptr)) roots.push_back(id);
  }
  std::vector<int> needed = Walk(outline, roots);
  std::ranges::sort(needed);
  return Walk(outline, needed);
}

std::vector<bool> FindWeights(const Outline& outline, std::span<const int> order,
                              std::span<const OutlineEdge> outputs) {
  std::vector<bool> is_output(outline.nodes.size());
  for (const OutlineEdge output : outputs) is_output[output.node] = true;
  std::vector<bool> is_weight(outline.nodes.size());
  for (const int id : order) {
    const OutlineNode& node = outline.nodes[id];
    const bool reads_only_weights =
        !node.inputs.empty() && std::ranges::all_of(node.inputs, [&](OutlineEdge edge) -> bool {
          return is_weight[edge.node];
        });
    is_weight[id] = node.role == OutlineNode::kWeight ||
                    (reads_only_weights && !is_output[id] && OnlyHandsOn(node));
  }
  return is_weight;
}

}  // namespace predictd::describe
