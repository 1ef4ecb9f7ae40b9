#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/graph/graph.h"
#include "core/runtime/device.h"

namespace predictd {

// A graph, and the inputs on which it first ran.
struct Recording {
  Graph graph;
  std::optional<std::vector<Tensor>> inputs;
};
using Recordings = std::vector<std::shared_ptr<Recording>>;

// Stands in for `device`, and adds each graph that it is given to `recordings`. It borrows both,
// and is for one thread.
std::shared_ptr<const Device> NewRecorder(const Device& device, Recordings& recordings);

}  // namespace predictd
