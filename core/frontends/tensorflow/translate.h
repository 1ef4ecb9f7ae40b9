// Writes a graph as a script, with its functions written out.
#pragma once

#include <map>
#include <vector>

#include "core/frontends/tensorflow/wiring.h"
#include "core/frontends/tensorflow/writer.h"

namespace predictd::tensorflow {

// What became of a vertex.
struct Outputs {
  Slots slots;
  bool is_refused = false;  // Then one slot stands for all.

  std::optional<Slot> Find(int output) const;
};

// `main` is the wiring of `graph.main`, and `inputs` has a slot for each of its vertices of
// Kind::kGiven. Gives the outputs of each vertex, but none for those in a loop or a branch. A node
// that cannot run is no error here: it is among the writer's refusals.
absl::StatusOr<std::vector<Outputs>> Translate(const GraphDef& graph, const Wiring& main,
                                               const std::map<int, Slot>& inputs, ListRules rules,
                                               Writer& writer);

}  // namespace predictd::tensorflow
