// The walk over a graph that applies the rules. Branches and loops walk their subgraphs with it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/passes/gradient/rules.h"

namespace predictd::gradient {

// The weights to differentiate with respect to: for each name, its place in `Gradients::weights`.
using WeightNumbers = std::map<std::string, size_t, std::less<>>;

struct Gradients {
  Partials inputs;
  Partials weights;
};

// Copies `graph` into `builder`, with `arguments` for its inputs, and gives its outputs.
std::vector<Value> Replay(const Graph& graph, GraphBuilder& builder,
                          std::span<const Value> arguments);

// A graph, or a branch or loop, and what is asked of it.
struct Demand {
  std::span<const Value> arguments;
  std::vector<bool> is_wanted;  // For each argument.
  const WeightNumbers& weights;
  Partials seeds;  // The gradient of each output, as far as the list goes.
  // It only finds where gradients arrive. A loop inside then makes no trial of its own, which would
  // cost time exponential in their nesting.
  bool is_trial = false;
};

struct Derived {
  std::vector<Value> outputs;
  Gradients gradients;  // Each has the type of what it is for.
};

// Copies `graph` into `builder`, and adds its gradients.
Derived Derive(const Graph& graph, GraphBuilder& builder, const Demand& demand);

// The stored constant behind each of `weights` that the subgraphs of `node` read, however deep.
std::map<size_t, const Node*> WeightsInside(const Node& node, const WeightNumbers& weights);

// The rule for an If or a Loop, in control.cc.
Gradients BackwardThroughControl(const Node& node, GraphBuilder& builder, const Demand& demand);

}  // namespace predictd::gradient
