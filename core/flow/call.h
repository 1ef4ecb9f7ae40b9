// What a formula is given while one node is lowered.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/graph/results.h"

namespace predictd::flow {

// Where a Call finds the elements of values.
class Elements {
 public:
  virtual ~Elements() = default;

  // Nothing if lowering cannot go on: the builder has failed, or the run must first get this far.
  virtual std::optional<Tensor> Find(Value value) = 0;
  virtual Value Keep(Value value) = 0;
};

// A formula may be run several times for one node, and must do the same each time.
//
// `Known...`, `Require`, `Fail` and `[]` leave the formula by an exception if they cannot do as
// asked, or if the builder has failed. So what follows them may rely on what they checked, and on
// every Value made before them being a real one.
class Call {
 public:
  // Thrown to whoever runs the formula. The builder says why.
  struct Abandoned {};

  Call(GraphBuilder& builder, std::span<const std::optional<Value>> inputs, Elements& elements)
      : builder_(builder), inputs_(inputs), elements_(elements) {}

  GraphBuilder& builder() const { return builder_; }

  // Counts absent inputs that come before a present one.
  int size() const { return static_cast<int>(inputs_.size()); }
  bool Has(int slot) const { return slot < size() && inputs_[slot].has_value(); }
  Value operator[](int slot) const;
  // Every input from `first` on. None may be absent.
  std::vector<Value> From(int first) const;

  // The elements of a value that decides a shape. If they follow from weights and shapes they are
  // computed now. Otherwise the graph ends here, and what follows is planned once for each distinct
  // answer: so ask for sizes, and never for what only picks elements, such as a loop's index.
  Tensor Known(Value value) const;
  // These convert, and take any shape. The last two need exactly one element.
  Shape KnownInts(Value value) const;
  std::vector<double> KnownFloats(Value value) const;
  int64_t KnownInt(Value value) const;
  double KnownFloat(Value value) const;

  // `value`, but computed only once should a later `Known` of this formula end the graph. For
  // costly results that are cut to a size that they decide themselves.
  Value Keep(Value value) const { return elements_.Keep(value); }

  // The node's name and the types of its inputs are added to the message.
  template <typename... Pieces>
  void Require(bool holds, const Pieces&... pieces) const {
    if (!holds) builder_.Fail(Invalid(pieces...));
    if (!builder_.ok()) throw Abandoned();
  }
  [[noreturn]] void Fail(absl::Status error) const;

 private:
  GraphBuilder& builder_;
  std::span<const std::optional<Value>> inputs_;
  Elements& elements_;
};

// Gives at least as many results as its node has outputs. What it emits may depend on ranks and on
// weights' shapes, but should not on whether a size happens to be 1: requests are batched only if
// the graphs for two batch sizes match node for node. May be called on several threads at once.
using Formula = std::function<Results(const Call&)>;

}  // namespace predictd::flow
