// ModelStreamInfer.

#include <grpcpp/impl/codegen/server_callback_handlers.h>
#include <grpcpp/support/server_callback.h>

#include <deque>
#include <utility>

#include "core/base/guarded.h"
#include "protos/inference.pb.h"
#include "server/grpc/reactor.h"

namespace predictd::server {
namespace {

// With this many requests unanswered, a stream's next is not read until one has been.
constexpr size_t kMaxUnanswered = 256;

class StreamCall;

// One request of a stream, from its arrival until its reply has been sent.
class StreamedInfer final : public InferExchange {
 public:
  StreamedInfer(std::shared_ptr<StreamCall> stream, grpc::ByteBuffer& request, size_t max_bytes)
      : request_bytes(request.Length()), stream_(std::move(stream)), max_bytes_(max_bytes) {
    request_.Swap(&request);
  }

  const grpc::ByteBuffer& request() const { return request_; }

  absl::Status ReadRequest(inference::ModelInferRequest& message) override {
    PD_RETURN_IF_ERROR(ParseRequest(request_, max_bytes_, message));
    id_ = message.id();
    return absl::OkStatus();
  }

  absl::Status WriteReply(inference::ModelInferResponse& response,
                          ByteBudget::Ticket room) override {
    reply_room = std::move(room);
    inference::ModelStreamInferResponse message;
    message.mutable_infer_response()->Swap(&response);
    return Serialize(message);
  }

  void Finish(const absl::Status& result) override;

  // Parses the request all the same, since the client tells replies apart by their ids.
  void Refuse(const absl::Status& refusal) {
    inference::ModelInferRequest message;
    if (request_.Length() <= max_bytes_ &&
        Guarded([&] { return ParseRequest(request_, ByteBudget::kSmallBytes, message); }).ok()) {
      id_ = message.id();
    }
    Finish(refusal);
  }

  const size_t request_bytes;
  Admission::InFlight in_flight;
  // These three are set before the stream hears that it is answered.
  absl::Status status;
  grpc::ByteBuffer reply;
  ByteBudget::Ticket reply_room;
  bool is_answered = false;  // Under the stream's lock.

 private:
  absl::Status Serialize(inference::ModelStreamInferResponse& message) {
    auto& parameters = *message.mutable_infer_response()->mutable_parameters();
    parameters["triton_final_response"].set_bool_param(true);
    return SerializeReply(message, reply);
  }

  std::shared_ptr<StreamCall> stream_;  // Until it is answered.
  const size_t max_bytes_;
  grpc::ByteBuffer request_;
  std::string id_;
};

// Replies leave in the order in which their requests came.
class StreamCall final : public Reactor,
                         public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  StreamCall(CallHost& host, grpc::CallbackServerContext& context)
      : Reactor(host, context), errors_end_stream_(Header("triton_grpc_error") == "true") {}

  void Start() {
    if (const absl::Status status = Admit(); !status.ok()) End(status);
    Proceed();
    host_.Adopt(shared_from_this());
  }

  void CheckTime(CallClock::time_point now) override {
    bool is_stalled = false;
    {
      const MutexLock lock(mutex_);
      is_stalled =
          is_writing_ && (now - last_write_ > host_.options.timeouts.transfer ||
                          (now - last_write_ > Timeouts::kReplyInTheWay && HoldsWantedRoom()));
      if (!ending_ && unanswered_.empty() && now - last_write_ > host_.options.timeouts.idle) {
        ending_ = absl::UnavailableError("the stream was idle for too long (--idle-timeout-secs)");
      }
    }
    if (is_stalled) Abort();
    Proceed();
  }

  void OnReadDone(bool is_read) override {
    std::shared_ptr<StreamedInfer> infer;
    {
      const MutexLock lock(mutex_);
      is_reading_ = false;
      if (!is_read && !ending_) ending_ = absl::OkStatus();
      if (!ending_) {
        infer = std::make_shared<StreamedInfer>(
            std::static_pointer_cast<StreamCall>(shared_from_this()), request_,
            host_.service.options().max_request_bytes);
        unanswered_.push_back(infer);
        unanswered_bytes_ += infer->request_bytes;
      }
    }
    if (infer) {
      if (const absl::Status status = Submit(infer); !status.ok()) infer->Refuse(status);
    }
    Proceed();
  }

