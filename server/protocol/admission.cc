#include "server/protocol/admission.h"

#include <utility>

#include "server/scheduler/refusal.h"

namespace predictd::server {
namespace {

// About what a call keeps beside its reply.
constexpr size_t kLeastReplyBytes = size_t{4} << 10;

}  // namespace

absl::Status Overloaded(const std::string& message) {
  return Refuse(Refusal::kOverloaded, absl::UnavailableError(message));
}

Admission::Admission(const Repository& repository, Metrics& metrics, const ServiceOptions& options,
                     Tokens tokens)
    : repository_(repository),
      metrics_(metrics),
      options_(options),
      tokens_(std::move(tokens)),
      receiving_(options.max_receiving_bytes),
      sending_(options.max_sending_bytes, kLeastReplyBytes) {}

Admission::~Admission() {
  MutexLock lock(mutex_);
  while (in_flight_ > 0) lock.Wait(drained_);
}

absl::Status Admission::Counted(absl::Status refusal) {
  if (!refusal.ok()) metrics_.RecordUnroutedRequest(refusal);
  return refusal;
}

absl::Status Admission::Authorize(std::string_view authorization, Right needed) {
  return Counted(tokens_.Check(authorization, needed));
}

absl::StatusOr<Admission::InFlight> Admission::Admit() {
  bool is_admitted = false;
  {
    const MutexLock lock(mutex_);
    is_admitted = !is_draining_;
    if (is_admitted) ++in_flight_;
  }
  if (!is_admitted) {
    return Counted(
        Refuse(Refusal::kShuttingDown, absl::UnavailableError("the server is shutting down")));
  }
  return InFlight(this, [](Admission* admission) {
    const MutexLock lock(admission->mutex_);
    if (--admission->in_flight_ == 0) admission->drained_.notify_all();
  });
}

bool Admission::Drain(std::chrono::nanoseconds limit) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + limit;
  MutexLock lock(mutex_);
  is_draining_ = true;
  while (in_flight_ > 0 && Clock::now() < deadline) lock.WaitFor(drained_, deadline - Clock::now());
  return in_flight_ == 0;
}

absl::Status Admission::Reserve(ByteBudget::Ticket& ticket, size_t bytes) {
  if (bytes > options_.max_request_bytes) {
    return Counted(
        absl::ResourceExhaustedError(Text("the request takes ", bytes, " bytes, and the limit is ",
                                          options_.max_request_bytes, " (--max-request-bytes)")));
  }
  return ReserveEstimate(ticket, bytes);
}

absl::Status Admission::ReserveEstimate(ByteBudget::Ticket& ticket, size_t bytes) {
  if (ticket.Resize(bytes)) return absl::OkStatus();
  return Counted(
      Overloaded(Text("the requests being received would take more than ",
                      ByteSize(options_.max_receiving_bytes), " (--max-receiving-bytes)")));
}

absl::Status Admission::CheckNotInTheWay(const ByteBudget::Ticket& ticket,
                                         ByteBudget::Clock::time_point time) {
  if (!ticket.IsWantedSince(time)) return absl::OkStatus();
  return Counted(
      Overloaded("the request is slow to arrive, and others wait (--max-receiving-bytes)"));
}

absl::Status Admission::ReserveReply(ByteBudget::Ticket& ticket, size_t bytes) const {
  if (ticket.Resize(bytes)) return absl::OkStatus();
  return Overloaded(Text("the replies that clients have yet to take would need more than ",
                         ByteSize(options_.max_sending_bytes), " (--max-sending-bytes)"));
}

absl::Status Admission::CheckCompressionAllowed() {
  if (options_.allow_compression) return absl::OkStatus();
  return Counted(Unsupported("requests compressed by gzip or deflate need --allow-compression"));
}

absl::Status Admission::CheckQueue(std::string_view model, std::string_view version,
                                   size_t input_bytes) {
  const absl::StatusOr<Repository::Entry> found = repository_.Find(model, version);
  if (!found.ok()) return Counted(found.status());
  const ModelEntry& entry = **found;
  absl::Status status = entry.CheckServes(version);
  if (status.ok()) status = entry.served->CheckRoom(input_bytes);
  if (!status.ok()) entry.metrics->RecordRequest(status, {});
  return status;
}

absl::Status Admission::CheckAnyQueue(size_t input_bytes) {
  if (!may_all_be_full_) return absl::OkStatus();
  absl::Status refusal;
  std::vector<Repository::Entry> full;
  for (const Repository::Entry& entry : repository_.List()) {
    if (!entry->served) continue;
    refusal = entry->served->CheckRoom(input_bytes);
    if (refusal.ok()) {
      may_all_be_full_ = false;
      return refusal;
    }
    full.push_back(entry);
  }
  if (full.size() != 1) return Counted(refusal);
  full[0]->metrics->RecordRequest(refusal, {});
  return refusal;
}

}  // namespace predictd::server
