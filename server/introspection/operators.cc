#include "core/operators/call.h"
#include "core/operators/reference.h"
#include "server/introspection/answers.h"
#include "server/scheduler/scheduler.h"

namespace predictd::server {
namespace {

void EncodeOperator(const ListedOperator& op, v1::ListOperatorsResponse::Operator& message) {
  message.set_format(Text(op.format));
  message.set_name(op.name);
  for (const std::string& alias : op.aliases) message.add_aliases(alias);
  message.set_category(Text(op.category));
  message.set_summary(op.summary);
  for (const std::string& input : op.inputs) message.add_inputs(input);
  for (const auto& [name, type, fallback] : op.attributes) {
    v1::ListOperatorsResponse::Attribute& attribute = *message.add_attributes();
    attribute.set_name(name);
    attribute.set_type(type);
    attribute.set_required(!fallback);
    attribute.set_default_value(fallback.value_or(""));
  }
  for (const std::string& device : op.Devices()) message.add_devices(device);
  message.set_gradient(Text(op.gradient));
  message.set_callable(op.is_callable);
}

}  // namespace

absl::Status RunOperator(const Inspection& call, const v1::CallOperatorRequest& request,
                         v1::CallOperatorResponse& reply) {
  OperatorCall wanted{.op = request.op(),
                      .attributes = {request.attributes().begin(), request.attributes().end()}};
  PD_ASSIGN_OR_RETURN(wanted.inputs, DecodeTensors(request.inputs(), "input"));
  PD_ASSIGN_OR_RETURN(const OperatorModel made, MakeOperatorModel(wanted, call.operator_options));
  // Where a model without a configuration would run.
  const size_t device = call.scheduler.PlacementsOf({}).front().device;
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                      call.Run(made.model, device, made.signature, made.inputs));
  EncodeTensors(made.Name(results), *reply.mutable_outputs());
  return absl::OkStatus();
}

absl::Status ListAllOperators(const Inspection& /*call*/, const v1::ListOperatorsRequest& request,
                              v1::ListOperatorsResponse& reply) {
  PD_ASSIGN_OR_RETURN(const auto operators, FindOperators({.format = request.format()}));
  for (const ListedOperator& op : operators) EncodeOperator(op, *reply.add_operators());
  return absl::OkStatus();
}

}  // namespace predictd::server
