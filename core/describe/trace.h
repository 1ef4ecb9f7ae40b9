// Works out the shape of every tensor of an outline, as far as it can be lowered.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/describe/structure.h"
#include "core/graph/graph.h"

namespace predictd::describe {

bool IsComplete(const std::optional<TensorType>& type);

// Valid for as long as its subject. "Node" means the outline's, and "core node" the graph's.
struct Trace {
  std::vector<OutlineEdge> outputs;  // The model's.
  // The inputs and the nodes that the outputs need, each after those that it reads unless they form
  // a cycle.
  std::vector<int> order;
  // By node: a weight, or a layer that only hands weights on in another shape or type.
  std::vector<bool> is_weight;
  std::vector<std::vector<std::optional<TensorType>>> types;  // By node and output.
  std::vector<NamedType> inputs;                              // Those whose shapes are complete.

  std::vector<bool> is_lowered;  // By node.
  Graph graph;
  std::vector<int> owners;  // For each core node, the layer that it is part of, or -1.

  std::vector<std::string> notes;

  std::optional<TensorType> TypeOf(OutlineEdge edge) const;
};

// See `DescribeModel` for the shapes and the errors.
absl::StatusOr<Trace> TraceShapes(const Subject& subject, const std::vector<NamedShape>& shapes);

}  // namespace predictd::describe
