#include "core/flow/route.h"

#include <algorithm>

namespace predictd::flow {
namespace {

bool IsHead(const Step& step) { return step.end != 0; }

template <typename Kind>
bool Is(const Step& step) {
  return std::holds_alternative<Kind>(step.action);
}

}  // namespace

absl::StatusOr<Route> Route::To(const Script& script, std::span<const std::string> outputs) {
  Slots slots;
  for (const std::string& name : outputs) {
    const auto found = script.names.find(name);
    if (found == script.names.end()) return Invalid("unknown output ", Quoted(name));
    slots.push_back(found->second);
  }
  return Route(script, std::move(slots));
}

Route::Route(const Script& script, Slots outputs)
    : script_(&script),
      outputs_(std::move(outputs)),
      needed_slots_(script.slot_count),
      needed_steps_(script.steps.size()),
      accesses_(script.slot_count) {
  FindNeeded();
  ListAccesses();
}

void Route::FindNeeded() {
  const std::vector<Step>& steps = script_->steps;
  struct Write {
    int place = 0;
    int output = 0;
  };
  std::vector<absl::InlinedVector<Write, 2>> writes(script_->slot_count);
  Slots conditions(steps.size(), kAbsent);  // By head.
  for (int place = 0; place < end(); ++place) {
    const Step& step = steps[place];
    for (int output = 0; output < std::ssize(step.outputs); ++output) {
      writes[step.outputs[output]].push_back({place, output});
    }
    if (Is<Jump>(step) && !step.inputs.empty()) {
      conditions[IsHead(step) ? place : step.owner] = step.inputs[0];
    }
  }

  Slots pending = outputs_;
  while (!pending.empty()) {
    const Slot slot = pending.back();
    pending.pop_back();
    if (slot == kAbsent || needed_slots_[slot]) continue;
    needed_slots_[slot] = true;
    for (const auto [place, output] : writes[slot]) {
      const Step& step = steps[place];
      if (Is<Copy>(step)) {
        pending.push_back(step.inputs[output]);
      } else if (!needed_steps_[place]) {
        pending.insert(pending.end(), step.inputs.begin(), step.inputs.end());
      }
      for (int inner = place; inner >= 0 && !needed_steps_[inner]; inner = steps[inner].owner) {
        needed_steps_[inner] = true;
        pending.push_back(conditions[inner]);
      }
    }
  }
  for (int place = 0; place < end(); ++place) {
    const Step& step = steps[place];
    if (Is<Jump>(step) && !IsHead(step)) needed_steps_[place] = needed_steps_[step.owner];
  }
}

void Route::ListAccesses() {
  for (int place = Next(0); place < end(); place = Next(place + 1)) {
    const Step& step = script_->steps[place];
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      if (!Needs(Is<Copy>(step) ? step.outputs[index] : step.inputs[index])) continue;
      accesses_[step.inputs[index]].push_back({place, true});
    }
    for (const Slot output : step.outputs) accesses_[output].push_back({place, false});
  }
  for (const Slot output : outputs_) accesses_[output].push_back({end(), true});
}

int Route::Next(int place) const {
  while (place < end() && !needed_steps_[place]) {
    place = std::max(place + 1, script_->steps[place].end);
  }
  return place;
}

// It looks along the branch or loop that `place` is in, and then outward.
bool Route::IsLive(Slot slot, int place) const {
  const auto& accesses = accesses_[slot];
  const auto first_from = [&](int start) {
    return std::ranges::lower_bound(accesses, start, {}, &Access::place);
  };
  const std::vector<Step>& steps = script_->steps;
  for (int owner = place < end() ? steps[place].owner : -1; owner >= 0;
       owner = steps[owner].owner) {
    const Step& head = steps[owner];
    const Jump* branch = std::get_if<Jump>(&head.action);
    // A place that has just left an inner branch lies at most on this one's last step.
    const int limit = branch != nullptr && place < branch->target ? branch->target : head.end;
    const auto* next = first_from(place);
    if (next != accesses.end() && next->place < limit) return next->is_read;
    if (branch == nullptr) {
      next = first_from(owner);
      if (next != accesses.end() && next->place < limit && next->is_read) return true;
    }
    place = head.end;
  }
  const auto* next = first_from(place);
  return next != accesses.end() && next->is_read;
}

}  // namespace predictd::flow
