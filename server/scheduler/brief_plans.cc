#include "server/scheduler/brief_plans.h"

namespace predictd::server {
namespace {

constexpr size_t kMaxPlans = 4096;
// A few are only a thread that was preempted, or cold caches.
constexpr int kMaxSlowRuns = 8;

}  // namespace

bool BriefPlans::Entry::Matches(const Predictor& predictor) const {
  return model.lock() == predictor.model() && signature == predictor.signature();
}

void BriefPlans::RecordRun(const Predictor& predictor, Duration time) {
  // The proof fails for every plan whose data steers a loop, a branch or a size.
  if (!predictor.row_independence().ok()) return;
  const MutexLock lock(mutex_);
  const auto found = plans_.find(&predictor.signature());
  if (found != plans_.end() && found->second.Matches(predictor)) {
    int& slow_runs = found->second.slow_runs;
    slow_runs = time < limit_ ? 0 : slow_runs + 1;
    if (slow_runs == kMaxSlowRuns) plans_.erase(found);
  } else if (time < limit_) {
    if (plans_.size() >= kMaxPlans) plans_.clear();
    plans_[&predictor.signature()] = {predictor.model(), predictor.signature()};
  }
}

bool BriefPlans::Contains(const Predictor& predictor) const {
  const MutexLock lock(mutex_);
  const auto found = plans_.find(&predictor.signature());
  return found != plans_.end() && found->second.Matches(predictor);
}

}  // namespace predictd::server
