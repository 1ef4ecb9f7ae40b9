#include "server/scheduler/scheduler.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <future>
#include <utility>

#include "server/scheduler/brief_runner.h"
#include "server/scheduler/planner.h"
#include "server/scheduler/policy.h"
#include "server/scheduler/workers.h"

namespace predictd::server {
namespace {

constexpr size_t kMaxWarmedSizes = 32;

// Passes on the first loss of a device, whether that or the observer comes first.
class LossReport {
 public:
  void Observe(OnDeviceLost observer) ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    observer_ = std::move(observer);
    if (observer_ && !cause_.ok()) observer_(cause_);
  }

  void Report(const absl::Status& cause) ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    if (!cause_.ok()) return;
    cause_ = cause;
    if (observer_) observer_(cause_);
  }

 private:
  Mutex mutex_;  // Held during the call, so that an observer can be removed safely.
  OnDeviceLost observer_ ABSL_GUARDED_BY(mutex_);
  absl::Status cause_ ABSL_GUARDED_BY(mutex_);
};

std::deque<ManagedDevice> Manage(std::span<const DeviceWorkers> devices,
                                 const OnDeviceLost& on_lost) {
  std::deque<ManagedDevice> managed;
  for (const DeviceWorkers& device : devices) managed.emplace_back(device, on_lost);
  return managed;
}

absl::Status Accept(Job& job) {
  return job.Accept(std::chrono::steady_clock::now(), std::chrono::system_clock::now());
}

// The sizes to which a GPU pads joins of requests like `fit`'s, the largest first so that a
// workspace grows only once.
std::vector<int64_t> PaddedSizes(const Fit& fit, const BatchLimits& limits,
                                 const ManagedDevice& device) {
  if (!device.is_gpu() || !fit.has_independent_rows) return {};
  size_t bytes = 0;
  for (const NamedType& input : fit.predictor.signature().inputs) bytes += input.type.bytes();
  for (const NamedType& output : fit.predictor.outputs()) bytes += output.type.bytes();
  const size_t row_bytes = std::max<size_t>(bytes / RowsOf(fit.predictor.signature()), 1);
  const auto most = static_cast<int64_t>(
      std::min<size_t>(limits.max_rows, MaxJoinedBytes(limits, device.is_gpu()) / row_bytes));

  std::vector<int64_t> sizes;
  for (int64_t rows = 1; rows <= most && sizes.size() < kMaxWarmedSizes; rows = sizes[0] + 1) {
    sizes.insert(sizes.begin(), PaddedRows(rows, device.device(), limits));
  }
  return sizes;
}

}  // namespace

struct Scheduler::Parts {
  explicit Parts(std::vector<DeviceWorkers> given)
      : devices(std::move(given)),
        default_placements(PlaceGroups({}, devices).value().placements),
        managed(Manage(devices, std::bind_front(&LossReport::Report, &loss))),
        workers(devices, managed, [this](Suggestion shape) { planner.Suggest(std::move(shape)); }),
        planner(devices, managed, fitter,
                {.on_job = std::bind_front(&Workers::Submit, &workers),
                 .on_suggestion = std::bind_front(&Workers::Offer, &workers)}) {}

  // Each calls the other, so both stop before either goes.
  ~Parts() {
    planner.Stop();
    workers.Stop();
  }

  absl::Status WarmUpOn(const Job& sample, const Placement& placement);
  // `fit` has at least the sample's rows, unless the sample is to run in parts.
  absl::StatusOr<Outputs> RunAndWait(Job sample, const Placement& placement, Fit fit);

  const std::vector<DeviceWorkers> devices;
  const std::vector<Placement> default_placements;
  const std::shared_ptr<const ScheduledModel> aside = std::make_shared<ScheduledModel>();
  LossReport loss;
  std::deque<ManagedDevice> managed;
  Fitter fitter;
  BriefRunner brief_runner{managed};
  Workers workers;
  Planner planner;
};

