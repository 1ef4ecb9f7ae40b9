// A row of the ONNX or the TensorFlow table, and the attributes that it reads.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/flow/call.h"
#include "core/graph/catalogue.h"

namespace predictd::flow {

// Bools are integers, and so are the dtypes of a format that has no type for them. An empty list
// may be any of the lists. An error stands for a value that predictd cannot hold, such as a tensor
// of strings, and counts only if the attribute is read.
using AttributeValue = std::variant<int64_t, double, std::string, Shape, std::vector<double>,
                                    std::vector<std::string>, DType, Tensor, absl::Status>;
using AttributeMap = std::map<std::string, AttributeValue, std::less<>>;

// Keeps the first error and from then on yields harmless values, so an operator reads all its
// attributes with no checks between. A getter without a fallback makes its attribute required. What
// is read is noted for the operator reference, so read every attribute whatever the others say.
class Attributes {
 public:
  // `values` must outlive this. `version` is that of the file's operator set.
  Attributes(const AttributeMap& values, int version, int output_count)
      : values_(values), version_(version), output_count_(output_count) {}

  int version() const { return version_; }
  // Up to the last output that the node names.
  int output_count() const { return output_count_; }

  int64_t Int(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  double Float(std::string_view name, std::optional<double> fallback = std::nullopt);
  bool Bool(std::string_view name, bool fallback);
  std::string String(std::string_view name, std::optional<std::string> fallback = std::nullopt);
  // One of `choices`, which must be literals.
  std::string_view Choice(std::string_view name, std::initializer_list<std::string_view> choices,
                          std::optional<std::string_view> fallback = std::nullopt);
  Shape Ints(std::string_view name, const std::optional<Shape>& fallback = std::nullopt);
  // These two are empty if the attribute is absent.
  std::vector<double> Floats(std::string_view name);
  std::vector<std::string> Strings(std::string_view name);
  DType Type(std::string_view name, std::optional<DType> fallback = std::nullopt);

  std::optional<int64_t> OptionalInt(std::string_view name);
  std::optional<double> OptionalFloat(std::string_view name);
  std::optional<Shape> OptionalInts(std::string_view name);
  std::optional<DType> OptionalType(std::string_view name);
  std::optional<Tensor> OptionalTensor(std::string_view name);

  // For an attribute that cannot change the answer.
  void Ignore(std::string_view name) { ignored_.emplace(name); }

  template <typename... Pieces>
  void Require(bool holds, const Pieces&... pieces) {
    if (!holds) Fail(Invalid(pieces...));
  }
  void Fail(const absl::Status& error) { status_.Update(error); }
  const absl::Status& status() const { return status_; }

  // The node's attributes that were neither read nor ignored.
  std::vector<std::string> Unread() const;
  const std::vector<AttributeEntry>& entries() const { return entries_; }

 private:
  template <typename T>
  std::optional<T> Find(std::string_view name, std::string_view type,
                        std::optional<std::string> fallback);

  const AttributeMap& values_;
  int version_;
  int output_count_;
  std::vector<AttributeEntry> entries_;
  std::set<std::string, std::less<>> ignored_;
  absl::Status status_;
};

struct Operator {
  std::string_view name;
  Category category;
  std::string_view summary;
  // Names, separated by spaces. "bias?" may be absent, and "parts..." is there once or more.
  std::string_view inputs;
  // Reads the attributes, once at load.
  Formula (*configure)(Attributes&);
  GradientSupport gradient = GradientSupport::kFull;
  std::string_view outputs = "output";  // Spelled as `inputs` is.
  std::string_view aliases;             // Separated by spaces.

  // The name, then the aliases.
  std::vector<std::string_view> Names() const;
  // Fails unless the inputs that are present suit the row. Absent ones at the end may be left out.
  absl::Status CheckInputs(const std::vector<bool>& is_present) const;
  // As a node of that version of the operator set sees it.
  OperatorEntry Entry(int version) const;
};

}  // namespace predictd::flow
