// The operators that are more than a formula: they write their own steps into the script.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/flow/operator.h"
#include "core/flow/script_builder.h"
#include "core/frontends/onnx/document.h"

namespace predictd::onnx {

using flow::kAbsent;
using flow::Slot;
using flow::Slots;

// How SplitToSequence cuts its input.
struct Splitting {
  int64_t axis = 0;
  bool keeps_axis = true;
};

// A sequence of the tensors in `inputs`, or of what SplitToSequence makes of them.
struct Recipe {
  Slots inputs;
  std::optional<Splitting> splitting;
};

// What is known at load of the slots so far. With it most readers of a sequence are plain formulas,
// so that the model stays one graph and may be batched.
struct Notes {
  absl::flat_hash_map<Slot, int64_t> integers;
  absl::flat_hash_map<Slot, Recipe> recipes;
};

// A branch or a loop's body. `write` takes a slot for each of the graph's inputs, and gives one for
// each of its outputs.
struct Body {
  const FileGraph* graph;
  flow::ScriptBuilder::LoopPart write;
};

// One node, while it is written.
struct Site {
  flow::ScriptBuilder& script;
  Notes& notes;
  const FileGraph& graph;
  const FileNode& node;
  flow::Origin origin;
  Slots inputs;
  std::vector<Body> bodies;  // In the order of the row's `graphs`.

  Slot input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }

  // Both add a step with one result.
  Slot Apply(flow::Formula formula, Slots from) const {
    return script.Apply(origin, std::move(formula), std::move(from), 1)[0];
  }
  Slot OnHost(flow::HostStep step, Slots from) const {
    return script.OnHost(origin, std::move(step), std::move(from), 1)[0];
  }
};

using Writer = std::function<absl::StatusOr<Slots>(const Site&)>;

// The fields are as in flow::Operator.
struct ScriptOperator {
  std::string_view name;
  Category category;
  std::string_view summary;
  std::string_view inputs;
  Writer (*configure)(flow::Attributes&);
  std::array<std::string_view, 2> graphs = {};  // The attributes that hold its bodies.
  GradientSupport gradient = GradientSupport::kNone;
  bool runs_on_host = true;
};

std::span<const ScriptOperator> ControlOperators();
std::span<const ScriptOperator> RandomOperators();
std::span<const ScriptOperator> SequenceOperators();

// Adds a constant to the script, and to the notes if it is one integer.
Slot AddConstant(flow::ScriptBuilder& script, Notes& notes, std::string name, Tensor value);

}  // namespace predictd::onnx
