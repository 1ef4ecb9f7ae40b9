// A call with one request and one reply.

#include <utility>

#include "core/base/guarded.h"
#include "protos/inference.pb.h"
#include "server/grpc/reactor.h"
#include "server/grpc/unread_call.h"
#include "server/introspection/introspector.h"

namespace predictd::server {
namespace {

// How long a read keeps others waiting for its turn.
constexpr std::chrono::seconds kTurn{1};
// For a call that is parsed on gRPC's own thread.
constexpr size_t kMaxCallBytes = size_t{1} << 20;

absl::Status TooLarge(size_t limit) {
  return absl::ResourceExhaustedError(Text("the request takes more than ", ByteSize(limit)));
}

class UnaryCall final : public Reactor, public UnreadReactor, public InferExchange {
 public:
  UnaryCall(CallHost& host, const Parts& parts, const Call& call)
      : Reactor(host, parts.context), UnreadReactor(parts), call_(call), reply_(parts.reply) {}

  void Start() {
    const absl::Status status = Admit();
    if (status.ok() && upload_) host_.gate.Enter(upload_);
    if (!status.ok() || !upload_) OnTurn(status);
    // Only now, so that no check of the time finds it half made.
    host_.Adopt(shared_from_this());
  }

  void CheckTime(CallClock::time_point now) override {
    const auto [phase, since] = progress();
    const bool is_late = now - since > host_.options.timeouts.transfer;
    if (phase == Phase::kWriting && (is_late || IsReplyInTheWay(since, now))) return Abort();
    if (phase == Phase::kWaiting && is_late) {
      return GiveUp(Overloaded("too many requests are being received (--transfer-timeout-secs)"));
    }
    if (phase == Phase::kReading && is_late) {
      return GiveUp(absl::DeadlineExceededError(
          "the request did not arrive in time (--transfer-timeout-secs)"));
    }
    if (phase == Phase::kReading && upload_ && now - since > kTurn) {
      if (const absl::Status status = host_.gate.StepAside(*upload_, kTurn); !status.ok())
        GiveUp(status);
    }
  }

  void OnReadDone(bool is_read) override {
    ByteBudget::Ticket ticket =
        LeaveGate(is_read ? std::optional(request_.Length()) : std::nullopt);
    if (!Advance(Phase::kReading, Phase::kServing)) return;
    if (!is_read) return End(Invalid("the call has no request"));
    if (call_.run != nullptr) return Answer();
    absl::StatusOr<Arrival> arrival = Receive(request_, std::move(ticket));
    if (!arrival.ok()) return Finish(arrival.status());
    if (call_.inspect != nullptr) return Inspect(*std::move(arrival));
    host_.service.Infer(self(), *std::move(arrival));
  }

  void OnCancel() override {
    CancelWork();
    if (Advance(Phase::kWaiting, Phase::kServing)) End(absl::CancelledError());
  }

  void OnDone() override {
    LeaveGate(std::nullopt);
    host_.gate.LookForRoom();
    LeaveHost();
  }

  absl::Status ReadRequest(inference::ModelInferRequest& message) override {
    return ParseRequest(request_, host_.service.options().max_request_bytes, message);
  }

  absl::Status WriteReply(inference::ModelInferResponse& reply, ByteBudget::Ticket room) override {
    KeepReplyRoom(std::move(room));
    return SerializeReply(reply, reply_);
  }

  void Finish(const absl::Status& status) override {
    request_.Clear();
    const MutexLock lock(mutex_);
    has_ended_ = true;
    progress_ = {Phase::kWriting, CallClock::now()};
    SendStatus(status.ok() ? grpc::Status::OK : ToGrpc(status));
  }

 private:
  enum class Phase : uint8_t { kWaiting, kReading, kServing, kWriting };
  struct Progress {
    Phase phase = Phase::kWaiting;
    CallClock::time_point since = CallClock::now();
  };

  void SendStatus(grpc::Status status) override { UnreadReactor::Finish(std::move(status)); }

  std::shared_ptr<UnaryCall> self() {
    return std::static_pointer_cast<UnaryCall>(shared_from_this());
  }

  Progress progress() {
    const MutexLock lock(mutex_);
    return progress_;
  }

