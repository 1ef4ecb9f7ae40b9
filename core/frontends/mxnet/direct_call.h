// Makes a model of one operator, so that it runs on tensors just as it does in a graph.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/frontends/mxnet/attributes.h"
#include "core/graph/program.h"
#include "core/tensor/tensor.h"

namespace predictd::mxnet {

struct DirectCall {
  Program program;
  std::vector<NamedTensor> inputs;        // As `program.inputs`. Labels are left out.
  std::vector<std::string> output_names;  // Without the node's name: "output", "state".
};

// Whether `PrepareDirectCall` knows the name.
bool IsCallable(std::string_view op);

// core/operators/call.h says what the arguments may be.
absl::StatusOr<DirectCall> PrepareDirectCall(std::string_view op, AttributeList attributes,
                                             std::span<const NamedTensor> inputs);

}  // namespace predictd::mxnet
