#include "core/runtime/plan_cache.h"

#include <algorithm>
#include <iterator>

#include "core/base/guarded.h"

namespace predictd {
namespace {

// Proven plans leave a quarter of each limit free, so that new ones get a fair trial.
size_t ProvenShare(size_t limit) { return limit - limit / 4; }

}  // namespace

std::shared_ptr<const Plan> PlanCache::Find(const Device& device, const Signature& signature) {
  const MutexLock lock(mutex_);
  return Touch({&device, &signature});
}

PlanCache::Result PlanCache::GetOrBuild(const Device& device, const Signature& signature,
                                        absl::FunctionRef<Result()> build) {
  const Key key{&device, &signature};
  std::promise<Result> promise;
  std::shared_future<Result> in_progress;
  {
    const MutexLock lock(mutex_);
    if (std::shared_ptr<const Plan> plan = Touch(key)) return plan;
    const auto [entry, is_first] = building_.try_emplace(key, promise.get_future());
    ++(is_first ? counts_.misses : counts_.hits);
    if (!is_first) in_progress = entry->second;
  }
  if (in_progress.valid()) return in_progress.get();

  Result result = Guarded(build);  // Others may be waiting, so there must be a result.
  Entries evicted;
  {
    const MutexLock lock(mutex_);
    building_.erase(key);
    if (result.ok()) evicted = Insert(*result);
  }
  promise.set_value(result);
  return result;
}

bool PlanCache::EvictColdest(const Device& device, Evict which) {
  Entries evicted;
  const MutexLock lock(mutex_);
  const auto is_there = [&](const auto& entry) { return entry.first.device == &device; };
  if (std::count_if(index_.begin(), index_.end(), is_there) < 2) return false;
  Tier& tier = which == Evict::kOnTrial ? on_trial_ : proven_;
  const auto coldest =
      std::find_if(tier.entries.rbegin(), tier.entries.rend(), [&](const Entry& entry) {
        return entry.plan->device.get() == &device && entry.plan.use_count() == 1;
      });
  if (coldest == tier.entries.rend()) return false;
  MoveOut(tier, std::prev(coldest.base()), evicted);
  return true;
}

PlanCacheStats PlanCache::stats() const {
  const MutexLock lock(mutex_);
  PlanCacheStats stats = counts_;
  stats.plans = index_.size();
  stats.bytes = on_trial_.bytes + proven_.bytes;
  return stats;
}

std::vector<CachedPlan> PlanCache::List(size_t count) const {
  std::vector<CachedPlan> plans;
  const MutexLock lock(mutex_);
  for (const Tier* tier : {&proven_, &on_trial_}) {
    for (const Entry& entry : tier->entries) {
      if (plans.size() == count) return plans;
      plans.push_back({entry.plan->device->name(), entry.plan->signature.inputs, entry.bytes});
    }
  }
  return plans;
}

std::shared_ptr<const Plan> PlanCache::Touch(const Key& key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  ++counts_.hits;
  MoveToFront(found->second, /*is_proven=*/true);
  while (proven_.entries.size() > 1 && (proven_.entries.size() > ProvenShare(limits_.max_plans) ||
                                        proven_.bytes > ProvenShare(limits_.max_bytes))) {
    MoveToFront(std::prev(proven_.entries.end()), /*is_proven=*/false);
  }
  return found->second->plan;
}

void PlanCache::MoveToFront(Entries::iterator entry, bool is_proven) {
  Tier& from = entry->is_proven ? proven_ : on_trial_;
  Tier& to = is_proven ? proven_ : on_trial_;
  from.bytes -= entry->bytes;
  to.bytes += entry->bytes;
  to.entries.splice(to.entries.begin(), from.entries, entry);
  entry->is_proven = is_proven;
}

PlanCache::Entries PlanCache::Insert(std::shared_ptr<const Plan> plan) {
  const Key key{plan->device.get(), &plan->signature};
  // The constants that a model's first plan makes are mostly shared, so no eviction would free
  // them.
  const Footprint footprint = plan->executable->footprint();
  const size_t bytes = footprint.own_bytes + (index_.empty() ? 0 : footprint.new_constant_bytes);
  on_trial_.entries.push_front({std::move(plan), bytes});
  on_trial_.bytes += bytes;
  index_.emplace(key, on_trial_.entries.begin());

  // The newest plan always stays: it is about to be used, and it keeps the shared weights alive.
  Entries evicted;
  while (index_.size() > 1 && (index_.size() > limits_.max_plans ||
                               on_trial_.bytes + proven_.bytes > limits_.max_bytes)) {
    Tier& tier = on_trial_.entries.size() > 1 ? on_trial_ : proven_;
    MoveOut(tier, std::prev(tier.entries.end()), evicted);
  }
  return evicted;
}

void PlanCache::MoveOut(Tier& tier, Entries::iterator victim, Entries& evicted) {
  index_.erase(Key{victim->plan->device.get(), &victim->plan->signature});
  tier.bytes -= victim->bytes;
  evicted.splice(evicted.end(), tier.entries, victim);
  ++counts_.evictions;
}

}  // namespace predictd
