// Which of a graph's tensors are the model's inputs and outputs, and what the file says of them.
#pragma once

#include <string>
#include <vector>

#include "core/frontends/tensorflow/wiring.h"

namespace predictd::tensorflow {

struct Endpoint {
  std::string name;
  Edge edge;
  PartialShape shape;
  bool is_listed = false;  // By the config or the signature.
};

// All that could be fed: those that `listed` or the signature name, and then the other
// Placeholders.
absl::StatusOr<std::vector<Endpoint>> FindInputs(const GraphDef& graph, const Wiring& main,
                                                 const std::vector<std::string>& listed);

// Those in `listed`, or else the signature's. Empty if there are neither.
absl::StatusOr<std::vector<Endpoint>> FindListedOutputs(const GraphDef& graph, const Wiring& main,
                                                        const std::vector<std::string>& listed);

// The vertices that nothing reads and that could be results, in the file's order.
std::vector<int> FindUnread(const Wiring& main);

// Drops those of `unread` that look like leftovers beside the rest.
std::vector<int> WithoutLeftovers(const Wiring& main, std::vector<int> unread);

// The output, with the shape that its node states.
Endpoint EndpointAt(const GraphDef& graph, const Wiring& main, Edge edge);

}  // namespace predictd::tensorflow
