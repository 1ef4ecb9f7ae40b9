// Lets a run stop between its steps and within them, once nobody wants its results.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/base/mutex.h"
#include "core/base/status.h"

namespace predictd {
class Workspace;
}

namespace predictd::cpu {

// One run's view of its workspace's interrupt. Thread-safe.
class Interruption {
 public:
  // Until it goes, `IsInterrupted` on the calling thread asks `run`, which may be null.
  class Scope {
   public:
    explicit Scope(Interruption* run);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Interruption* outer_;
  };
  static Interruption* OfThisThread();

  // Borrows `workspace`.
  explicit Interruption(const Workspace& workspace);

  // Asks the workspace every few milliseconds, on one thread at a time. Once true, it stays so.
  bool IsDue() ABSL_LOCKS_EXCLUDED(mutex_);
  // With an error, the run's results are unfinished.
  absl::Status status() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  const Workspace& workspace_;
  std::atomic<int64_t> last_asked_;
  std::atomic<bool> is_due_ = false;
  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

// For a kernel whose time grows faster than its tensors do. If this is true it may return with its
// output unfinished, since no later step runs. It costs a few nanoseconds, and is false outside a
// run, so a constant is always finished.
bool IsInterrupted();

}  // namespace predictd::cpu
