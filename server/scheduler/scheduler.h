#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "server/scheduler/placement.h"
#include "server/scheduler/request.h"

namespace predictd::server {

using OnDeviceLost = std::function<void(const absl::Status& cause)>;

// Runs every model's requests on the workers of one or more devices. A free worker on any of a
// model's devices takes a request at once; those that queued meanwhile leave together where that is
// safe. Thread-safe.
class Scheduler {
 public:
  explicit Scheduler(std::vector<DeviceWorkers> devices);
  // With one device, which is not a GPU.
  Scheduler(std::shared_ptr<const Device> device, int workers);

  // Blocks until accepted requests are answered, so never run it from a `Done`.
  ~Scheduler();

  // `observer` is called once, when a device first fails for good, or now if one has. The requests
  // that the device had get UNAVAILABLE. It must not use the scheduler. Null removes it, and waits
  // for a call that has begun.
  void ObserveLostDevice(OnDeviceLost observer);

  std::span<const DeviceWorkers> devices() const;
  // The scratch memory that the workers of one of them hold.
  size_t workspace_bytes(size_t device) const;

  // For `ScheduledModel::placements`. See `PlaceGroups`.
  absl::StatusOr<PlacedModel> Place(std::span<const InstanceGroup> groups) const;
  // Where `target` runs. Never empty, and valid for as long as both live.
  std::span<const Placement> PlacementsOf(const ScheduledModel& target) const;

  // The error that `Submit` would give now to a request with `input_bytes`, whatever its shape and
  // priority, if the queue is full. Cheap, and reserves nothing. Pass 0 if the size is unknown.
  absl::Status CheckRoom(const ScheduledModel& target, size_t input_bytes = 0) const;

  // Never waits, for room, a plan or a worker. Calls `done` exactly once with no lock held: inline
  // if the queue is full, a name or dtype is wrong, or the run is known to be brief (see
  // `DeviceWorkers::brief_run`); and otherwise on one of the scheduler's threads.
  void Submit(std::shared_ptr<const ScheduledModel> target, Request request, Done done);

  // Plans and runs `inputs` on each of the model's devices, with the model's own outputs. On a
  // GPU the sizes that it pads batches to are warmed too, as far as memory allows.
  // It plans on the calling thread, blocks, and is not reported to `on_run`.
  absl::Status WarmUp(const std::shared_ptr<const ScheduledModel>& target,
                      const std::vector<NamedTensor>& inputs);

  // For runs that are no model's inference. They share one queue, which takes its turn on `device`
  // as a model's does, and each runs alone and whole. `signature` is normalised, and
  // `request.inputs` follow it. It plans on the calling thread, and blocks.
  absl::StatusOr<Outputs> RunAside(const std::shared_ptr<const Model>& model, size_t device,
                                   const Signature& signature, Request request);

 private:
  struct Parts;
  const std::unique_ptr<Parts> parts_;
};

}  // namespace predictd::server
