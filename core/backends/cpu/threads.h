// The back end's threads: one OpenMP team for each calling thread, shared with oneDNN.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace predictd::cpu {

// Until it goes, the calling thread's team has `threads` threads. Kernels size their scratch memory
// by this number, so it must be the same for planning and for running.
class ThreadCountScope {
 public:
  explicit ThreadCountScope(int threads);
  ~ThreadCountScope();
  ThreadCountScope(const ThreadCountScope&) = delete;
  ThreadCountScope& operator=(const ThreadCountScope&) = delete;

 private:
  int outer_threads_;
};

int ThreadCount();

// Until it goes, the calling thread treats denormal numbers as zero, and so does its team in the
// functions below. Arithmetic on them is many times slower on some processors, and real checkpoints
// hold them.
class FlushDenormalsScope {
 public:
  FlushDenormalsScope();
  ~FlushDenormalsScope();
  FlushDenormalsScope(const FlushDenormalsScope&) = delete;
  FlushDenormalsScope& operator=(const FlushDenormalsScope&) = delete;

 private:
  uint64_t set_bits_;
};

// Calls `work` while the rest of the team stands by, so that each loop in it starts without waking
// anyone. No loop waits for a thread that has not begun on it. oneDNN would run on one thread here.
void WithTeamStandingBy(absl::FunctionRef<void()> work);

// Calls `work`, in which oneDNN starts the team itself.
void WithTeamLentToLibrary(absl::FunctionRef<void()> work);

// Calls `body` for each item in [0, count), with the number of the thread, below `ThreadCount()`.
// Each thread starts on its own stretch of the items, whose inputs it probably wrote, and then
// helps the others. Loops inside `body` stay on their thread. It must not throw. Items are left out
// once the run `IsInterrupted`, so nothing that they write may decide an address.
void ParallelEach(int64_t count, absl::FunctionRef<void(int64_t item, int thread)> body);

// Calls `body(begin, end)` on parts of [0, count). `cost` is about how many elements one item
// touches: too little work in all stays on the calling thread.
void ParallelFor(int64_t count, int64_t cost, absl::FunctionRef<void(int64_t, int64_t)> body);

}  // namespace predictd::cpu
