#pragma once

#include <chrono>
#include <cstddef>
#include <utility>

#include "core/base/mutex.h"

namespace predictd::server {

// Bounds the memory of requests at one stage of their way. Small and large ones are counted apart,
// each up to the limit, so that a flood of large ones shuts no small one out. Thread-safe.
class ByteBudget {
 public:
  using Clock = std::chrono::steady_clock;

  // gRPC's client may send this much unasked.
  static constexpr size_t kSmallBytes = size_t{64} << 10;
  // A few clients that send at one moment are no overload. So on each port this many requests may
  // wait, unread, for room.
  static constexpr size_t kMaxWaiting = 32;
  static constexpr std::chrono::seconds kLongestWait{5};

  // One request's share, which goes back when the ticket does. It starts at nothing.
  class Ticket {
   public:
    Ticket() = default;
    explicit Ticket(ByteBudget& budget) : budget_(&budget) {}
    Ticket(Ticket&& other) noexcept
        : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
    Ticket& operator=(Ticket other) noexcept {
      std::swap(budget_, other.budget_);
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Ticket();

    // False, with nothing changed, if there is no room. A request alone always has room.
    [[nodiscard]] bool Resize(size_t bytes);
    // As `Resize`, for bytes that are in memory already. They may take twice the limit.
    void Overdraw(size_t bytes);

    // Whether others have lacked the kind of room that this holds, at `time` or later.
    bool IsWantedSince(Clock::time_point time) const;

   private:
    bool ResizeWithin(size_t limit, size_t bytes);

    ByteBudget* budget_ = nullptr;
    size_t bytes_ = 0;
  };

  // It must outlive its tickets, each of which is charged at least `least_bytes`.
  explicit ByteBudget(size_t limit, size_t least_bytes = kSmallBytes)
      : limit_(limit), least_bytes_(least_bytes) {}

 private:
  struct Account {
    size_t total = 0;
    Clock::time_point last_shortage = Clock::time_point::min();
  };

  bool Exchange(size_t held, size_t wanted, size_t limit) ABSL_LOCKS_EXCLUDED(mutex_);
  Account& AccountFor(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return bytes > kSmallBytes ? large_ : small_;
  }

  const size_t limit_;
  const size_t least_bytes_;
  Mutex mutex_;
  Account small_ ABSL_GUARDED_BY(mutex_);
  Account large_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace predictd::server
