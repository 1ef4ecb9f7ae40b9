// A symbol cut down to what inference needs, with every attribute read and every edge checked.
#pragma once

#include <string>
#include <vector>

#include "core/frontends/mxnet/operator.h"
#include "core/frontends/mxnet/symbol.h"

namespace predictd::mxnet {

// Numbers the variables first, and then each step's outputs in turn.
using TensorId = int32_t;

// An input or a weight: only the params tell which. Nodes of one name are one variable.
struct Variable {
  std::string name;
  Slot::Role role = Slot::kData;  // kData unless it feeds a layer's weight or state slot.
  DType dtype = DType::kFloat32;  // From `__dtype__`.
  PartialShape shape;             // From `__shape__`.
};

struct Step {
  std::string name;
  const Operator* op = nullptr;
  Layer layer;
  absl::InlinedVector<TensorId, 5> inputs;
  TensorId first_output = 0;
  std::string refusal;  // Why it cannot run. Only `BuildPartialNetwork` makes such steps.

  TensorId end_output() const { return first_output + layer.output_count; }
  Slot::Role role(size_t slot) const {
    return layer.input_roles.empty() ? op->slot(slot).role : layer.input_roles[slot];
  }
  // "node 'conv0' (Convolution)".
  std::string Describe() const;
};

struct Network {
  std::vector<Variable> variables;
  std::vector<Step> steps;  // Each comes after those that it reads.
  std::vector<TensorId> heads;

  TensorId tensor_count() const {
    return steps.empty() ? static_cast<TensorId>(variables.size()) : steps.back().end_output();
  }
};

// The nodes that the heads need for inference, in order.
std::vector<int> NeededNodes(const Symbol& symbol);

// Leaves out labels and whatever no head needs. Operators that remain and are not in the table are
// all named in one UNIMPLEMENTED error.
absl::StatusOr<Network> BuildNetwork(const Symbol& symbol);

// The same, but a node that cannot run becomes a step that cannot be lowered. There is one step for
// each of `NeededNodes` that is no variable.
absl::StatusOr<Network> BuildPartialNetwork(const Symbol& symbol);

}  // namespace predictd::mxnet
