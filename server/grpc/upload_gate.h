#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/mutex.h"
#include "server/protocol/admission.h"

namespace predictd::server {

// Decides when each gRPC request is read. gRPC tells a message's size only once it has buffered all
// of it, and until it is asked to read one it lets the client send only 64 KiB. So a few requests
// are read at a time, which bounds what surprises can cost, and each is charged what the last one
// on its connection took, which lets a flood be refused unread. Thread-safe.
class UploadGate {
 public:
  // One request. Only the gate changes it.
  struct Upload;
  // Called once, with no lock held: OK to start reading, or else the refusal.
  using OnTurn = std::function<void(const absl::Status&)>;

  // Borrows `admission`.
  explicit UploadGate(Admission& admission) : admission_(admission) {}

  // Requests without tensors go with the small ones, and no queue can refuse them.
  static std::shared_ptr<Upload> NewUpload(std::string connection, bool has_tensors,
                                           OnTurn on_turn);

  void Enter(const std::shared_ptr<Upload>& upload) ABSL_LOCKS_EXCLUDED(mutex_);

  // For the requests that wait for room: the gate does not see it come free.
  void LookForRoom() ABSL_LOCKS_EXCLUDED(mutex_);
  // For a read that has taken longer than `patience`. If none beside it has ended in that time, it
  // gives its turn to the next, and is counted as a large request. Without room for that, the
  // caller must end it with the error.
  absl::Status StepAside(Upload& upload, std::chrono::nanoseconds patience)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Call it whatever became of the request; again does no harm. `bytes` is its size, if it was
  // read. Returns what it was charged.
  ByteBudget::Ticket Leave(Upload& upload, std::optional<size_t> bytes) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  using Clock = std::chrono::steady_clock;
  using Waiting = std::list<std::shared_ptr<Upload>>;
  struct Lane {
    size_t turns;
    std::vector<const Upload*> reading;
    Waiting waiting;
    Clock::time_point last_read;
  };
  using Verdicts = std::vector<std::pair<OnTurn, absl::Status>>;

  // Nothing for a connection that has not sent a request lately.
  std::optional<size_t> ExpectedBytes(const Upload& upload) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Charge(Upload& upload, size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Queue(std::shared_ptr<Upload> upload, Lane& lane) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null if none may be read yet.
  std::shared_ptr<Upload> NextIn(const Lane& lane) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void GiveTurns(Verdicts& verdicts) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Tell(const Verdicts& verdicts) ABSL_LOCKS_EXCLUDED(mutex_);

  Admission& admission_;
  Mutex mutex_;
  // Connections that send small requests have turns of their own, and never wait for large ones.
  Lane small_lane_ ABSL_GUARDED_BY(mutex_){.turns = 4};
  Lane other_lane_ ABSL_GUARDED_BY(mutex_){.turns = 8};
  size_t entered_ ABSL_GUARDED_BY(mutex_) = 0;
  // Set by a crowd, until the gate is empty. No request then waits for room, or overdraws it.
  bool is_flooded_ ABSL_GUARDED_BY(mutex_) = false;
  // Forgotten whenever the gate is empty, so that an old size refuses nothing.
  absl::flat_hash_map<std::string, size_t> last_bytes_ ABSL_GUARDED_BY(mutex_);
  bool has_seen_huge_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace predictd::server
