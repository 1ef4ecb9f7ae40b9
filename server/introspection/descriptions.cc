#include "core/describe/describe.h"
#include "protos/tensor_codec.h"
#include "server/introspection/answers.h"
#include "server/scheduler/scheduler.h"

namespace predictd::server {
namespace {

using google::protobuf::RepeatedPtrField;
using Reply = v1::DescribeResponse;

absl::StatusOr<describe::Subject> SubjectOf(const ServedModel& served) {
  if (served.outline()) return describe::Subject{served.outline(), served.shared_model()};
  return absl::FailedPreconditionError("the model's graph could not be read; the log says why");
}

std::vector<NamedShape> DecodeShapes(const RepeatedPtrField<v1::InputShape>& messages) {
  std::vector<NamedShape> shapes;
  for (const v1::InputShape& input : messages) {
    shapes.push_back({input.name(), Shape(input.shape().begin(), input.shape().end())});
  }
  return shapes;
}

void EncodeRows(std::span<const describe::TensorRow> rows,
                RepeatedPtrField<Reply::TensorInfo>& messages) {
  for (const auto& [name, type] : rows) {
    Reply::TensorInfo& message = *messages.Add();
    message.set_name(name);
    if (!type) continue;
    message.set_datatype(Text(DatatypeName(type->dtype)));
    message.mutable_shape()->Add(type->shape.begin(), type->shape.end());
  }
}

void EncodeLayer(const describe::LayerRow& layer, Reply::Layer& message) {
  message.set_name(layer.name);
  message.set_op(layer.op);
  message.set_summary(layer.summary);
  EncodeRows(layer.outputs, *message.mutable_outputs());
  if (layer.parameters) message.set_parameters(*layer.parameters);
  message.set_shared_parameters(layer.shared_parameters);
  if (layer.flops) message.set_flops(*layer.flops);
  if (layer.seconds) message.set_seconds(*layer.seconds);
  message.set_fused(layer.is_fused);
}

void EncodeDescription(const describe::Description& description, Reply& reply) {
  reply.set_platform(description.platform);
  EncodeRows(description.inputs, *reply.mutable_inputs());
  EncodeRows(description.outputs, *reply.mutable_outputs());
  for (const describe::LayerRow& layer : description.layers)
    EncodeLayer(layer, *reply.add_layers());
  for (const auto& [op, reason, layers] : description.unsupported) {
    Reply::UnsupportedOperator& message = *reply.add_unsupported();
    message.set_op(op);
    message.set_reason(reason);
    for (const std::string& layer : layers) message.add_layers(layer);
  }
  reply.set_parameters(description.parameters);
  reply.set_parameters_complete(description.parameters_complete);
  reply.set_other_weights(description.other_weights);
  reply.set_flops(description.flops);
  reply.set_flops_complete(description.flops_complete);
  if (description.timing) {
    reply.mutable_profile()->set_runs(description.timing->runs);
    reply.mutable_profile()->set_seconds(description.timing->seconds);
  }
  for (const std::string& note : description.notes) reply.add_notes(note);
}

absl::StatusOr<describe::Description> DescribeServed(const Inspection& call,
                                                     const ServedModel& served,
                                                     const v1::DescribeRequest& request) {
  PD_ASSIGN_OR_RETURN(const describe::Subject subject, SubjectOf(served));
  const std::vector<NamedShape> shapes = DecodeShapes(request.shapes());
  if (!request.profile()) return describe::DescribeModel(subject, shapes);
  const DeviceWorkers& place = call.scheduler.devices()[served.placements().front().device];
  return describe::ProfileModel(
      subject, place.device, {.shapes = shapes, .interrupt = [&] { return call.CheckWanted(); }});
}

absl::StatusOr<describe::PlotFormat> DecodeFormat(v1::PlotRequest::Format format) {
  if (format == v1::PlotRequest::FORMAT_DOT) return describe::PlotFormat::kDot;
  if (format == v1::PlotRequest::FORMAT_SVG) return describe::PlotFormat::kSvg;
  if (format == v1::PlotRequest::FORMAT_PNG) return describe::PlotFormat::kPng;
  return Invalid("expected FORMAT_DOT, FORMAT_SVG or FORMAT_PNG, found ", int{format});
}

}  // namespace

absl::Status Describe(const Inspection& call, const v1::DescribeRequest& request, Reply& reply) {
  PD_ASSIGN_OR_RETURN(const Repository::Entry entry,
                      call.repository.FindServed(request.model_name(), request.model_version()));
  PD_ASSIGN_OR_RETURN(const describe::Description description,
                      DescribeServed(call, *entry->served, request));
  reply.set_model_version(Text(entry->version));
  EncodeDescription(description, reply);
  return absl::OkStatus();
}

absl::Status Plot(const Inspection& call, const v1::PlotRequest& request, v1::PlotResponse& reply) {
  PD_ASSIGN_OR_RETURN(const Repository::Entry entry,
                      call.repository.FindServed(request.model_name(), request.model_version()));
  describe::PlotOptions options{.shapes = DecodeShapes(request.shapes()),
                                .show_weights = request.show_weights(),
                                .interrupt = [&] { return call.CheckWanted(); }};
  PD_ASSIGN_OR_RETURN(options.format, DecodeFormat(request.format()));
  PD_ASSIGN_OR_RETURN(const describe::Subject subject, SubjectOf(*entry->served));
  PD_ASSIGN_OR_RETURN(*reply.mutable_contents(), describe::PlotModel(subject, options));
  reply.set_model_version(Text(entry->version));
  return absl::OkStatus();
}

}  // namespace predictd::server
