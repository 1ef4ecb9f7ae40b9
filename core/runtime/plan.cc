#include "core/runtime/plan.h"

#include <algorithm>

#include "core/graph/graph.h"
#include "core/passes/rows.h"
#include "core/runtime/gradient_graph.h"
#include "core/runtime/interpreter.h"

namespace predictd {
namespace {

// Every batch size is compared with one row, so all that pass agree with each other. One row is
// itself compared with two.
absl::Status CheckRows(const Segment& segment, const Signature& signature, const Graph& graph) {
  if (signature.inputs.empty()) return absl::FailedPreconditionError("the model has no inputs");
  const int64_t rows = CommonRows(signature).value_or(0);
  if (rows == 0) {
    return absl::FailedPreconditionError(
        Text("the inputs have no rows in common along axis 0: ", DescribeInputs(signature)));
  }
  const int64_t other_rows = rows == 1 ? 2 : 1;
  const absl::StatusOr<Graph> other_graph = segment.Lower(WithRows(signature, other_rows));
  if (!other_graph.ok()) {
    return absl::FailedPreconditionError(Text("the model does not take a batch of ", other_rows,
                                              ": ", other_graph.status().message()));
  }
  return rows == 1 ? ProveRowsIndependent(graph, *other_graph, other_rows, signature.outputs)
                   : ProveRowsIndependent(*other_graph, graph, rows, signature.outputs);
}

std::vector<NamedType> OpenOutputs(const Program& program, const Signature& signature) {
  std::vector<NamedType> outputs;
  for (const std::string& name : signature.outputs) {
    const auto spec = std::ranges::find(program.outputs, name, &TensorSpec::name);
    const DType dtype = spec == program.outputs.end() ? DType::kFloat32 : spec->dtype;
    outputs.push_back({name, {dtype, {0}}});
  }
  return outputs;
}

// Null unless the device takes the batch in parts.
std::unique_ptr<const Executable> CompileInParts(const Segment& segment, const Signature& signature,
                                                 const Graph& graph,
                                                 const StagingContext& context) {
  const auto lower = [&](int64_t rows) -> absl::StatusOr<Graph> {
    const Signature part = WithRows(signature, rows);
    PD_ASSIGN_OR_RETURN(Graph lowered, segment.Lower(part));
    // One row is what the whole batch was compared with.
    if (rows > 1) PD_RETURN_IF_ERROR(CheckRows(segment, part, lowered));
    return lowered;
  };
  if (std::ranges::any_of(graph.nodes, IsControl, &Node::op)) return nullptr;
  return context.device->CompileInParts({graph, *CommonRows(signature), lower}, context.constants,
                                        context.options);
}

// Completes `plan` from one graph, whose outputs are the signature's and then its gradients. It
// may have its executable already.
absl::StatusOr<std::shared_ptr<const Plan>> Compile(Plan plan, Graph graph,
                                                    const StagingContext& context) {
  std::vector<std::string> names = plan.signature.outputs;
  std::ranges::transform(plan.signature.wrt, std::back_inserter(names), GradientName);
  for (size_t index = 0; index < names.size(); ++index) {
    plan.outputs.push_back({std::move(names[index]), graph[graph.outputs[index]].type});
  }
  if (plan.executable == nullptr) {
    PD_ASSIGN_OR_RETURN(plan.executable, CompileWithControl(*context.device, std::move(graph),
                                                            context.constants, context.options));
  }
  return std::make_shared<Plan>(std::move(plan));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Plan>> BuildPlan(const Program& program,
                                                      const Signature& signature,
                                                      const StagingContext& context) {
  Plan plan{.device = context.device, .signature = signature};
  if (!signature.wrt.empty()) {
    PD_ASSIGN_OR_RETURN(Graph gradients, LowerGradients(program, signature));
    plan.row_independence = absl::FailedPreconditionError("gradients may sum over the rows");
    return Compile(std::move(plan), std::move(gradients), context);
  }
  const Segment& segment = *program.segment;
  absl::StatusOr<Graph> graph = segment.Lower(signature);
  if (const StagedSegment* staged = AsStaged(segment, graph.status())) {
    plan.outputs = OpenOutputs(program, signature);
    plan.is_staged = true;
    plan.row_independence = graph.status();
    PD_ASSIGN_OR_RETURN(plan.executable, staged->Stage(signature, context));
    return std::make_shared<Plan>(std::move(plan));
  }
  PD_RETURN_IF_ERROR(graph.status());
  plan.row_independence = CheckRows(segment, signature, *graph);
  if (plan.row_independence.ok()) {
    plan.executable = CompileInParts(segment, signature, *graph, context);
  }
  return Compile(std::move(plan), *std::move(graph), context);
}

}  // namespace predictd
