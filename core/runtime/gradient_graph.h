// Lowers a signature that asks for gradients.
#pragma once

#include <string>

#include "core/graph/graph.h"
#include "core/graph/program.h"

namespace predictd {

// The graph of a normalised signature without its gradients, or why it cannot be differentiated.
absl::StatusOr<Graph> LowerForward(const Program& program, const Signature& forward);

// The type of the input or weight `name`. `graph` is what `forward` lowers to.
absl::StatusOr<TensorType> TypeOfVariable(const Program& program, const Signature& forward,
                                          const Graph& graph, const std::string& name);

// The graph of a normalised signature whose `wrt` is not empty.
absl::StatusOr<Graph> LowerGradients(const Program& program, const Signature& signature);

}  // namespace predictd
