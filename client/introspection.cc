#include "client/introspection.h"

#include <algorithm>
#include <utility>

#include "client/connection.h"
#include "protos/introspection.grpc.pb.h"
#include "protos/introspection_codec.h"
#include "protos/tensor_codec.h"

namespace predictd::client {
namespace {

using google::protobuf::RepeatedPtrField;
using Stub = v1::Introspection::Stub;

template <typename Request>
Request RequestFor(const ModelName& model) {
  Request request;
  request.set_model_name(model.name);
  request.set_model_version(model.version);
  return request;
}

void EncodeShapes(const std::vector<NamedShape>& shapes, RepeatedPtrField<v1::InputShape>& list) {
  for (const auto& [name, shape] : shapes) {
    v1::InputShape& message = *list.Add();
    message.set_name(name);
    message.mutable_shape()->Add(shape.begin(), shape.end());
  }
}

std::vector<describe::TensorRow> DecodeRows(
    const RepeatedPtrField<v1::DescribeResponse::TensorInfo>& tensors) {
  std::vector<describe::TensorRow> rows;
  for (const v1::DescribeResponse::TensorInfo& tensor : tensors) {
    describe::TensorRow& row = rows.emplace_back();
    row.name = Printable(tensor.name());
    if (const absl::StatusOr<DType> dtype = ParseDatatype(tensor.datatype()); dtype.ok()) {
      row.type = TensorType{*dtype, Shape(tensor.shape().begin(), tensor.shape().end())};
    }
  }
  return rows;
}

std::vector<std::string> DecodeLines(const RepeatedPtrField<std::string>& texts) {
  std::vector<std::string> lines;
  for (const std::string& text : texts) lines.push_back(Printable(text));
  return lines;
}

describe::LayerRow DecodeLayer(const v1::DescribeResponse::Layer& layer) {
  describe::LayerRow row{.name = Printable(layer.name()),
                         .op = Printable(layer.op()),
                         .summary = Printable(layer.summary()),
                         .outputs = DecodeRows(layer.outputs()),
                         .shared_parameters = layer.shared_parameters(),
                         .is_fused = layer.fused()};
  if (layer.has_parameters()) row.parameters = layer.parameters();
  if (layer.has_flops()) row.flops = layer.flops();
  if (layer.has_seconds()) row.seconds = layer.seconds();
  return row;
}

describe::Description DecodeDescription(const v1::DescribeResponse& reply) {
  describe::Description description{.platform = Printable(reply.platform()),
                                    .inputs = DecodeRows(reply.inputs()),
                                    .outputs = DecodeRows(reply.outputs()),
                                    .parameters = reply.parameters(),
                                    .parameters_complete = reply.parameters_complete(),
                                    .other_weights = reply.other_weights(),
                                    .flops = reply.flops(),
                                    .flops_complete = reply.flops_complete(),
                                    .notes = DecodeLines(reply.notes())};
  for (const auto& layer : reply.layers()) description.layers.push_back(DecodeLayer(layer));
  for (const auto& op : reply.unsupported()) {
    description.unsupported.push_back(
        {Printable(op.op()), Printable(op.reason()), DecodeLines(op.layers())});
  }
  if (reply.has_profile()) description.timing = {reply.profile().runs(), reply.profile().seconds()};
  return description;
}

v1::PlotRequest::Format EncodeFormat(describe::PlotFormat format) {
  if (format == describe::PlotFormat::kSvg) return v1::PlotRequest::FORMAT_SVG;
  return format == describe::PlotFormat::kPng ? v1::PlotRequest::FORMAT_PNG
                                              : v1::PlotRequest::FORMAT_DOT;
}

void EncodeQuery(const GradientQuery& query, v1::ComputeGradientsRequest& request) {
  using Request = v1::ComputeGradientsRequest;
  EncodeTensors(query.inputs, *request.mutable_inputs());
  EncodeTensors(query.output_gradients, *request.mutable_output_gradients());
  for (const std::string& output : query.outputs) request.add_outputs(output);
  if (query.class_index) request.set_class_index(*query.class_index);
  for (const GradientTarget& target : query.targets) {
    Request::Target& message = *request.add_targets();
    message.set_name(target.name);
    if (target.mode == GradientMode::kNull) {
      message.set_mode(Request::MODE_NULL);
      continue;
    }
    if (target.mode == GradientMode::kAdd) message.set_mode(Request::MODE_ADD);
    if (target.buffer) EncodeTensor({"", *target.buffer}, *message.mutable_buffer());
  }
}

// The server has done any adding.
absl::Status FillBuffers(std::span<const NamedTensor> gradients,
                         std::span<GradientTarget> targets) {
  std::vector<GradientTarget*> wanted;
  for (GradientTarget& target : targets) {
    if (target.mode != GradientMode::kNull) wanted.push_back(&target);
  }
  const auto fits = [](const NamedTensor& gradient, const GradientTarget* target) {
    return !target->buffer || target->buffer->type() == gradient.tensor.type();
  };
  if (!std::ranges::equal(gradients, wanted, fits)) {
    return absl::InternalError("the server's gradients are not those that were asked for");
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    std::optional<Tensor>& buffer = wanted[i]->buffer;
    if (buffer) {
      std::ranges::copy(gradients[i].tensor.bytes(), buffer->mutable_bytes().begin());
    } else {
      buffer = gradients[i].tensor;
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSize(const google::protobuf::Message& request) {
  const size_t bytes = request.ByteSizeLong();
  if (std::in_range<int>(bytes)) return absl::OkStatus();
  return Invalid("a request must be under 2 GiB, found ", ByteSize(bytes));
}

}  // namespace

Introspection::Introspection(const Client& client) : connection_(client.connection_) {}

absl::StatusOr<describe::Description> Introspection::Describe(const ModelName& model,
                                                              const std::vector<NamedShape>& shapes,
                                                              bool profile) const {
  auto request = RequestFor<v1::DescribeRequest>(model);
  EncodeShapes(shapes, *request.mutable_shapes());
  request.set_profile(profile);
  PD_ASSIGN_OR_RETURN(const auto reply, connection_->Call(&Stub::Describe, request));
  return DecodeDescription(reply);
}

absl::StatusOr<describe::Description> Introspection::Describe(
    const ModelName& model, const std::vector<NamedShape>& shapes) const {
  return Describe(model, shapes, /*profile=*/false);
}

absl::StatusOr<describe::Description> Introspection::Profile(
    const ModelName& model, const std::vector<NamedShape>& shapes) const {
  return Describe(model, shapes, /*profile=*/true);
}

absl::StatusOr<std::string> Introspection::Plot(const ModelName& model,
                                                const describe::PlotOptions& options) const {
  auto request = RequestFor<v1::PlotRequest>(model);
  EncodeShapes(options.shapes, *request.mutable_shapes());
  request.set_format(EncodeFormat(options.format));
  request.set_show_weights(options.show_weights);
  PD_ASSIGN_OR_RETURN(auto reply, connection_->Call(&Stub::Plot, request));
  return std::move(*reply.mutable_contents());
}

absl::StatusOr<Gradients> Introspection::ComputeGradients(const ModelName& model,
                                                          GradientQuery& query) const {
  auto request = RequestFor<v1::ComputeGradientsRequest>(model);
  EncodeQuery(query, request);
  PD_RETURN_IF_ERROR(CheckSize(request));
  PD_ASSIGN_OR_RETURN(const auto reply, connection_->Call(&Stub::ComputeGradients, request));
  Gradients result{.model_version = reply.model_version()};
  PD_ASSIGN_OR_RETURN(result.outputs, DecodeTensors(reply.outputs(), "the reply's output"));
  PD_ASSIGN_OR_RETURN(const auto gradients,
                      DecodeTensors(reply.gradients(), "the reply's gradient"));
  PD_RETURN_IF_ERROR(FillBuffers(gradients, query.targets));
  return result;
}

absl::StatusOr<std::vector<NamedTensor>> Introspection::CallOperator(
    const OperatorCall& call) const {
  v1::CallOperatorRequest request;
  request.set_op(call.op);
  for (const auto& [key, value] : call.attributes) (*request.mutable_attributes())[key] = value;
  EncodeTensors(call.inputs, *request.mutable_inputs());
  PD_RETURN_IF_ERROR(CheckSize(request));
  PD_ASSIGN_OR_RETURN(const auto reply, connection_->Call(&Stub::CallOperator, request));
  return DecodeTensors(reply.outputs(), "the reply's output");
}

}  // namespace predictd::client
