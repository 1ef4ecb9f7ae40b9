// What predictd reads of an ONNX file, as plain data. Nothing in it has been checked.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/frontends/onnx/open_file.h"
#include "core/tensor/shape.h"

namespace predictd::onnx {

// A TensorProto. Raw data stays in its file until it is needed.
struct StoredArray {
  std::string name;
  int64_t element_type = 0;
  Shape shape;
  std::optional<Extent> raw;
  std::string float_bytes;        // `float_data` or `double_data`.
  std::vector<int64_t> integers;  // `int32_data`, `int64_data` or `uint64_data`.
  bool is_external = false;
  std::map<std::string, std::string> external;
};

// A TensorProto or a SparseTensorProto.
struct StoredTensor {
  StoredArray values;
  std::unique_ptr<StoredArray> indices;  // Null unless it is sparse.
  Shape shape;
};

// A ValueInfoProto.
struct Declaration {
  std::string name;
  std::string_view other_kind;  // "a sequence", "a map". Empty for a tensor.
  int64_t element_type = 0;     // 0 if the file does not say.
  std::optional<Shape> shape;   // With -1 for an open size.
};

struct FileGraph;

struct Attribute {
  // A type, or a list of tensors, graphs or types.
  struct Opaque {};

  std::string name;
  std::string reference;  // The attribute of the enclosing function that stands in for the value.
  std::variant<Opaque, int64_t, double, std::string, Shape, std::vector<double>,
               std::vector<std::string>, std::unique_ptr<StoredTensor>, std::unique_ptr<FileGraph>>
      value;

  // Null if it holds something else.
  const StoredTensor* tensor() const { return Held<StoredTensor>(); }
  FileGraph* graph() const { return Held<FileGraph>(); }

 private:
  template <typename T>
  T* Held() const {
    const auto* held = std::get_if<std::unique_ptr<T>>(&value);
    return held ? held->get() : nullptr;
  }
};

// The default domain is the empty string, however the file spells it.
struct OperatorId {
  std::string domain;
  std::string name;
  std::string overload;

  auto operator<=>(const OperatorId&) const = default;
};

// "Conv", "com.example.Block".
inline std::string ToString(const OperatorId& id) {
  return Text(id.domain, id.domain.empty() ? "" : ".", id.name, id.overload.empty() ? "" : ":",
              id.overload);
}

struct FileNode {
  std::string name;  // That of its first output, if the file gives none.
  OperatorId op;
  // An empty name stands for one that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;

  // Up to the last that has a name.
  int output_count() const {
    int count = static_cast<int>(outputs.size());
    while (count > 0 && outputs[count - 1].empty()) --count;
    return count;
  }
};

struct FileGraph {
  std::vector<FileNode> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::map<std::string, Declaration, std::less<>> declared;  // Outputs and inner tensors.
};

// The version of each domain.
using OperatorSets = std::map<std::string, int64_t>;

struct Function {
  FileGraph body;
  std::vector<Attribute> defaults;
  OperatorSets operator_sets;
};

// Triton's name for the format.
inline constexpr std::string_view kPlatform = "onnxruntime_onnx";

struct Document {
  OpenFile file;
  FileGraph graph;
  OperatorSets operator_sets;
  std::map<OperatorId, Function> functions;
};

// Errors name the file.
absl::StatusOr<Document> ReadDocument(const std::string& path);

}  // namespace predictd::onnx
