#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_set.h"
#include "core/graph/formulas.h"
#include "core/passes/passes.h"
#include "core/passes/rewrite.h"

namespace predictd {
namespace {

Shape Inverse(const Shape& order) {
  Shape inverse(order.size());
  for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Shape ChannelsLast(int rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

// One Transpose in place of two, or none if they cancel.
Value Reordered(Value x, Shape order) {
  if (const auto* earlier = x.node().As<ops::Transpose>()) {
    for (int64_t& axis : order) axis = earlier->order[axis];
    x = InputsOf(x)[0];
  }
  return std::ranges::is_sorted(order) ? x : Transpose(x, order);
}

// `op` for inputs that have not yet been transposed by `order`, if it can work on those.
std::optional<Op> Untransposed(const Site& site, const Shape& order) {
  Op op = site.node.op;
  const int last = order.rank() - 1;
  const auto move = [&](int& axis) { axis = static_cast<int>(order[axis]); };
  if (auto* slice = std::get_if<ops::Slice>(&op)) {
    move(slice->axis);
  } else if (auto* concat = std::get_if<ops::Concat>(&op)) {
    move(concat->axis);
  } else if (auto* resample = std::get_if<ops::Resample>(&op)) {
    move(resample->axis);
  } else if (auto* gather = std::get_if<ops::Gather>(&op); gather && site.inputs[1].rank() == 1) {
    move(gather->axis);
  } else if (auto* reduce = std::get_if<ops::Reduce>(&op); reduce && reduce->axis != last) {
    move(reduce->axis);
  } else if (!site.node.As<ops::Unary>() && !site.node.As<ops::Binary>() &&
             !site.node.As<ops::Select>() && !site.node.As<ops::Cast>()) {
    return std::nullopt;
  }
  return op;
}

class Sinker {
 public:
  std::optional<Value> Rule(const Site& site) {
    if (const auto* transpose = site.node.As<ops::Transpose>()) {
      if (!site.inputs[0].node().As<ops::Transpose>()) return std::nullopt;
      return Reordered(site.inputs[0], transpose->order);
    }
    if (site.node.As<ops::Reshape>()) return SinkPastReshape(site.inputs[0], site.node.type.shape);
    // The other inputs of these are indices and weights, whose axes are their own.
    const bool has_one_operand = site.node.As<ops::Gather>() || site.node.As<ops::Resample>();
    const auto operands = site.inputs.first(has_one_operand ? 1 : site.inputs.size());
    const std::optional<Shape> order = OrderToSink(site, operands);
    std::optional<Op> op = order ? Untransposed(site, *order) : std::nullopt;
    if (!op) return std::nullopt;

    Values inputs(site.inputs.begin(), site.inputs.end());
    for (Value& input : std::span(inputs.data(), operands.size())) {
      if (input.rank() == 0) continue;
      Shape full = input.shape();
      full.insert(full.begin(), order->size() - full.size(), 1);
      input = Reordered(full == input.shape() ? input : Reshape(input, full), Inverse(*order));
    }
    return Sunk(site.builder().Add(*std::move(op), inputs), *order);
  }

 private:
  // A reshape of the pixels alone can as well come before the channels move.
  std::optional<Value> SinkPastReshape(Value x, Shape shape) {
    if (x.shape() == shape) return x;
    if (!IsTransposedLayer(x) || x.node().As<ops::Transpose>()->order != ChannelsLast(x.rank()) ||
        shape.rank() < 3 || shape.front() != x.dim(0) || shape.back() != x.dim(-1)) {
      return std::nullopt;
    }
    std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
    return Sunk(Reshape(InputsOf(x)[0], shape), ChannelsLast(shape.rank()));
  }

  Value Sunk(Value result, const Shape& order) {
    sunk_.insert(result.id());
    return Transpose(result, order);
  }

  // Whether `value` is a layer's result, or made from one, and transposed only now.
  bool IsTransposedLayer(Value value) const {
    if (!value.node().As<ops::Transpose>() || value.node().is_constant()) return false;
    const Value source = InputsOf(value)[0];
    return source.node().As<ops::Conv>() || source.node().As<ops::Pool>() ||
           sunk_.contains(source.id());
  }

  // That of the largest operand, so that no small one makes a large one move.
  std::optional<Shape> OrderToSink(const Site& site, std::span<const Value> operands) const {
    const auto weight = [&](Value value) {
      const int64_t elements = value.node().is_constant() ? -1 : value.shape().elements();
      return std::pair(elements, IsTransposedLayer(value));
    };
    const Value largest = *std::ranges::max_element(operands, {}, weight);
    if (!IsTransposedLayer(largest) || largest.rank() != site.node.type.shape.rank()) {
      return std::nullopt;
    }
    return largest.node().As<ops::Transpose>()->order;
  }

  absl::flat_hash_set<NodeId> sunk_;
};

}  // namespace

absl::StatusOr<Graph> SinkTransposes(Graph graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) {
        return node.As<ops::Transpose>() && !node.is_constant();
      })) {
    return graph;
  }
  Sinker sinker;
  return Rewrite(std::move(graph), [&](const Site& site) { return sinker.Rule(site); });
}

}  // namespace predictd
