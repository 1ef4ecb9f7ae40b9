#pragma once

#include <future>
#include <list>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/base/mutex.h"
#include "core/runtime/model.h"
#include "core/runtime/plan.h"

namespace predictd {

// A model's plans, bounded in count and bytes. A new plan is on trial until it is asked for again,
// and plans on trial are evicted first, so a stream of one-off shapes cannot push out those in real
// use. An evicted plan lives on for as long as anyone holds it. Thread-safe.
class PlanCache {
 public:
  using Result = absl::StatusOr<std::shared_ptr<const Plan>>;

  explicit PlanCache(const PlanCacheLimits& limits) : limits_(limits) {}

  // Null on a miss, which is not counted.
  std::shared_ptr<const Plan> Find(const Device& device, const Signature& signature)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Calls `build` with no lock held, once however many threads ask; the others wait for its result.
  // Errors are not kept.
  Result GetOrBuild(const Device& device, const Signature& signature,
                    absl::FunctionRef<Result()> build) ABSL_LOCKS_EXCLUDED(mutex_);

  // Evicts the least recently used plan for `device` that nothing else holds, and says whether
  // there was one. The model's last plan for the device stays, since it keeps the weights there.
  enum class Evict : uint8_t { kOnTrial, kProven };
  bool EvictColdest(const Device& device, Evict which) ABSL_LOCKS_EXCLUDED(mutex_);

  PlanCacheStats stats() const ABSL_LOCKS_EXCLUDED(mutex_);
  // As `Model::ListPlans`.
  std::vector<CachedPlan> List(size_t count) const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // Points into a plan, or at the arguments of the call that is building one.
  struct Key {
    const Device* device;
    const Signature* signature;

    bool operator==(const Key& other) const {
      return device == other.device && *signature == *other.signature;
    }
    template <typename H>
    friend H AbslHashValue(H state, const Key& key) {
      return H::combine(std::move(state), key.device, *key.signature);
    }
  };

  struct Entry {
    std::shared_ptr<const Plan> plan;
    size_t bytes = 0;
    bool is_proven = false;
  };
  using Entries = std::list<Entry>;

  struct Tier {
    Entries entries;  // The most recently used comes first.
    size_t bytes = 0;
  };

  std::shared_ptr<const Plan> Touch(const Key& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MoveToFront(Entries::iterator entry, bool is_proven) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns what it evicts, to be freed once the lock is released.
  Entries Insert(std::shared_ptr<const Plan> plan) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MoveOut(Tier& tier, Entries::iterator victim, Entries& evicted)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const PlanCacheLimits limits_;
  mutable Mutex mutex_;
  Tier on_trial_ ABSL_GUARDED_BY(mutex_);
  Tier proven_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Key, Entries::iterator> index_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Key, std::shared_future<Result>> building_ ABSL_GUARDED_BY(mutex_);
  PlanCacheStats counts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace predictd
