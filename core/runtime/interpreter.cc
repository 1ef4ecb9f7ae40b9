#include "core/runtime/interpreter.h"

#include <algorithm>

#include "core/graph/graph.h"
#include "core/runtime/routine.h"
#include "core/tensor/views.h"

namespace predictd {
namespace {

using Tensors = std::vector<Tensor>;

bool Holds(const Tensor& condition) { return condition.bytes()[0] != std::byte{0}; }

// One run. A result may be a view of an argument.
class Interpreter {
 public:
  Interpreter(Workspace& workspace, int64_t max_iterations)
      : workspace_(workspace), iterations_(workspace, max_iterations) {}

  absl::StatusOr<Tensors> Run(const Routine& routine, std::span<const Tensor> inputs) {
    Tensors slots(routine.slot_count);
    std::ranges::transform(routine.inputs, slots.begin(), [&](int input) { return inputs[input]; });
    for (const Stage& stage : routine.stages) {
      const auto run = [&](const auto& work) {
        return RunStage(work, Pick(slots, stage.arguments));
      };
      PD_ASSIGN_OR_RETURN(const Tensors results, std::visit(run, stage.work));
      for (const auto& [result, slot] : stage.deliveries) slots[slot] = results[result];
      for (const int slot : stage.finished) slots[slot] = Tensor();
    }
    return Pick(slots, routine.outputs);
  }

 private:
  static Tensors Pick(const Tensors& slots, const std::vector<int>& chosen) {
    Tensors picked(chosen.size());
    std::ranges::transform(chosen, picked.begin(), [&](int slot) { return slots[slot]; });
    return picked;
  }

  absl::StatusOr<Tensors> RunStage(const PieceStage& piece, const Tensors& arguments) {
    return piece.executable->Run(arguments, workspace_);
  }

  absl::StatusOr<Tensors> RunStage(const IfStage& branches, const Tensors& arguments) {
    return Run(Holds(arguments[0]) ? *branches.then_branch : *branches.else_branch, arguments);
  }

  absl::StatusOr<Tensors> RunStage(const LoopStage& loop, const Tensors& arguments) {
    Tensors results(loop.body->outputs.size());
    for (const LoopStage::Stack& stack : loop.stacks) {
      PD_ASSIGN_OR_RETURN(results[stack.output], Zeros(stack.type));
    }
    Tensors current = arguments;
    for (int64_t iteration = 0; iteration < loop.max_iterations; ++iteration) {
      for (int i = loop.state_count; i < loop.state_count + loop.sequence_count; ++i) {
        current[i] = EntryOf(arguments[i], iteration);
      }
      const absl::StatusOr<bool> ran = Iterate(loop, iteration, current, results);
      if (!ran.ok()) {
        return WithContext(ran.status(), Text(loop.description, " in iteration ", iteration));
      }
      if (!*ran) break;
    }
    std::copy_n(current.begin(), loop.state_count, results.begin());
    return results;
  }

  // Moves the states in `current` on, and adds to the stacks in `results`. False, with nothing
  // done, if the condition does not hold.
  absl::StatusOr<bool> Iterate(const LoopStage& loop, int64_t iteration, Tensors& current,
                               Tensors& results) {
    if (loop.condition) {
      PD_ASSIGN_OR_RETURN(const Tensors condition, Run(*loop.condition, current));
      if (!Holds(condition[0])) return false;
    }
    PD_RETURN_IF_ERROR(iterations_.Count());
    PD_ASSIGN_OR_RETURN(const Tensors outputs, Run(*loop.body, current));
    std::copy_n(outputs.begin(), loop.state_count, current.begin());
    for (const LoopStage::Stack& stack : loop.stacks) {
      const std::span<const std::byte> entry = outputs[stack.output].bytes();
      std::copy_n(entry.data(), entry.size(),
                  results[stack.output].mutable_bytes().data() + iteration * entry.size());
    }
    return true;
  }

  Workspace& workspace_;
  IterationCounter iterations_;
};

class InterpretedExecutable final : public Executable {
 public:
  InterpretedExecutable(std::unique_ptr<const Routine> routine, int64_t max_iterations)
      : routine_(std::move(routine)), max_iterations_(max_iterations) {}

  absl::StatusOr<Tensors> Run(std::span<const Tensor> inputs, Workspace& workspace) const override {
    PD_ASSIGN_OR_RETURN(Tensors outputs,
                        Interpreter(workspace, max_iterations_).Run(*routine_, inputs));
    PD_RETURN_IF_ERROR(DetachFrom(inputs, outputs));
    return outputs;
  }

  Footprint footprint() const override { return routine_->footprint; }
  std::vector<std::string> host_nodes() const override { return routine_->host_nodes; }

 private:
  std::unique_ptr<const Routine> routine_;
  int64_t max_iterations_;
};

}  // namespace

absl::Status IterationCounter::Count() {
  if (++count_ <= limit_) return workspace_.CheckInterrupt();
  return Invalid("the run's loops have reached the limit of ", limit_,
                 " iterations (see --max-loop-iterations)");
}

absl::StatusOr<std::unique_ptr<const Executable>> CompileWithControl(
    const Device& device, Graph graph, ConstantCache& constants, const CompileOptions& options) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return IsControl(node.op); })) {
    return device.Compile(std::move(graph), constants, options);
  }
  PD_ASSIGN_OR_RETURN(auto routine, CompileRoutine(device, graph, constants, options));
  if (routine->peak_bytes > options.max_scratch_bytes) {
    return absl::ResourceExhaustedError(
        Text("the results of branches and loops need more than the limit of ",
             ByteSize(options.max_scratch_bytes)));
  }
  return std::make_unique<InterpretedExecutable>(std::move(routine), options.max_loop_iterations);
}

}  // namespace predictd
