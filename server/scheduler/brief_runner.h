#pragma once

#include <atomic>
#include <deque>

#include "server/scheduler/alarm.h"
#include "server/scheduler/job.h"

namespace predictd::server {

// Runs a job on the thread that brings it, if that takes less time than handing it to a worker.
// Thread-safe.
class BriefRunner {
 public:
  // Borrows `managed`.
  explicit BriefRunner(std::deque<ManagedDevice>& managed);

  // Runs and finishes `job`; or leaves it alone, and returns false.
  bool TryRun(Job& job);

 private:
  // As a worker does, since such traffic wakes none.
  void TrimIfIdle();

  std::deque<ManagedDevice>& managed_;
  std::atomic<Instant> last_run_;
  std::atomic<bool> is_alarm_set_ = false;
  Alarm alarm_;
};

}  // namespace predictd::server
