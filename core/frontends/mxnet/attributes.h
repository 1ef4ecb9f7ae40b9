// Reads a node's attributes, which MXNet stores as the text of Python values.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/catalogue.h"
#include "core/tensor/shape.h"

namespace predictd::mxnet {

struct SymbolNode;

struct Attribute {
  std::string key;
  std::string value;

  bool operator==(const Attribute&) const = default;
};

// Of two equal keys, the first counts.
using AttributeList = std::vector<Attribute>;

// Keeps the first error and from then on yields harmless values, so an operator reads all its
// attributes with no checks between. A getter without a fallback makes its attribute required.
// `None` counts as absent. Integers fit 32 bits, as MXNet's do, so products of two cannot overflow.
class Attributes {
 public:
  // `list` and `node` must outlive this.
  explicit Attributes(const AttributeList& list, bool numpy_shapes = false,
                      const SymbolNode* node = nullptr)
      : list_(list), is_read_(list.size()), numpy_shapes_(numpy_shapes), node_(node) {}

  // The node that they belong to, for its subgraphs. May be null.
  const SymbolNode* node() const { return node_; }

  // Whether the symbol was saved in NumPy's shape mode, where a size of 0 is empty, not unknown.
  bool numpy_shapes() const { return numpy_shapes_; }

  // From now on every getter adds what it was asked for to `reads`, for the operator reference.
  void RecordIn(std::vector<AttributeEntry>& reads) { reads_ = &reads; }
  // The type recorded by `Ignore`. `Has` records none.
  static constexpr std::string_view kIgnored = "ignored";

  bool Has(std::string_view key) const;

  std::optional<int64_t> OptionalInt(std::string_view key);
  int64_t Int(std::string_view key, std::optional<int64_t> fallback = std::nullopt);
  // `fallback` if it is absent, and nothing only if it is spelled `None`.
  std::optional<int64_t> IntOrNone(std::string_view key, int64_t fallback);
  // At least 1.
  int64_t Count(std::string_view key, std::optional<int64_t> fallback = std::nullopt);

  std::optional<double> OptionalFloat(std::string_view key);
  double Float(std::string_view key, std::optional<double> fallback = std::nullopt);

  bool Bool(std::string_view key, bool fallback);

  // A tuple of numbers, or one number.
  std::vector<double> Floats(std::string_view key,
                             const std::optional<std::vector<double>>& fallback = std::nullopt);

  std::optional<Shape> OptionalTuple(std::string_view key);
  Shape Tuple(std::string_view key, const std::optional<Shape>& fallback = std::nullopt);
  // The integers of a tuple of tuples, in order.
  Shape NestedTuple(std::string_view key);
  // `count` values of at least `least`, which is also what an absent or empty tuple gives.
  Shape PerAxis(std::string_view key, int count, int64_t least);
  // A tuple of slice bounds: they may be None, and may be as large as they like.
  std::vector<std::optional<int64_t>> Bounds(std::string_view key);

  // One of `choices`, which must be literals.
  std::string_view Choice(std::string_view key, std::initializer_list<std::string_view> choices,
                          std::optional<std::string_view> fallback = std::nullopt);

  // The text as it is, for as long as the list lives.
  std::string_view Raw(std::string_view key);

  std::optional<DType> OptionalDType(std::string_view key);
  DType RequiredDType(std::string_view key);

  // For attributes that cannot change the result of inference.
  void Ignore(std::initializer_list<std::string_view> keys);

  // Keeps `error` unless there is one already.
  void Fail(const absl::Status& error) { status_.Update(error); }

  // The first error, or else an error for an attribute that nobody read and that is not one of
  // MXNet's hints and annotations.
  absl::Status Finish() const;

 private:
  std::optional<std::string_view> Take(std::string_view key);
  void Reject(std::string_view key, std::string_view expected);
  void Record(std::string_view key, std::string_view type) const;

  template <typename T>
  std::optional<T> Parse(std::string_view key, std::string_view type, std::string_view expected,
                         std::optional<T> (*parse)(std::string_view));
  template <typename T>
  T Require(std::string_view key, const std::optional<T>& value, const std::optional<T>& fallback);

  const AttributeList& list_;
  std::vector<bool> is_read_;
  bool numpy_shapes_;
  const SymbolNode* node_;
  absl::Status status_;
  std::vector<AttributeEntry>* reads_ = nullptr;
};

}  // namespace predictd::mxnet
