#include "core/frontends/mxnet/segment.h"

#include <algorithm>
#include <ranges>

#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/metadata.h"
#include "core/graph/formulas.h"
#include "core/graph/table_budget.h"

namespace predictd::mxnet {
namespace {

constexpr size_t kMaxInputsListed = 6;
// One layer may unroll into many thousands, so a small file could otherwise fill the memory.
constexpr NodeId kMaxNodes = 1 << 20;

bool IsNeeded(const Step& step, const std::vector<bool>& needed) {
  const auto end = needed.begin() + step.end_output();
  return std::find(needed.begin() + step.first_output, end, true) != end;
}

// "node 'fc1' (FullyConnected) with data float32[1,5], weight float32[2,4]".
std::string DescribeCall(const Step& step, std::span<const Value> inputs) {
  std::string text = step.Describe();
  for (size_t slot = 0; slot < std::min(inputs.size(), kMaxInputsListed); ++slot) {
    text += Text(slot == 0 ? " with " : ", ", step.op->slot(slot).name, " ", inputs[slot].type());
  }
  return inputs.size() > kMaxInputsListed ? text + ", ..." : text;
}

}  // namespace

absl::Status LowerStep(const Step& step, GraphBuilder& builder,
                       std::vector<std::optional<Value>>& values, std::vector<bool>& stretchable) {
  absl::InlinedVector<Value, 5> inputs;
  absl::InlinedVector<bool, 5> stretchable_inputs;
  bool stretches = step.layer.is_stretchable;
  for (const TensorId input : step.inputs) {
    inputs.push_back(*values[input]);
    stretchable_inputs.push_back(stretchable[input]);
    stretches = stretches || stretchable[input];
  }
  builder.set_origin(step.name);
  const Results results = step.layer.lower(Call(builder, *step.op, inputs, stretchable_inputs));
  if (std::ranges::any_of(results, [](Value result) { return result.id() >= kMaxNodes; })) {
    builder.Fail(
        Invalid("the model unrolls into more than the limit of ", kMaxNodes, " operations"));
  }
  if (!builder.ok()) return WithContext(builder.status(), DescribeCall(step, inputs));
  // Later consumers see the sizes that this one chose.
  for (size_t slot = 0; slot < inputs.size(); ++slot) values[step.inputs[slot]] = inputs[slot];
  for (int output = 0; output < step.layer.output_count; ++output) {
    const bool refuses = step.op->gradient == GradientSupport::kNone;
    values[step.first_output + output] =
        refuses ? RefuseGradient(results[output]) : results[output];
    stretchable[step.first_output + output] = stretches && results[output].node().is_constant();
  }
  return absl::OkStatus();
}

NetworkSegment::NetworkSegment(Network network, Weights weights, TensorNames names)
    : network_(std::move(network)),
      weights_(std::move(weights)),
      names_(std::move(names)),
      dtypes_(InferDTypes(network_, weights_)) {}

std::vector<bool> NetworkSegment::FindNeeded(std::span<const TensorId> outputs) const {
  std::vector<bool> needed(network_.tensor_count());
  for (const TensorId output : outputs) needed[output] = true;
  for (const Step& step : std::views::reverse(network_.steps)) {
    if (!IsNeeded(step, needed)) continue;
    for (const TensorId input : step.inputs) needed[input] = true;
  }
  return needed;
}

Value NetworkSegment::LowerVariable(TensorId id, const Signature& signature,
                                    GraphBuilder& builder) const {
  const std::string& name = network_.variables[id].name;
  builder.set_origin(name);
  if (weights_[id]) return builder.Weight(weights_[id]->tensor);
  const auto given = std::ranges::find(signature.inputs, name, &NamedType::name);
  if (given == signature.inputs.end()) {
    return builder.Fail(Invalid("input ", Quoted(name), " is missing"));
  }
  const Value input = builder.Input(given - signature.inputs.begin(), given->type);
  return Cast(input, WorkingType(input.dtype()));
}

absl::StatusOr<Graph> NetworkSegment::Lower(const Signature& signature) const {
  std::vector<TensorId> outputs;
  for (const std::string& name : signature.outputs) {
    PD_ASSIGN_OR_RETURN(outputs.emplace_back(), names_.Find(name));
  }
  const std::vector<bool> needed = FindNeeded(outputs);

  GraphBuilder builder;
  std::vector<std::optional<Value>> values(network_.tensor_count());
  for (TensorId id = 0; id < network_.variables.size(); ++id) {
    if (needed[id]) values[id] = LowerVariable(id, signature, builder);
  }
  PD_RETURN_IF_ERROR(builder.status());

  std::vector<bool> stretchable(network_.tensor_count());
  TableBudget tables;
  for (const Step& step : network_.steps) {
    if (!IsNeeded(step, needed)) continue;
    PD_RETURN_IF_ERROR(LowerStep(step, builder, values, stretchable));
    for (TensorId id = step.first_output; id < step.end_output(); ++id) {
      tables.ChargeUpTo(*values[id]);
    }
    if (!builder.ok()) return WithContext(builder.status(), Text("node ", Quoted(step.name)));
  }

  std::vector<Value> results;
  results.reserve(outputs.size());
  for (const TensorId id : outputs) results.push_back(Cast(*values[id], dtypes_[id]));
  return std::move(builder).Finish(results);
}

Program MakeProgram(Network network, Weights weights) {
  TensorNames names(network);
  Program program = DescribeProgram(network, weights, names);
  program.segment =
      std::make_unique<NetworkSegment>(std::move(network), std::move(weights), std::move(names));
  return program;
}

}  // namespace predictd::mxnet
