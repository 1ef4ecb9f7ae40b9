#include "server/grpc/reactor.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <utility>
#include <vector>

#include "server/grpc/field_count.h"
#include "server/protocol/inflate.h"

namespace predictd::server {
namespace {

using google::protobuf::Message;

// Stock clients drop a status whose metadata passes 8 KiB, and escaping can triple a message.
constexpr size_t kMaxMessageBytes = 2000;

std::string FirstBytes(const grpc::ByteBuffer& bytes, size_t most) {
  std::string first;
  first.reserve(std::min(most, bytes.Length()));
  // It only reads the buffer.
  grpc::ProtoBufferReader reader(const_cast<grpc::ByteBuffer*>(&bytes));
  const void* data = nullptr;
  for (int size = 0; first.size() < most && reader.Next(&data, &size);) {
    first.append(static_cast<const char*>(data), std::min<size_t>(size, most - first.size()));
  }
  return first;
}

// gRPC is told to inflate nothing, since it sets no bound; and then it does not say what came
// compressed.
bool IsCompressed(const grpc::ByteBuffer& bytes) { return LooksCompressed(FirstBytes(bytes, 2)); }

}  // namespace

void CallHost::Adopt(std::shared_ptr<Reactor> call) {
  const MutexLock lock(mutex_);
  calls_.insert(std::move(call));
}

void CallHost::Release(const std::shared_ptr<Reactor>& call) {
  const MutexLock lock(mutex_);
  calls_.erase(call);
}

void CallHost::CheckTimes() {
  std::vector<std::shared_ptr<Reactor>> calls;
  {
    const MutexLock lock(mutex_);
    calls.assign(calls_.begin(), calls_.end());
  }
  const CallClock::time_point now = CallClock::now();
  for (const std::shared_ptr<Reactor>& call : calls) call->CheckTime(now);
  gate.LookForRoom();
}

void Reactor::LeaveHost() {
  {
    const MutexLock lock(mutex_);
    is_done_ = true;
  }
  host_.Release(shared_from_this());
}

std::string_view Reactor::Header(const char* name) const {
  const auto found = context_.client_metadata().find(name);
  if (found == context_.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

absl::StatusOr<Arrival> Reactor::Receive(const grpc::ByteBuffer& request,
                                         ByteBudget::Ticket ticket) {
  Admission& admission = host_.service.admission();
  PD_RETURN_IF_ERROR(admission.Reserve(ticket, request.Length()));
  const bool is_compressed = IsCompressed(request);
  if (is_compressed) PD_RETURN_IF_ERROR(admission.CheckCompressionAllowed());
  return Arrival{.ticket = std::move(ticket),
                 .bytes = request.Length(),
                 .is_compressed = is_compressed,
                 .cancellation = cancellation_.get_token(),
                 .deadline = deadline_};
}

void Reactor::End(const absl::Status& status) {
  const MutexLock lock(mutex_);
  if (!std::exchange(has_ended_, true)) SendStatus(ToGrpc(status));
}

void Reactor::Abort() {
  const MutexLock lock(mutex_);
  if (!is_done_) context_.TryCancel();
}

grpc::Status ToGrpc(const absl::Status& status) {
  std::string message(status.message());
  if (message.size() > kMaxMessageBytes) message = message.substr(0, kMaxMessageBytes) + "...";
  // The two libraries number their codes alike.
  return {static_cast<grpc::StatusCode>(status.code()), Printable(message)};
}

absl::Status ParseRequest(grpc::ByteBuffer& bytes, size_t max_request_bytes, Message& message) {
  bool is_valid = false;
  if (IsCompressed(bytes)) {
    const std::string compressed = FirstBytes(bytes, bytes.Length());
    bytes.Clear();
    PD_ASSIGN_OR_RETURN(const std::string inflated, Inflate(compressed, max_request_bytes));
    google::protobuf::io::ArrayInputStream reader(inflated.data(),
                                                  static_cast<int>(inflated.size()));
    PD_RETURN_IF_ERROR(CheckFieldCount(reader, inflated.size(), *message.GetDescriptor()));
    is_valid = message.ParseFromString(inflated);
  } else {
    {  // The reader must go before the bytes do.
      grpc::ProtoBufferReader reader(&bytes);
      PD_RETURN_IF_ERROR(CheckFieldCount(reader, bytes.Length(), *message.GetDescriptor()));
    }
    is_valid = grpc::SerializationTraits<Message>::Deserialize(&bytes, &message).ok();
  }
  if (is_valid) return absl::OkStatus();
  return Invalid("the request is not a valid ", message.GetDescriptor()->name());
}

absl::Status SerializeReply(const Message& message, grpc::ByteBuffer& bytes) {
  if (!std::in_range<int>(message.ByteSizeLong())) {
    return absl::ResourceExhaustedError("the reply is too large for a gRPC message");
  }
  bool is_owned = false;
  bytes.Clear();
  const grpc::Status status =
      grpc::SerializationTraits<Message>::Serialize(message, &bytes, &is_owned);
  return status.ok() ? absl::OkStatus() : absl::InternalError(status.error_message());
}

}  // namespace predictd::server
