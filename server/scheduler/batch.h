#pragma once

#include <functional>
#include <vector>

#include "server/scheduler/job.h"

namespace predictd::server {

// Where a batch runs.
struct BatchSite {
  ManagedDevice& device;
  size_t device_index = 0;
  Runner runner = Runner::kWorker;
  // Hears of a joined shape that is not planned.
  std::function<void(const Job& first, Signature joined)> on_missing_plan;
};

// Runs and finishes the jobs of one turn, in as few runs as the cached plans allow: it never waits
// for a plan. A run that fails is repeated in halves, so that only the jobs that caused it fail.
void RunBatch(std::vector<Job> jobs, const BatchSite& site);

}  // namespace predictd::server
