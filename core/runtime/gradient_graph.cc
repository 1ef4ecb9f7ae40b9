#include "core/runtime/gradient_graph.h"

#include <algorithm>

#include "core/passes/gradient/gradient.h"
#include "core/runtime/staged.h"

namespace predictd {
namespace {

bool IsStored(const Node& node) {
  const auto* constant = node.As<ops::Constant>();
  return constant != nullptr && constant->is_stored;
}

// Asks for the weight as an output. That finds one which the chosen outputs do not need, and gives
// the dtype in which it was saved, where a front end keeps it in another.
std::optional<GradientVariable> ProbeWeight(const Segment& segment, const Signature& forward,
                                            const std::string& name) {
  const absl::StatusOr<Graph> probe = segment.Lower({.inputs = forward.inputs, .outputs = {name}});
  if (!probe.ok()) return std::nullopt;
  const Node& output = (*probe)[probe->outputs[0]];
  const Node& source = output.As<ops::Cast>() ? (*probe)[output.inputs[0]] : output;
  // TensorFlow's name for the tensor may end in ":0".
  const bool is_named = name == source.origin || name == Text(source.origin, ":0");
  if (!IsStored(source) || !is_named) return std::nullopt;
  return GradientVariable{.weight = std::string(source.origin), .type = output.type};
}

absl::StatusOr<GradientVariable> FindVariable(const Program& program, const Signature& forward,
                                              const Graph& graph, const std::string& name) {
  const auto given = std::ranges::find(forward.inputs, name, &NamedType::name);
  if (given != forward.inputs.end()) {
    return GradientVariable{.input = static_cast<int>(given - forward.inputs.begin()),
                            .type = given->type};
  }
  if (std::ranges::find(program.inputs, name, &TensorSpec::name) != program.inputs.end()) {
    return Invalid("input ", Quoted(name), " is missing, and its gradient needs its shape");
  }
  if (auto weight = ProbeWeight(*program.segment, forward, name)) return *std::move(weight);
  std::string example;
  for (const Node& node : graph.nodes) {
    if (!IsStored(node)) continue;
    if (node.origin == name) return GradientVariable{.weight = name, .type = node.type};
    if (example.empty()) example = Text(", and one of its weights is ", Quoted(node.origin));
  }
  const auto quoted_name = [](const TensorSpec& spec) { return Quoted(spec.name); };
  return Invalid("the model has no input or weight ", Quoted(name), "; its inputs are ",
                 CommaList(program.inputs, quoted_name), example);
}

}  // namespace

absl::StatusOr<Graph> LowerForward(const Program& program, const Signature& forward) {
  absl::StatusOr<Graph> lowered = program.segment->Lower(forward);
  if (AsStaged(*program.segment, lowered.status()) != nullptr) {
    return WithContext(lowered.status(), "not differentiable");
  }
  PD_ASSIGN_OR_RETURN(Graph graph, std::move(lowered));
  for (size_t index = 0; index < forward.outputs.size(); ++index) {
    const Node& node = graph[graph.outputs[index]];
    if (IsFloat(node.type.dtype)) continue;
    return Invalid("output ", Quoted(forward.outputs[index]), " of ", Describe(node),
                   " is not differentiable: expected floats, found ", node.type);
  }
  return graph;
}

absl::StatusOr<TensorType> TypeOfVariable(const Program& program, const Signature& forward,
                                          const Graph& graph, const std::string& name) {
  PD_ASSIGN_OR_RETURN(GradientVariable variable, FindVariable(program, forward, graph, name));
  return std::move(variable.type);
}

absl::StatusOr<Graph> LowerGradients(const Program& program, const Signature& signature) {
  const Signature forward = WithoutGradients(signature);
  PD_ASSIGN_OR_RETURN(const Graph graph, LowerForward(program, forward));
  for (size_t index = 0; index < forward.outputs.size(); ++index) {
    const auto& [name, type] = signature.inputs[forward.inputs.size() + index];
    const TensorType& expected = graph[graph.outputs[index]].type;
    if (type != expected) return Invalid(Quoted(name), ": expected ", expected, ", found ", type);
  }
  std::vector<GradientVariable> variables;
  for (const std::string& name : signature.wrt) {
    PD_ASSIGN_OR_RETURN(variables.emplace_back(), FindVariable(program, forward, graph, name));
  }
  std::vector<TensorType> inputs(forward.inputs.size());
  std::ranges::transform(forward.inputs, inputs.begin(), &NamedType::type);
  return Differentiate(graph, inputs, variables);
}

}  // namespace predictd
