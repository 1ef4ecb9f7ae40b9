#include "server/scheduler/managed_device.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "core/base/guarded.h"
#include "server/scheduler/refusal.h"

namespace predictd::server {
namespace {

// The engine knows its limit, but not the flag that sets it.
absl::Status NameScratchFlag(const absl::Status& error) {
  if (!absl::IsResourceExhausted(error) || absl::StrContains(error.message(), "out of memory")) {
    return error;
  }
  return absl::ResourceExhaustedError(Text(error.message(), " (see --max-scratch-bytes)"));
}

}  // namespace

ManagedDevice::ManagedDevice(const DeviceWorkers& description, OnDeviceLost on_lost)
    : device_(description.device),
      is_gpu_(description.gpu.has_value()),
      on_lost_(std::move(on_lost)),
      brief_plans_(description.brief_run) {}

absl::StatusOr<Predictor> ManagedDevice::Plan(const std::shared_ptr<const Model>& model,
                                              const Signature& signature) const {
  absl::StatusOr<Predictor> predictor =
      Guarded([&] { return Predictor::Create(model, device_, signature); });
  if (predictor.ok()) return predictor;
  return BlameIfLost(NameScratchFlag(predictor.status()));
}

absl::StatusOr<std::vector<Tensor>> ManagedDevice::Run(
    const Predictor& predictor, std::span<const Tensor> inputs, Runner runner,
    const std::function<absl::Status()>& interrupt) {
  const auto slot = TakeSlot(runner);
  const Instant start = std::chrono::steady_clock::now();
  absl::StatusOr<std::vector<Tensor>> results = Guarded([&] {
    if (!slot->workspace) slot->workspace = device_->NewWorkspace();
    slot->workspace->set_interrupt(interrupt);
    return predictor.Run(inputs, *slot->workspace);
  });
  // A run that fails may have stopped early.
  if (results.ok()) brief_plans_.RecordRun(predictor, std::chrono::steady_clock::now() - start);
  if (slot->workspace) slot->workspace->set_interrupt(nullptr);
  ReturnSlot(slot);
  if (results.ok()) return results;
  return BlameIfLost(predictor.is_staged() ? NameScratchFlag(results.status()) : results.status());
}

ManagedDevice::Slots::iterator ManagedDevice::TakeSlot(Runner runner) {
  const MutexLock lock(mutex_);
  auto slot = std::ranges::find(spare_, runner, &Slot::runner);
  if (slot == spare_.end()) slot = spare_.insert(slot, {runner});
  in_use_.splice(in_use_.begin(), spare_, slot);
  return in_use_.begin();
}

void ManagedDevice::ReturnSlot(Slots::iterator slot) {
  const size_t bytes = slot->workspace ? slot->workspace->bytes() : 0;
  const MutexLock lock(mutex_);
  slot->bytes = bytes;
  slot->last_used = std::chrono::steady_clock::now();
  spare_.splice(spare_.begin(), in_use_, slot);
}

void ManagedDevice::FreeWorkspaces(size_t bytes, Instant since) {
  Slots freed;  // Once the lock is released.
  const MutexLock lock(mutex_);
  for (auto next = spare_.begin(); next != spare_.end();) {
    const auto slot = next++;
    if (slot->bytes > bytes && slot->last_used <= since) freed.splice(freed.end(), spare_, slot);
  }
}

size_t ManagedDevice::workspace_bytes() const {
  const MutexLock lock(mutex_);
  size_t bytes = 0;
  for (const Slot& slot : spare_) bytes += slot.bytes;
  for (const Slot& slot : in_use_) bytes += slot.bytes;
  return bytes;
}

absl::Status ManagedDevice::BlameIfLost(const absl::Status& failure) const {
  const absl::Status health = device_->health();
  if (health.ok()) return failure;
  on_lost_(health);
  return Refuse(Refusal::kDeviceLost, absl::UnavailableError(health.message()));
}

}  // namespace predictd::server
