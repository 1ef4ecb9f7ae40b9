#include "core/passes/gradient/gradient.h"

#include <algorithm>
#include <tuple>

#include "core/passes/gradient/tape.h"

namespace predictd::gradient {
namespace {

// Undoes a broadcast from `shape`.
Value SumTo(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int added = x.rank() - shape.rank();
  Shape axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] != x.dim(axis)) axes.push_back(axis);
  }
  return Reshape(Reduce(ops::ReduceKind::kSum, x, axes, /*keep_dims=*/true), shape);
}

// The gradient of one value, as its readers add to it.
class Sum {
 public:
  void Add(Value term) { total_ = total_ ? *total_ + term : term; }

  // Slices are kept until all are known, and then joined. Padding each to the whole would make the
  // gradient of a sequence that is cut into its steps quadratic.
  void AddSlice(const ops::Slice& slice, Value dy, const Shape& whole) {
    if (slice.step == 1 || slice.count == 1) {
      parts_.push_back({slice.axis, slice.begin, dy});
    } else if (slice.step == -1) {
      parts_.push_back({slice.axis, slice.begin - slice.count + 1, Reversed(dy, slice.axis)});
    } else {
      const Value steps = Iota(dy.builder(), slice.count) * static_cast<double>(slice.step);
      Add(ScatterSums(dy, steps + static_cast<double>(slice.begin), whole, slice.axis));
    }
  }

  // Whether anything has been added to each piece of `axis`. `ends` has where each piece ends.
  std::vector<bool> Reached(int axis, const std::vector<int64_t>& ends) const {
    std::vector<bool> reached(ends.size(), total_.has_value());
    for (const Part& part : parts_) {
      const auto piece_at = [&](int64_t place) {
        return reached.begin() + (std::ranges::upper_bound(ends, place) - ends.begin());
      };
      if (part.axis != axis) return std::vector<bool>(ends.size(), true);
      std::fill(piece_at(part.begin), piece_at(part.begin + part.dy.dim(axis) - 1) + 1, true);
    }
    return reached;
  }

  Partial Total(const Shape& whole) {
    std::ranges::stable_sort(parts_, {},
                             [](const Part& part) { return std::tuple(part.axis, part.begin); });
    while (!parts_.empty()) Add(JoinDisjointParts(whole));
    return total_;
  }

 private:
  struct Part {
    int axis;
    int64_t begin;
    Value dy;
  };

  // Takes the first part and all that follow without overlap, and fills the gaps with zeros.
  Value JoinDisjointParts(const Shape& whole) {
    const Part first = parts_[0];
    std::vector<Value> joined;
    int64_t end = 0;
    const auto fill_to = [&](int64_t place) {
      const TensorType gap{first.dy.dtype(), whole.With(first.axis, place - end)};
      if (place > end) joined.push_back(Full(first.dy.builder(), gap, 0));
    };
    for (const Part& part : std::exchange(parts_, {})) {
      if (part.axis != first.axis || part.begin < end) {
        parts_.push_back(part);
        continue;
      }
      fill_to(part.begin);
      joined.push_back(part.dy);
      end = part.begin + part.dy.dim(part.axis);
    }
    fill_to(whole[first.axis]);
    return Concat(joined, first.axis);
  }

  Partial total_;
  std::vector<Part> parts_;
};

std::optional<size_t> WeightNumber(const Node& node, const WeightNumbers& weights) {
  const auto* constant = node.As<ops::Constant>();
  if (constant == nullptr || !constant->is_stored) return std::nullopt;
  const auto found = weights.find(node.origin);
  return found == weights.end() ? std::nullopt : std::optional(found->second);
}

bool HasSubgraphs(const Node& node) { return node.As<ops::If>() || node.As<ops::Loop>(); }

std::vector<Value> Pick(std::span<const Value> values, std::span<const NodeId> ids) {
  std::vector<Value> picked;
  picked.reserve(ids.size());
  for (const NodeId id : ids) picked.push_back(values[id]);
  return picked;
}

// The copy of each node.
std::vector<Value> CopyNodes(const Graph& graph, GraphBuilder& builder,
                             std::span<const Value> arguments) {
  std::vector<Value> copies;
  copies.reserve(graph.size());
  for (const Node& node : graph.nodes) {
    builder.set_origin(node.origin);
    const auto* input = node.As<ops::Input>();
    copies.push_back(input != nullptr ? arguments[input->index]
                                      : builder.Add(node.op, Pick(copies, node.inputs)));
  }
  return copies;
}

