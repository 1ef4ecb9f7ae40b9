// A ScriptBuilder that also keeps what the loader must know before any shape is: each slot's dtype,
// and what it depends on.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/flow/script_builder.h"

namespace predictd::tensorflow {

using flow::Slot;
using flow::Slots;

// Nothing for a list or a handle, and where the file does not tell.
using SlotType = std::optional<DType>;

// A node that cannot run. That matters only if an output depends on it.
struct Refusal {
  flow::Origin origin;
  absl::Status reason;
  Slot slot = 0;
};

// The functions that it shares with the builder have the same contracts.
class Writer {
 public:
  using Branch = std::function<Slots()>;
  using LoopPart = std::function<Slots(const Slots& states)>;

  Slot Input(const std::string& name, DType dtype);
  // One slot for each address, however often a function is written out.
  Slot Constant(const std::string& name, const Tensor& value);
  Slot Truth(bool value);
  Slot Int32(int value);
  // Stands for a value of a branch that was not taken. As a condition it is false.
  Slot Dead();

  Slots Apply(flow::Origin origin, flow::Formula formula, const Slots& inputs,
              std::span<const SlotType> types);
  Slots OnHost(flow::Origin origin, flow::HostStep step, const Slots& inputs,
               std::span<const SlotType> types);
  // A step that fails any request that needs it. It stands for all of its node's outputs.
  Slot Refuse(const flow::Origin& origin, const absl::Status& reason, const Slots& inputs);

  // Writes only the branch that is taken if `condition` is a stored bool.
  Slots If(flow::Origin origin, Slot condition, const Branch& then_branch,
           const Branch& else_branch);
  Slots While(flow::Origin origin, const Slots& first_states, const LoopPart& condition,
              const LoopPart& body);

  flow::ScriptBuilder& builder() { return builder_; }
  bool ok() const { return builder_.ok(); }

  // Slots are numbered in the order of their making.
  int slot_count() const { return static_cast<int>(facts_.size()); }
  SlotType TypeOf(Slot slot) const { return slot < slot_count() ? facts_[slot].type : SlotType(); }
  // Null unless the slot is a constant.
  const Tensor* ConstantAt(Slot slot) const;
  size_t constant_bytes() const { return constant_bytes_; }
  const std::vector<Refusal>& refusals() const { return refusals_; }

  // For each slot: whether one of `results` depends on it,
  std::vector<bool> Upstream(const Slots& results) const;
  // and whether it depends on one of `sources`. Both count the slots given.
  std::vector<bool> Downstream(const Slots& sources) const;

 private:
  struct Facts {
    SlotType type;
    Slots needs;
    Slots readers;
  };

  Facts& FactsOf(Slot slot);
  void Link(Slot need, Slot reader);
  Slots Record(Slots outputs, const Slots& inputs, std::span<const SlotType> types);
  Slot AddConstant(const std::string& name, const Tensor& value);
  std::vector<bool> Reach(Slots pending, Slots Facts::* next) const;

  flow::ScriptBuilder builder_;
  std::vector<Facts> facts_;
  absl::flat_hash_map<Slot, Tensor> constants_;
  absl::flat_hash_map<const Tensor*, Slot> stored_;
  size_t constant_bytes_ = 0;
  std::vector<Refusal> refusals_;
};

}  // namespace predictd::tensorflow
