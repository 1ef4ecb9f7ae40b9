#include "core/backends/cpu/team.h"

#include <sched.h>

#include <chrono>
#include <thread>

namespace predictd::cpu {
namespace {

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Waking a thread takes longer than most waits between layers, so this sleeps only through a long
// serial step. Meanwhile it offers its core to others, who may be what it is waiting for.
void WaitWhileEqual(const std::atomic<uint32_t>& word, uint32_t old) {
  using Clock = std::chrono::steady_clock;
  constexpr int kPausesPerYield = 256;
  constexpr std::chrono::microseconds kPatience{500};
  for (const Clock::time_point start = Clock::now(); Clock::now() - start < kPatience;) {
    for (int pauses = 0; pauses < kPausesPerYield; ++pauses) {
      if (word.load() != old) return;
      Pause();
    }
    std::this_thread::yield();
  }
  word.wait(old);
}

}  // namespace

Team::Team(int threads) : stretches_(threads) { stretches_[0].core = sched_getcpu(); }

void Team::Run(int64_t count, Body body) {
  body_ = &body;
  unfinished_.store(static_cast<uint32_t>(count), std::memory_order_relaxed);
  const auto threads = static_cast<int64_t>(stretches_.size());
  for (int64_t thread = 0; thread < threads; ++thread) {
    stretches_[thread].items.store({static_cast<uint32_t>(count * thread / threads),
                                    static_cast<uint32_t>(count * (thread + 1) / threads)},
                                   std::memory_order_release);
  }
  ++round_;
  round_.notify_all();
  Work(0);
  for (uint32_t left = 0; (left = unfinished_.load()) != 0;) WaitWhileEqual(unfinished_, left);
}

void Team::Dismiss() {
  is_dismissed_ = true;
  ++round_;
  round_.notify_all();
}

void Team::Help(int thread) {
  FindOwnCore(thread);
  for (uint32_t round = round_; !is_dismissed_; round = round_) {
    Work(thread);
    WaitWhileEqual(round_, round);
  }
}

// In a virtual machine Linux often wakes a thread on its waker's core although others are idle, and
// may leave it there for a whole run. So the thread moves itself, and is then free again.
void Team::FindOwnCore(int thread) {
  cpu_set_t taken;
  CPU_ZERO(&taken);
  for (const Stretch& stretch : stretches_) {
    if (const int core = stretch.core; core >= 0) CPU_SET(core, &taken);
  }
  cpu_set_t allowed;
  if (const int core = sched_getcpu(); core >= 0 && CPU_ISSET(core, &taken) &&
                                       sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    cpu_set_t others;
    CPU_AND(&taken, &taken, &allowed);
    CPU_XOR(&others, &taken, &allowed);
    if (CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof(others), &others) == 0) {
      sched_setaffinity(0, sizeof(allowed), &allowed);
    }
  }
  stretches_[thread].core = sched_getcpu();
}

void Team::Work(int thread) {
  uint32_t done = 0;
  for (size_t distance = 0; distance < stretches_.size(); ++distance) {
    std::atomic<Items>& items = stretches_[(thread + distance) % stretches_.size()].items;
    const bool is_own = distance == 0;
    for (Items seen = items.load(); seen.begin < seen.end; seen = items.load()) {
      const Items rest = is_own ? Items{seen.begin + 1, seen.end} : Items{seen.begin, seen.end - 1};
      if (!items.compare_exchange_weak(seen, rest)) continue;
      (*body_)(is_own ? seen.begin : rest.end, thread);
      ++done;
    }
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) unfinished_.notify_one();
}

}  // namespace predictd::cpu