class Tape {
 public:
  Tape(const Graph& graph, GraphBuilder& builder, const Demand& demand)
      : graph_(graph),
        builder_(builder),
        demand_(demand),
        values_(CopyNodes(graph, builder, demand.arguments)),
        sums_(graph.size()),
        input_sums_(demand.arguments.size()),
        weight_sums_(demand.weights.size()) {
    for (const Node& node : graph.nodes) Classify(node);
  }

  Derived Run() && {
    for (size_t index = 0; index < demand_.seeds.size(); ++index) {
      Add(graph_.outputs[index], demand_.seeds[index]);
    }
    for (NodeId id = graph_.size(); id-- > 0 && builder_.ok();) {
      if (varies_[id]) Visit(id);
    }
    Derived derived{Pick(values_, graph_.outputs)};
    for (Sum& sum : input_sums_) derived.gradients.inputs.push_back(sum.Total({}));
    for (Sum& sum : weight_sums_) derived.gradients.weights.push_back(sum.Total({}));
    return derived;
  }

 private:
  void Classify(const Node& node) {
    const auto reads = [&](const std::vector<bool>& marks) {
      return std::ranges::any_of(node.inputs, [&](NodeId input) -> bool { return marks[input]; });
    };
    const auto* input = node.As<ops::Input>();
    const bool is_source = (input != nullptr && demand_.is_wanted[input->index]) ||
                           WeightNumber(node, demand_.weights) ||
                           !WeightsInside(node, demand_.weights).empty();
    const auto* reshape = node.As<ops::Reshape>();
    const ops::GradientFlow flow =
        reshape == nullptr ? ops::GradientFlow::kPass : reshape->gradient;
    const bool depends = flow != ops::GradientFlow::kStop && (is_source || reads(depends_));
    const bool holds_floats =
        HasSubgraphs(node) || (IsFloat(node.type.dtype) && node.type.shape.elements() > 0);
    varies_.push_back(depends && holds_floats &&
                      (is_source || reads(varies_) || flow == ops::GradientFlow::kRefuse));
    depends_.push_back(depends);
  }

  void Add(NodeId id, const Partial& partial) {
    if (partial && varies_[id] && builder_.ok()) {
      sums_[id].Add(SumTo(*partial, graph_[id].type.shape));
    }
  }

  void Visit(NodeId id) {
    const Node& node = graph_[id];
    builder_.set_origin(node.origin);
    if (HasSubgraphs(node)) {
      VisitControl(id);
    } else if (const auto* concat = node.As<ops::Concat>()) {
      VisitConcat(id, *concat);
    } else if (const Partial dy = sums_[id].Total(node.type.shape)) {
      PassBack(id, *dy);
    }
    if (!builder_.ok()) {
      builder_.ReplaceError(
          WithContext(builder_.status(), Text("the gradient through ", Blame(node))));
    }
  }

  // A mark is not an op that the user would know.
  static std::string Blame(const Node& node) {
    const bool is_mark = node.As<ops::Reshape>() && !node.origin.empty();
    return is_mark ? Text("node ", Quoted(node.origin)) : Describe(node);
  }

  void PassBack(NodeId id, Value dy) {
    const Node& node = graph_[id];
    if (const auto* input = node.As<ops::Input>()) {
      input_sums_[input->index].Add(dy);
    } else if (const std::optional<size_t> number = WeightNumber(node, demand_.weights)) {
      weight_sums_[*number].Add(dy);
    } else if (const auto* slice = node.As<ops::Slice>()) {
      sums_[node.inputs[0]].AddSlice(*slice, dy, graph_[node.inputs[0]].type.shape);
    } else if (const auto* result = node.As<ops::Result>()) {
      Partials& seeds = control_seeds_[node.inputs[0]];
      seeds.resize(std::max<size_t>(seeds.size(), result->index + 1));
      seeds[result->index] = dy;
    } else {
      const std::vector<Value> inputs = Pick(values_, node.inputs);
      AddToInputs(node, ApplyRule(node.op, {inputs, values_[id], dy}));
    }
  }

  static Partials ApplyRule(const Op& op, const Use& use) {
    return std::visit(
        [&](const auto& kind) {
          if constexpr (requires { Backward(kind, use); }) {
            return Backward(kind, use);
          } else {
            return NotDifferentiable(use);
          }
        },
        op);
  }

