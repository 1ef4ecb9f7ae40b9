#include "server/grpc/upload_gate.h"

#include <algorithm>
#include <utility>

namespace predictd::server {
namespace {

constexpr size_t kMaxRememberedConnections = 4096;
constexpr size_t kMaxPassedOver = 256;
// The first read on a connection is charged next to nothing. While requests as large as this are
// about, only a few such reads run at once.
constexpr size_t kHugeBytes = size_t{4} << 20;
constexpr int kUnknownAmongHuge = 2;
// What a read that has stepped aside is taken to hold, at the least.
constexpr size_t kSlowReadBytes = size_t{16} << 20;

}  // namespace

struct UploadGate::Upload {
  std::string connection;
  bool has_tensors = false;
  OnTurn on_turn;

  Clock::time_point arrival = Clock::now();
  ByteBudget::Ticket ticket;
  bool is_inside = false;
  Lane* lane = nullptr;                    // Where it waits, or has a turn.
  std::optional<Waiting::iterator> place;  // While it waits.

  // If there is room, it takes it.
  bool WaitsForRoom(size_t bytes) {
    return !ticket.Resize(bytes) && Clock::now() - arrival < ByteBudget::kLongestWait;
  }

  void LeaveLane() {
    if (place) {
      lane->waiting.erase(*place);
    } else if (lane != nullptr) {
      std::erase(lane->reading, this);
    }
    place.reset();
    lane = nullptr;
  }
};

std::shared_ptr<UploadGate::Upload> UploadGate::NewUpload(std::string connection, bool has_tensors,
                                                          OnTurn on_turn) {
  return std::make_shared<Upload>(Upload{std::move(connection), has_tensors, std::move(on_turn)});
}

void UploadGate::Enter(const std::shared_ptr<Upload>& upload) {
  Verdicts verdicts;
  {
    const MutexLock lock(mutex_);
    upload->ticket = admission_.NewTicket();
    upload->is_inside = true;
    is_flooded_ |= ++entered_ > ByteBudget::kMaxWaiting;
    if (absl::Status status = Charge(*upload, ByteBudget::kSmallBytes); status.ok()) {
      const bool is_small = ExpectedBytes(*upload).value_or(SIZE_MAX) <= ByteBudget::kSmallBytes;
      Queue(upload, is_small ? small_lane_ : other_lane_);
      GiveTurns(verdicts);
    } else {
      verdicts.emplace_back(std::move(upload->on_turn), std::move(status));
    }
  }
  Tell(verdicts);
}

void UploadGate::LookForRoom() {
  Verdicts verdicts;
  {
    const MutexLock lock(mutex_);
    GiveTurns(verdicts);
  }
  Tell(verdicts);
}

absl::Status UploadGate::StepAside(Upload& upload, std::chrono::nanoseconds patience) {
  Verdicts verdicts;
  {
    const MutexLock lock(mutex_);
    if (upload.lane == nullptr || upload.place || upload.lane->waiting.empty()) {
      return absl::OkStatus();
    }
    // Others are getting through, and it takes none of the few turns for new connections.
    if (ExpectedBytes(upload) && Clock::now() - upload.lane->last_read < patience) {
      return absl::OkStatus();
    }
    if (!upload.ticket.Resize(std::max(ExpectedBytes(upload).value_or(0), kSlowReadBytes))) {
      return admission_.Counted(
          Overloaded("the request is slow to arrive, and others wait (--max-receiving-bytes)"));
    }
    upload.LeaveLane();
    GiveTurns(verdicts);
  }
  Tell(verdicts);
  return absl::OkStatus();
}

ByteBudget::Ticket UploadGate::Leave(Upload& upload, std::optional<size_t> bytes) {
  Verdicts verdicts;
  ByteBudget::Ticket ticket;
  {
    const MutexLock lock(mutex_);
    if (!std::exchange(upload.is_inside, false)) return admission_.NewTicket();
    if (bytes && upload.lane != nullptr) upload.lane->last_read = Clock::now();
    upload.LeaveLane();
    ticket = std::move(upload.ticket);
    // Before others are charged, or they could take the room of a request that is here already.
    if (bytes) std::ignore = ticket.Resize(*bytes);
    if (bytes && !is_flooded_) ticket.Overdraw(*bytes);
    if (--entered_ == 0 || last_bytes_.size() >= kMaxRememberedConnections) {
      last_bytes_.clear();
      has_seen_huge_ = false;
      is_flooded_ = false;
    } else if (bytes && upload.has_tensors) {
      last_bytes_[upload.connection] = *bytes;
      has_seen_huge_ |= *bytes > kHugeBytes;
    }
    GiveTurns(verdicts);
  }
  Tell(verdicts);
  return ticket;
}

std::optional<size_t> UploadGate::ExpectedBytes(const Upload& upload) const {
  if (!upload.has_tensors) return 0;
  const auto found = last_bytes_.find(upload.connection);
  return found == last_bytes_.end() ? std::nullopt : std::optional(found->second);
}

absl::Status UploadGate::Charge(Upload& upload, size_t bytes) {
  if (upload.has_tensors) {
    PD_RETURN_IF_ERROR(admission_.CheckAnyQueue(ExpectedBytes(upload).value_or(0)));
  }
  return admission_.ReserveEstimate(upload.ticket, bytes);
}

void UploadGate::Queue(std::shared_ptr<Upload> upload, Lane& lane) {
  Upload& queued = *upload;
  queued.lane = &lane;
  queued.place = lane.waiting.insert(lane.waiting.end(), std::move(upload));
}

std::shared_ptr<UploadGate::Upload> UploadGate::NextIn(const Lane& lane) const {
  int unknown_reads = 0;
  for (const Upload* upload : lane.reading) unknown_reads += ExpectedBytes(*upload) ? 0 : 1;
  const bool has_room_for_unknown = !has_seen_huge_ || unknown_reads < kUnknownAmongHuge;
  size_t left = kMaxPassedOver;
  for (const std::shared_ptr<Upload>& upload : lane.waiting) {
    if (ExpectedBytes(*upload)) return upload;
    // One read tells of its whole connection, so the turns go to different ones where they can.
    if (has_room_for_unknown &&
        std::ranges::count(lane.reading, upload->connection, &Upload::connection) == 0) {
      return upload;
    }
    if (--left == 0) break;
  }
  return has_room_for_unknown ? lane.waiting.front() : nullptr;
}

void UploadGate::GiveTurns(Verdicts& verdicts) {
  for (Lane* lane : {&small_lane_, &other_lane_}) {
    Waiting without_room;
    while (lane->reading.size() < lane->turns && !lane->waiting.empty()) {
      const std::shared_ptr<Upload> next = NextIn(*lane);
      if (!next) break;
      // More may be known of its connection by now.
      const size_t expected = ExpectedBytes(*next).value_or(0);
      if (lane == &small_lane_ && expected > ByteBudget::kSmallBytes) {
        next->LeaveLane();
        Queue(next, other_lane_);
        continue;
      }
      if (next->place && !is_flooded_ && next->WaitsForRoom(expected)) {
        without_room.splice(without_room.end(), lane->waiting, *next->place);
        continue;
      }
      next->LeaveLane();
      absl::Status status = Charge(*next, expected);
      if (status.ok()) {
        next->lane = lane;
        lane->reading.push_back(next.get());
      }
      verdicts.emplace_back(std::move(next->on_turn), std::move(status));
    }
    lane->waiting.splice(lane->waiting.begin(), without_room);
  }
}

void UploadGate::Tell(const Verdicts& verdicts) {
  for (const auto& [on_turn, status] : verdicts) on_turn(status);
}

}  // namespace predictd::server
