#include "server/scheduler/brief_runner.h"

#include <malloc.h>

#include <utility>
#include <vector>

#include "server/scheduler/batch.h"
#include "server/scheduler/parts.h"
#include "server/scheduler/workers.h"

namespace predictd::server {

BriefRunner::BriefRunner(std::deque<ManagedDevice>& managed)
    : managed_(managed), alarm_([this] { TrimIfIdle(); }) {}

bool BriefRunner::TryRun(Job& job) {
  if (job.target->batch.max_delay.count() > 0) return false;
  const size_t device = job.placements[0].device;
  const Fit* fit = job.FitOn(device);
  if (fit == nullptr || RunsInParts(job, device) || !managed_[device].IsBrief(fit->predictor)) {
    return false;
  }
  last_run_ = job.arrival;
  if (!is_alarm_set_.exchange(true)) alarm_.RingBy(job.arrival + kIdleBeforeTrim);

  std::vector<Job> alone;
  alone.push_back(std::move(job));
  RunBatch(std::move(alone),
           {.device = managed_[device], .device_index = device, .runner = Runner::kCaller});
  return true;
}

void BriefRunner::TrimIfIdle() {
  is_alarm_set_ = false;
  const Instant due = last_run_.load() + kIdleBeforeTrim;
  if (std::chrono::steady_clock::now() >= due) {
    malloc_trim(0);
  } else if (!is_alarm_set_.exchange(true)) {
    alarm_.RingBy(due);
  }
}

}  // namespace predictd::server