  // An input that no slice has read gets nothing. Zeros would be refused by what has no gradient.
  void VisitConcat(NodeId id, const ops::Concat& op) {
    const Node& node = graph_[id];
    const std::vector<Value> inputs = Pick(values_, node.inputs);
    std::vector<int64_t> ends;
    ends.reserve(inputs.size());
    int64_t end = 0;
    for (const Value input : inputs) ends.push_back(end += input.dim(op.axis));
    const std::vector<bool> reached = sums_[id].Reached(op.axis, ends);
    const Partial dy = sums_[id].Total(node.type.shape);
    if (!dy) return;
    const Partials partials = Backward(op, {inputs, values_[id], *dy});
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      if (reached[slot]) Add(node.inputs[slot], partials[slot]);
    }
  }

  void VisitControl(NodeId id) {
    const auto seeds = control_seeds_.find(id);
    if (seeds == control_seeds_.end()) return;
    const Node& node = graph_[id];
    const std::vector<Value> arguments = Pick(values_, node.inputs);
    Demand demand{arguments, {}, demand_.weights, seeds->second, demand_.is_trial};
    for (const NodeId input : node.inputs) demand.is_wanted.push_back(varies_[input]);
    const Gradients gradients = BackwardThroughControl(node, builder_, demand);
    AddToInputs(node, gradients.inputs);
    for (size_t number = 0; number < gradients.weights.size(); ++number) {
      if (const Partial& partial = gradients.weights[number]) weight_sums_[number].Add(*partial);
    }
  }

  void AddToInputs(const Node& node, const Partials& partials) {
    for (size_t slot = 0; slot < partials.size(); ++slot) Add(node.inputs[slot], partials[slot]);
  }

  const Graph& graph_;
  GraphBuilder& builder_;
  const Demand& demand_;
  const std::vector<Value> values_;  // These four are by node.
  std::vector<bool> depends_;        // On something that is wanted, even if only through integers.
  std::vector<bool> varies_;         // A gradient for it has somewhere to go.
  std::vector<Sum> sums_;
  std::vector<Sum> input_sums_;
  std::vector<Sum> weight_sums_;
  std::map<NodeId, Partials> control_seeds_;
};

}  // namespace

std::vector<Value> Replay(const Graph& graph, GraphBuilder& builder,
                          std::span<const Value> arguments) {
  return Pick(CopyNodes(graph, builder, arguments), graph.outputs);
}

Derived Derive(const Graph& graph, GraphBuilder& builder, const Demand& demand) {
  return Tape(graph, builder, demand).Run();
}

std::map<size_t, const Node*> WeightsInside(const Node& node, const WeightNumbers& weights) {
  std::vector<const Graph*> graphs;
  if (const auto* op = node.As<ops::If>()) graphs = {op->then_branch.get(), op->else_branch.get()};
  if (const auto* op = node.As<ops::Loop>()) graphs = {op->body.get()};
  std::map<size_t, const Node*> found;
  for (const Graph* graph : graphs) {
    for (const Node& inner : graph->nodes) {
      const std::optional<size_t> number = WeightNumber(inner, weights);
      if (number && IsFloat(inner.type.dtype)) found.emplace(*number, &inner);
      found.merge(WeightsInside(inner, weights));
    }
  }
  return found;
}

}  // namespace predictd::gradient

namespace predictd {

absl::StatusOr<Graph> Differentiate(const Graph& graph, std::span<const TensorType> inputs,
                                    std::span<const GradientVariable> variables) {
  GraphBuilder builder;
  int input_count = 0;
  std::vector<Value> arguments;
  for (const TensorType& type : inputs) arguments.push_back(builder.Input(input_count++, type));
  gradient::WeightNumbers weights;
  gradient::Demand demand{arguments, std::vector<bool>(inputs.size()), weights};
  for (const GradientVariable& variable : variables) {
    if (variable.input) {
      demand.is_wanted[*variable.input] = true;
    } else {
      weights.try_emplace(variable.weight, weights.size());
    }
  }
  for (const NodeId output : graph.outputs) {
    const Node& node = graph[output];
    if (!IsFloat(node.type.dtype)) {
      return Invalid(Describe(node), " is not differentiable: expected floats, found ", node.type);
    }
    demand.seeds.emplace_back(builder.Input(input_count++, node.type));
  }

  auto [results, gradients] = gradient::Derive(graph, builder, demand);
  builder.set_origin({});
  for (const auto& [input, weight, type] : variables) {
    const gradient::Partial& partial =
        input ? gradients.inputs[*input] : gradients.weights[weights[weight]];
    results.push_back(partial ? Cast(Reshape(*partial, type.shape), type.dtype)
                              : Full(builder, type, 0));
  }
  return std::move(builder).Finish(results);
}

}  // namespace predictd
