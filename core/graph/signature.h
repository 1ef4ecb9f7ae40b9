// Everything about a request that decides its graph.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/tensor/shape.h"

namespace predictd {

struct NamedType {
  std::string name;
  TensorType type;

  bool operator==(const NamedType&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const NamedType& named) {
    return H::combine(std::move(state), named.name, named.type);
  }
};

struct Signature {
  std::vector<NamedType> inputs;
  // Any tensors of the model, by the source format's names. Empty means the model's own outputs.
  std::vector<std::string> outputs;
  // The inputs and weights to differentiate with respect to. If there are any, `outputs` is not
  // empty, `inputs` ends with a gradient for each output, and the results are the outputs and then
  // a gradient for each of these. core/runtime/gradients.h makes such signatures.
  std::vector<std::string> wrt;

  bool operator==(const Signature&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Signature& signature) {
    return H::combine(std::move(state), signature.inputs, signature.outputs, signature.wrt);
  }
};

// What the gradient of or for `tensor` is called among a signature's inputs and results.
std::string GradientName(std::string_view tensor);

// Without `wrt` and the outputs' gradients: what a Segment lowers.
Signature WithoutGradients(Signature signature);

// The size of axis 0, if every input has that axis and all agree.
std::optional<int64_t> CommonRows(const Signature& signature);

// With `rows` along axis 0 of every input, each of which must have that axis.
Signature WithRows(Signature signature, int64_t rows);

// "'data' float32[1,3,224,224], 'scale' float32[1]".
std::string DescribeInputs(const Signature& signature);

}  // namespace predictd
