// A model's requests in the last few minutes, for the status page.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

namespace predictd::server {

// A ring of fixed size that only requests write to, so no timer runs. Not thread-safe.
class RecentTraffic {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::seconds kPeriod{5};
  static constexpr int kPeriods = 60;

  struct Period {
    uint64_t successes = 0;
    uint64_t failures = 0;
    // Of the successes.
    std::chrono::nanoseconds total_latency{0};
    std::chrono::nanoseconds longest_latency{0};
  };

  void Record(Clock::time_point now, bool is_success, std::chrono::nanoseconds latency) {
    const int64_t number = NumberAt(now);
    Slot& slot = slots_[number % kPeriods];
    if (slot.number != number) slot = {.number = number};
    Period& period = slot.period;
    ++(is_success ? period.successes : period.failures);
    if (!is_success) return;
    period.total_latency += latency;
    if (latency > period.longest_latency) period.longest_latency = latency;
  }

  // `kPeriods` of them, oldest first. The last holds `now`.
  std::vector<Period> Read(Clock::time_point now) const {
    std::vector<Period> periods(kPeriods);
    for (const Slot& slot : slots_) {
      const int64_t age = NumberAt(now) - slot.number;
      if (slot.number >= 0 && age >= 0 && age < kPeriods) periods[kPeriods - 1 - age] = slot.period;
    }
    return periods;
  }

 private:
  struct Slot {
    int64_t number = -1;
    Period period;
  };

  static int64_t NumberAt(Clock::time_point time) { return time.time_since_epoch() / kPeriod; }

  std::array<Slot, kPeriods> slots_;
};

}  // namespace predictd::server
