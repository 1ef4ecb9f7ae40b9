// A TensorFlow graph as either file format holds it: nodes that name their inputs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/flow/operator.h"

namespace predictd::tensorflow {

// -1 is an unknown size, and nothing an unknown rank.
using PartialShape = std::optional<Shape>;

bool IsComplete(const PartialShape& shape);

struct Node {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;  // "node", "node:1", "node:output:0" or "^node".
  // As operators/families.h describes them. A function is its name, and a list of types or of
  // functions is a list of names. A Const's "value" is there only if weights were read.
  flow::AttributeMap attributes;
  std::vector<PartialShape> output_shapes;  // Empty unless the file tells.

  // Null unless the attribute is there and is a T.
  template <typename T>
  const T* Find(std::string_view attribute) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  }
};

inline constexpr std::string_view kArgumentOp = "_Arg";

// The main graph is a function without arguments or results.
struct Function {
  std::vector<Node> nodes;  // First a `kArgumentOp` node for each argument.
  int argument_count = 0;
  std::vector<std::string> results;  // Spelled as inputs are.
};

// An input or output in a TF.js model's signature.
struct SignatureEntry {
  std::string key;
  std::string tensor;
  PartialShape shape;
};

struct GraphDef {
  Function main;
  std::map<std::string, Function, std::less<>> library;
  int64_t producer = 0;  // The version of the format.
  std::vector<SignatureEntry> inputs;
  std::vector<SignatureEntry> outputs;
};

enum class Weights : uint8_t { kRead, kSkip };

// The attribute for a value of TensorFlow's DataType, by number or by name ("DT_FLOAT").
flow::AttributeValue TypeAttribute(int64_t number);
flow::AttributeValue TypeAttribute(std::string_view name);
// "DT_FLOAT".
std::string TypeName(int64_t number);

// How the core holds a tensor whose dtype is the attribute `type`. Validates the shape.
absl::StatusOr<TensorType> HeldType(const flow::AttributeValue& type, const PartialShape& shape);

// A tensor, or why there is none.
flow::AttributeValue TensorAttribute(absl::StatusOr<Tensor> tensor);

}  // namespace predictd::tensorflow
