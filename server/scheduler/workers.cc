#include "server/scheduler/workers.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "server/scheduler/batch.h"
#include "server/scheduler/parts.h"

namespace predictd::server {
namespace {

// One large request must not hold its scratch memory for ever. A GPU's workspaces are costly to
// make again, so they stay until its memory is short.
constexpr size_t kMaxIdleWorkspaceBytes = size_t{128} << 20;

Instant Now() { return std::chrono::steady_clock::now(); }

}  // namespace

Workers::Workers(std::span<const DeviceWorkers> devices, std::deque<ManagedDevice>& managed,
                 std::function<void(Suggestion)> suggest)
    : devices_(devices),
      managed_(managed),
      suggest_(std::move(suggest)),
      queues_(devices),
      idle_(devices.size()),
      alarm_([this] { Sweep(); }) {
  for (size_t device = 0; device < devices.size(); ++device) {
    for (int i = 0; i < devices[device].workers; ++i) {
      Worker& worker = workers_.emplace_back();
      worker.device = device;
      idle_[device].push_back(&worker);
    }
  }
  for (Worker& worker : workers_) threads_.emplace_back([this, &worker] { Work(worker); });
}

void Workers::Stop() {
  {
    MutexLock lock(mutex_);
    queues_.StopDelaying();
    Dispatch();
    while (!queues_.empty()) lock.Wait(emptied_);
    is_going_ = true;
  }
  for (Worker& worker : workers_) worker.wake.notify_one();
  threads_.clear();
}

absl::Status Workers::CheckRoom(const ScheduledModel& target, size_t bytes) const {
  const MutexLock lock(mutex_);
  return queues_.CheckRoom(target, bytes);
}

void Workers::Submit(Job job) {
  absl::Status admitted;
  std::vector<Suggestion> suggestions;
  {
    const MutexLock lock(mutex_);
    suggestions = OtherDevicesFor(job);
    admitted = queues_.Push(job);
    if (admitted.ok()) Dispatch();
  }
  if (!admitted.ok()) return job.Finish(admitted);
  for (Suggestion& suggestion : suggestions) suggest_(std::move(suggestion));
}

void Workers::Offer(const Suggestion& planned, const Fit& fit) {
  const MutexLock lock(mutex_);
  queues_.Offer(planned.target.get(), planned.signature, planned.device, fit);
  Dispatch();
}

int Workers::BusyWorkers(size_t device) const {
  return devices_[device].workers - static_cast<int>(idle_[device].size());
}

// A shape spreads to further devices only when those that have it are in use, or it has parts to
// share out. So an ordinary shape that comes once is planned once.
std::vector<Suggestion> Workers::OtherDevicesFor(const Job& job) const {
  std::vector<Suggestion> suggestions;
  for (const Placement& placement : job.placements) {
    if (job.FitOn(placement.device) == nullptr) {
      suggestions.push_back({job.target, placement.device, job.signature});
    } else if (BusyWorkers(placement.device) == 0 && !RunsInParts(job, placement.device)) {
      return {};
    }
  }
  return suggestions;
}

void Workers::Dispatch() {
  const Instant now = Now();
  absl::InlinedVector<size_t, 16> free_devices;
  for (size_t device = 0; device < devices_.size(); ++device) {
    if (!idle_[device].empty()) free_devices.push_back(device);
  }
  Instant next_look = now + kSweepInterval;
  while (!free_devices.empty() && !queues_.empty()) {
    auto* const device = std::ranges::min_element(
        free_devices, {},
        [this](size_t index) ABSL_NO_THREAD_SAFETY_ANALYSIS { return BusyWorkers(index); });
    std::vector<Worker*>& idle = idle_[*device];
    Turn turn = queues_.BeginTurn(*device, now);
    next_look = std::min(next_look, turn.retry);
    const bool has_work = !turn.jobs.empty();
    if (has_work) {
      idle.back()->batch = std::move(turn.jobs);
      idle.back()->wake.notify_one();
      idle.pop_back();
    }
    if (!has_work || idle.empty()) free_devices.erase(device);
  }
  if (queues_.empty()) {
    emptied_.notify_all();
  } else {
    alarm_.RingBy(next_look);
  }
}

void Workers::Work(Worker& worker) {
  const BatchSite site{.device = managed_[worker.device],
                       .device_index = worker.device,
                       .on_missing_plan = [&](const Job& first, Signature joined) {
                         suggest_({first.target, worker.device, std::move(joined)});
                       }};
  while (true) {
    TrimIfIdle(worker);
    std::vector<Job> batch = AwaitBatch(worker);
    if (batch.empty()) return;

    const std::shared_ptr<const ScheduledModel> target = batch[0].target;
    const Instant start = Now();
    RunBatch(std::move(batch), site);

    const MutexLock lock(mutex_);
    queues_.EndTurn(target.get(), worker.device, Now() - start);
    idle_[worker.device].push_back(&worker);
    Dispatch();
  }
}

void Workers::TrimIfIdle(Worker& worker) {
  const Instant start = Now();
  bool is_server_idle = false;
  {
    MutexLock lock(mutex_);
    const uint64_t turns = queues_.turns();
    for (Duration left = kIdleBeforeTrim; left.count() > 0;
         left = start + kIdleBeforeTrim - Now()) {
      if (!worker.batch.empty() || is_going_) return;
      lock.WaitFor(worker.wake, left);
    }
    is_server_idle = queues_.turns() == turns;
  }
  ManagedDevice& device = managed_[worker.device];
  if (!device.is_gpu()) device.FreeWorkspaces(kMaxIdleWorkspaceBytes, start);
  if (is_server_idle) malloc_trim(0);
}

std::vector<Job> Workers::AwaitBatch(Worker& worker) {
  MutexLock lock(mutex_);
  while (worker.batch.empty() && !is_going_) lock.Wait(worker.wake);
  return std::exchange(worker.batch, {});
}

void Workers::Sweep() {
  const Instant now = Now();
  std::vector<DroppedJob> dropped;
  {
    const MutexLock lock(mutex_);
    dropped = queues_.Sweep(now);
    Dispatch();
  }
  for (auto& [job, why] : dropped) job.Drop(why, now);
}

}  // namespace predictd::server