absl::Status Scheduler::Parts::WarmUpOn(const Job& sample, const Placement& placement) {
  ManagedDevice& device = managed[placement.device];
  PD_ASSIGN_OR_RETURN(const Fit fit, fitter.FindOrPlan(sample.target, device, sample.signature));
  PD_RETURN_IF_ERROR(RunAndWait(sample, placement, fit).status());

  for (const int64_t rows : PaddedSizes(fit, sample.target->batch, device)) {
    Job one_row = sample;
    one_row.signature = WithRows(sample.signature, 1);
    for (NamedTensor& input : one_row.request.inputs) input.tensor = input.tensor.Rows(0, 1);
    const auto padded = fitter.FindOrPlan(sample.target, device, WithRows(sample.signature, rows));
    absl::Status status = padded.status();
    if (padded.ok() && padded->has_independent_rows) {
      status = RunAndWait(std::move(one_row), placement, *padded).status();
    }
    // Requests can do without a size that does not fit.
    if (!absl::IsResourceExhausted(status) && !absl::IsInvalidArgument(status)) {
      PD_RETURN_IF_ERROR(status);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Outputs> Scheduler::Parts::RunAndWait(Job sample, const Placement& placement,
                                                     Fit fit) {
  const auto result = std::make_shared<std::promise<absl::StatusOr<Outputs>>>();
  std::future<absl::StatusOr<Outputs>> answer = result->get_future();
  sample.done = [result](absl::StatusOr<Outputs> outputs, const Timing&) {
    result->set_value(std::move(outputs));
  };
  sample.placements = {&placement, 1};
  sample.SetFit(placement.device, std::move(fit));
  workers.Submit(std::move(sample));
  return answer.get();
}

Scheduler::Scheduler(std::vector<DeviceWorkers> devices)
    : parts_(std::make_unique<Parts>(std::move(devices))) {}

Scheduler::Scheduler(std::shared_ptr<const Device> device, int workers)
    : Scheduler(std::vector{DeviceWorkers{std::move(device), workers}}) {}

Scheduler::~Scheduler() = default;

void Scheduler::ObserveLostDevice(OnDeviceLost observer) {
  parts_->loss.Observe(std::move(observer));
}

std::span<const DeviceWorkers> Scheduler::devices() const { return parts_->devices; }

size_t Scheduler::workspace_bytes(size_t device) const {
  return parts_->managed.at(device).workspace_bytes();
}

absl::StatusOr<PlacedModel> Scheduler::Place(std::span<const InstanceGroup> groups) const {
  return PlaceGroups(groups, parts_->devices);
}

std::span<const Placement> Scheduler::PlacementsOf(const ScheduledModel& target) const {
  return target.placements.empty() ? parts_->default_placements : target.placements;
}

absl::Status Scheduler::CheckRoom(const ScheduledModel& target, size_t input_bytes) const {
  return parts_->workers.CheckRoom(target, input_bytes);
}

void Scheduler::Submit(std::shared_ptr<const ScheduledModel> target, Request request, Done done) {
  Job job{.target = std::move(target), .request = std::move(request), .done = std::move(done)};
  job.placements = PlacementsOf(*job.target);
  // Plain mistakes need not wait for the planner, or take a place in its queue.
  if (const absl::Status accepted = Accept(job); !accepted.ok()) return job.Finish(accepted);

  for (const Placement& placement : job.placements) {
    auto fit = parts_->fitter.Find(job.target, parts_->managed[placement.device], job.signature);
    if (fit) job.SetFit(placement.device, *std::move(fit));
  }
  if (parts_->brief_runner.TryRun(job)) return;
  if (job.is_planned()) return parts_->workers.Submit(std::move(job));
  parts_->planner.Submit(std::move(job));
}

absl::Status Scheduler::WarmUp(const std::shared_ptr<const ScheduledModel>& target,
                               const std::vector<NamedTensor>& inputs) {
  Job sample{.target = target, .request = {.inputs = inputs}, .is_warm_up = true};
  PD_RETURN_IF_ERROR(Accept(sample));
  for (const Placement& placement : PlacementsOf(*target)) {
    PD_RETURN_IF_ERROR(parts_->WarmUpOn(sample, placement));
  }
  return absl::OkStatus();
}

absl::StatusOr<Outputs> Scheduler::RunAside(const std::shared_ptr<const Model>& model,
                                            size_t device, const Signature& signature,
                                            Request request) {
  PD_ASSIGN_OR_RETURN(Predictor predictor, parts_->managed.at(device).Plan(model, signature));
  Job job{.target = parts_->aside, .request = std::move(request), .signature = signature};
  job.Start(std::chrono::steady_clock::now(), std::chrono::system_clock::now());
  return parts_->RunAndWait(std::move(job), {.device = device}, {std::move(predictor)});
}

}  // namespace predictd::server
