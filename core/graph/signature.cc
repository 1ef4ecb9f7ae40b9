#include "core/graph/signature.h"

#include <algorithm>

namespace predictd {

std::string GradientName(std::string_view tensor) { return Text("gradient of ", tensor); }

Signature WithoutGradients(Signature signature) {
  if (signature.wrt.empty()) return signature;
  const size_t count = signature.inputs.size();
  signature.inputs.resize(count - std::min(count, signature.outputs.size()));
  signature.wrt.clear();
  return signature;
}

std::optional<int64_t> CommonRows(const Signature& signature) {
  std::optional<int64_t> rows;
  for (const NamedType& input : signature.inputs) {
    const Shape& shape = input.type.shape;
    if (shape.empty() || (rows && *rows != shape[0])) return std::nullopt;
    rows = shape[0];
  }
  return rows;
}

Signature WithRows(Signature signature, int64_t rows) {
  for (NamedType& input : signature.inputs) input.type.shape[0] = rows;
  return signature;
}

std::string DescribeInputs(const Signature& signature) {
  return CommaList(signature.inputs, [](const NamedType& input) {
    return Text(Quoted(input.name), " ", input.type);
  });
}

}  // namespace predictd