  void OnWriteDone(bool is_written) override {
    {
      const MutexLock lock(mutex_);
      is_writing_ = false;
      last_write_ = CallClock::now();
      unanswered_bytes_ -= unanswered_.front()->request_bytes;
      unanswered_.pop_front();
      if (!is_written) Abandon(absl::CancelledError());
    }
    Proceed();
  }

  void OnCancel() override { CancelWork(); }

  void OnDone() override {
    --host_.open_streams;
    CancelWork();  // For requests that were abandoned.
    LeaveHost();
  }

  void OnAnswered(StreamedInfer& infer) {
    {
      const MutexLock lock(mutex_);
      infer.is_answered = true;
    }
    Proceed();
  }

 private:
  void SendStatus(grpc::Status status) override { Finish(std::move(status)); }

  absl::Status Admit() {
    const int others = host_.open_streams++;
    Admission& admission = host_.service.admission();
    PD_RETURN_IF_ERROR(
        admission.Authorize(Header("authorization"), CallNamed("ModelStreamInfer").right));
    if (others < host_.options.limits.max_streams) return absl::OkStatus();
    return admission.Counted(Overloaded(Text("there are ", host_.options.limits.max_streams,
                                             " streams already (--max-grpc-streams)")));
  }

  absl::Status Submit(const std::shared_ptr<StreamedInfer>& infer) {
    Admission& admission = host_.service.admission();
    PD_ASSIGN_OR_RETURN(infer->in_flight, admission.Admit());
    ByteBudget::Ticket ticket = admission.NewTicket();
    ticket.Overdraw(infer->request_bytes);
    PD_ASSIGN_OR_RETURN(Arrival arrival, Receive(infer->request(), std::move(ticket)));
    host_.service.Infer(infer, std::move(arrival));
    return absl::OkStatus();
  }

  bool HoldsWantedRoom() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (const std::shared_ptr<StreamedInfer>& infer : unanswered_) {
      if (infer->is_answered && infer->reply_room.IsWantedSince(last_write_)) return true;
    }
    return false;
  }

  void Abandon(absl::Status status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ending_ = std::move(status);
    unanswered_.clear();
  }

  // Starts whichever of writing, reading and ending is due.
  void Proceed() ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    if (has_ended_) return;
    if (!is_writing_ && !unanswered_.empty() && unanswered_.front()->is_answered) {
      if (errors_end_stream_ && !unanswered_.front()->status.ok()) {
        Abandon(unanswered_.front()->status);
      } else {
        is_writing_ = true;
        last_write_ = CallClock::now();
        StartWrite(&unanswered_.front()->reply);
      }
    }
    if (ending_ && unanswered_.empty()) {
      has_ended_ = true;
      Finish(ToGrpc(*ending_));
    } else if (!ending_ && !is_reading_ && unanswered_.size() < kMaxUnanswered &&
               unanswered_bytes_ < host_.service.options().max_request_bytes) {
      is_reading_ = true;
      StartRead(&request_);
    }
  }

  const bool errors_end_stream_;
  grpc::ByteBuffer request_;
  std::deque<std::shared_ptr<StreamedInfer>> unanswered_ ABSL_GUARDED_BY(mutex_);
  size_t unanswered_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_reading_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_writing_ ABSL_GUARDED_BY(mutex_) = false;
  // When a write last began or ended, or else when the stream did.
  CallClock::time_point last_write_ ABSL_GUARDED_BY(mutex_) = CallClock::now();
  // Once set, nothing more is read, and this follows the last reply.
  std::optional<absl::Status> ending_ ABSL_GUARDED_BY(mutex_);
};

void StreamedInfer::Finish(const absl::Status& result) {
  request_.Clear();
  status = result;
  if (!status.ok()) {
    inference::ModelStreamInferResponse message;
    const std::string text = ToGrpc(status).error_message();
    message.set_error_message(text.empty() ? status.ToString() : text);
    message.mutable_infer_response()->set_id(id_);
    Serialize(message).IgnoreError();  // It is no larger than the request was.
  }
  std::exchange(stream_, nullptr)->OnAnswered(*this);
}

}  // namespace

std::unique_ptr<grpc::internal::MethodHandler> NewStreamHandler(CallHost& host) {
  using Handler = grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>;
  return std::make_unique<Handler>([&host](grpc::CallbackServerContext* context) {
    const auto reactor = std::make_shared<StreamCall>(host, *context);
    reactor->Start();
    return reactor.get();
  });
}

}  // namespace predictd::server
