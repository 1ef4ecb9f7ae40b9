#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/scheduler/fitter.h"
#include "server/scheduler/request.h"

namespace predictd::server {

class Assembly;

// A request on its way through the scheduler. One thread or queue owns it at a time.
struct Job {
  std::shared_ptr<const ScheduledModel> target;
  Request request;
  Done done;
  std::span<const Placement> placements;
  bool is_warm_up = false;  // It runs alone, passes every limit, and is not counted.

  // Set by `Accept`, which also puts `request.inputs` in the signature's order.
  Signature signature;
  uint64_t level = 0;
  Instant arrival;
  Instant deadline = Instant::max();
  Instant timeout = Instant::max();
  bool is_overdue = false;  // Past a timeout that only delays it.

  // By device. Empty until it is planned for one.
  std::vector<std::optional<Fit>> fits;

  // Set once the first part of a very large request has left. It has taken over `done`.
  std::shared_ptr<Assembly> assembly;
  int64_t rows_taken = 0;
  // Set in each of its parts.
  std::shared_ptr<const Assembly> part_of;

  Timing timing;
  Instant lap_start;

  // Checks the request against the model, and starts its clock. `now` and `wall_now` are one
  // moment.
  absl::Status Accept(Instant now, std::chrono::system_clock::time_point wall_now);
  // Only the second, for a job that comes with its signature.
  void Start(Instant now, std::chrono::system_clock::time_point wall_now);

  int64_t rows() const { return RowsOf(signature); }
  size_t input_bytes() const;
  const QueuePolicy& policy() const;

  bool is_planned() const { return !fits.empty(); }
  // Null if it is not planned for that device.
  const Fit* FitOn(size_t device) const;
  void SetFit(size_t device, Fit fit);

  // Adds the time since the last lap to `phase`.
  void Lap(Duration Timing::* phase, Instant now);

  // OK, or why it should not run any more.
  absl::Status CheckWanted(Instant now) const;

  // Frees the inputs and calls `done`. Hold no lock.
  void Finish(absl::StatusOr<Outputs> result);
  // As `Finish`, for a job that was waiting until `now`.
  void Drop(const absl::Status& why, Instant now);
};

}  // namespace predictd::server