  void KeepReplyRoom(ByteBudget::Ticket room) {
    const MutexLock lock(mutex_);
    reply_room_ = std::move(room);
  }

  bool IsReplyInTheWay(CallClock::time_point since, CallClock::time_point now) {
    const MutexLock lock(mutex_);
    return now - since > Timeouts::kReplyInTheWay && reply_room_.IsWantedSince(since);
  }

  // Of the threads that race to move the call on, this lets one win.
  bool Advance(Phase from, Phase to) {
    const MutexLock lock(mutex_);
    if (progress_.phase != from) return false;
    progress_ = {to, CallClock::now()};
    return true;
  }

  absl::Status Admit() {
    Admission& admission = host_.service.admission();
    PD_RETURN_IF_ERROR(admission.Authorize(Header("authorization"), call_.right));
    if (!call_.refusal.empty()) return Unsupported(call_.refusal);
    if (call_.inspect != nullptr && host_.options.introspector == nullptr) {
      return Unsupported(call_.name, " needs a server that was started with --allow-introspection");
    }
    // A probe waits for nothing, and is answered even while the server drains.
    if (call_.right == Right::kNone) return absl::OkStatus();
    PD_ASSIGN_OR_RETURN(in_flight_, admission.Admit());
    upload_ = UploadGate::NewUpload(context_.peer(), call_.has_tensors,
                                    [weak = std::weak_ptr(self())](const absl::Status& status) {
                                      if (const auto call = weak.lock()) call->OnTurn(status);
                                    });
    return absl::OkStatus();
  }

  void OnTurn(const absl::Status& status) {
    if (!status.ok()) {
      if (Advance(Phase::kWaiting, Phase::kServing)) End(status);
      return;
    }
    const MutexLock lock(mutex_);
    if (progress_.phase != Phase::kWaiting) return;
    progress_ = {Phase::kReading, CallClock::now()};
    StartRead(request_, shared_from_this());
  }

  ByteBudget::Ticket LeaveGate(std::optional<size_t> bytes) {
    return upload_ ? host_.gate.Leave(*upload_, bytes) : ByteBudget::Ticket();
  }

  // Does nothing if the request has arrived meanwhile.
  void GiveUp(const absl::Status& status) {
    if (Advance(Phase::kWaiting, Phase::kWriting) || Advance(Phase::kReading, Phase::kWriting)) {
      End(status);
    }
  }

  void Answer() {
    if (request_.Length() > kMaxCallBytes) return Finish(TooLarge(kMaxCallBytes));
    const std::unique_ptr<google::protobuf::Message> request(call_.request->New());
    const absl::Status status =
        Guarded([&] { return ParseRequest(request_, kMaxCallBytes, *request); });
    if (!status.ok()) return Finish(status);
    call_.run(host_.service, *request, [call = self()](const CallResult& reply) {
      call->Finish(reply.ok() ? SerializeReply(**reply, call->reply_) : reply.status());
    });
  }

  void Inspect(Arrival arrival) {
    using google::protobuf::Message;
    const size_t max_bytes =
        call_.has_tensors ? host_.service.options().max_request_bytes : kMaxCallBytes;
    if (arrival.bytes > max_bytes) return Finish(TooLarge(max_bytes));
    host_.options.introspector->Submit(
        call_, std::move(arrival),
        {.read_request =
             [this, max_bytes](Message& request) {
               return ParseRequest(request_, max_bytes, request);
             },
         .write_reply =
             [this](const Message& reply, ByteBudget::Ticket ticket) {
               KeepReplyRoom(std::move(ticket));
               return SerializeReply(reply, reply_);
             },
         .finish = [call = self()](const absl::Status& status) { call->Finish(status); }});
  }

  const Call& call_;
  Admission::InFlight in_flight_;
  std::shared_ptr<UploadGate::Upload> upload_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer& reply_;  // Gone once the call is done.
  ByteBudget::Ticket reply_room_ ABSL_GUARDED_BY(mutex_);
  Progress progress_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<grpc::internal::MethodHandler> NewUnaryHandler(CallHost& host, const Call& call) {
  return NewUnreadHandler([&host, &call](const UnreadReactor::Parts& parts) {
    const auto reactor = std::make_shared<UnaryCall>(host, parts, call);
    reactor->Start();
    return reactor.get();
  });
}

}  // namespace predictd::server
