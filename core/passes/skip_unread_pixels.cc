#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/passes/passes.h"
#include "core/passes/rewrite.h"

namespace predictd {
namespace {

Shape EachWay(int64_t size) { return {size, size}; }

// Whether the convolution reads every other pixel each way and no more, once it is halved or not.
bool ReadsHalfOfInput(const Graph& graph, const Node& node, bool is_halved) {
  const ops::Window& window = node.As<ops::Conv>()->window;
  return ops::SpatialShape(graph[node.inputs[1]].type.shape, ops::kPlain) == EachWay(1) &&
         window.pad_before == EachWay(0) && window.pad_after == EachWay(0) &&
         window.stride == EachWay(is_halved ? 1 : 2);
}

// For each node, whether it is a convolution of which only every other pixel is read.
std::vector<bool> FindHalved(const Graph& graph) {
  std::vector<bool> is_halved(graph.size(), true);
  for (const NodeId output : graph.outputs) is_halved[output] = false;
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    const auto* conv = node.is_constant() ? nullptr : node.As<ops::Conv>();
    if (conv == nullptr || conv->window.stride != EachWay(1) || node.type.bytes() == 0) {
      is_halved[id] = false;
    }
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      const bool reads_half =
          conv != nullptr &&
          (index == 0 ? ReadsHalfOfInput(graph, node, is_halved[id])
                      : is_halved[id] && index == conv->epilogue.residual_input());
      if (!reads_half) is_halved[node.inputs[index]] = false;
    }
  }
  return is_halved;
}

}  // namespace

// A halved node also stays as it was, so that every type holds, and is dropped for want of readers.
absl::StatusOr<Graph> SkipUnreadPixels(Graph graph) {
  const std::vector<bool> is_halved = FindHalved(graph);
  if (std::ranges::count(is_halved, true) == 0) return graph;
  absl::flat_hash_map<NodeId, Value> halves;
  return Rewrite(std::move(graph), [&](const Site& site) -> std::optional<Value> {
    const NodeIds& sources = site.node.inputs;
    if (!is_halved[site.id] && !is_halved[sources[0]]) return std::nullopt;
    ops::Conv conv = *site.node.As<ops::Conv>();
    Values inputs(site.inputs.begin(), site.inputs.end());
    conv.window.stride = is_halved[sources[0]] ? EachWay(1) : EachWay(2);
    if (is_halved[sources[0]]) inputs[0] = halves.at(sources[0]);
    if (!is_halved[site.id]) return site.builder().Add(std::move(conv), inputs);

    if (conv.epilogue.has_residual) {
      const ops::Pool every_other{.kind = ops::PoolKind::kSum,
                                  .kernel = EachWay(1),
                                  .window = {EachWay(2), EachWay(1), EachWay(0), EachWay(0)}};
      inputs.back() = is_halved[sources.back()] ? halves.at(sources.back())
                                                : site.builder().Add(every_other, {inputs.back()});
    }
    halves.emplace(site.id, site.builder().Add(std::move(conv), inputs));
    return std::nullopt;
  });
}

}  // namespace predictd
