#include "server/repository/served_model.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <set>
#include <utility>

#include "core/base/mutex.h"
#include "server/repository/describe.h"
#include "server/repository/warm_up.h"
#include "server/scheduler/scheduler.h"

namespace predictd::server {
namespace {

using Sample = std::vector<NamedTensor>;

constexpr size_t kMaxHostNodes = 32;
// A larger request is not worth repeating to warm a successor up.
constexpr size_t kMaxRehearsalBytes = size_t{64} << 20;

// A lone open axis may stand for an open rank, and so says nothing of a batch.
bool HasUndeclaredBatchAxis(const PublicTensor& tensor) {
  return !tensor.is_declared && tensor.shape.rank() > 1 && tensor.shape[0] == TensorSpec::kAnySize;
}

std::vector<NamedType> TypesOf(const Sample& tensors) {
  std::vector<NamedType> types;
  types.reserve(tensors.size());
  for (const NamedTensor& input : tensors) types.push_back({input.name, input.tensor.type()});
  return types;
}

// Whether the model's metadata leads clients to think that it takes `inputs`.
bool SeemsToTake(const ModelInterface& interface, const std::vector<NamedType>& inputs) {
  return inputs.size() == interface.inputs.size() &&
         std::ranges::all_of(inputs, [&](const NamedType& input) {
           const PublicTensor* spec = interface.FindInput(input.name);
           return spec != nullptr && spec->dtype == input.type.dtype &&
                  (spec->shape == Shape{TensorSpec::kAnySize} ||
                   Fits(input.type.shape, spec->inner_shape()));
         });
}

// A request for some outputs, or for internal tensors, may have shapes that the rest cannot take.
bool GivesAllOutputs(const Model& model, const std::vector<NamedType>& inputs) {
  const absl::StatusOr<Signature> signature = model.Normalize({inputs});
  return signature.ok() && OutputTypes(model.program(), *signature).ok();
}

BatchLimits BatchLimitsOf(const ModelConfig& config, BatchLimits limits) {
  if (config.max_batch_size) limits.max_rows = std::max<int64_t>(*config.max_batch_size, 1);
  limits.is_max_configured = config.has_batch_axis();
  limits.assume_independent_rows = config.independent_rows;
  limits.max_delay = config.max_queue_delay;
  limits.preferred_rows = config.preferred_batch_sizes;
  return limits;
}

absl::StatusOr<std::vector<Sample>> MakeSamples(const ModelConfig& config,
                                                const ModelInterface& interface, size_t max_bytes) {
  std::vector<Sample> samples;
  for (const WarmUpConfig& warm_up : config.warm_ups) {
    absl::StatusOr<Sample> sample = MakeSample(warm_up, config.folder, interface, max_bytes);
    PD_RETURN_IF_ERROR(WithContext(sample.status(), Text("model_warmup ", Quoted(warm_up.name))));
    samples.push_back(*std::move(sample));
  }
  return samples;
}

ModelOptions ModelOptionsOf(const ModelConfig& config, std::span<const Sample> samples,
                            ModelOptions options) {
  options.compile.precision = config.precision.value_or(options.compile.precision);
  options.check.enabled = config.cross_check.value_or(options.check.enabled);
  // Zeros would hide a GPU's mistakes. Real data is best, and random data has shapes that work.
  using Data = WarmUpInput::Data;
  for (const Data data : {Data::kPicture, Data::kFile, Data::kRandom}) {
    for (size_t index = 0; index < samples.size() && options.check.sample.empty(); ++index) {
      if (std::ranges::count(config.warm_ups[index].inputs, data, &WarmUpInput::data) == 0)
        continue;
      options.check.sample = samples[index];
    }
  }
  return options;
}

}  // namespace

// What is learnt of the model as it runs. The scheduler's callbacks share it.
class ServedModel::Findings {
 public:
  struct State {
    std::optional<absl::Status> batching;
    std::set<std::string> host_nodes;
    std::vector<NamedType> working_inputs;  // Of a recent run that succeeded, or empty.
  };

  State Get() const {
    const MutexLock lock(mutex_);
    return state_;
  }
  void SetBatching(const absl::Status& verdict) {
    const MutexLock lock(mutex_);
    state_.batching = verdict;
  }
  void AddHostNodes(const std::vector<std::string>& nodes) {
    const MutexLock lock(mutex_);
    for (const std::string& node : nodes) {
      if (state_.host_nodes.size() < kMaxHostNodes) state_.host_nodes.insert(node);
    }
  }
  void SetWorkingInputs(std::vector<NamedType> inputs) {
    size_t bytes = 0;
    for (const NamedType& input : inputs) bytes += input.type.bytes();
    const MutexLock lock(mutex_);
    if (bytes <= kMaxRehearsalBytes) state_.working_inputs = std::move(inputs);
  }

