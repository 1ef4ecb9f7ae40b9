#pragma once

#include <vector>

#include "core/graph/graph.h"
#include "core/runtime/model.h"

namespace predictd::test {

struct DrawnNetwork {
  Graph graph;
  std::vector<Tensor> inputs;
};

// A network with the patterns that the passes look for, and with near misses.
DrawnNetwork DrawNetwork(uint32_t seed);

// Such a network for any images, as its input "x". Some mix their rows.
std::shared_ptr<const Model> DrawModel(uint32_t seed, const ModelOptions& options = {});

// Some drawn networks shrink their values until float16 has no digits for them.
bool UnderflowsFloat16(const std::vector<Tensor>& outputs);

}  // namespace predictd::test
