#include "core/runtime/gradients.h"

#include <algorithm>

#include "server/introspection/answers.h"

namespace predictd::server {
namespace {

using Query = v1::ComputeGradientsRequest;

absl::StatusOr<GradientTarget> DecodeTarget(const Query::Target& message) {
  GradientTarget target{.name = message.name()};
  if (!Query::Mode_IsValid(message.mode())) {
    return Invalid("expected MODE_WRITE, MODE_ADD or MODE_NULL, found ", int{message.mode()});
  }
  if (message.mode() == Query::MODE_ADD) target.mode = GradientMode::kAdd;
  if (message.mode() == Query::MODE_NULL) target.mode = GradientMode::kNull;
  if (message.has_buffer()) {
    PD_ASSIGN_OR_RETURN(target.buffer, DecodeTensor(message.buffer()));
  }
  return target;
}

absl::StatusOr<GradientQuery> DecodeQuery(const Query& request) {
  GradientQuery query{.outputs = {request.outputs().begin(), request.outputs().end()}};
  PD_ASSIGN_OR_RETURN(query.inputs, DecodeTensors(request.inputs(), "input"));
  PD_ASSIGN_OR_RETURN(query.output_gradients,
                      DecodeTensors(request.output_gradients(), "the gradient for output"));
  if (request.has_class_index()) query.class_index = request.class_index();
  for (const Query::Target& message : request.targets()) {
    absl::StatusOr<GradientTarget> target = DecodeTarget(message);
    if (!target.ok()) return WithContext(target.status(), Text("target ", Quoted(message.name())));
    query.targets.push_back(*std::move(target));
  }
  return query;
}

// The input that `target` is the gradient for, or null.
const Tensor* InputOf(const GradientTarget& target, std::span<const NamedTensor> inputs) {
  const auto found = std::ranges::find(inputs, target.name, &NamedTensor::name);
  return found == inputs.end() ? nullptr : &found->tensor;
}

// Gives each buffer that has the shape of its input in `from` that of its input in `to`.
void ReshapeBuffers(std::span<GradientTarget> targets, std::span<const NamedTensor> from,
                    std::span<const NamedTensor> to) {
  for (GradientTarget& target : targets) {
    const Tensor* input = InputOf(target, from);
    if (input == nullptr || !target.buffer || target.buffer->shape() != input->shape()) continue;
    target.buffer = target.buffer->Reshaped(InputOf(target, to)->shape());
  }
}

// TensorFlow's names have two spellings. This leaves only the model's own.
void Respell(const ModelInterface& interface, GradientQuery& query) {
  const auto as_input = [&](std::string& name) {
    if (const PublicTensor* input = interface.FindInput(name)) name = input->name;
  };
  const auto as_output = [&](std::string& name) {
    if (const PublicTensor* output = interface.FindOutput(name)) name = output->name;
  };
  for (NamedTensor& input : query.inputs) as_input(input.name);
  for (GradientTarget& target : query.targets) as_input(target.name);
  for (std::string& output : query.outputs) as_output(output);
  for (NamedTensor& gradient : query.output_gradients) as_output(gradient.name);
}

// Each tensor has the name that the request gave it.
void EncodeReply(const Query& request, std::vector<NamedTensor> outputs,
                 std::span<const GradientTarget> targets, v1::ComputeGradientsResponse& reply) {
  for (int i = 0; i < request.outputs_size(); ++i) outputs[i].name = request.outputs(i);
  for (int i = 0; request.outputs().empty() && i < request.output_gradients_size(); ++i) {
    outputs[i].name = request.output_gradients(i).name();
  }
  EncodeTensors(outputs, *reply.mutable_outputs());
  for (int i = 0; i < request.targets_size(); ++i) {
    const std::optional<Tensor>& buffer = targets[i].buffer;
    if (buffer) EncodeTensor({request.targets(i).name(), *buffer}, *reply.add_gradients());
  }
}

// A configuration may choose the model's outputs, and show its tensors in other shapes.
absl::Status AdaptQuery(const ModelInterface& interface, GradientQuery& query) {
  const std::vector<NamedTensor> sent = query.inputs;
  PD_RETURN_IF_ERROR(interface.AdaptInputs(query.inputs));
  ReshapeBuffers(query.targets, sent, query.inputs);
  const ModelInterface backward{.inputs = interface.outputs};
  PD_RETURN_IF_ERROR(
      WithContext(backward.AdaptInputs(query.output_gradients), "the outputs' gradients"));
  if (!query.outputs.empty() || !query.output_gradients.empty()) return absl::OkStatus();
  for (const PublicTensor& output : interface.outputs) {
    if (IsFloat(output.dtype)) query.outputs.push_back(output.name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Differentiate(const Inspection& call, const Query& request,
                           v1::ComputeGradientsResponse& reply) {
  PD_ASSIGN_OR_RETURN(const Repository::Entry entry,
                      call.repository.FindServed(request.model_name(), request.model_version()));
  const ServedModel& served = *entry->served;
  PD_ASSIGN_OR_RETURN(GradientQuery query, DecodeQuery(request));
  Respell(served.interface(), query);
  const std::vector<NamedTensor> sent = query.inputs;
  PD_RETURN_IF_ERROR(AdaptQuery(served.interface(), query));

  PD_ASSIGN_OR_RETURN(const GradientRun run, PrepareGradients(served.model(), query));
  std::vector<Tensor> inputs;
  inputs.reserve(run.inputs.size());
  for (const NamedTensor& input : run.inputs) inputs.push_back(input.tensor);
  PD_ASSIGN_OR_RETURN(
      const std::vector<Tensor> results,
      call.Run(served.shared_model(), served.placements().front().device, run.signature, inputs));
  PD_RETURN_IF_ERROR(DeliverGradients(results, query.targets));
  ReshapeBuffers(query.targets, query.inputs, sent);

  std::vector<NamedTensor> outputs;
  outputs.reserve(run.signature.outputs.size());
  for (const std::string& name : run.signature.outputs) {
    outputs.push_back({name, results[outputs.size()]});
  }
  PD_RETURN_IF_ERROR(served.interface().AdaptOutputs(outputs));
  reply.set_model_version(Text(entry->version));
  EncodeReply(request, std::move(outputs), query.targets, reply);
  return absl::OkStatus();
}

}  // namespace predictd::server
