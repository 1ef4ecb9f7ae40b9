// A unary call of gRPC's callback API whose request has not been read. A stream could do the same
// with public classes alone, but gRPC ends each one on another thread, which for a small request
// costs more than all else that the daemon does.
#pragma once

#include <grpcpp/impl/call_op_set.h>
#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/support/callback_common.h>
#include <grpcpp/support/server_callback.h>

#include <functional>
#include <memory>

namespace predictd::server {

// Its reactions run on the threads that serve every call.
class UnreadReactor : public grpc::ServerUnaryReactor {
 public:
  // Valid until `OnDone`.
  struct Parts {
    grpc::CallbackServerContext& context;
    grpc::internal::Call call;
    grpc::ByteBuffer& reply;  // `Finish` sends it, with OK.
  };

  explicit UnreadReactor(const Parts& parts) : grpc_call_(parts.call) {}

 protected:
  // At most once, and before `Finish`. If `Finish` does not wait for it, `OnReadDone` may come
  // after `OnDone`. `owner` keeps this alive until then.
  void StartRead(grpc::ByteBuffer& request, std::shared_ptr<const void> owner);
  virtual void OnReadDone(bool is_read) = 0;

 private:
  bool InternalInlineable() final { return true; }
  void EndRead(bool is_read);

  grpc::internal::Call grpc_call_;
  grpc::internal::CallOpSet<grpc::internal::CallOpRecvMessage<grpc::ByteBuffer>> read_;
  grpc::internal::CallbackWithSuccessTag read_tag_;
  std::shared_ptr<const void> owner_;
};

// For a method that is registered as streaming, so that gRPC itself reads nothing.
std::unique_ptr<grpc::internal::MethodHandler> NewUnreadHandler(
    std::function<UnreadReactor*(const UnreadReactor::Parts&)> start);

}  // namespace predictd::server
