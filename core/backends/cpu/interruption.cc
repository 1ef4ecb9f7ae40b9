#include "core/backends/cpu/interruption.h"

#include <ctime>
#include <utility>

#include "core/runtime/device.h"

namespace predictd::cpu {
namespace {

thread_local Interruption* current = nullptr;

// Changes every few milliseconds, and is far cheaper to read than the exact time.
int64_t Tick() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_nsec;
}

}  // namespace

Interruption::Scope::Scope(Interruption* run) : outer_(std::exchange(current, run)) {}

Interruption::Scope::~Scope() { current = outer_; }

Interruption* Interruption::OfThisThread() { return current; }

Interruption::Interruption(const Workspace& workspace)
    : workspace_(workspace), last_asked_(Tick()) {}

bool Interruption::IsDue() {
  if (const int64_t now = Tick(); now != last_asked_ && now != last_asked_.exchange(now)) {
    const MutexLock lock(mutex_);
    if (status_.ok()) status_ = workspace_.CheckInterrupt();
    is_due_ = !status_.ok();
  }
  return is_due_;
}

absl::Status Interruption::status() const {
  if (!is_due_) return absl::OkStatus();
  const MutexLock lock(mutex_);
  return status_;
}

bool IsInterrupted() { return current != nullptr && current->IsDue(); }

}  // namespace predictd::cpu
