#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"

namespace predictd::cpu {

// Shares one loop after another between a leader, which is thread 0, and helpers that may join late
// or never. An OpenMP loop waits for every thread at its end, so on shared cores it stalls, and
// between layers its threads either sleep or spin on long after the run.
class Team {
 public:
  using Body = absl::FunctionRef<void(int64_t item, int thread)>;

  explicit Team(int threads);

  // For the leader. `Run` returns when every item is done, and `count` must fit 32 bits.
  void Run(int64_t count, Body body);
  void Dismiss();

  // For each other thread. Returns after `Dismiss`.
  void Help(int thread);

 private:
  static constexpr size_t kCacheLine = 64;

  struct Items {
    uint32_t begin = 0;
    uint32_t end = 0;
  };
  // Those of a thread's items that nobody has begun. It takes from the front, and others from the
  // back.
  struct alignas(kCacheLine) Stretch {
    std::atomic<Items> items;
    std::atomic<int> core = -1;  // Where the thread was when it joined.
  };

  void FindOwnCore(int thread);
  void Work(int thread);

  std::vector<Stretch> stretches_;
  // Stays as it is from before an item can be taken until all are done.
  alignas(kCacheLine) const Body* body_ = nullptr;
  std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> is_dismissed_ = false;
  alignas(kCacheLine) std::atomic<uint32_t> unfinished_ = 0;
};

}  // namespace predictd::cpu
