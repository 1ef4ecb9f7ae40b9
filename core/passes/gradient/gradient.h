// Reverse-mode differentiation, from graph to graph. It comes before the optimising passes.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/graph/graph.h"

namespace predictd {

// What a gradient is taken with respect to.
struct GradientVariable {
  std::optional<int> input;  // The number of a graph's input, or else
  std::string weight;        // the origin of its stored constants.
  TensorType type;           // The gradient's. It has as many elements as the variable.
};

// `graph` has `inputs`. The result takes those and then a gradient for each of its outputs, and
// gives the outputs and then the gradient for each of `variables`.
//
// Nothing flows through integers, so indices and comparisons give zeros. An output that is not a
// float, and a path through a node that has no rule, are INVALID_ARGUMENT and name the node.
absl::StatusOr<Graph> Differentiate(const Graph& graph, std::span<const TensorType> inputs,
                                    std::span<const GradientVariable> variables);

}  // namespace predictd
