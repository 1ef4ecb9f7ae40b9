#include "core/operators/call.h"

#include "core/frontends/mxnet/direct_call.h"
#include "core/graph/graph.h"
#include "core/runtime/predictor.h"

namespace predictd {

std::vector<NamedTensor> OperatorModel::Name(std::span<const Tensor> results) const {
  std::vector<NamedTensor> outputs;
  outputs.reserve(results.size());
  for (const Tensor& result : results) outputs.push_back({output_names[outputs.size()], result});
  return outputs;
}

absl::StatusOr<OperatorModel> MakeOperatorModel(const OperatorCall& call, ModelOptions options) {
  mxnet::AttributeList attributes;
  for (const auto& [key, value] : call.attributes) attributes.push_back({key, value});
  PD_ASSIGN_OR_RETURN(mxnet::DirectCall direct,
                      mxnet::PrepareDirectCall(call.op, std::move(attributes), call.inputs));

  OperatorModel made{.output_names = std::move(direct.output_names)};
  for (const auto& [name, tensor] : direct.inputs) {
    made.signature.inputs.push_back({name, tensor.type()});
    made.inputs.push_back(tensor);
  }
  for (const TensorSpec& output : direct.program.outputs) {
    made.signature.outputs.push_back(output.name);
  }
  // Planning would refuse the same shapes, but name the inputs twice.
  PD_RETURN_IF_ERROR(direct.program.segment->Lower(made.signature).status());
  // Made-up numbers might be no valid indices, or no matrix that has an inverse.
  options.check.sample = std::move(direct.inputs);
  made.model = std::make_shared<const Model>(std::move(direct.program), options);
  return made;
}

absl::StatusOr<std::vector<NamedTensor>> CallOperator(const OperatorCall& call,
                                                      const std::shared_ptr<const Device>& device,
                                                      const ModelOptions& options) {
  PD_ASSIGN_OR_RETURN(const OperatorModel made, MakeOperatorModel(call, options));
  PD_ASSIGN_OR_RETURN(const auto predictor, Predictor::Create(made.model, device, made.signature));
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> results, predictor.Run(made.inputs));
  return made.Name(results);
}

}  // namespace predictd
