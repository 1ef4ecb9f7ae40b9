#include "server/scheduler/job.h"

#include <algorithm>
#include <utility>

#include "server/scheduler/parts.h"
#include "server/scheduler/policy.h"
#include "server/scheduler/refusal.h"

namespace predictd::server {
namespace {

Signature SignatureOf(const Request& request) {
  Signature signature{.outputs = request.outputs};
  signature.inputs.reserve(request.inputs.size());
  for (const NamedTensor& input : request.inputs) {
    signature.inputs.push_back({input.name, input.tensor.type()});
  }
  return signature;
}

void PutInOrder(std::vector<NamedTensor>& inputs, const Signature& signature) {
  auto place = inputs.begin();
  for (const NamedType& input : signature.inputs) {
    std::iter_swap(place, std::ranges::find(place, inputs.end(), input.name, &NamedTensor::name));
    ++place;
  }
}

absl::Status CheckBatchSize(const Signature& signature, const BatchLimits& limits) {
  if (!limits.is_max_configured) return absl::OkStatus();
  for (const auto& [name, type] : signature.inputs) {
    if (type.shape.rank() == 0 || type.shape[0] <= limits.max_rows) continue;
    return Invalid("input ", Quoted(name), ": expected a batch of at most ", limits.max_rows,
                   " (max_batch_size), found ", type.shape[0]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Job::Accept(Instant now, std::chrono::system_clock::time_point wall_now) {
  PD_ASSIGN_OR_RETURN(signature, target->model->Normalize(SignatureOf(request)));
  PD_RETURN_IF_ERROR(CheckBatchSize(signature, target->batch));
  PutInOrder(request.inputs, signature);
  Start(now, wall_now);
  return absl::OkStatus();
}

void Job::Start(Instant now, std::chrono::system_clock::time_point wall_now) {
  arrival = lap_start = now;
  timing.rows = rows();
  level = LevelOf(request.priority, target->priorities);
  if (is_warm_up) return;

  if (request.deadline != std::chrono::system_clock::time_point::max()) {
    const auto left = std::max(request.deadline, wall_now) - wall_now;
    deadline = After(now, std::chrono::ceil<std::chrono::microseconds>(left));
  }
  const std::chrono::microseconds wait = TimeoutOf(request.queue_timeout, policy());
  if (wait.count() > 0) timeout = After(now, wait);
}

size_t Job::input_bytes() const {
  size_t bytes = 0;
  for (const NamedTensor& input : request.inputs) bytes += input.tensor.type().bytes();
  return bytes;
}

const QueuePolicy& Job::policy() const { return PolicyOf(level, target->priorities); }

const Fit* Job::FitOn(size_t device) const {
  return device < fits.size() && fits[device] ? &*fits[device] : nullptr;
}

void Job::SetFit(size_t device, Fit fit) {
  if (fits.size() <= device) fits.resize(device + 1);
  fits[device] = std::move(fit);
}

void Job::Lap(Duration Timing::* phase, Instant now) {
  timing.*phase += now - std::exchange(lap_start, now);
}

absl::Status Job::CheckWanted(Instant now) const {
  if (now >= deadline) {
    return absl::DeadlineExceededError("the deadline passed before the request was done");
  }
  if (request.cancellation.stop_requested()) {
    return absl::CancelledError("the request was cancelled before it was done");
  }
  if (now >= timeout && !policy().delay_on_timeout) {
    const std::chrono::duration<double, std::milli> wait = timeout - arrival;
    return Refuse(
        Refusal::kQueueTimeout,
        absl::UnavailableError(Text("the request's timeout expired: it could not start within ",
                                    wait.count(), " ms")));
  }
  if (part_of) return part_of->status();
  return assembly ? assembly->status() : absl::OkStatus();
}

void Job::Finish(absl::StatusOr<Outputs> result) {
  request.inputs.clear();
  if (assembly) return assembly->Deliver(rows_taken, rows() - rows_taken, result, {});
  std::exchange(done, nullptr)(std::move(result), timing);
}

void Job::Drop(const absl::Status& why, Instant now) {
  Lap(is_planned() ? &Timing::queue : &Timing::planning, now);
  Finish(why);
}

}  // namespace predictd::server
