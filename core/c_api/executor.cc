#include "core/c_api/executor.h"

#include <unistd.h>

#include <algorithm>

#include "core/frontends/mxnet/segment.h"
#include "core/tensor/convert.h"

namespace predictd::c_api {
namespace {

absl::StatusOr<Predictor> NewPredictor(const mxnet::Network& network, const mxnet::Weights& weights,
                                       const std::shared_ptr<const Device>& device,
                                       std::vector<NamedType> inputs) {
  // The caller has no way to raise a limit, so only what could never fit is refused.
  const size_t memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  auto model =
      std::make_shared<Model>(mxnet::MakeProgram(network, weights),
                              ModelOptions{.compile = {.max_scratch_bytes = memory_bytes}});
  return Predictor::Create(std::move(model), device, {.inputs = std::move(inputs)});
}

std::shared_ptr<const Checkpoint> WithWeights(const Checkpoint& checkpoint,
                                              const std::map<size_t, Tensor>& new_weights) {
  auto changed = std::make_shared<Checkpoint>(checkpoint);
  for (const auto& [id, tensor] : new_weights) changed->weights[id]->tensor = tensor;
  return changed;
}

absl::Status CheckBuffer(const char* kind, const std::string& name, const Shape& shape,
                         const void* data, int64_t count) {
  if (count != shape.elements()) {
    return Invalid(kind, " ", Quoted(name), " has the shape ", shape, ": expected a 'size' of ",
                   shape.elements(), " elements, found ", count);
  }
  return count == 0 ? absl::OkStatus() : CheckNotNull({{"data", data}});
}

}  // namespace

Executor::Executor(std::shared_ptr<const Checkpoint> checkpoint,
                   std::shared_ptr<const Device> device, Predictor predictor)
    : checkpoint_(std::move(checkpoint)),
      device_(std::move(device)),
      predictor_(std::move(predictor)),
      workspace_(device_->NewWorkspace()),
      inputs_(input_types().size()) {}

absl::StatusOr<Executor> Executor::Wrap(std::shared_ptr<const Checkpoint> checkpoint,
                                        std::shared_ptr<const Device> device, Predictor predictor) {
  Executor executor(std::move(checkpoint), std::move(device), std::move(predictor));
  for (const auto& [name, type] : executor.predictor_.outputs()) {
    absl::StatusOr<std::vector<uint32_t>> shape = NarrowShape(type.shape);
    PD_RETURN_IF_ERROR(WithContext(shape.status(), Text("output ", Quoted(name))));
    executor.output_types_.push_back(
        {executor.checkpoint_->CallerType(type.dtype), *std::move(shape)});
  }
  return executor;
}

absl::StatusOr<Executor> Executor::Create(Checkpoint checkpoint, const ShapesByName& shapes,
                                          const std::shared_ptr<const Device>& device) {
  PD_ASSIGN_OR_RETURN(std::vector<NamedType> inputs, ChooseInputs(checkpoint, shapes));
  PD_ASSIGN_OR_RETURN(Predictor predictor, NewPredictor(checkpoint.network, checkpoint.weights,
                                                        device, std::move(inputs)));
  return Wrap(std::make_shared<Checkpoint>(std::move(checkpoint)), device, std::move(predictor));
}

absl::StatusOr<Executor> Executor::Reshape(const ShapesByName& shapes) const {
  PD_ASSIGN_OR_RETURN(const std::vector<NamedType> types,
                      ChooseInputs(*checkpoint_, shapes, input_types()));
  std::shared_ptr<const Checkpoint> checkpoint = checkpoint_;
  absl::StatusOr<Predictor> predictor = predictor_;
  if (!new_weights_.empty()) {
    checkpoint = WithWeights(*checkpoint_, new_weights_);
    predictor = NewPredictor(checkpoint->network, checkpoint->weights, device_, types);
  } else if (types != input_types()) {
    predictor = Predictor::Create(predictor_.model(), device_, {.inputs = types});
  }
  PD_RETURN_IF_ERROR(predictor.status());

  PD_ASSIGN_OR_RETURN(Executor reshaped,
                      Wrap(std::move(checkpoint), device_, *std::move(predictor)));
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const std::optional<Tensor>& input = inputs_[index];
    if (!input || input->type() != types[index].type) continue;
    PD_ASSIGN_OR_RETURN(reshaped.inputs_[index], Tensor::Copy(input->type(), input->bytes()));
  }
  return reshaped;
}

absl::Status Executor::SetInput(const std::string& key, const void* data, int64_t count) {
  const auto named = std::ranges::find(input_types(), key, &NamedType::name);
  if (named != input_types().end()) {
    PD_RETURN_IF_ERROR(CheckBuffer("input", key, named->type.shape, data, count));
    std::optional<Tensor>& input = inputs_[named - input_types().begin()];
    if (!input) {
      PD_ASSIGN_OR_RETURN(input, Tensor::Allocate(named->type));
    }
    const std::span<std::byte> bytes = input->mutable_bytes();
    std::copy_n(static_cast<const std::byte*>(data), bytes.size(), bytes.data());
    is_up_to_date_ = false;
    return absl::OkStatus();
  }
  const std::vector<mxnet::Variable>& variables = checkpoint_->network.variables;
  const auto weight = std::ranges::find(variables, key, &mxnet::Variable::name);
  if (weight != variables.end()) return SetWeight(weight - variables.begin(), data, count);
  if (std::ranges::count(checkpoint_->labels, key) > 0) return CheckNotNull({{"data", data}});
  return Invalid("unknown input ", Quoted(key), "; the predictor has ",
                 DescribeInputs(predictor_.signature()));
}

