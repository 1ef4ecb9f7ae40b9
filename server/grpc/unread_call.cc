#include "server/grpc/unread_call.h"

#include <grpc/grpc.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/impl/codegen/server_callback_handlers.h>

#include <utility>

namespace predictd::server {
namespace {

using Bytes = grpc::ByteBuffer;
using Start = std::function<UnreadReactor*(const UnreadReactor::Parts&)>;

class UnreadHandler final : public grpc::internal::MethodHandler {
 public:
  explicit UnreadHandler(Start start) : start_(std::move(start)) {}

  // A small request has arrived already, so its read ends at once. Taking that event here spares
  // it the way through gRPC's queue, which would wake another thread.
  void RunHandler(const HandlerParameter& given) override {
    grpc_completion_queue* const queue = given.call->cq()->cq();
    grpc_completion_queue_thread_local_cache_init(queue);
    StartCall(given);
    void* tag = nullptr;
    int is_ok = 0;
    if (grpc_completion_queue_thread_local_cache_flush(queue, &tag, &is_ok) == 0) return;
    auto* const reaction = static_cast<grpc_completion_queue_functor*>(tag);
    reaction->functor_run(reaction, is_ok);
  }

 private:
  // Runs gRPC's unary handler on an empty request. The call keeps nothing of that handler.
  void StartCall(const HandlerParameter& given) const {
    grpc::internal::CallbackUnaryHandler<Bytes, Bytes> unary(
        [&](grpc::CallbackServerContext* context, const Bytes*, Bytes* reply) {
          return start_({*context, *given.call, *reply});
        });
    grpc::Status status;
    void* messages = nullptr;
    void* request = unary.Deserialize(given.call->call(), nullptr, &status, &messages);
    unary.RunHandler(
        {given.call, given.server_context, request, given.status, messages, given.call_requester});
  }

  const Start start_;
};

}  // namespace

void UnreadReactor::StartRead(Bytes& request, std::shared_ptr<const void> owner) {
  owner_ = std::move(owner);
  read_tag_.Set(
      grpc_call_.call(), [this](bool is_read) { EndRead(is_read); }, &read_, /*can_inline=*/false);
  read_.set_core_cq_tag(&read_tag_);
  read_.RecvMessage(&request);
  grpc_call_.PerformOps(&read_);
}

void UnreadReactor::EndRead(bool is_read) {
  const std::shared_ptr<const void> owner = std::move(owner_);
  read_tag_.Clear();  // It holds the call, and this may outlive the server.
  OnReadDone(is_read);
}

std::unique_ptr<grpc::internal::MethodHandler> NewUnreadHandler(Start start) {
  return std::make_unique<UnreadHandler>(std::move(start));
}

}  // namespace predictd::server
