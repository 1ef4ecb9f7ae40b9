#include "core/describe/table.h"

#include <algorithm>
#include <limits>

namespace predictd::describe {
namespace {

double Elements(const Node& node) { return static_cast<double>(node.type.shape.elements()); }

double Flops(const Graph& graph, const Node& node);

double Flops(const ops::Subgraph& graph) {
  double flops = 0;
  if (graph == nullptr) return flops;
  for (const Node& node : graph->nodes) flops += Flops(*graph, node);
  return flops;
}

// For each element of the result.
double FlopsPerResult(const Graph& graph, const Node& node) {
  // The maximum, a difference, an exponential, the sum and a quotient; or the like for moments.
  constexpr double kNormalizing = 5;
  const auto shape = [&](size_t input) -> const Shape& {
    return graph[node.inputs[input]].type.shape;
  };
  if (node.As<ops::Conv>()) return 2.0 * shape(1).Product(1, shape(1).rank());
  if (const auto* product = node.As<ops::MatMul>()) {
    return 2.0 * shape(0)[shape(0).rank() - (product->transpose_a ? 2 : 1)];
  }
  if (const auto* pool = node.As<ops::Pool>()) return pool->kernel.elements();
  if (const auto* reduce = node.As<ops::Reduce>()) return shape(0)[reduce->axis];
  if (node.As<ops::Softmax>() || node.As<ops::Normalize>()) return kNormalizing;
  if (node.As<ops::Resample>()) return 2.0 * shape(1)[1];
  if (node.As<ops::SampleBilinear>()) return 2.0 * 4;
  const bool takes_one = node.As<ops::Unary>() || node.As<ops::Binary>() ||
                         node.As<ops::CumulativeSum>() || node.As<ops::PoolRegions>();
  return takes_one ? 1 : 0;
}

// What is folded while planning costs a run nothing. Branches and loops count at their longest.
double Flops(const Graph& graph, const Node& node) {
  if (const auto* choice = node.As<ops::If>()) {
    return std::max(Flops(choice->then_branch), Flops(choice->else_branch));
  }
  if (const auto* loop = node.As<ops::Loop>()) {
    return (Flops(loop->condition) + Flops(loop->body)) * loop->max_iterations;
  }
  if (node.is_constant() || !IsFloat(node.type.dtype)) return 0;
  if (node.As<ops::Recurrence>()) {
    constexpr size_t kProjection = 4;
    const double weights =
        Elements(graph[node.inputs[1]]) +
        (node.inputs.size() > kProjection ? Elements(graph[node.inputs[kProjection]]) : 0);
    return 2 * weights * node.type.shape.Product(0, 2);
  }
  return Elements(node) * FlopsPerResult(graph, node);
}

// A symbol may claim weights of any size.
void AddCount(int64_t& total, int64_t count) {
  total += std::min(count, std::numeric_limits<int64_t>::max() - total);
}

class Tabulator {
 public:
  Tabulator(const Outline& outline, const Trace& trace)
      : outline_(outline),
        trace_(trace),
        flops_(outline.nodes.size()),
        last_readers_(outline.nodes.size(), -1) {
    for (NodeId id = 0; id < trace.graph.size(); ++id) {
      if (trace.owners[id] != -1) flops_[trace.owners[id]] += Flops(trace.graph, trace.graph[id]);
    }
  }

  Description Run() && {
    table_.platform = Printable(outline_.platform);
    for (const int id : trace_.order) {
      const OutlineNode& node = outline_.nodes[id];
      if (node.role == OutlineNode::kInput) table_.inputs.push_back(RowOf({id, 0}));
      if (node.role == OutlineNode::kWeight) AddWeight(id);
      if (node.role == OutlineNode::kLayer && !trace_.is_weight[id]) AddLayer(id);
    }
    for (const OutlineEdge edge : trace_.outputs) table_.outputs.push_back(RowOf(edge));
    for (const std::string& note : outline_.warnings) table_.notes.push_back(Printable(note));
    for (const std::string& note : trace_.notes) table_.notes.push_back(Printable(note));
    return std::move(table_);
  }

 private:
  TensorRow RowOf(OutlineEdge edge) const {
    return {Printable(NameOf(outline_, edge)), trace_.TypeOf(edge)};
  }

  std::optional<int64_t> SizeOfWeight(int id) const {
    const std::optional<TensorType> type = trace_.TypeOf({id, 0});
    return IsComplete(type) ? std::optional(type->shape.elements()) : std::nullopt;
  }

  void AddWeight(int id) {
    const std::optional<int64_t> size = SizeOfWeight(id);
    const bool is_parameter = outline_.nodes[id].is_parameter;
    AddCount(is_parameter ? table_.parameters : table_.other_weights, size.value_or(0));
    if (is_parameter && !size) table_.parameters_complete = false;
  }

  void CountParameters(int id, LayerRow& row) {
    int64_t count = 0;
    bool is_known = true;
    for (std::vector<OutlineEdge> pending = outline_.nodes[id].inputs; !pending.empty();) {
      const OutlineEdge edge = pending.back();
      pending.pop_back();
      if (!trace_.is_weight[edge.node]) continue;
      const int last_reader = std::exchange(last_readers_[edge.node], id);
      if (last_reader == id) continue;
      const OutlineNode& source = outline_.nodes[edge.node];
      pending.insert(pending.end(), source.inputs.begin(), source.inputs.end());
      if (source.role != OutlineNode::kWeight || !source.is_parameter) continue;
      const std::optional<int64_t> size = SizeOfWeight(edge.node);
      is_known = is_known && size.has_value();
      AddCount(count, size.value_or(0));
      if (last_reader != -1) AddCount(row.shared_parameters, size.value_or(0));
    }
    if (is_known) row.parameters = count;
  }

  void AddLayer(int id) {
    const OutlineNode& node = outline_.nodes[id];
    LayerRow row{Printable(node.name.empty() ? NameOf(outline_, {id, 0}) : node.name),
                 Printable(node.op), Printable(node.summary)};
    for (int output = 0; output < std::ssize(node.outputs); ++output) {
      row.outputs.push_back(RowOf({id, output}));
    }
    CountParameters(id, row);
    if (trace_.is_lowered[id]) row.flops = flops_[id];
    table_.flops += row.flops.value_or(0);
    table_.flops_complete = table_.flops_complete && row.flops.has_value();
    if (!node.refusal.empty()) {
      const auto [place, is_new] =
          refusals_.try_emplace({node.op, node.refusal}, table_.unsupported.size());
      if (is_new) table_.unsupported.push_back({row.op, Printable(node.refusal)});
      table_.unsupported[place->second].layers.push_back(row.name);
    }
    table_.layers.push_back(std::move(row));
  }

  const Outline& outline_;
  const Trace& trace_;
  std::vector<double> flops_;      // By node.
  std::vector<int> last_readers_;  // For each weight, the latest layer that has counted it.
  std::map<std::pair<std::string_view, std::string_view>, size_t> refusals_;
  Description table_;
};

}  // namespace

Description Tabulate(const Outline& outline, const Trace& trace) {
  return Tabulator(outline, trace).Run();
}

absl::StatusOr<Description> DescribeModel(const Subject& subject,
                                          const std::vector<NamedShape>& shapes) {
  PD_ASSIGN_OR_RETURN(const Trace trace, TraceShapes(subject, shapes));
  return Tabulate(*subject.outline, trace);
}

}  // namespace predictd::describe
