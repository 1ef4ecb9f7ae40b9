#include "core/backends/cpu/executable.h"

#include "core/backends/cpu/interruption.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

class Arena final : public Workspace {
 public:
  size_t bytes() const override { return bytes_; }

  static absl::StatusOr<std::byte*> Reserve(Workspace& workspace, size_t bytes) {
    auto* arena = dynamic_cast<Arena*>(&workspace);
    if (arena == nullptr) return Invalid("the workspace belongs to another kind of device");
    if (bytes > arena->bytes_) {
      arena->memory_ = nullptr;  // First, so that the two never exist together.
      arena->bytes_ = 0;
      PD_ASSIGN_OR_RETURN(arena->memory_, AllocateBytes(bytes));
      arena->bytes_ = bytes;
    }
    return arena->memory_.get();
  }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t bytes_ = 0;
};

// For the rows from `first` on, of tensors that have `rows`.
StepList::Frame FrameOf(std::span<const Tensor> inputs, std::span<Tensor> outputs, std::byte* arena,
                        int64_t first = 0, int64_t rows = 1) {
  const auto start = [&](auto bytes) { return bytes.data() + bytes.size() / rows * first; };
  StepList::Frame frame{.arena = arena};
  for (const Tensor& input : inputs) frame.inputs.push_back(start(input.bytes()));
  for (Tensor& output : outputs) frame.outputs.push_back(start(output.mutable_bytes()));
  return frame;
}

class WholeExecutable final : public Executable {
 public:
  explicit WholeExecutable(StepList list) : list_(std::move(list)) {}

  Footprint footprint() const override { return list_.footprint; }

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          Workspace& workspace) const override {
    PD_ASSIGN_OR_RETURN(std::byte * arena, Arena::Reserve(workspace, list_.arena_bytes()));
    std::vector<Tensor> outputs;
    for (const StepList::Output& output : list_.outputs) {
      PD_ASSIGN_OR_RETURN(outputs.emplace_back(), Tensor::Allocate(output.type));
    }
    Interruption interruption(workspace);
    const Interruption::Scope scope(&interruption);
    PD_RETURN_IF_ERROR(list_.Run(FrameOf(inputs, outputs, arena), workspace.step_timer()));
    return outputs;
  }

 private:
  StepList list_;
};

class PartsExecutable final : public Executable {
 public:
  explicit PartsExecutable(BatchParts batch) : batch_(std::move(batch)) {}

  Footprint footprint() const override {
    const Footprint rest = batch_.rest ? batch_.rest->footprint : Footprint();
    const Footprint& part = batch_.part.footprint;
    return {part.own_bytes + rest.own_bytes, part.new_constant_bytes + rest.new_constant_bytes};
  }

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          Workspace& workspace) const override {
    PD_ASSIGN_OR_RETURN(std::byte * arena, Arena::Reserve(workspace, batch_.arena_bytes()));
    std::vector<Tensor> outputs;
    for (const StepList::Output& output : batch_.part.outputs) {
      TensorType type = output.type;
      type.shape[0] = type.shape[0] / batch_.part_rows * batch_.rows;
      PD_ASSIGN_OR_RETURN(outputs.emplace_back(), Tensor::Allocate(type));
    }
    Interruption interruption(workspace);
    const Interruption::Scope scope(&interruption);
    PD_RETURN_IF_ERROR(RunParts(inputs, outputs, arena, workspace.step_timer()));
    PD_RETURN_IF_ERROR(interruption.status());  // Parts may have been left out.
    if (batch_.rest) {
      const int64_t done = batch_.parts * batch_.part_rows;
      PD_RETURN_IF_ERROR(batch_.rest->Run(FrameOf(inputs, outputs, arena, done, batch_.rows),
                                          workspace.step_timer()));
    }
    return outputs;
  }

 private:
  absl::Status RunParts(std::span<const Tensor> inputs, std::span<Tensor> outputs, std::byte* arena,
                        const Workspace::StepTimer& timer) const {
    // A timer is for one thread, so the first part's times stand for all that its thread runs.
    const Workspace::StepTimer untimed;
    Workspace::StepTimer scaled;
    if (timer) {
      scaled = [&](std::string_view origin, double seconds) {
        timer(origin, seconds * static_cast<double>(batch_.parts) / batch_.threads);
      };
    }
    std::vector<absl::Status> statuses(batch_.parts);
    const ThreadCountScope team(batch_.threads);
    ParallelEach(batch_.parts, [&](int64_t part, int thread) {
      statuses[part] =
          batch_.part.Run(FrameOf(inputs, outputs, arena + thread * batch_.part.arena_bytes(),
                                  part * batch_.part_rows, batch_.rows),
                          part == 0 ? scaled : untimed);
    });
    for (const absl::Status& status : statuses) PD_RETURN_IF_ERROR(status);
    return absl::OkStatus();
  }

  BatchParts batch_;
};

}  // namespace

size_t BatchParts::arena_bytes() const {
  return std::max(threads * part.arena_bytes(), rest ? rest->arena_bytes() : 0);
}

std::unique_ptr<const Executable> MakeExecutable(StepList whole) {
  return std::make_unique<WholeExecutable>(std::move(whole));
}

std::unique_ptr<const Executable> MakeExecutable(BatchParts batch) {
  return std::make_unique<PartsExecutable>(std::move(batch));
}

std::unique_ptr<Workspace> MakeWorkspace() { return std::make_unique<Arena>(); }

}  // namespace predictd::cpu
