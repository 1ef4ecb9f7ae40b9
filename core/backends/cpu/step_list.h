// An optimised graph as a list of kernel calls at fixed offsets.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/backends/cpu/kernel.h"
#include "core/runtime/device.h"

namespace predictd::cpu {

// Immutable once compiled.
struct StepList {
  // Each run uses `threads` threads.
  static absl::StatusOr<StepList> Compile(Graph graph, int threads, ConstantCache& constants,
                                          const CompileOptions& options);

  // The memory of one run.
  struct Frame {
    absl::InlinedVector<const std::byte*, 4> inputs;
    absl::InlinedVector<std::byte*, 4> outputs;
    std::byte* arena = nullptr;
  };
  absl::Status Run(const Frame& frame, const Workspace::StepTimer& timer) const;

  // A placement, with a constant's address looked up.
  struct Operand {
    Placement placement;
    const std::byte* constant = nullptr;
  };

  struct Step {
    Kernel kernel;
    absl::InlinedVector<Operand, 4> inputs;
    Placement result;
    size_t scratch_offset = 0;
    std::string description;
    std::string_view origin;
  };

  struct Output {
    TensorType type;
    Operand source;
  };

  int threads = 1;
  // The arena holds the results, and then each thread's own memory.
  size_t result_bytes = 0;
  size_t thread_bytes = 0;
  std::vector<Step> steps;
  std::vector<Output> outputs;
  std::vector<std::shared_ptr<const Tensor>> constants;
  Footprint footprint;

  size_t arena_bytes() const { return result_bytes + threads * thread_bytes; }
};

}  // namespace predictd::cpu
