// How a call reaches one of a server's replicas. Private to the client library.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <atomic>
#include <chrono>
#include <concepts>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/client.h"
#include "protos/inference.grpc.pb.h"

namespace predictd::client {

// Thread-safe. Every call blocks until it is answered or times out.
class Connection {
 public:
  // A unary call of any generated service.
  template <typename Stub, typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  // Takes what `Client::Create` does, and does not connect.
  static absl::StatusOr<std::shared_ptr<const Connection>> Create(const std::string& addresses,
                                                                  const ClientOptions& options);

  Connection(const std::string& addresses, ClientOptions options);

  // Goes to the address whose turn it is, and on to others while it finds none available. So it may
  // run more than once.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Stub, Request, Response> method,
                                const Request& request = {}) const {
    Response response;
    PD_RETURN_IF_ERROR(SendToAny([&](const Replica& replica, grpc::ClientContext& context) {
      return Invoke(replica, method, context, request, response);
    }));
    return response;
  }

  // Goes to every address at once, and tries each again as `Call` would. An answer for which
  // `is_enough` holds cancels the other calls.
  template <typename Stub, typename Request, typename Response>
  std::vector<absl::StatusOr<Response>> CallEach(Method<Stub, Request, Response> method,
                                                 const Request& request = {},
                                                 bool (Response::*is_enough)()
                                                     const = nullptr) const {
    std::vector<absl::StatusOr<Response>> answers(replicas_.size(), Response());
    std::stop_source enough;
    const auto attempt = [&](const Replica& replica, grpc::ClientContext& context) {
      const std::stop_callback cancel(enough.get_token(), [&context] { context.TryCancel(); });
      Response& response = *answers[&replica - replicas_.data()];
      grpc::Status status = Invoke(replica, method, context, request, response);
      if (status.ok() && is_enough && (response.*is_enough)()) enough.request_stop();
      return status;
    };
    const std::vector<absl::Status> statuses = SendToEach(attempt, enough.get_token());
    for (size_t i = 0; i < statuses.size(); ++i) {
      if (!statuses[i].ok()) answers[i] = statuses[i];
    }
    return answers;
  }

  // "the server at HOST:PORT", for messages.
  std::string server() const;

 private:
  using Clock = std::chrono::system_clock;  // gRPC's deadlines take no other.
  using InferenceStub = inference::GRPCInferenceService::Stub;

  // One address. If its name stands for several machines, the channel takes them in turn.
  struct Replica {
    std::string address;  // Printable.
    std::shared_ptr<grpc::Channel> channel;
    std::unique_ptr<InferenceStub> stub;  // Kept, since making one costs microseconds.
  };
  using Attempt = absl::FunctionRef<grpc::Status(const Replica&, grpc::ClientContext&)>;

  template <typename Stub, typename Request, typename Response>
  static grpc::Status Invoke(const Replica& replica, Method<Stub, Request, Response> method,
                             grpc::ClientContext& context, const Request& request,
                             Response& response) {
    if constexpr (std::same_as<Stub, InferenceStub>) {
      return (*replica.stub.*method)(&context, request, &response);
    } else {
      return (Stub(replica.channel).*method)(&context, request, &response);
    }
  }

  std::vector<const Replica*> NextTurn() const;
  void AwaitAnyConnected(Clock::time_point deadline) const;
  absl::Status SendToAny(Attempt attempt) const;
  std::vector<absl::Status> SendToEach(Attempt attempt, const std::stop_token& stop) const;
  absl::Status WithRetries(absl::FunctionRef<absl::Status(Clock::time_point deadline)> send,
                           const std::stop_token& stop = {}) const;
  absl::Status Send(const Replica& replica, Attempt attempt, Clock::time_point deadline) const;
  absl::Status Explain(const Replica& replica, const grpc::Status& status) const;

  const ClientOptions options_;
  std::vector<Replica> replicas_;
  mutable std::atomic<size_t> turn_;
};

}  // namespace predictd::client
