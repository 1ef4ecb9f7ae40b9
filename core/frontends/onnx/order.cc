#include "core/frontends/onnx/order.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace predictd::onnx {
namespace {

using Names = absl::flat_hash_set<std::string_view>;

// What a node reads, and for each name the node of this graph that makes it.
struct Links {
  std::vector<std::vector<std::string_view>> reads;
  absl::flat_hash_map<std::string_view, int> makers;
};

Names SourcesOf(const FileGraph& graph) {
  Names names;
  for (const Declaration& input : graph.inputs) names.insert(input.name);
  for (const StoredTensor& initializer : graph.initializers) names.insert(initializer.values.name);
  return names;
}

void AppendOuterNames(const FileGraph& graph, std::vector<std::string_view>& names) {
  Names seen = SourcesOf(graph);
  for (const FileNode& node : graph.nodes) seen.insert(node.outputs.begin(), node.outputs.end());
  const auto add = [&](std::string_view name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const FileNode& node : graph.nodes) {
    for (const std::string_view name : NamesRead(node)) add(name);
  }
  for (const Declaration& output : graph.outputs) add(output.name);
}

absl::StatusOr<Links> FindLinks(const FileGraph& graph) {
  const Names sources = SourcesOf(graph);
  Links links;
  for (const FileNode& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (output.empty()) continue;
      if (sources.contains(output) || !links.makers.emplace(output, links.reads.size()).second) {
        return Invalid("the tensor ", Quoted(output), " is defined twice, the second time by node ",
                       Quoted(node.name));
      }
    }
    links.reads.push_back(NamesRead(node));
  }
  return links;
}

Names NeededNames(const FileGraph& graph, const Links& links) {
  Names needed;
  std::vector<bool> is_visited(graph.nodes.size());
  std::vector<std::string_view> pending;
  pending.reserve(graph.outputs.size());
  for (const Declaration& output : graph.outputs) pending.push_back(output.name);
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    needed.insert(name);
    const auto maker = links.makers.find(name);
    if (maker == links.makers.end() || is_visited[maker->second]) continue;
    is_visited[maker->second] = true;
    const std::vector<std::string_view>& reads = links.reads[maker->second];
    pending.insert(pending.end(), reads.begin(), reads.end());
  }
  return needed;
}

// Depth first, with a stack of its own, since a graph may be one long chain.
absl::StatusOr<std::vector<int>> SortNeeded(const FileGraph& graph, const Links& links,
                                            const Names& needed) {
  enum State : uint8_t { kNew, kOpen, kPlaced };
  struct Visit {
    int node;
    size_t next_read = 0;
  };
  std::vector<State> states(graph.nodes.size(), kNew);
  std::vector<int> order;
  std::vector<Visit> stack;
  const auto is_needed = [&](const std::string& name) {
    return !name.empty() && needed.contains(name);
  };
  for (int root = 0; root < graph.nodes.size(); ++root) {
    if (states[root] == kNew && std::ranges::any_of(graph.nodes[root].outputs, is_needed)) {
      stack.push_back({root});
    }
    while (!stack.empty()) {
      Visit& visit = stack.back();
      states[visit.node] = kOpen;
      if (visit.next_read == links.reads[visit.node].size()) {
        states[visit.node] = kPlaced;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }
      const auto maker = links.makers.find(links.reads[visit.node][visit.next_read++]);
      if (maker == links.makers.end() || states[maker->second] == kPlaced) continue;
      if (states[maker->second] == kOpen) {
        return Invalid("the graph has a cycle: the tensor ", Quoted(maker->first),
                       " depends on itself");
      }
      stack.push_back({maker->second});
    }
  }
  return order;
}

absl::Status DropInitializedInputs(FileGraph& graph) {
  Names initialized;
  for (const StoredTensor& initializer : graph.initializers) {
    if (initialized.insert(initializer.values.name).second) continue;
    return Invalid("the initializer ", Quoted(initializer.values.name), " is defined twice");
  }
  std::erase_if(graph.inputs,
                [&](const Declaration& input) { return initialized.contains(input.name); });
  Names inputs;
  for (const Declaration& input : graph.inputs) {
    if (inputs.insert(input.name).second) continue;
    return Invalid("the input ", Quoted(input.name), " is defined twice");
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string_view> NamesRead(const FileNode& node) {
  std::vector<std::string_view> names;
  for (const std::string& input : node.inputs) {
    if (!input.empty()) names.push_back(input);
  }
  for (const Attribute& attribute : node.attributes) {
    if (const FileGraph* graph = attribute.graph()) AppendOuterNames(*graph, names);
  }
  return names;
}

absl::Status Arrange(FileGraph& graph) {
  for (const FileNode& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph() == nullptr) continue;
      PD_RETURN_IF_ERROR(
          WithContext(Arrange(*attribute.graph()), Text("node ", Quoted(node.name))));
    }
  }
  PD_RETURN_IF_ERROR(DropInitializedInputs(graph));
  PD_ASSIGN_OR_RETURN(const Links links, FindLinks(graph));
  const Names needed = NeededNames(graph, links);
  PD_ASSIGN_OR_RETURN(const std::vector<int> order, SortNeeded(graph, links, needed));
  std::erase_if(graph.initializers, [&](const StoredTensor& initializer) {
    return !needed.contains(initializer.values.name);
  });
  std::vector<FileNode> nodes;
  nodes.reserve(order.size());
  for (const int index : order) nodes.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(nodes);
  return absl::OkStatus();
}

}  // namespace predictd::onnx
