// Constants while a script is traced: their elements, and how they pass from one graph to the next.
#pragma once

#include <memory>
#include <unordered_map>

#include "core/graph/builder.h"

namespace predictd::flow {

// A graph with one output, which is constant. Its Segment must outlive it.
using ConstantGraph = std::shared_ptr<const Graph>;

// `weight` must live as long as the model, and so must the text of `name`.
ConstantGraph WeightGraph(std::string_view name, const Tensor& weight);

const Node& ResultOf(const Graph& constant);
absl::StatusOr<Tensor> Evaluate(const Graph& constant, size_t max_bytes);
Value Import(const Graph& constant, GraphBuilder& builder);

// Computes constant nodes of one builder with the CPU's kernels, each once.
class Folder {
 public:
  explicit Folder(const GraphBuilder& builder) : builder_(builder) {}

  absl::StatusOr<Tensor> Evaluate(NodeId id);

  // A small result becomes a literal, so that equal ones have equal keys however they came about.
  // A large one stays an expression, and is folded once for all the plans that use it.
  absl::StatusOr<ConstantGraph> Export(NodeId id);

 private:
  absl::StatusOr<Graph> ExpressionOf(NodeId id) const;

  const GraphBuilder& builder_;
  std::unordered_map<NodeId, Node> folded_;  // Leaves that stand for the builder's nodes.
};

}  // namespace predictd::flow
