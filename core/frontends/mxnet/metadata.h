// Works out what the files alone tell of a network's inputs and outputs.
#pragma once

#include <vector>

#include "core/frontends/mxnet/tensor_names.h"
#include "core/frontends/mxnet/weights.h"
#include "core/graph/program.h"

namespace predictd::mxnet {

// The dtype that MXNet gives each tensor.
std::vector<DType> InferDTypes(const Network& network, const Weights& weights);
// The same, given `dtypes` for the variables.
std::vector<DType> InferDTypes(const Network& network, std::vector<DType> dtypes);

// What holds of each tensor's shape whatever the inputs are. `shapes` starts with the variables'.
std::vector<PartialShape> CertainShapes(const Network& network, std::vector<PartialShape> shapes,
                                        const std::vector<DType>& dtypes);

// A shape for each tensor that suits its consumers, given what is `certain` of the variables.
std::vector<PartialShape> SuitableShapes(const Network& network, std::vector<PartialShape> certain);

// Everything of the Program but its segment.
Program DescribeProgram(const Network& network, const Weights& weights, const TensorNames& names);

}  // namespace predictd::mxnet
