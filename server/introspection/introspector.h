// Answers the calls of protos/introspection.proto.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>

#include "server/calls.h"

namespace predictd::server {

class Scheduler;

// Each has `inspect`.
std::span<const Call> IntrospectionCalls();

// A protocol's side of one call. The steps come in this order, one at a time but on any thread. An
// error skips to `Finish`, which is always called.
struct InspectionSteps {
  std::function<absl::Status(google::protobuf::Message& request)> read_request;
  // Keep the ticket until the reply has been sent.
  std::function<absl::Status(const google::protobuf::Message& reply, ByteBudget::Ticket ticket)>
      write_reply;
  std::function<void(const absl::Status& status)> finish;
};

// The calls wait their turn for two threads of their own: one for those with tensors, which it
// plans and then runs on the scheduler's workers, and one for the rest. So however many come, they
// take no thread that inference needs, and none of its memory. Thread-safe.
class Introspector {
 public:
  // Borrows the first two. `operator_options` are for the models of single operators.
  Introspector(Service& service, Scheduler& scheduler, ModelOptions operator_options);

  // Never blocks.
  void Submit(const Call& call, Arrival arrival, InspectionSteps steps);

 private:
  struct Lane {
    std::atomic<int> calls = 0;
    WorkPool thread{1};  // Last, so joined before the rest goes.
  };
  struct Task;

  absl::Status Enqueue(const std::shared_ptr<Task>& task);
  absl::Status Answer(Task& task);
  absl::Status Charge(ByteBudget::Ticket& ticket, size_t bytes);

  Service& service_;
  Scheduler& scheduler_;
  const ModelOptions operator_options_;
  ByteBudget held_;  // Requests that wait or are being answered, and replies that are being sent.
  Lane tensor_lane_;
  Lane other_lane_;
};

}  // namespace predictd::server
