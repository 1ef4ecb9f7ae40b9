#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "core/base/mutex.h"
#include "core/runtime/predictor.h"
#include "server/scheduler/scheduler.h"

namespace predictd::server {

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
                                          std::span<const Tensor> inputs,
                                          const std::function<absl::Status()>& interrupt);

  // Frees the workspaces larger than `bytes` that no run has used after `since`.
  void FreeWorkspaces(size_t bytes, Instant since) ABSL_LOCKS_EXCLUDED(mutex_);
  // As of the end of each one's last run.
  size_t workspace_bytes() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Slot {
    std::unique_ptr<Workspace> workspace;
    size_t bytes = 0;
    Instant last_used;
  };
  using Slots = std::list<Slot>;

  Slots::iterator TakeSlot() ABSL_LOCKS_EXCLUDED(mutex_);
  void ReturnSlot(Slots::iterator slot) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status BlameIfLost(const absl::Status& failure) const;

  const std::shared_ptr<const Device> device_;
  const bool is_gpu_;
  const OnDeviceLost on_lost_;

  mutable Mutex mutex_;
  // The most recently used comes first, so light traffic keeps one workspace warm.
  Slots spare_ ABSL_GUARDED_BY(mutex_);
  // Each `workspace` here belongs to the thread that took it.
  Slots in_use_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace predictd::server
