// To AddressSanitizer an arena is one allocation, within which a kernel could stray unseen. So in
// such a build the arena is closed during a run, and each step opens only what is its own. In other
// builds all of this does nothing.
#pragma once

#include <cstddef>

#include "core/backends/cpu/step_list.h"

namespace predictd::cpu {

// Makes `step`, which computes `node` of `graph`, open its memory while it runs.
void FenceIn(const Graph& graph, const Node& node, int threads, StepList::Step& step);

// The arena is closed until this goes.
class ClosedArena {
 public:
  ClosedArena(const std::byte* arena, size_t bytes);
  ~ClosedArena();
  ClosedArena(const ClosedArena&) = delete;
  ClosedArena& operator=(const ClosedArena&) = delete;

 private:
  const std::byte* arena_;
  size_t bytes_;
};

}  // namespace predictd::cpu
