#include "core/flow/folding.h"

#include "core/backends/cpu/constants.h"
#include "core/graph/control.h"

namespace predictd::flow {
namespace {

// What is computed here is outside the arena and its limit, and is mostly a handful of sizes.
constexpr size_t kMaxFoldedBytes = size_t{256} << 20;
constexpr size_t kMaxLiteralBytes = 512;

ConstantGraph GraphOf(Value leaf) {
  return std::make_shared<const Graph>(Graph{.nodes = {leaf.node()}, .outputs = {0}});
}

// Evaluating would refuse these too, but as if more scratch memory could help.
absl::Status CheckFoldedSizes(const Graph& expression) {
  for (const Node& node : expression.nodes) {
    if (node.type.bytes() <= kMaxFoldedBytes || node.As<ops::Constant>()) continue;
    size_t input_bytes = 0;
    for (const NodeId input : node.inputs) input_bytes += expression[input].type.bytes();
    if (node.type.bytes() <= input_bytes) continue;
    return Invalid(Describe(node), " takes ", ByteSize(node.type.bytes()),
                   ", and the limit in the arithmetic on shapes is ", ByteSize(kMaxFoldedBytes));
  }
  return absl::OkStatus();
}

}  // namespace

ConstantGraph WeightGraph(std::string_view name, const Tensor& weight) {
  GraphBuilder builder;
  builder.set_origin(name);
  return GraphOf(builder.Weight(weight));
}

const Node& ResultOf(const Graph& constant) { return constant[constant.outputs[0]]; }

absl::StatusOr<Tensor> Evaluate(const Graph& constant, size_t max_bytes) {
  if (const auto* leaf = ResultOf(constant).As<ops::Constant>()) return leaf->value;
  return cpu::EvaluateConstant(constant, constant.outputs[0], max_bytes);
}

Value Import(const Graph& constant, GraphBuilder& builder) {
  const auto source = [&](NodeId id) -> const Node& { return constant[id]; };
  return ConstantCopier(source, builder).Copy(constant.outputs[0]);
}

absl::StatusOr<Graph> Folder::ExpressionOf(NodeId id) const {
  const auto source = [&](NodeId term) -> const Node& {
    const auto folded = folded_.find(term);
    return folded == folded_.end() ? builder_.node(term) : folded->second;
  };
  GraphBuilder expression;
  const Value result = ConstantCopier(source, expression).Copy(id);
  return std::move(expression).Finish({&result, 1});
}

absl::StatusOr<Tensor> Folder::Evaluate(NodeId id) {
  const Node& node = builder_.node(id);
  if (const auto* leaf = node.As<ops::Constant>()) return leaf->value;
  PD_ASSIGN_OR_RETURN(const Graph expression, ExpressionOf(id));
  PD_RETURN_IF_ERROR(CheckFoldedSizes(expression));
  PD_ASSIGN_OR_RETURN(Tensor value, flow::Evaluate(expression, kMaxFoldedBytes));
  if (value.bytes().size() <= kMaxLiteralBytes) {
    folded_.try_emplace(id, ops::Constant{value, *node.constant_key}, NodeIds(), node.type,
                        node.origin, node.constant_key);
  }
  return value;
}

absl::StatusOr<ConstantGraph> Folder::Export(NodeId id) {
  const Node& node = builder_.node(id);
  if (node.As<ops::Constant>() || node.type.bytes() > kMaxLiteralBytes) {
    PD_ASSIGN_OR_RETURN(Graph expression, ExpressionOf(id));
    return std::make_shared<const Graph>(std::move(expression));
  }
  PD_ASSIGN_OR_RETURN(const Tensor value, Evaluate(id));
  GraphBuilder builder;
  builder.set_origin(node.origin);
  return GraphOf(builder.Literal(value));
}

}  // namespace predictd::flow
