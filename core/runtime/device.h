// What the runtime asks of a back end.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/precision.h"
#include "core/tensor/tensor.h"

namespace predictd {

class ConstantCache;
class PlanCache;
struct Graph;

// The memory in which plans run. It grows to fit the largest plan that it has run. One thread uses
// it at a time, with plans of the device that made it.
class Workspace {
 public:
  virtual ~Workspace() = default;
  virtual size_t bytes() const = 0;

  // A run asks `interrupt` before each iteration of a loop, and on the CPU every few milliseconds:
  // on any of its threads, one at a time. An error ends the run with that error. Null never does.
  void set_interrupt(std::function<absl::Status()> interrupt) { interrupt_ = std::move(interrupt); }
  absl::Status CheckInterrupt() const { return interrupt_ ? interrupt_() : absl::OkStatus(); }

  // The CPU tells `timer` how long each step took, and the origin of the step's node, from one
  // thread at a time. Other devices do not. Null costs nothing.
  using StepTimer = std::function<void(std::string_view origin, double seconds)>;
  void set_step_timer(StepTimer timer) { step_timer_ = std::move(timer); }
  const StepTimer& step_timer() const { return step_timer_; }

 private:
  std::function<absl::Status()> interrupt_;
  StepTimer step_timer_;
};

// What keeping an executable costs.
struct Footprint {
  size_t own_bytes = 0;
  // Of the constants that no other executable had made before it. Layers' weights do not count:
  // they have only a few forms, however many shapes there are.
  size_t new_constant_bytes = 0;
};

// A graph made ready for one device. Immutable: threads may run it at once, each in its own
// workspace.
class Executable {
 public:
  virtual ~Executable() = default;

  // `inputs` have the graph's types. Blocks. The outputs share no memory with the inputs or the
  // workspace.
  virtual absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                                  Workspace& workspace) const = 0;

  virtual Footprint footprint() const = 0;

  // Describes each node that the device hands back to the host to compute.
  virtual std::vector<std::string> host_nodes() const { return {}; }
};

struct CompileOptions {
  // Bounds one run's intermediate results and outputs together.
  size_t max_scratch_bytes = size_t{4} << 30;
  // Bounds the iterations of all of one run's loops together.
  int64_t max_loop_iterations = 1'000'000;
  // The CPU computes in float32 whatever this says.
  Precision precision = Precision::kFp32;
};

// A graph whose rows, along axis 0 of every input and output, are proven independent.
struct IndependentRows {
  const Graph& graph;
  int64_t rows;
  // The same for another number of rows, if it is proven there too.
  std::function<absl::StatusOr<Graph>(int64_t rows)> lower;
};

// What this process holds on a device that has memory of its own.
struct DeviceUsage {
  size_t constant_bytes = 0;  // Weights, and constants derived from shapes.
  size_t arena_bytes = 0;     // The workspaces.
  size_t limit_bytes = 0;     // On the sum of those two.
  size_t pinned_bytes = 0;    // Host memory through which tensors are copied.
  // The share of recent time in which any process ran kernels, if the driver tells.
  std::optional<double> utilisation;
};

// Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  // As `--device` spells it.
  virtual std::string name() const = 0;

  // Optimises `graph`, chooses its kernels and lays out its memory, on the calling thread alone.
  // It holds no control op. Constants are shared through `constants`. Going over a limit is
  // RESOURCE_EXHAUSTED.
  virtual absl::StatusOr<std::unique_ptr<const Executable>> Compile(
      Graph graph, ConstantCache& constants, const CompileOptions& options) const = 0;

  // As `Compile`, for a device that would rather run the batch a few rows at a time. Otherwise
  // null.
  virtual std::unique_ptr<const Executable> CompileInParts(
      const IndependentRows& /*batch*/, ConstantCache& /*constants*/,
      const CompileOptions& /*options*/) const {
    return nullptr;
  }

  virtual std::unique_ptr<Workspace> NewWorkspace() const = 0;

  // Fails for good once the device is lost, after which only a new process can use it. Cheap.
  virtual absl::Status health() const { return absl::OkStatus(); }

  // Nothing for the CPU.
  virtual std::optional<DeviceUsage> usage() const { return std::nullopt; }

  // The batch size, at least `rows`, that is best run in its place. A device on which spare rows
  // cost less than further plans rounds up to a few sizes.
  virtual int64_t PaddedRows(int64_t rows) const { return rows; }

  // The device against which this one's answers are checked, or null.
  virtual std::shared_ptr<const Device> reference() const { return nullptr; }

  // Tells the device of a cache whose cold plans it may evict when it runs out of memory.
  virtual void AddEvictable(const std::weak_ptr<PlanCache>& /*plans*/) const {}
};

}  // namespace predictd
