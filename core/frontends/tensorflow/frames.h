// Finds the loops in a graph of Enter, Merge, Switch, NextIteration and Exit nodes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/frontends/tensorflow/wiring.h"

namespace predictd::tensorflow {

// A Merge of what an Enter and a NextIteration bring.
struct LoopState {
  int merge = 0;
  Edge first;
  Edge next;
};

// The nodes of one loop, or for frame 0 those outside every loop.
struct Frame {
  std::string name;
  int parent = -1;
  std::vector<int> enters;
  std::vector<LoopState> states;
  std::optional<int> condition;  // Its LoopCond.
  std::vector<int> exits;
  std::vector<int> members;   // All its other vertices, and the LoopCond.
  std::vector<int> children;  // The frames directly within it.
};

struct Frames {
  std::vector<Frame> frames;
  // For each vertex, the frame in which its results can be read.
  std::vector<int> homes;
  // For each Identity and Switch, the value that it hands on, from the start of any chain of them.
  std::vector<std::optional<Edge>> sources;

  Edge SourceOf(Edge edge) const { return sources[edge.vertex].value_or(edge); }
};

// Fails on any cycle but a loop's, and on a value that crosses the border of a loop.
absl::StatusOr<Frames> FindFrames(const Wiring& wiring);

// Whether the vertex is a Const that nothing ties to a loop or a branch. Any frame may read it.
bool IsFreeConstant(const Vertex& vertex);

}  // namespace predictd::tensorflow
