// What the daemon does for a client, whichever protocol the client speaks. Both carry the messages
// of protos/inference.proto. Inference is here, and the other calls are in calls.h.
#pragma once

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>

#include "server/protocol/admission.h"
#include "server/protocol/shared_memory.h"
#include "server/protocol/work_pool.h"
#include "server/repository/control.h"
#include "server/repository/health.h"

namespace inference {
class ModelInferRequest;
class ModelInferResponse;
}  // namespace inference

namespace predictd::server {

// A protocol's side of one inference. It holds an `Admission::InFlight`. The steps come in this
// order, one at a time but on any thread. An error skips to `Finish`, which is always called.
class InferExchange {
 public:
  virtual ~InferExchange() = default;

  virtual absl::Status ReadRequest(inference::ModelInferRequest& message) = 0;
  // May take what it needs out of `reply`. It keeps `room`, which is the size of that, until the
  // client has the reply, and lets it go before its `InFlight`.
  virtual absl::Status WriteReply(inference::ModelInferResponse& reply,
                                  ByteBudget::Ticket room) = 0;
  virtual void Finish(const absl::Status& status) = 0;
};

// What is known of a request that has arrived whole and is not yet parsed.
struct Arrival {
  ByteBudget::Ticket ticket;  // Kept until the request is in a queue.
  size_t bytes = 0;
  bool is_compressed = false;
  std::stop_token cancellation;
  std::chrono::system_clock::time_point deadline = std::chrono::system_clock::time_point::max();
};

// Thread-safe. Only the destructor blocks, until every call has ended.
class Service {
 public:
  // Borrows the first four.
  Service(const Repository& repository, ModelControl& control, const Health& health,
          Metrics& metrics, const ServiceOptions& options, Tokens tokens = {});

  const Repository& repository() const { return repository_; }
  ModelControl& control() const { return control_; }
  const Health& health() const { return health_; }
  const ServiceOptions& options() const { return options_; }
  SharedMemory& shared_memory() { return shared_memory_; }
  Admission& admission() { return admission_; }

  void Infer(std::shared_ptr<InferExchange> exchange, Arrival arrival);

  std::string RenderMetrics() const;

 private:
  class Inference;

  const Repository& repository_;
  ModelControl& control_;
  const Health& health_;
  Metrics& metrics_;
  const ServiceOptions options_;
  SharedMemory shared_memory_;
  // Pictures have their own, so that a flood of them holds up no other request.
  ByteBudget waiting_pictures_;
  WorkPool picture_pool_;
  WorkPool message_pool_;
  Admission admission_;  // Last, so that the rest outlasts the calls in flight.
};

}  // namespace predictd::server
