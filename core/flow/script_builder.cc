#include "core/flow/script_builder.h"

#include <numeric>

namespace predictd::flow {
namespace {

// Functions that call each other twice double at every level, so a small file could fill the
// memory.
constexpr int kMaxSlots = 1 << 21;
constexpr int kMaxDepth = 64;

}  // namespace

std::string ToString(const Origin& origin) {
  return Text("node ", Quoted(origin.name), " (", Printable(origin.op), ")");
}

Slots ScriptBuilder::NewSlots(size_t count) {
  if (count > kMaxSlots - script_.slot_count || script_.steps.size() > kMaxSlots) {
    Fail(Invalid("with its functions written out, the model has more than the limit of ", kMaxSlots,
                 " tensors or nodes"));
  }
  Slots slots(count);
  if (!ok()) return slots;
  std::iota(slots.begin(), slots.end(), script_.slot_count);
  script_.slot_count += static_cast<int>(count);
  return slots;
}

int ScriptBuilder::Emit(Origin origin, Action action, Slots inputs, Slots outputs) {
  script_.steps.push_back({std::move(origin), std::move(action), std::move(inputs),
                           std::move(outputs), owners_.empty() ? -1 : owners_.back()});
  return static_cast<int>(script_.steps.size()) - 1;
}

Slot ScriptBuilder::Input(std::string name) {
  const Slot slot = NewSlots(1)[0];
  if (ok()) script_.sources[slot] = {std::move(name)};
  return slot;
}

Slot ScriptBuilder::Constant(std::string name, Tensor value) {
  const Slot slot = NewSlots(1)[0];
  if (ok()) script_.sources[slot] = {std::move(name), std::move(value)};
  return slot;
}

Slots ScriptBuilder::Add(Origin origin, Action action, Slots inputs, int output_count) {
  while (!inputs.empty() && inputs.back() == kAbsent) inputs.pop_back();
  Slots outputs = NewSlots(output_count);
  if (ok()) Emit(std::move(origin), std::move(action), std::move(inputs), outputs);
  return outputs;
}

Slots ScriptBuilder::Apply(Origin origin, Formula formula, Slots inputs, int output_count) {
  return Add(std::move(origin), std::move(formula), std::move(inputs), output_count);
}

Slots ScriptBuilder::OnHost(Origin origin, HostStep step, Slots inputs, int output_count) {
  return Add(std::move(origin), std::move(step), std::move(inputs), output_count);
}

Slots ScriptBuilder::Nested(const Origin& origin, const Branch& write,
                            std::optional<size_t> count) {
  if (owners_.size() > kMaxDepth) {
    Fail(Invalid(origin, ": branches and loops are nested more than ", kMaxDepth, " deep"));
  }
  absl::StatusOr<Slots> results = ok() ? write() : status_;
  if (results.ok() && count && results->size() != *count) {
    results = Invalid("expected a subgraph with ", *count, " results, found ", results->size());
  }
  if (results.ok() && std::ranges::count(*results, kAbsent) > 0) {
    results = Invalid("a result of its subgraph is missing");
  }
  Fail(WithContext(results.status(), ToString(origin)));
  return ok() ? *std::move(results) : Slots(count.value_or(0));
}

Slots ScriptBuilder::If(Origin origin, Slot condition, const Branch& then_branch,
                        const Branch& else_branch) {
  if (condition == kAbsent) Fail(Invalid(origin, ": the condition is missing"));
  const int head = Emit(origin, Jump(), {condition}, {});
  owners_.push_back(head);
  Slots then_results = Nested(origin, then_branch, std::nullopt);
  Slots results = NewSlots(then_results.size());
  Emit(origin, Copy(), std::move(then_results), results);
  const int leave = Emit(origin, Jump(), {}, {});
  Slots else_results = Nested(origin, else_branch, results.size());
  const int end = Emit(std::move(origin), Copy(), std::move(else_results), results) + 1;
  owners_.pop_back();
  script_.steps[head].action = Jump{leave + 1};
  script_.steps[head].end = end;
  script_.steps[leave].action = Jump{end};
  return results;
}

Slots ScriptBuilder::While(Origin origin, const Slots& first_states, const LoopPart& condition,
                           const LoopPart& body) {
  if (std::ranges::count(first_states, kAbsent) > 0) Fail(Invalid(origin, ": an input is missing"));
  const Slots states = NewSlots(first_states.size());
  Emit(origin, Copy(), first_states, states);
  const int head = Emit(origin, LoopHead(), {}, {});
  owners_.push_back(head);
  Slots tested = Nested(origin, [&] { return condition(states); }, 1);
  tested.insert(tested.end(), states.begin(), states.end());
  const int test = Emit(origin, Jump(), std::move(tested), {});
  const Slots next = Nested(origin, [&] { return body(states); }, states.size());
  Emit(origin, Copy(), next, states);
  const int end = Emit(origin, Jump{head}, {}, {}) + 1;
  owners_.pop_back();
  script_.steps[head].end = end;
  script_.steps[test].action = Jump{end};

  Slots results = NewSlots(states.size());
  Emit(std::move(origin), Copy(), states, results);
  for (size_t state = 0; state < states.size(); ++state) {
    if (next[state] == states[state]) {
      results[state] = first_states[state];  // So a loop around this one sees that it is unchanged.
    } else {
      script_.steps[head].inputs.push_back(states[state]);
    }
  }
  return results;
}

void ScriptBuilder::Name(std::string name, Slot slot) {
  if (slot != kAbsent) script_.names.insert(std::pair(std::move(name), slot));
}

absl::StatusOr<Script> ScriptBuilder::Finish() && {
  PD_RETURN_IF_ERROR(status_);
  return std::move(script_);
}

}  // namespace predictd::flow
