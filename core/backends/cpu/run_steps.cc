#include <algorithm>
#include <chrono>

#include "core/backends/cpu/fences.h"
#include "core/backends/cpu/interruption.h"
#include "core/backends/cpu/step_list.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

using Region = Placement::Region;

std::byte* Writable(const StepList::Frame& frame, const Placement& placement) {
  return placement.region == Region::kArena ? frame.arena + placement.at
                                            : frame.outputs[placement.at];
}

const std::byte* Readable(const StepList::Frame& frame, const StepList::Operand& operand) {
  const Placement& placement = operand.placement;
  if (placement.region == Region::kConstant) return operand.constant;
  if (placement.region == Region::kInput) return frame.inputs[placement.at];
  return Writable(frame, placement);
}

absl::Status RunStep(const StepList& list, const StepList::Step& step, const StepList::Frame& frame,
                     const Workspace::StepTimer& timer) {
  using Clock = std::chrono::steady_clock;
  absl::InlinedVector<const std::byte*, 8> addresses;
  for (const StepList::Operand& input : step.inputs) addresses.push_back(Readable(frame, input));
  const Clock::time_point start = timer ? Clock::now() : Clock::time_point();
  const absl::Status status = step.kernel.run({.inputs = addresses,
                                               .output = Writable(frame, step.result),
                                               .scratch = frame.arena + step.scratch_offset,
                                               .thread_memory = frame.arena + list.result_bytes,
                                               .thread_step = list.thread_bytes});
  if (!status.ok()) return WithContext(status, step.description);
  if (IsInterrupted()) return Interruption::OfThisThread()->status();
  if (timer) timer(step.origin, std::chrono::duration<double>(Clock::now() - start).count());
  return absl::OkStatus();
}

absl::Status RunSteps(const StepList& list, const StepList::Frame& frame,
                      const Workspace::StepTimer& timer) {
  const ThreadCountScope team(list.threads);
  const FlushDenormalsScope flush;
  const ClosedArena closed(frame.arena, list.arena_bytes());
  const auto end = list.steps.end();
  for (auto step = list.steps.begin(); step != end;) {
    const bool calls_library = step->kernel.calls_library;
    absl::Status status;
    (calls_library ? WithTeamLentToLibrary : WithTeamStandingBy)([&] {
      while (status.ok() && step != end && step->kernel.calls_library == calls_library) {
        status = RunStep(list, *step++, frame, timer);
      }
    });
    PD_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StepList::Run(const Frame& frame, const Workspace::StepTimer& timer) const {
  PD_RETURN_IF_ERROR(RunSteps(*this, frame, timer));
  // An output that is an input, a constant or another output has not been written yet.
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::byte* source = Readable(frame, outputs[index].source);
    if (source != frame.outputs[index]) {
      std::copy_n(source, outputs[index].type.bytes(), frame.outputs[index]);
    }
  }
  return absl::OkStatus();
}

}  // namespace predictd::cpu
