// The table of MXNet operators. An operator is a row and a function that reads its attributes, once
// at load, and returns the formula that is lowered for every signature. The rows are in operators/.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/frontends/mxnet/attributes.h"
#include "core/frontends/mxnet/hints.h"
#include "core/graph/catalogue.h"
#include "core/graph/results.h"

namespace predictd::mxnet {

// One input of an operator.
struct Slot {
  enum Role : uint8_t {
    kData,
    kWeight,  // A variable that feeds it must be in the params.
    kState,   // Likewise, and MXNet saves it under "aux:".
    kUnused,  // A label, or the like: only training reads it. Such slots come last.
  };

  std::string_view name;
  Role role = kData;
};

struct Operator;

// The inputs of one node while it is lowered, less those in unused slots.
//
// MXNet lets a constant fill, such as an RNN's start state, leave sizes for its consumers to
// decide. Here those sizes are 1, and the fill and the constants made from it are "stretchable":
// the first consumer that asks for a shape broadcasts them to it.
class Call {
 public:
  // An input that is stretched is replaced in `inputs`. `stretchable` is empty or as long.
  Call(GraphBuilder& builder, const Operator& op, std::span<Value> inputs,
       std::span<const bool> stretchable = {})
      : builder_(builder), op_(op), inputs_(inputs), stretchable_(stretchable) {}

  GraphBuilder& builder() const { return builder_; }
  std::span<const Value> inputs() const { return inputs_; }
  Value operator[](int slot) const { return inputs_[slot]; }

  bool IsStretchable(int slot) const { return !stretchable_.empty() && stretchable_[slot]; }

  // Fails unless the input has that shape or stretches to it.
  Value Shaped(int slot, const Shape& expected) const;
  // Stretches the inputs from `first` on, as far as they allow, to the sizes that the others have
  // on every axis but `except`. It checks nothing.
  void StretchAlike(int first = 0, std::optional<int> except = std::nullopt) const;

  // The caller of the lowering adds the node's name and the types of its inputs.
  template <typename... Pieces>
  Value Fail(const Pieces&... pieces) const {
    return builder_.Fail(Invalid(pieces...));
  }

 private:
  GraphBuilder& builder_;
  const Operator& op_;
  std::span<Value> inputs_;
  std::span<const bool> stretchable_;
};

// An operator whose attributes have been read.
struct Layer {
  // Gives at least `output_count` results, unless it fails. Every float is a float32 here. What it
  // emits may depend on ranks and on weights' shapes, but not on whether a size happens to be 1:
  // the graphs for two batch sizes must match node for node.
  std::function<Results(const Call&)> lower;
  ShapeHints hints;  // Without an output hint, metadata tries the lowering on made-up sizes.
  DTypeRule dtype;   // The first input's, or else float32, if left out.
  std::optional<int> input_count;  // One for each slot if left out.
  int output_count = 1;            // Those that MXNet shows.
  bool is_stretchable = false;     // A fill that leaves sizes to its consumers.

  // Each overrules the usual way if it is set, for a layer whose attributes or subgraphs decide it.
  std::function<std::vector<DType>(std::span<const DType> inputs)> all_dtypes;
  std::vector<Slot::Role> input_roles;
  std::vector<std::string> output_names;
};

struct Operator {
  std::string_view name;
  std::string_view aliases;  // Separated by spaces.
  Category category;
  std::string_view summary;
  std::span<const Slot> slots;  // The last repeats if there are more inputs. May be empty.
  Layer (*configure)(Attributes&);
  // What follows the node's name in its outputs' names, if not "output" or "outputN".
  std::span<const std::string_view> output_names = {};
  GradientSupport gradient = GradientSupport::kFull;

  Slot slot(size_t index) const {
    return slots.empty() ? Slot{"data"} : slots[std::min(index, slots.size() - 1)];
  }
  // The name, then the aliases.
  std::vector<std::string_view> Names() const;
};

std::vector<const Operator*> AllOperators();

// By name or alias, or null.
const Operator* FindOperator(std::string_view name);

}  // namespace predictd::mxnet
