#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <span>
#include <thread>
#include <vector>

#include "core/base/mutex.h"
#include "server/scheduler/alarm.h"
#include "server/scheduler/planner.h"

namespace predictd::server {

// glibc keeps what a burst of requests has freed, which can be gigabytes, until it is told not to.
inline constexpr std::chrono::seconds kIdleBeforeTrim{2};

// The queues of planned jobs, and the threads that run them. Thread-safe.
class Workers {
 public:
  // Borrows `devices` and `managed`, which follows it. `suggest` hears, with no lock held, of plans
  // that would let more requests be joined, or go to another device.
  Workers(std::span<const DeviceWorkers> devices, std::deque<ManagedDevice>& managed,
          std::function<void(Suggestion)> suggest);
  ~Workers() { Stop(); }

  absl::Status CheckRoom(const ScheduledModel& target, size_t bytes) const
      ABSL_LOCKS_EXCLUDED(mutex_);

  // `job` is planned for at least one of its devices. It is finished at once if the queue is full.
  void Submit(Job job) ABSL_LOCKS_EXCLUDED(mutex_);

  // Lets the waiting jobs with the suggested shape go to its device too.
  void Offer(const Suggestion& planned, const Fit& fit) ABSL_LOCKS_EXCLUDED(mutex_);

  // Blocks until every submitted job has run. Submit no more after it.
  void Stop() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // `batch` is guarded by `mutex_`.
  struct Worker {
    size_t device = 0;
    std::vector<Job> batch;
    std::condition_variable wake;
  };

  int BusyWorkers(size_t device) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Hands out every turn that is due, each to the least busy device that can take it.
  void Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<Suggestion> OtherDevicesFor(const Job& job) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void Work(Worker& worker) ABSL_LOCKS_EXCLUDED(mutex_);
  // Frees memory if `worker` gets nothing to do for a while.
  void TrimIfIdle(Worker& worker) ABSL_LOCKS_EXCLUDED(mutex_);
  // Empty once the workers are going.
  std::vector<Job> AwaitBatch(Worker& worker) ABSL_LOCKS_EXCLUDED(mutex_);
  void Sweep() ABSL_LOCKS_EXCLUDED(mutex_);

  const std::span<const DeviceWorkers> devices_;
  std::deque<ManagedDevice>& managed_;
  const std::function<void(Suggestion)> suggest_;
  std::deque<Worker> workers_;

  mutable Mutex mutex_;
  std::condition_variable emptied_;
  FairQueues queues_ ABSL_GUARDED_BY(mutex_);
  // By device. The last to finish is the next to start, as its caches are warm.
  std::vector<std::vector<Worker*>> idle_ ABSL_GUARDED_BY(mutex_);
  bool is_going_ ABSL_GUARDED_BY(mutex_) = false;

  Alarm alarm_;
  std::vector<std::jthread> threads_;
};

}  // namespace predictd::server
