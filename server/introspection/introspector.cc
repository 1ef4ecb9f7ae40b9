#include "server/introspection/introspector.h"

#include <utility>

#include "core/base/guarded.h"
#include "server/introspection/answers.h"
#include "server/scheduler/scheduler.h"

namespace predictd::server {
namespace {

using google::protobuf::Message;

constexpr int kMaxCallsInLane = 64;

template <auto kAnswer>
struct Answered;
template <typename Request, typename Reply,
          absl::Status (*kAnswer)(const Inspection&, const Request&, Reply&)>
struct Answered<kAnswer> {
  static CallResult Inspect(const Inspection& call, const Message& request) {
    auto reply = std::make_shared<Reply>();
    PD_RETURN_IF_ERROR(kAnswer(call, static_cast<const Request&>(request), *reply));
    return reply;
  }
  static Call Row(std::string_view name, bool has_tensors = false) {
    return {.name = name,
            .has_tensors = has_tensors,
            .request = &Request::default_instance(),
            .inspect = Inspect};
  }
};

}  // namespace

std::span<const Call> IntrospectionCalls() {
  static const Call calls[] = {
      Answered<Describe>::Row("Describe"),
      Answered<Plot>::Row("Plot"),
      Answered<Differentiate>::Row("ComputeGradients", /*has_tensors=*/true),
      Answered<RunOperator>::Row("CallOperator", /*has_tensors=*/true),
      Answered<ListAllOperators>::Row("ListOperators"),
  };
  return calls;
}

absl::Status Inspection::CheckWanted() const {
  if (std::chrono::system_clock::now() > arrival.deadline) {
    return absl::DeadlineExceededError("the deadline passed before the call was answered");
  }
  if (arrival.cancellation.stop_requested()) return absl::CancelledError("the client has gone");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Inspection::Run(const std::shared_ptr<const Model>& model,
                                                    size_t device, const Signature& signature,
                                                    std::span<const Tensor> inputs) const {
  PD_RETURN_IF_ERROR(CheckWanted());
  Request request{.cancellation = arrival.cancellation, .deadline = arrival.deadline};
  for (const Tensor& input : inputs) request.inputs.push_back({.tensor = input});
  PD_ASSIGN_OR_RETURN(const Outputs outputs,
                      scheduler.RunAside(model, device, signature, std::move(request)));
  std::vector<Tensor> results;
  size_t bytes = 0;
  for (const NamedTensor& output : outputs) {
    results.push_back(output.tensor);
    bytes += output.tensor.type().bytes();
  }
  if (std::in_range<int>(bytes)) return results;
  return absl::ResourceExhaustedError(
      Text("the results take ", ByteSize(bytes), ", and a gRPC message must be under 2 GiB"));
}

struct Introspector::Task {
  InspectionSteps steps;  // First, so that they go last: the server may end as soon as they have.
  const Call& call;
  Arrival arrival;
};

Introspector::Introspector(Service& service, Scheduler& scheduler, ModelOptions operator_options)
    : service_(service),
      scheduler_(scheduler),
      operator_options_(std::move(operator_options)),
      held_(service.options().max_receiving_bytes) {}

void Introspector::Submit(const Call& call, Arrival arrival, InspectionSteps steps) {
  const auto task = std::make_shared<Task>(Task{std::move(steps), call, std::move(arrival)});
  const absl::Status status = Enqueue(task);
  if (!status.ok()) task->steps.finish(service_.admission().Counted(status));
}

absl::Status Introspector::Charge(ByteBudget::Ticket& ticket, size_t bytes) {
  if (ticket.Resize(bytes)) return absl::OkStatus();
  return Overloaded(Text("the introspection calls in hand would take more than ",
                         ByteSize(service_.options().max_receiving_bytes),
                         " (--max-receiving-bytes)"));
}

absl::Status Introspector::Enqueue(const std::shared_ptr<Task>& task) {
  Arrival& arrival = task->arrival;
  // It gives up its place among the requests being received, which inference needs.
  arrival.ticket = ByteBudget::Ticket(held_);
  PD_RETURN_IF_ERROR(Charge(arrival.ticket, arrival.bytes));

  Lane& lane = task->call.has_tensors ? tensor_lane_ : other_lane_;
  if (++lane.calls > kMaxCallsInLane) {
    --lane.calls;
    return Overloaded(Text(kMaxCallsInLane, " introspection calls of this kind are waiting"));
  }
  lane.thread.Post([this, &lane, task] {
    const absl::Status status = Guarded([&] { return Answer(*task); });
    // First, so that a client's next call does not find this one still counted.
    task->arrival.ticket = {};
    --lane.calls;
    task->steps.finish(status);
  });
  return absl::OkStatus();
}

absl::Status Introspector::Answer(Task& task) {
  const Inspection inspection{service_.repository(), scheduler_, operator_options_, task.arrival};
  PD_RETURN_IF_ERROR(inspection.CheckWanted());
  std::unique_ptr<Message> request(task.call.request->New());
  PD_RETURN_IF_ERROR(task.steps.read_request(*request));
  PD_ASSIGN_OR_RETURN(const auto reply, task.call.inspect(inspection, *request));
  request = nullptr;
  // A few bytes can ask for a huge reply, and then be slow to take it.
  PD_RETURN_IF_ERROR(
      service_.admission().Counted(Charge(task.arrival.ticket, reply->ByteSizeLong())));
  return task.steps.write_reply(*reply, std::move(task.arrival.ticket));
}

}  // namespace predictd::server
