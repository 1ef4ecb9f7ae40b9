#include "core/backends/gpu/executable.h"

#include <algorithm>
#include <cstring>
#include <list>

#include "core/backends/cpu/executable.h"
#include "core/backends/gpu/kernels/movement.h"
#include "core/backends/gpu/workspace.h"

namespace predictd::gpu {
namespace {

// The recordings of a program's stages, for one arena. Only the run that holds that arena uses it.
struct Replay {
  std::weak_ptr<std::byte> arena;
  int runs = 0;                                        // Those that succeeded, up to 2.
  std::vector<std::unique_ptr<Recording>> recordings;  // Null where a stage has none.
};

// One run.
class Runner {
 public:
  Runner(const GpuProgram& program, const GpuWorkspace::Lease& lease, Replay& replay)
      : program_(program),
        stream_(*lease.stream),
        buffer_(lease.arena.get()),
        pinned_(lease.pinned),
        replay_(replay) {}

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs) {
    for (const auto& [index, offset] : program_.input_offsets) {
      std::copy_n(inputs[index].bytes().data(), inputs[index].bytes().size(), pinned_ + offset);
    }
    std::memset(pinned_ + program_.fault_offset, 0, sizeof(IndexFault));
    // Even after an error, so that nothing is still using the memory. A lost GPU matters most.
    const absl::Status enqueued = Enqueue();
    PD_RETURN_IF_ERROR(program_.gpu->Note(stream_.Wait()));
    PD_RETURN_IF_ERROR(program_.gpu->Note(enqueued));
    replay_.runs = std::min(replay_.runs + 1, 2);
    PD_RETURN_IF_ERROR(CheckIndices());

    std::vector<Tensor> outputs;
    for (const Staged& output : program_.outputs) {
      PD_ASSIGN_OR_RETURN(outputs.emplace_back(), Tensor::Copy(output.type, BytesOf(output)));
    }
    return outputs;
  }

 private:
  absl::Status Enqueue() {
    PD_RETURN_IF_ERROR(stream_.Copy(buffer_, pinned_, program_.outputs_offset));
    for (size_t index = 0; index < program_.stages.size(); ++index) {
      const Stage& stage = program_.stages[index];
      PD_RETURN_IF_ERROR(EnqueueStage(stage, replay_.recordings[index]));
      if (stage.then) PD_RETURN_IF_ERROR(RunOnHost(*stage.then));
    }
    const size_t first = program_.fault_offset;
    return stream_.Copy(pinned_ + first, buffer_ + first, program_.outputs_end - first);
  }

  absl::Status EnqueueStage(const Stage& stage, std::unique_ptr<Recording>& recording) {
    if (replay_.runs == 1 && recording == nullptr && stage.end_step > stage.first_step) {
      // What cannot be captured, for want of memory or because a library will not be, still runs.
      auto captured = stream_.Capture([&] { return EnqueueSteps(stage); });
      if (absl::IsDataLoss(captured.status())) return captured.status();
      program_.gpu->NoteSlowPath(captured.status());
      if (captured.ok()) recording = *std::move(captured);
    }
    return recording != nullptr ? stream_.Replay(*recording) : EnqueueSteps(stage);
  }

  absl::Status EnqueueSteps(const Stage& stage) {
    absl::InlinedVector<const std::byte*, 8> inputs;
    for (size_t index = stage.first_step; index < stage.end_step; ++index) {
      const Step& step = program_.steps[index];
      inputs.clear();
      for (const Location& input : step.inputs) inputs.push_back(input.In(buffer_));
      const absl::Status status = step.task.enqueue(
          stream_, {.inputs = inputs,
                    .output = buffer_ + step.result_offset,
                    .scratch = buffer_ + step.scratch_offset,
                    .fault = reinterpret_cast<IndexFault*>(buffer_ + program_.fault_offset),
                    .step = static_cast<int32_t>(index + 1)});
      if (!status.ok()) return WithContext(status, step.description);
    }
    return absl::OkStatus();
  }

  absl::Status RunOnHost(const HostStep& step) {
    std::vector<Tensor> inputs;
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      const Staged& input = step.inputs[index];
      PD_ASSIGN_OR_RETURN(inputs.emplace_back(), Tensor::Borrow(input.type, BytesOf(input)));
      if (input.type.bytes() == 0) continue;
      PD_RETURN_IF_ERROR(stream_.Copy(pinned_ + input.offset, step.sources[index].In(buffer_),
                                      input.type.bytes()));
    }
    PD_RETURN_IF_ERROR(stream_.Wait());
    PD_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                        step.executable->Run(inputs, *cpu::MakeWorkspace()));
    std::byte* staged = pinned_ + step.staged_result_offset;
    std::copy_n(results[0].bytes().data(), results[0].bytes().size(), staged);
    return stream_.Copy(buffer_ + step.result_offset, staged, results[0].bytes().size());
  }

  absl::Status CheckIndices() const {
    IndexFault fault;
    std::memcpy(&fault, pinned_ + program_.fault_offset, sizeof(fault));
    if (fault.step == 0) return absl::OkStatus();
    return Invalid(program_.steps[fault.step - 1].description, ": index ", fault.index,
                   " is outside [", fault.lowest, ", ", fault.size, ")");
  }

  std::span<const std::byte> BytesOf(const Staged& tensor) const {
    return {pinned_ + tensor.offset, tensor.type.bytes()};
  }

  const GpuProgram& program_;
  Stream& stream_;
  std::byte* const buffer_;
  std::byte* const pinned_;
  Replay& replay_;
};

// It owns its recordings, so evicting a plan frees them, and none outlives the weights it reads.
class GpuExecutable final : public Executable {
 public:
  explicit GpuExecutable(GpuProgram program) : program_(std::move(program)) {}

  Footprint footprint() const override { return program_.footprint; }

  std::vector<std::string> host_nodes() const override {
    std::vector<std::string> nodes;
    for (const Stage& stage : program_.stages) {
      if (stage.then) nodes.push_back(stage.then->description);
    }
    return nodes;
  }

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          Workspace& workspace) const override {
    auto* own = dynamic_cast<GpuWorkspace*>(&workspace);
    if (own == nullptr || &own->gpu() != program_.gpu.get()) {
      return Invalid("the workspace belongs to another device than ", program_.gpu->name());
    }
    PD_RETURN_IF_ERROR(program_.gpu->health());
    PD_ASSIGN_OR_RETURN(const GpuWorkspace::Lease lease,
                        own->Reserve(program_.buffer_bytes, program_.pinned_bytes));
    return Runner(program_, lease, ReplayFor(lease.arena)).Run(inputs);
  }

 private:
  // Also drops the recordings that point into arenas which are gone.
  Replay& ReplayFor(const Allocation& arena) const ABSL_LOCKS_EXCLUDED(mutex_) {
    std::list<Replay> stale;  // Freed once the lock is released.
    const MutexLock lock(mutex_);
    for (auto next = replays_.begin(); next != replays_.end();) {
      const auto replay = next++;
      if (!replay->arena.owner_before(arena) && !arena.owner_before(replay->arena)) return *replay;
      if (replay->arena.expired()) stale.splice(stale.end(), replays_, replay);
    }
    Replay& fresh = replays_.emplace_back(Replay{arena});
    fresh.recordings.resize(program_.stages.size());
    return fresh;
  }

  const GpuProgram program_;
  mutable Mutex mutex_;
  mutable std::list<Replay> replays_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<const Executable> MakeExecutable(GpuProgram program) {
  return std::make_unique<GpuExecutable>(std::move(program));
}

}  // namespace predictd::gpu
