#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <string_view>

#include "core/base/mutex.h"
#include "server/protocol/byte_budget.h"
#include "server/protocol/options.h"
#include "server/repository/repository.h"
#include "server/security/tokens.h"

namespace predictd::server {

// Every reason to turn a request away before its body is read, and the room for replies. The
// refusals are counted in the metrics here. Thread-safe, and only `Drain` and the destructor block.
class Admission {
 public:
  // Keep it until the reply has been sent.
  using InFlight = std::shared_ptr<const void>;

  // Borrows `repository` and `metrics`.
  Admission(const Repository& repository, Metrics& metrics, const ServiceOptions& options,
            Tokens tokens);
  // Waits for every `InFlight`.
  ~Admission();

  absl::Status Authorize(std::string_view authorization, Right needed);

  // Fails once draining has begun.
  absl::StatusOr<InFlight> Admit() ABSL_LOCKS_EXCLUDED(mutex_);
  // Refuses further calls, and waits for those in flight. False if some outlast `limit`.
  bool Drain(std::chrono::nanoseconds limit) ABSL_LOCKS_EXCLUDED(mutex_);

  // For the bytes of one request on their way in.
  ByteBudget::Ticket NewTicket() { return ByteBudget::Ticket(receiving_); }
  // Checks `bytes` against the limits on one request and on all together.
  absl::Status Reserve(ByteBudget::Ticket& ticket, size_t bytes);
  // Only against the second, for a request whose size is a guess.
  absl::Status ReserveEstimate(ByteBudget::Ticket& ticket, size_t bytes);
  // For a request that has been slow to arrive since `time`: fails if others lacked its room.
  absl::Status CheckNotInTheWay(const ByteBudget::Ticket& ticket,
                                ByteBudget::Clock::time_point time);

  // For the bytes of one reply, from the end of its run until the client has taken it.
  ByteBudget::Ticket NewReplyTicket() { return ByteBudget::Ticket(sending_); }
  // This refusal is not counted here, since it belongs to the request's model.
  absl::Status ReserveReply(ByteBudget::Ticket& ticket, size_t bytes) const;

  absl::Status CheckCompressionAllowed();

  // Whether the model is served, and its queue would take inputs of that size now.
  absl::Status CheckQueue(std::string_view model, std::string_view version, size_t input_bytes);
  // For gRPC, which names the model only in the body: fails if every queue would refuse.
  absl::Status CheckAnyQueue(size_t input_bytes);
  // Tells of a queue that has refused. Until then `CheckAnyQueue` need not look.
  void NoteFullQueue() { may_all_be_full_ = true; }

  // Counts a refusal that a protocol makes for reasons of its own, and returns it.
  absl::Status Counted(absl::Status refusal);

 private:
  const Repository& repository_;
  Metrics& metrics_;
  const ServiceOptions options_;
  const Tokens tokens_;
  ByteBudget receiving_;
  ByteBudget sending_;
  std::atomic<bool> may_all_be_full_ = false;

  Mutex mutex_;
  std::condition_variable drained_;
  size_t in_flight_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_draining_ ABSL_GUARDED_BY(mutex_) = false;
};

// UNAVAILABLE, for a limit on the server as a whole.
absl::Status Overloaded(const std::string& message);

}  // namespace predictd::server
