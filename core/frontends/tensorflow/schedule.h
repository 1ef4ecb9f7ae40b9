// Puts a graph's nodes in order, and finds the conditions under which each of them runs.
//
// In TensorFlow a Switch makes one of its outputs dead, and a node that reads a dead value is
// skipped. So each node has a guard: the ways that the Switches before it must have gone.
// Neighbours with one guard form a run, which becomes an If. This asks nothing of how branches
// nest, which matters since graph optimisers share, hoist and prune their nodes.
#pragma once

#include <vector>

#include "core/frontends/tensorflow/frames.h"

namespace predictd::tensorflow {

// That `selector` sends a Switch's data to its output `way`.
struct Choice {
  Edge selector;
  int way = 0;
  int ways = 0;  // Of a _SwitchN. 0 for a Switch, whose selector is a bool.

  auto operator<=>(const Choice&) const = default;
};

// Numbers in `Schedule::choices`, ascending. A selector is alive if the choices before it hold.
using Guard = std::vector<int>;

// A vertex, or a whole frame within the one at hand.
struct Item {
  int number = 0;
  bool is_loop = false;
};

struct Run {
  Guard guard;
  std::vector<Item> items;
  std::vector<Edge> exports;  // What a guarded run makes and others read.
};

// Frame 0 has only a body. The guards leave out the loop's own condition.
struct FrameSchedule {
  std::vector<Run> condition;
  std::vector<Run> body;
};

struct Schedule {
  Frames frames;
  std::vector<FrameSchedule> runs;  // For each frame.
  std::vector<Choice> choices;
  // For each input of each Merge that is not a loop's state: when it is alive, given that the
  // Merge's own guard holds.
  absl::flat_hash_map<int, std::vector<Guard>> merges;
  // Whether each vertex is outside every loop and branch, and for a Switch never.
  std::vector<bool> is_unconditional;
};

absl::StatusOr<Schedule> MakeSchedule(const Wiring& wiring);

}  // namespace predictd::tensorflow
