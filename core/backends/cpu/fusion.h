// Kernels that do the work of several nodes. No pass or other back end sees them: the graph keeps
// its plain ops, and the choice is made while kernels are.
#pragma once

#include <optional>

#include "core/backends/cpu/kernel.h"

namespace predictd::cpu {

// Gives the result of the node that it was made for.
struct Fusion {
  NodeIds absorbed;  // Earlier nodes that nothing else reads, and that then need no memory.
  NodeIds inputs;    // What the kernel reads, in place of the node's own inputs.
  Kernel kernel;
};

// Nothing if the nodes are not of the pattern.
using MaybeFusion = absl::StatusOr<std::optional<Fusion>>;

}  // namespace predictd::cpu
