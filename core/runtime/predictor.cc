#include "core/runtime/predictor.h"

#include <algorithm>

#include "core/runtime/plan.h"

namespace predictd {

absl::StatusOr<Predictor> Predictor::Create(std::shared_ptr<const Model> model,
                                            const std::shared_ptr<const Device>& device,
                                            Signature signature) {
  PD_ASSIGN_OR_RETURN(const Signature normal, model->Normalize(std::move(signature)));
  PD_ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan, model->GetPlan(device, normal));
  return Predictor(std::move(model), std::move(plan));
}

std::optional<Predictor> Predictor::CreateIfPlanned(std::shared_ptr<const Model> model,
                                                    const Device& device, Signature signature) {
  const absl::StatusOr<Signature> normal = model->Normalize(std::move(signature));
  std::shared_ptr<const Plan> plan = normal.ok() ? model->FindPlan(device, *normal) : nullptr;
  if (plan == nullptr) return std::nullopt;
  return Predictor(std::move(model), std::move(plan));
}

absl::StatusOr<Predictor> Predictor::Reshape(std::span<const NamedShape> shapes) const {
  PD_ASSIGN_OR_RETURN(Signature reshaped, SignatureWith(shapes));
  return Create(model_, plan_->device, std::move(reshaped));
}

std::optional<Predictor> Predictor::ReshapeIfPlanned(std::span<const NamedShape> shapes) const {
  absl::StatusOr<Signature> reshaped = SignatureWith(shapes);
  if (!reshaped.ok()) return std::nullopt;
  return CreateIfPlanned(model_, device(), *std::move(reshaped));
}

absl::StatusOr<Signature> Predictor::SignatureWith(std::span<const NamedShape> shapes) const {
  Signature reshaped = signature();
  for (auto change = shapes.begin(); change != shapes.end(); ++change) {
    const auto is_named = [&](const auto& other) { return other.name == change->name; };
    const auto input = std::find_if(reshaped.inputs.begin(), reshaped.inputs.end(), is_named);
    if (input == reshaped.inputs.end()) {
      return Invalid("unknown input ", Quoted(change->name), "; the predictor has ",
                     DescribeInputs(signature()));
    }
    if (std::any_of(shapes.begin(), change, is_named)) {
      return Invalid("input ", Quoted(change->name), " is given twice");
    }
    input->type.shape = change->shape;
  }
  return reshaped;
}

absl::StatusOr<std::vector<Tensor>> Predictor::Run(std::span<const Tensor> inputs,
                                                   Workspace& workspace) const {
  const std::vector<NamedType>& expected = signature().inputs;
  if (inputs.size() != expected.size()) {
    return Invalid("expected ", expected.size(), " inputs (", DescribeInputs(signature()),
                   "), found ", inputs.size());
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].type() == expected[index].type) continue;
    return Invalid("input ", Quoted(expected[index].name), ": expected ", expected[index].type,
                   ", found ", inputs[index].type());
  }
  return plan_->executable->Run(inputs, workspace);
}

absl::StatusOr<std::vector<Tensor>> Predictor::Run(std::span<const Tensor> inputs) const {
  return Run(inputs, *device().NewWorkspace());
}

const Device& Predictor::device() const { return *plan_->device; }
const Signature& Predictor::signature() const { return plan_->signature; }
const std::vector<NamedType>& Predictor::outputs() const { return plan_->outputs; }
bool Predictor::is_staged() const { return plan_->is_staged; }
const absl::Status& Predictor::row_independence() const { return plan_->row_independence; }
std::vector<std::string> Predictor::host_nodes() const { return plan_->executable->host_nodes(); }

}  // namespace predictd
