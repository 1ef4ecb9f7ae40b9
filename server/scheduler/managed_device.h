#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "core/base/mutex.h"
#include "core/runtime/predictor.h"
#include "server/scheduler/brief_plans.h"
#include "server/scheduler/scheduler.h"

namespace predictd::server {

// Whose thread a run is on. Callers have workspaces of their own, which therefore stay small.
enum class Runner : uint8_t { kWorker, kCaller };

// A device with the workspaces of its workers. All planning and running goes through here, so this
// is where a lost device is noticed. Thread-safe.
class ManagedDevice {
 public:
  // `on_lost` hears of each failure on a device that is lost.
  ManagedDevice(const DeviceWorkers& description, OnDeviceLost on_lost);

  const Device& device() const { return *device_; }
  bool is_gpu() const { return is_gpu_; }

  // Both block, and throw nothing.
  absl::StatusOr<Predictor> Plan(const std::shared_ptr<const Model>& model,
                                 const Signature& signature) const;
  // No other run has the same workspace meanwhile. See `Workspace::set_interrupt`.
  absl::StatusOr<std::vector<Tensor>> Run(const Predictor& predictor,
                                          std::span<const Tensor> inputs, Runner runner,
                                          const std::function<absl::Status()>& interrupt);

  // See `DeviceWorkers::brief_run`.
  bool IsBrief(const Predictor& predictor) const { return brief_plans_.Contains(predictor); }

  // Frees the workspaces larger than `bytes` that no run has used after `since`.
  void FreeWorkspaces(size_t bytes, Instant since) ABSL_LOCKS_EXCLUDED(mutex_);
  // As of the end of each one's last run.
  size_t workspace_bytes() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Slot {
    Runner runner;
    std::unique_ptr<Workspace> workspace;
    size_t bytes = 0;
    Instant last_used;
  };
  using Slots = std::list<Slot>;

  Slots::iterator TakeSlot(Runner runner) ABSL_LOCKS_EXCLUDED(mutex_);
  void ReturnSlot(Slots::iterator slot) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status BlameIfLost(const absl::Status& failure) const;

  const std::shared_ptr<const Device> device_;
  const bool is_gpu_;
  const OnDeviceLost on_lost_;
  BriefPlans brief_plans_;

  mutable Mutex mutex_;
  // The most recently used comes first, so light traffic keeps one workspace warm.
  Slots spare_ ABSL_GUARDED_BY(mutex_);
  // Each `workspace` here belongs to the thread that took it.
  Slots in_use_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace predictd::server
