// What all gRPC calls have in common. Each is registered as a stream of bytes, whatever its kind:
// only so can it be refused before its request is read.
#pragma once

#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <stop_token>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "core/base/mutex.h"
#include "server/calls.h"
#include "server/grpc/server.h"
#include "server/grpc/upload_gate.h"

namespace predictd::server {

using CallClock = std::chrono::steady_clock;

class Reactor;

// What the calls of one server share. Thread-safe.
class CallHost {
 public:
  // Borrows `service`.
  CallHost(Service& borrowed, GrpcOptions given)
      : service(borrowed), options(std::move(given)), gate(borrowed.admission()) {}

  // Keeps the call until gRPC is done with it.
  void Adopt(std::shared_ptr<Reactor> call) ABSL_LOCKS_EXCLUDED(mutex_);
  void Release(const std::shared_ptr<Reactor>& call) ABSL_LOCKS_EXCLUDED(mutex_);

  // Ends the calls whose clients have stalled.
  void CheckTimes() ABSL_LOCKS_EXCLUDED(mutex_);

  Service& service;
  const GrpcOptions options;
  UploadGate gate;
  std::atomic<int> open_streams = 0;

 private:
  Mutex mutex_;
  absl::flat_hash_set<std::shared_ptr<Reactor>> calls_ ABSL_GUARDED_BY(mutex_);
};

// Its methods run on the few threads that serve every call, health included, so none may block.
class Reactor : public std::enable_shared_from_this<Reactor> {
 public:
  Reactor(CallHost& host, grpc::CallbackServerContext& context)
      : host_(host), context_(context), deadline_(context.deadline()) {}

  virtual ~Reactor() = default;

  virtual void CheckTime(CallClock::time_point now) = 0;

 protected:
  virtual void SendStatus(grpc::Status status) = 0;

  // For gRPC's `OnCancel` and `OnDone`. The second may destroy this.
  void CancelWork() { cancellation_.request_stop(); }
  void LeaveHost() ABSL_LOCKS_EXCLUDED(mutex_);

  // Empty if the client sent no such metadata.
  std::string_view Header(const char* name) const;

  // Checks the size of a request that has been read, and charges it to `ticket`.
  absl::StatusOr<Arrival> Receive(const grpc::ByteBuffer& request, ByteBudget::Ticket ticket);

  // These two do nothing once the call has ended.
  void End(const absl::Status& status) ABSL_LOCKS_EXCLUDED(mutex_);
  // For a client that reads nothing, and so cannot be told why.
  void Abort() ABSL_LOCKS_EXCLUDED(mutex_);

  CallHost& host_;
  grpc::CallbackServerContext& context_;  // Gone once `is_done_`.
  Mutex mutex_;
  // The status is on its way, and no other operation may start.
  bool has_ended_ ABSL_GUARDED_BY(mutex_) = false;

 private:
  const std::chrono::system_clock::time_point deadline_;
  std::stop_source cancellation_;
  bool is_done_ ABSL_GUARDED_BY(mutex_) = false;
};

grpc::Status ToGrpc(const absl::Status& status);

// Inflates the request if need be. It frees `bytes`, so that a waiting request is held only once.
absl::Status ParseRequest(grpc::ByteBuffer& bytes, size_t max_request_bytes,
                          google::protobuf::Message& message);
absl::Status SerializeReply(const google::protobuf::Message& message, grpc::ByteBuffer& bytes);

// Both borrow their arguments.
std::unique_ptr<grpc::internal::MethodHandler> NewUnaryHandler(CallHost& host, const Call& call);
std::unique_ptr<grpc::internal::MethodHandler> NewStreamHandler(CallHost& host);

}  // namespace predictd::server