absl::Status Executor::SetWeight(size_t id, const void* data, int64_t count) {
  const mxnet::Variable& variable = checkpoint_->network.variables[id];
  if (variable.role == mxnet::Slot::kState) {
    return Invalid(Quoted(variable.name), " is auxiliary state, which only the params can set");
  }
  const mxnet::Weight& weight = *checkpoint_->weights[id];
  const Shape& shape = weight.tensor.shape();
  PD_RETURN_IF_ERROR(CheckBuffer("weight", variable.name, shape, data, count));
  const TensorType type{checkpoint_->CallerType(weight.stored_dtype), shape};
  PD_ASSIGN_OR_RETURN(const Tensor given,
                      Tensor::Copy(type, {static_cast<const std::byte*>(data), type.bytes()}));
  PD_ASSIGN_OR_RETURN(Tensor converted, Convert(given, weight.tensor.dtype()));
  new_weights_.insert_or_assign(id, std::move(converted));
  is_up_to_date_ = false;
  return absl::OkStatus();
}

absl::Status Executor::ApplyNewWeights() {
  if (new_weights_.empty()) return absl::OkStatus();
  std::shared_ptr<const Checkpoint> changed = WithWeights(*checkpoint_, new_weights_);
  PD_ASSIGN_OR_RETURN(predictor_,
                      NewPredictor(changed->network, changed->weights, device_, input_types()));
  checkpoint_ = std::move(changed);
  new_weights_.clear();
  probed_ = nullptr;
  return absl::OkStatus();
}

void Executor::SetMonitor(Monitor monitor, Watch watch) {
  monitor_ = std::move(monitor);
  if (!monitor_ || watch != watch_) probed_ = nullptr;
  watch_ = watch;
}

absl::StatusOr<std::vector<Tensor>> Executor::CollectInputs() const {
  std::vector<Tensor> inputs;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (!inputs_[index]) {
      return Invalid("input ", Quoted(input_types()[index].name),
                     " has no value; call MXPredSetInput on this handle first");
    }
    inputs.push_back(*inputs_[index]);
  }
  return inputs;
}

absl::Status Executor::Forward() {
  outputs_.clear();
  is_up_to_date_ = false;
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, CollectInputs());
  PD_RETURN_IF_ERROR(ApplyNewWeights());
  if (monitor_) return RunMonitored(inputs);
  PD_ASSIGN_OR_RETURN(outputs_, predictor_.Run(inputs, *workspace_));
  is_up_to_date_ = true;
  return absl::OkStatus();
}

absl::Status Executor::RunMonitored(std::span<const Tensor> inputs) {
  if (probed_ == nullptr) {
    mxnet::Network network = checkpoint_->network;
    std::vector<Probe> probes = AddProbes(network, watch_);
    PD_ASSIGN_OR_RETURN(Predictor predictor,
                        NewPredictor(network, checkpoint_->weights, device_, input_types()));
    probed_ = std::make_shared<Probed>(Probed{std::move(predictor), std::move(probes)});
  }
  // The monitor may replace or remove itself, so this and each call work on copies.
  const std::shared_ptr<const Probed> probed = probed_;
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                      probed->predictor.Run(inputs, *workspace_));
  outputs_.assign(results.begin(), results.begin() + std::ssize(output_types_));
  is_up_to_date_ = true;
  for (const Probe& probe : probed->probes) {
    if (const Monitor monitor = monitor_) monitor(probe.name, results[probe.head]);
  }
  return absl::OkStatus();
}

absl::Status Executor::CheckOutputIndex(uint32_t index) const {
  if (index < output_types_.size()) return absl::OkStatus();
  return Invalid("there is no output ", index, "; the predictor has ", output_types_.size());
}

absl::StatusOr<Executor::OutputType*> Executor::FindOutputType(uint32_t index) {
  PD_RETURN_IF_ERROR(CheckOutputIndex(index));
  return &output_types_[index];
}

absl::Status Executor::GetOutput(uint32_t index, void* data, int64_t count) const {
  PD_RETURN_IF_ERROR(CheckOutputIndex(index));
  const auto& [name, type] = predictor_.outputs()[index];
  PD_RETURN_IF_ERROR(CheckBuffer("output", name, type.shape, data, count));
  if (outputs_.empty()) {
    return Invalid("there are no results; MXPredForward must succeed on this handle first");
  }
  absl::StatusOr<Tensor> output = outputs_[index];
  if (type.dtype != output_types_[index].dtype) output = ToFloat32(outputs_[index]);
  if (!output.ok()) return WithContext(output.status(), Text("output ", Quoted(name)));
  std::copy_n(output->bytes().data(), output->bytes().size(), static_cast<std::byte*>(data));
  return absl::OkStatus();
}

}  // namespace predictd::c_api
