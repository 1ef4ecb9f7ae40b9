// Runs step lists on tensors, in a workspace.
#pragma once

#include <memory>
#include <optional>

#include "core/backends/cpu/step_list.h"

namespace predictd::cpu {

std::unique_ptr<const Executable> MakeExecutable(StepList whole);

// A batch of independent rows, cut along axis 0. Each thread runs whole parts by itself, and then
// all of them run the rows that are left over.
struct BatchParts {
  int threads;
  int64_t rows;
  int64_t parts;
  int64_t part_rows;
  StepList part;  // For one thread.
  std::optional<StepList> rest;

  size_t arena_bytes() const;
};

std::unique_ptr<const Executable> MakeExecutable(BatchParts batch);

std::unique_ptr<Workspace> MakeWorkspace();

}  // namespace predictd::cpu
