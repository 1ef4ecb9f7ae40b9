#include "server/scheduler/parts.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/base/guarded.h"

namespace predictd::server {

Assembly::Assembly(Job& whole)
    : done_(std::exchange(whole.done, nullptr)),
      rows_(whole.rows()),
      queued_(whole.lap_start),
      rows_left_(rows_),
      timing_(whole.timing) {}

absl::Status Assembly::status() const {
  const MutexLock lock(mutex_);
  return status_;
}

void Assembly::Deliver(int64_t first_row, int64_t rows, const absl::StatusOr<Outputs>& outputs,
                       const Timing& timing) {
  const absl::Status stored =
      outputs.ok() ? Guarded([&] { return Store(first_row, *outputs); }) : outputs.status();
  absl::StatusOr<Outputs> result;
  Timing total;
  {
    const MutexLock lock(mutex_);
    status_.Update(stored);
    timing_.joining += timing.joining;
    timing_.compute += timing.compute;
    rows_left_ -= rows;
    if (rows_left_ > 0) return;
    result = std::move(outputs_);
    if (!status_.ok()) result = status_;
    total = timing_;
  }
  // Parts that ran side by side may add up to more than the time that has passed.
  const Duration elapsed = std::chrono::steady_clock::now() - queued_;
  total.queue += std::max(Duration(0), elapsed - total.joining - total.compute);
  done_(std::move(result), total);
}

absl::Status Assembly::Store(int64_t first_row, const Outputs& part) {
  PD_ASSIGN_OR_RETURN(const Outputs wholes, Destinations(part));
  for (size_t index = 0; index < part.size(); ++index) {
    const Tensor& rows = part[index].tensor;
    Tensor place = wholes[index].tensor.Rows(first_row, rows.shape()[0]);
    if (place.type() != rows.type()) {
      return absl::InternalError(Text("output ", Quoted(part[index].name), ": expected ",
                                      place.type(), " from a part, found ", rows.type()));
    }
    std::copy_n(rows.bytes().data(), rows.bytes().size(), place.mutable_bytes().begin());
  }
  return absl::OkStatus();
}

absl::StatusOr<Outputs> Assembly::Destinations(const Outputs& part) {
  const MutexLock lock(mutex_);
  while (outputs_.size() < part.size()) {
    const auto& [name, rows] = part[outputs_.size()];
    PD_ASSIGN_OR_RETURN(Tensor whole,
                        Tensor::Allocate({rows.dtype(), rows.shape().With(0, rows_)}));
    outputs_.push_back({name, std::move(whole)});
  }
  return outputs_;
}

bool RunsInParts(const Job& job, size_t device) {
  return job.assembly || RowsOf(job.FitOn(device)->predictor.signature()) < job.rows();
}

Job TakePart(Job& whole, size_t device, Instant now) {
  if (!whole.assembly) whole.assembly = std::make_shared<Assembly>(whole);
  const Fit& fit = *whole.FitOn(device);
  const int64_t first = whole.rows_taken;
  const int64_t rows = std::min(RowsOf(fit.predictor.signature()), whole.rows() - first);
  Job part{.target = whole.target,
           .request = {.cancellation = whole.request.cancellation},
           .done = std::bind_front(&Assembly::Deliver, whole.assembly, first, rows),
           .is_warm_up = whole.is_warm_up,
           .signature = WithRows(whole.signature, rows),
           .level = whole.level,
           .arrival = whole.arrival,
           .deadline = whole.deadline,
           // A timeout bounds only the wait for the first part.
           .timeout = std::exchange(whole.timeout, Instant::max()),
           .part_of = whole.assembly,
           .lap_start = now};
  for (const auto& [name, tensor] : whole.request.inputs) {
    part.request.inputs.push_back({name, tensor.Rows(first, rows)});
  }
  part.SetFit(device, fit);
  whole.rows_taken += rows;
  return part;
}

}  // namespace predictd::server
