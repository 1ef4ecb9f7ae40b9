// TensorFlow's and TF.js's plain operators: those that are formulas over the core ops.
//
// In a node's attributes a type is a DType, a bool is an integer, and a shape has -1 for an unknown
// size and is left out if its rank is unknown. Those whose names begin with '_' count for nothing.
//
// The core has no complex dtype. A complex tensor is held as floats with one more axis, of (real,
// imaginary) pairs, and a type attribute that names one is the string kComplex64 or kComplex128.
// `Configure` refuses such a node unless its operator knows about the pairs.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/flow/operator.h"

namespace predictd::tensorflow {

inline constexpr std::string_view kComplex64 = "complex64";
inline constexpr std::string_view kComplex128 = "complex128";

std::span<const flow::Operator* const> AllOperators();

// By name or alias. Null if there is none.
const flow::Operator* FindOperator(std::string_view name);

// One of a node's results. A function's body calls it "node:`name`:`index`".
struct NodeOutput {
  std::string_view name;
  int index = 0;
  std::optional<DType> dtype;  // Nothing if the node lacks the attribute that says.
  bool is_complex = false;     // Then `dtype` is that of the parts.
};

// In the order of their flat numbers, as in "node:2".
absl::StatusOr<std::vector<NodeOutput>> OutputsOf(const flow::Operator& row,
                                                  const flow::AttributeMap& attributes);

// The formula of a node with `input_count` inputs, control inputs aside. It gives all the node's
// outputs. Fails on an attribute that is wrong, or that the row does not know.
absl::StatusOr<flow::Formula> Configure(const flow::Operator& row,
                                        const flow::AttributeMap& attributes, int input_count);

}  // namespace predictd::tensorflow