  // True for the first few requests and seldom after that, so that most pay only this.
  bool WantsNextRequest() {
    const uint64_t count = requests_.fetch_add(1, std::memory_order_relaxed) + 1;
    return std::has_single_bit(count) || count % 256 == 0;
  }

 private:
  std::atomic<uint64_t> requests_ = 0;
  mutable Mutex mutex_;
  State state_ ABSL_GUARDED_BY(mutex_);
};

ServedModel::ServedModel(Scheduler& scheduler, ModelConfig config, size_t max_input_bytes)
    : scheduler_(scheduler),
      config_(std::move(config)),
      max_input_bytes_(max_input_bytes),
      findings_(std::make_shared<Findings>()) {}

absl::StatusOr<std::shared_ptr<const ServedModel>> ServedModel::Create(
    Program program, const ServingOptions& options, Scheduler& scheduler,
    const std::shared_ptr<ModelMetrics>& metrics, const ModelConfig& config,
    const ServedModel* predecessor, std::shared_ptr<const Outline> outline) {
  const size_t max_bytes = options.model.compile.max_scratch_bytes;
  std::shared_ptr<ServedModel> served(new ServedModel(scheduler, config, max_bytes));
  PD_ASSIGN_OR_RETURN(Description description, Describe(program, config));
  served->outline_ = std::move(outline);
  served->warnings_ = std::move(description.warnings);
  served->interface_ = std::make_shared<ModelInterface>(std::move(description.interface));
  served->declares_outputs_ =
      std::ranges::any_of(served->interface_->outputs, &PublicTensor::is_declared);
  PD_ASSIGN_OR_RETURN(const auto samples, MakeSamples(config, served->interface(), max_bytes));

  PD_ASSIGN_OR_RETURN(ScheduledModel scheduled, served->Schedule(options));
  scheduled.model =
      std::make_shared<Model>(std::move(program), ModelOptionsOf(config, samples, options.model));
  metrics->Observe(scheduled);
  served->scheduled_ = std::make_shared<ScheduledModel>(std::move(scheduled));

  if (!samples.empty()) {
    PD_RETURN_IF_ERROR(served->WarmUpOnSamples(samples));
  } else if (description.known_inputs) {
    PD_RETURN_IF_ERROR(served->WarmUpOnZeros(*description.known_inputs));
  }
  // Before the rehearsal, so that a server that started with this version would say the same.
  served->max_batch_rows_ = served->AdvertisedBatchSize();
  if (predecessor == nullptr) return served;
  const std::vector<NamedType> recent = predecessor->findings_->Get().working_inputs;
  if (GivesAllOutputs(predecessor->model(), recent)) {
    PD_RETURN_IF_ERROR(served->Rehearse(recent, !samples.empty() || description.known_inputs));
  }
  return served;
}

absl::StatusOr<ScheduledModel> ServedModel::Schedule(const ServingOptions& options) {
  PD_ASSIGN_OR_RETURN(PlacedModel placed, scheduler_.Place(config_.instance_groups));
  if (placed.warning) warnings_.push_back(*placed.warning);
  return ScheduledModel{.queue = options.queue,
                        .batch = BatchLimitsOf(config_, options.batch),
                        .priorities = config_.priorities,
                        .placements = std::move(placed.placements),
                        .on_batching_verdict = std::bind_front(&Findings::SetBatching, findings_),
                        .on_host_nodes = std::bind_front(&Findings::AddHostNodes, findings_)};
}

absl::Status ServedModel::WarmUpOnSamples(std::span<const Sample> samples) {
  for (size_t index = 0; index < samples.size(); ++index) {
    const WarmUpConfig& warm_up = config_.warm_ups[index];
    for (int run = 0; run < warm_up.runs; ++run) {
      PD_RETURN_IF_ERROR(WithContext(scheduler_.WarmUp(scheduled_, samples[index]),
                                     Text("model_warmup ", Quoted(warm_up.name))));
    }
  }
  findings_->SetWorkingInputs(TypesOf(samples[0]));
  return absl::OkStatus();
}

absl::Status ServedModel::RunOnZeros(const std::vector<NamedType>& inputs) const {
  PD_ASSIGN_OR_RETURN(const Sample zeros, MakeZeros(inputs, max_input_bytes_));
  PD_RETURN_IF_ERROR(scheduler_.WarmUp(scheduled_, zeros));
  findings_->SetWorkingInputs(inputs);
  return absl::OkStatus();
}

// A model that refuses zeros, or whose shapes go over a limit, may still serve real requests.
absl::Status ServedModel::WarmUpOnZeros(const std::vector<NamedType>& inputs) {
  const absl::Status ran = RunOnZeros(inputs);
  if (!absl::IsInvalidArgument(ran) && !absl::IsResourceExhausted(ran)) {
    return WithContext(ran, "warming up");
  }
  warnings_.push_back(Text("not warmed up, as a run on zeros failed: ", ran.message()));
  return absl::OkStatus();
}

// For a model that declares no shapes, this is all that shows its weights to fit its graph.
absl::Status ServedModel::Rehearse(const std::vector<NamedType>& inputs, bool has_own_shapes) {
  if (inputs.empty() || !SeemsToTake(*interface_, inputs)) return absl::OkStatus();
  const int64_t max_rows = interface_->max_batch_size;
  if (max_rows > 0 && CommonRows({inputs}).value_or(0) > max_rows) return absl::OkStatus();

  PD_ASSIGN_OR_RETURN(const Signature signature, model().Normalize({inputs}));
  const std::string context =
      Text("it fails on ", DescribeInputs(signature), ", which the version in service takes");
  if (const absl::Status fit = OutputTypes(model().program(), signature).status(); !fit.ok()) {
    if (has_own_shapes) return absl::OkStatus();
    return WithContext(fit, context + " (if that is meant, give its dims in config.pbtxt)");
  }
  const absl::Status ran = RunOnZeros(inputs);
  return absl::IsInvalidArgument(ran) ? absl::OkStatus() : WithContext(ran, context);
}

int64_t ServedModel::AdvertisedBatchSize() const {
  const bool has_batch_axis = std::ranges::all_of(interface_->inputs, HasUndeclaredBatchAxis) &&
                              std::ranges::all_of(interface_->outputs, HasUndeclaredBatchAxis) &&
                              batching().value_or(absl::OkStatus()).ok();
  return config_.max_batch_size.value_or(has_batch_axis ? scheduled_->batch.max_rows : 0);
}

std::optional<absl::Status> ServedModel::batching() const {
  if (config_.max_batch_size == 0) return Invalid("max_batch_size is 0 in the model's config");
  return findings_->Get().batching;
}

std::map<std::string, std::string> ServedModel::Properties() const {
  const auto device_of = [this](const Placement& place) -> const DeviceWorkers& {
    return scheduler_.devices()[place.device];
  };
  const bool uses_gpu = std::ranges::any_of(
      placements(), [&](const Placement& place) { return device_of(place).gpu.has_value(); });
  std::map<std::string, std::string> properties = {
      {"device",
       CommaList(placements(),
                 [&](const Placement& place) { return device_of(place).device->name(); })},
      {"precision",
       Text(uses_gpu ? config_.precision.value_or(Precision::kFp32) : Precision::kFp32)},
      {"batching", "unknown"}};
  if (const std::optional<absl::Status> verdict = batching()) {
    properties["batching"] = verdict->ok() ? "on" : "off";
    if (!verdict->ok()) properties["batching_off_reason"] = Printable(Text(verdict->message()));
  }
  if (const std::set<std::string> nodes = findings_->Get().host_nodes; !nodes.empty()) {
    properties["host_nodes"] = CommaList(nodes, Printable);
  }
  return properties;
}

absl::Status ServedModel::CheckRoom(size_t input_bytes) const {
  return scheduler_.CheckRoom(*scheduled_, input_bytes);
}

void ServedModel::Submit(Request request, Done done) const {
  if (const absl::Status fit = interface_->AdaptInputs(request.inputs); !fit.ok()) {
    return done(fit, {});
  }
  if (declares_outputs_) {
    done = [interface = interface_, done = std::move(done)](absl::StatusOr<Outputs> outputs,
                                                            const Timing& timing) {
      const absl::Status fit = outputs.ok() ? interface->AdaptOutputs(*outputs) : absl::OkStatus();
      if (!fit.ok()) outputs = fit;
      done(std::move(outputs), timing);
    };
  }
  if (request.inputs.size() == interface_->inputs.size() && findings_->WantsNextRequest()) {
    done = [findings = findings_, inputs = TypesOf(request.inputs), done = std::move(done)](
               absl::StatusOr<Outputs> outputs, const Timing& timing) {
      if (outputs.ok()) findings->SetWorkingInputs(inputs);
      done(std::move(outputs), timing);
    };
  }
  scheduler_.Submit(scheduled_, std::move(request), std::move(done));
}

}  // namespace predictd::server
