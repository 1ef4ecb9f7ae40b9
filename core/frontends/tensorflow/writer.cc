#include "core/frontends/tensorflow/writer.h"

namespace predictd::tensorflow {

Writer::Facts& Writer::FactsOf(Slot slot) {
  if (slot >= slot_count()) facts_.resize(slot + 1);
  return facts_[slot];
}

void Writer::Link(Slot need, Slot reader) {
  FactsOf(need).readers.push_back(reader);
  FactsOf(reader).needs.push_back(need);
}

// The later outputs depend on the inputs through the first, which keeps the links few.
Slots Writer::Record(Slots outputs, const Slots& inputs, std::span<const SlotType> types) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    FactsOf(outputs[index]).type = types[index];
    for (const Slot need : index == 0 ? inputs : Slots{outputs[0]}) Link(need, outputs[index]);
  }
  return outputs;
}

Slot Writer::Input(const std::string& name, DType dtype) {
  const Slot slot = builder_.Input(name);
  FactsOf(slot).type = dtype;
  return slot;
}

Slot Writer::AddConstant(const std::string& name, const Tensor& value) {
  const Slot slot = builder_.Constant(name, value);
  FactsOf(slot).type = value.dtype();
  constants_[slot] = value;
  return slot;
}

Slot Writer::Constant(const std::string& name, const Tensor& value) {
  const auto [entry, is_new] = stored_.try_emplace(&value);
  if (is_new) {
    entry->second = AddConstant(name, value);
    constant_bytes_ += value.bytes().size();
  }
  return entry->second;
}

Slot Writer::Truth(bool value) { return AddConstant("", flow::IntScalar(value, DType::kBool)); }

Slot Writer::Int32(int value) { return AddConstant("", flow::IntScalar(value, DType::kInt32)); }

Slot Writer::Dead() {
  const Slot slot = Truth(false);
  FactsOf(slot).type.reset();
  return slot;
}

const Tensor* Writer::ConstantAt(Slot slot) const {
  const auto found = constants_.find(slot);
  return found == constants_.end() ? nullptr : &found->second;
}

Slots Writer::Apply(flow::Origin origin, flow::Formula formula, const Slots& inputs,
                    std::span<const SlotType> types) {
  const int count = static_cast<int>(types.size());
  return Record(builder_.Apply(std::move(origin), std::move(formula), inputs, count), inputs,
                types);
}

Slots Writer::OnHost(flow::Origin origin, flow::HostStep step, const Slots& inputs,
                     std::span<const SlotType> types) {
  const int count = static_cast<int>(types.size());
  return Record(builder_.OnHost(std::move(origin), std::move(step), inputs, count), inputs, types);
}

Slot Writer::Refuse(const flow::Origin& origin, const absl::Status& reason, const Slots& inputs) {
  const auto fail = [reason](const flow::Call& call) -> Results { call.Fail(reason); };
  const Slot slot = Record(builder_.Apply(origin, fail, {}, 1), inputs, {{SlotType()}})[0];
  refusals_.push_back({origin, reason, slot});
  return slot;
}

Slots Writer::If(flow::Origin origin, Slot condition, const Branch& then_branch,
                 const Branch& else_branch) {
  if (const Tensor* known = ConstantAt(condition);
      known != nullptr && known->type() == TensorType{DType::kBool, {}}) {
    return known->values<bool>()[0] ? then_branch() : else_branch();
  }
  Slots then_results;
  Slots else_results;
  Slots results = builder_.If(
      std::move(origin), condition, [&] { return then_results = then_branch(); },
      [&] { return else_results = else_branch(); });
  for (size_t index = 0; index < results.size() && ok(); ++index) {
    const SlotType type = TypeOf(then_results[index]);
    FactsOf(results[index]).type = type ? type : TypeOf(else_results[index]);
    for (const Slot need : {condition, then_results[index], else_results[index]}) {
      Link(need, results[index]);
    }
  }
  return results;
}

Slots Writer::While(flow::Origin origin, const Slots& first_states, const LoopPart& condition,
                    const LoopPart& body) {
  Slots states;
  Slots tested;
  Slots next;
  const auto test = [&](const Slots& current) {
    states = current;
    for (size_t index = 0; index < states.size(); ++index) {
      const SlotType type = TypeOf(first_states[index]);
      FactsOf(states[index]).type = type;
    }
    return tested = condition(current);
  };
  Slots results = builder_.While(std::move(origin), first_states, test,
                                 [&](const Slots& current) { return next = body(current); });
  for (size_t index = 0; index < results.size() && ok(); ++index) {
    for (const Slot need : {first_states[index], next[index]}) Link(need, states[index]);
    if (results[index] == first_states[index]) continue;
    const SlotType type = TypeOf(first_states[index]);
    FactsOf(results[index]).type = type;
    for (const Slot need : {states[index], tested[0]}) Link(need, results[index]);
  }
  return results;
}

std::vector<bool> Writer::Reach(Slots pending, Slots Facts::* next) const {
  std::vector<bool> is_reached(facts_.size());
  while (!pending.empty()) {
    const Slot slot = pending.back();
    pending.pop_back();
    if (is_reached[slot]) continue;
    is_reached[slot] = true;
    const Slots& more = facts_[slot].*next;
    pending.insert(pending.end(), more.begin(), more.end());
  }
  return is_reached;
}

std::vector<bool> Writer::Upstream(const Slots& results) const {
  return Reach(results, &Facts::needs);
}

std::vector<bool> Writer::Downstream(const Slots& sources) const {
  return Reach(sources, &Facts::readers);
}

}  // namespace predictd::tensorflow
