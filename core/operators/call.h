// Runs one MXNet operator on tensors, as `mx.nd` did. It is the row that a graph would use, so
// answers and errors are the same.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/runtime/model.h"

namespace predictd {

struct OperatorCall {
  std::string op;  // A name or an alias. One that begins with "_np" follows NumPy's shape rules.
  // As a symbol file spells them. "num_args" may be left out. An operator that holds subgraphs
  // takes each as symbol JSON, under "subgraph0", "subgraph1" and so on.
  std::map<std::string, std::string> attributes;
  // Weights too. One without a name is the operator's next input. A name may repeat if the input
  // does.
  std::vector<NamedTensor> inputs;
};

// The outputs, under names such as "output" and "state". Blocks, and plans anew each time.
absl::StatusOr<std::vector<NamedTensor>> CallOperator(const OperatorCall& call,
                                                      const std::shared_ptr<const Device>& device,
                                                      const ModelOptions& options = {});

// A call as a model of one layer, for a caller that repeats it or has a scheduler of its own.
struct OperatorModel {
  std::shared_ptr<const Model> model;
  Signature signature;
  std::vector<Tensor> inputs;  // In the signature's order.
  std::vector<std::string> output_names;

  std::vector<NamedTensor> Name(std::span<const Tensor> results) const;
};

absl::StatusOr<OperatorModel> MakeOperatorModel(const OperatorCall& call,
                                                ModelOptions options = {});

}  // namespace predictd
