// A function's nodes, with the names of their inputs turned into numbers.
#pragma once

#include <compare>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/frontends/tensorflow/builtins.h"
#include "core/frontends/tensorflow/graph_def.h"

namespace predictd::tensorflow {

// Output `output` of vertex number `vertex`.
struct Edge {
  static constexpr int kControl = -1;  // Stands for the vertex having run, and carries no data.

  int vertex = 0;
  int output = 0;

  auto operator<=>(const Edge&) const = default;
};

struct Vertex {
  const Node* node = nullptr;
  const Builtin* builtin = nullptr;  // Null for most of Kind::kOther and Kind::kGiven.
  Kind kind = Kind::kOther;
  std::vector<Edge> inputs;
  std::vector<Edge> controls;

  // "node 'conv0' (Conv2D)".
  std::string Label() const;
};

// Points into the Function that it was made of.
struct Wiring {
  std::vector<Vertex> vertices;  // One for each node, in the file's order.
  std::vector<Edge> results;
  absl::flat_hash_map<std::string_view, int> numbers;

  // Takes every spelling of an input. Whether the node has that output is not checked.
  absl::StatusOr<Edge> Find(std::string_view tensor) const;
};

// Fails if a name is taken twice, or an input names no node.
absl::StatusOr<Wiring> Wire(const Function& function);

// "node" for output 0, and "node:2" for the others.
std::string TensorName(const Node& node, int output);

}  // namespace predictd::tensorflow
