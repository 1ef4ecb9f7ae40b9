// A model whose shapes may depend on its data: a list of steps over numbered slots. It has no
// shapes, and is immutable. core/flow/script_builder.h writes one.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/flow/call.h"
#include "core/flow/datum.h"

namespace predictd::flow {

using Slot = int32_t;
using Slots = std::vector<Slot>;
inline constexpr Slot kAbsent = -1;

// The file's node that a step stands for.
struct Origin {
  std::string name;
  std::string op;
};

// "node 'conv0' (Conv)".
std::string ToString(const Origin& origin);

// Sets output i to input i, all at once. Branches and loops hand on their results so.
struct Copy {};

// Goes to step `target` unless its input is true. Without an input it always does. A loop's test
// has the states as further inputs, since they must last beyond it.
struct Jump {
  int target = 0;
};

// Where each iteration starts. It makes data of its inputs, the states that change, so that a
// counter never enters a plan's key.
struct LoopHead {};

using Action = std::variant<Formula, HostStep, Copy, Jump, LoopHead>;

struct Step {
  Origin origin;
  Action action;
  Slots inputs;
  Slots outputs;
  // The first step of the innermost branch or loop that this belongs to, or -1. That step, a Jump
  // or a LoopHead, has the next one out.
  int owner = -1;
  // In such a first step, the place after the last step of the branches or the loop.
  int end = 0;
};

// What a slot holds when a run starts.
struct Source {
  std::string name;
  std::optional<Tensor> weight;  // Nothing for an input.
};

struct Script {
  std::vector<Step> steps;
  int slot_count = 0;
  absl::flat_hash_map<Slot, Source> sources;
  absl::flat_hash_map<std::string, Slot> names;
};

}  // namespace predictd::flow
