// The part of a Script that some of its tensors need.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/flow/script.h"

namespace predictd::flow {

// Immutable. It borrows the script.
class Route {
 public:
  // An unknown name is INVALID_ARGUMENT.
  static absl::StatusOr<Route> To(const Script& script, std::span<const std::string> outputs);

  const Script& script() const { return *script_; }
  const Slots& outputs() const { return outputs_; }
  int end() const { return static_cast<int>(script_->steps.size()); }

  bool Needs(Slot slot) const { return slot != kAbsent && needed_slots_[slot]; }

  // The first step from `place` on that must run, or `end()`.
  int Next(int place) const;

  // Whether a run that is about to take step `place` may yet read what `slot` holds.
  bool IsLive(Slot slot, int place) const;

 private:
  struct Access {
    int place = 0;
    bool is_read = false;
  };

  Route(const Script& script, Slots outputs);
  void FindNeeded();
  void ListAccesses();

  const Script* script_;
  Slots outputs_;
  std::vector<bool> needed_slots_;
  std::vector<bool> needed_steps_;
  // By slot, in order. Of a step that does both, the read comes first.
  std::vector<absl::InlinedVector<Access, 2>> accesses_;
};

}  // namespace predictd::flow
