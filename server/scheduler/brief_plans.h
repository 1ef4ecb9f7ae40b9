#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "core/base/mutex.h"
#include "core/runtime/predictor.h"
#include "server/scheduler/scheduled_model.h"

namespace predictd::server {

// The plans that have lately run in less than a limit, and whose work does not depend on their
// data. It keeps no plan alive. Thread-safe.
class BriefPlans {
 public:
  explicit BriefPlans(Duration limit) : limit_(limit) {}

  void RecordRun(const Predictor& predictor, Duration time) ABSL_LOCKS_EXCLUDED(mutex_);
  bool Contains(const Predictor& predictor) const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Entry {
    // Another plan may since have taken the address.
    std::weak_ptr<const Model> model;
    Signature signature;
    int slow_runs = 0;  // In a row.

    bool Matches(const Predictor& predictor) const;
  };

  const Duration limit_;
  mutable Mutex mutex_;
  // By the address of the plan's own signature.
  absl::flat_hash_map<const Signature*, Entry> plans_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace predictd::server
