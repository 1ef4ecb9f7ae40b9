#include "core/backends/cpu/executable.h"

#include <chrono>

#include "core/backends/cpu/constants.h"
#include "core/backends/cpu/kernel.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

using Region = Placement::Region;

// Estimates of what a plan keeps: a primitive's generated code, and a step's kernel object.
constexpr size_t kBytesPerPrimitive = size_t{48} << 10;
constexpr size_t kBytesPerStep = size_t{1} << 10;

class Arena final : public Workspace {
 public:
  size_t bytes() const override { return bytes_; }

  absl::StatusOr<std::byte*> Reserve(size_t bytes) {
    if (bytes > bytes_) {
      memory_ = nullptr;  // First, so that the two never exist together.
      bytes_ = 0;
      PD_ASSIGN_OR_RETURN(memory_, AllocateBytes(bytes));
      bytes_ = bytes;
    }
    return memory_.get();
  }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t bytes_ = 0;
};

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

// The memory of one run.
struct Frame {
  std::span<const Tensor> inputs;
  std::vector<Tensor> outputs;
  std::byte* arena = nullptr;

  std::byte* Writable(const Placement& placement) {
    if (placement.region == Region::kArena) return arena + placement.at;
    return outputs[placement.at].mutable_bytes().data();
  }

  const std::byte* Readable(const Operand& operand) {
    const Placement& placement = operand.placement;
    if (placement.region == Region::kConstant) return operand.constant;
    if (placement.region == Region::kInput) return inputs[placement.at].bytes().data();
    return Writable(placement);
  }
};

struct StepList final : Executable {
  int threads = 1;
  size_t arena_bytes = 0;
  std::vector<Step> steps;
  std::vector<Output> outputs;
  std::vector<std::shared_ptr<const Tensor>> constants;
  Footprint cost;

  Footprint footprint() const override { return cost; }

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          Workspace& workspace) const override {
    auto* arena = dynamic_cast<Arena*>(&workspace);
    if (arena == nullptr) return Invalid("the workspace belongs to another kind of device");
    Frame frame{inputs};
    PD_ASSIGN_OR_RETURN(frame.arena, arena->Reserve(arena_bytes));
    for (const Output& output : outputs) {
      PD_ASSIGN_OR_RETURN(frame.outputs.emplace_back(), Tensor::Allocate(output.type));
    }
    PD_RETURN_IF_ERROR(RunSteps(frame, workspace.step_timer()));
    // An output that is an input, a constant or another output has not been written yet.
    for (size_t index = 0; index < outputs.size(); ++index) {
      const std::span<std::byte> bytes = frame.outputs[index].mutable_bytes();
      const std::byte* source = frame.Readable(outputs[index].source);
      if (source != bytes.data()) std::copy_n(source, bytes.size(), bytes.data());
    }
    return std::move(frame.outputs);
  }

  absl::Status RunSteps(Frame& frame, const Workspace::StepTimer& timer) const {
    using Clock = std::chrono::steady_clock;
    const ThreadCountScope team(threads);
    const FlushDenormalsScope flush;
    absl::InlinedVector<const std::byte*, 8> addresses;
    for (const Step& step : steps) {
      addresses.clear();
      for (const Operand& input : step.inputs) addresses.push_back(frame.Readable(input));
      const Clock::time_point start = timer ? Clock::now() : Clock::time_point();
      const absl::Status status = step.kernel.run(
          {addresses, frame.Writable(step.result), frame.arena + step.scratch_offset});
      if (!status.ok()) return WithContext(status, step.description);
      if (timer) timer(step.origin, std::chrono::duration<double>(Clock::now() - start).count());
    }
    return absl::OkStatus();
  }
};

class Compiler {
 public:
  Compiler(const Graph& graph, ConstantCache& cache, size_t max_scratch_bytes)
      : graph_(graph),
        max_scratch_bytes_(max_scratch_bytes),
        constants_(graph, cache, max_scratch_bytes),
        kernels_(graph.size()) {}

  absl::Status Compile(StepList& list) {
    PD_RETURN_IF_ERROR(ChooseKernelsAndMemory());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!NeedsKernel(graph_[id])) continue;
      PD_ASSIGN_OR_RETURN(list.steps.emplace_back(), MakeStep(id));
    }
    for (const NodeId id : graph_.outputs) {
      PD_ASSIGN_OR_RETURN(const Operand source, Resolve(id, /*is_weights=*/false));
      list.outputs.push_back({graph_[id].type, source});
    }
    list.arena_bytes = memory_.arena_bytes;
    list.constants = constants_.TakeHeld();
    list.cost = {.own_bytes = primitives_.size() * kBytesPerPrimitive +
                              (list.steps.size() + 1) * kBytesPerStep,
                 .new_constant_bytes = constants_.new_bytes()};
    return absl::OkStatus();
  }

 private:
  absl::Status ChooseKernelsAndMemory() {
    std::vector<MemoryNeeds> needs(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!NeedsKernel(graph_[id])) continue;
      // Before the kernel is made, so that none ever sees an absurd size.
      PD_RETURN_IF_ERROR(CheckScratchLimit(graph_[id], max_scratch_bytes_));
      PD_ASSIGN_OR_RETURN(kernels_[id], MakeKernel({graph_, graph_[id], &constants_, primitives_}));
      needs[id] = kernels_[id].memory;
    }
    memory_ = PlanMemory(graph_, needs);
    return CheckScratchLimit(graph_, memory_, max_scratch_bytes_);
  }

  absl::StatusOr<Step> MakeStep(NodeId id) {
    const Node& node = graph_[id];
    Step step{.kernel = std::move(kernels_[id]),
              .result = memory_.results[id],
              .scratch_offset = memory_.scratch_offsets[id],
              .description = Describe(node),
              .origin = node.origin};
    step.inputs.resize(node.inputs.size());
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      if (index == step.kernel.packed_input) continue;
      PD_ASSIGN_OR_RETURN(step.inputs[index], Resolve(node.inputs[index], IsWeights(node, index)));
    }
    return step;
  }

  absl::StatusOr<Operand> Resolve(NodeId id, bool is_weights) {
    Operand operand{memory_.results[id]};
    if (operand.placement.region == Region::kConstant) {
      PD_ASSIGN_OR_RETURN(operand.constant, constants_.Get(id, is_weights));
    }
    return operand;
  }

  const Graph& graph_;
  size_t max_scratch_bytes_;
  PlanConstants constants_;
  SharedPrimitives primitives_;
  std::vector<Kernel> kernels_;  // By node.
  MemoryPlan memory_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<const Executable>> MakeExecutable(const Graph& graph, int threads,
                                                                 ConstantCache& constants,
                                                                 const CompileOptions& options) {
  const ThreadCountScope team(threads);
  auto list = std::make_unique<StepList>();
  list->threads = threads;
  PD_RETURN_IF_ERROR(Compiler(graph, constants, options.max_scratch_bytes).Compile(*list));
  return list;
}

std::unique_ptr<Workspace> MakeWorkspace() { return std::make_unique<Arena>(); }

}  // namespace predictd::cpu
