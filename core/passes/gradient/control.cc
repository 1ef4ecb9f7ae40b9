// The gradient of a branch is a branch, and that of a loop is a loop in reverse. Each computes its
// subgraph again, so all that is kept of the first run is a loop's states.
//
// An argument that no gradient reaches, such as an index, gets nothing. Zeros would be refused if
// it came from an operator that has no gradient.
#include "core/graph/control.h"

#include <algorithm>

#include "core/passes/gradient/tape.h"

namespace predictd::gradient {
namespace {

using Values = std::vector<Value>;
using Arguments = std::span<const Value>;

void Append(Values& values, Arguments more) {
  values.insert(values.end(), more.begin(), more.end());
}

// Hands out the parts of a list of values in turn.
class Reader {
 public:
  explicit Reader(Arguments values) : rest_(values) {}

  Arguments Take(size_t count) { return std::exchange(rest_, rest_.subspan(count)).first(count); }
  Value Next() { return Take(1)[0]; }

 private:
  Arguments rest_;
};

// Some of a `Gradients`, as the plain list of values that a subgraph takes and gives.
class Selection {
 public:
  // The wanted ones among the arguments from `first` up to `end`.
  Selection(const Demand& demand, size_t first, size_t end) {
    for (size_t slot = first; slot < end; ++slot) {
      if (demand.is_wanted[slot]) places_.push_back({false, slot, demand.arguments[slot].type()});
    }
  }

  void AddWeights(const Node& node, const WeightNumbers& weights) {
    for (const auto& [number, constant] : WeightsInside(node, weights)) {
      places_.push_back({true, number, constant->type});
    }
  }

  size_t size() const { return places_.size(); }

  Values Zeros(GraphBuilder& builder) const {
    Values zeros;
    for (const Place& place : places_) zeros.push_back(Full(builder, place.type, 0));
    return zeros;
  }

  Values Read(const Gradients& gradients, GraphBuilder& builder) const {
    Values values = Zeros(builder);
    for (size_t i = 0; i < size(); ++i) {
      const Partials& list = places_[i].is_weight ? gradients.weights : gradients.inputs;
      values[i] = list[places_[i].index].value_or(values[i]);
    }
    return values;
  }

  void Write(Arguments values, Gradients& gradients) const {
    for (size_t i = 0; i < size(); ++i) {
      (places_[i].is_weight ? gradients.weights : gradients.inputs)[places_[i].index] = values[i];
    }
  }

 private:
  struct Place {
    bool is_weight;
    size_t index;
    TensorType type;
  };

  std::vector<Place> places_;
};

Gradients NoGradients(const Demand& demand) {
  return {Partials(demand.arguments.size()), Partials(demand.weights.size())};
}

// The seeds that there are, from number `first` on.
Values SeedsFrom(const Partials& seeds, size_t first) {
  Values present;
  for (size_t index = first; index < seeds.size(); ++index) {
    if (const Partial& seed = seeds[index]) present.push_back(*seed);
  }
  return present;
}

// Puts the reader's next values in the place of those seeds.
void ReplaceSeedsFrom(Partials& seeds, size_t first, Reader& reader) {
  for (size_t index = first; index < seeds.size(); ++index) {
    if (seeds[index]) seeds[index] = reader.Next();
  }
}

void MarkReached(std::span<const Partial> partials, std::vector<bool>& is_reached) {
  for (size_t slot = 0; slot < partials.size(); ++slot) {
    if (partials[slot]) is_reached[slot] = true;
  }
}

Gradients BackwardThroughIf(const Node& node, const ops::If& op, const Demand& demand) {
  Selection wanted(demand, 0, demand.arguments.size());
  wanted.AddWeights(node, demand.weights);
  std::vector<bool> is_reached(demand.arguments.size());
  const auto backward = [&](const Graph& branch) {
    return [&](GraphBuilder& builder, Arguments arguments) {
      Reader reader(arguments);
      Demand inner = demand;
      inner.arguments = reader.Take(demand.arguments.size());
      ReplaceSeedsFrom(inner.seeds, 0, reader);
      const Gradients gradients = Derive(branch, builder, inner).gradients;
      MarkReached(gradients.inputs, is_reached);
      return wanted.Read(gradients, builder);
    };
  };
  Values captured(demand.arguments.begin(), demand.arguments.end());
  Append(captured, SeedsFrom(demand.seeds, 0));
  const Values results =
      If(demand.arguments[0], captured, backward(*op.then_branch), backward(*op.else_branch));
  Gradients gradients = NoGradients(demand);
  if (!results.empty()) wanted.Write(results, gradients);
  for (size_t slot = 0; slot < is_reached.size(); ++slot) {
    if (!is_reached[slot]) gradients.inputs[slot].reset();
  }
  return gradients;
}

// Which of a loop's wanted arguments a gradient reaches, in any iteration. Nothing if the body
// cannot be differentiated.
std::optional<std::vector<bool>> ReachedInLoop(const ops::Loop& op, const Demand& demand) {
  GraphBuilder builder;
  int input_count = 0;
  Values arguments;
  for (const Value argument : demand.arguments) {
    const int slot = input_count++;
    TensorType type = argument.type();
    const bool is_sequence = slot >= op.state_count && slot < op.state_count + op.sequence_count;
    if (is_sequence) type.shape.erase(type.shape.begin());
    arguments.push_back(builder.Input(slot, type));
  }
  const Graph& body = *op.body;
  Demand trial{arguments, demand.is_wanted, demand.weights, demand.seeds, /*is_trial=*/true};
  std::vector<bool> is_reached(arguments.size());
  MarkReached(std::span(demand.seeds).first(op.state_count), is_reached);
  // A state that is reached has a gradient in the iteration before, so go on until none is new.
  for (std::vector<bool> before; before != is_reached;) {
    before = is_reached;
    for (int output = 0; output < std::ssize(trial.seeds); ++output) {
      if (!trial.seeds[output] && (output >= op.state_count || !is_reached[output])) continue;
      trial.seeds[output] = builder.Input(input_count++, body[body.outputs[output]].type);
    }
    MarkReached(Derive(body, builder, trial).gradients.inputs, is_reached);
    if (!builder.ok()) return std::nullopt;
  }
  return is_reached;
}

// Both of its loops count their iterations in their first state.
class LoopGradient {
 public:
  LoopGradient(const Node& node, GraphBuilder& builder, const Demand& demand)
      : op_(std::get<ops::Loop>(node.op)),
        builder_(builder),
        demand_(WithStatesWanted(demand, op_)),
        state_count_(op_.state_count),
        own_count_(op_.state_count + op_.sequence_count),
        states_(demand_, 0, state_count_),
        sequences_(demand_, state_count_, own_count_),
        totals_(demand_, own_count_, demand.arguments.size()) {
    totals_.AddWeights(node, demand.weights);
  }

  Gradients Run() const {
    Gradients gradients = NoGradients(demand_);
    const Values record = Loop(builder_, Recording());
    if (record.empty()) return gradients;
    // Reverses the iterations that ran, and so is its own inverse.
    const Value order = record[0] - Iota(builder_, op_.max_iterations) - 1;
    const auto reversed = [&](Value x) { return Gather(x, order, 0, ops::IndexMode::kClamp); };

    LoopDefinition loop = Unwinding(record[0], std::span(record).last(state_count_));
    std::ranges::transform(loop.sequences, loop.sequences.begin(), reversed);
    const Values results = Loop(builder_, loop);
    if (results.empty()) return gradients;

    Reader reader(results);
    reader.Next();  // The count.
    states_.Write(reader.Take(states_.size()), gradients);
    totals_.Write(reader.Take(totals_.size()), gradients);
    const Value has_run = Apply(ops::BinaryKind::kLessEqual, ScalarLike(order, 0), order);
    Values entries;
    for (const Value stack : reader.Take(sequences_.size())) {
      entries.push_back(Masked(AlongAxis(has_run, stack, 0), reversed(stack)));
    }
    sequences_.Write(entries, gradients);
    return gradients;
  }

 private:
  // A state that starts as a constant still carries gradients between the iterations.
  static Demand WithStatesWanted(Demand demand, const ops::Loop& op) {
    const size_t state_count = op.state_count;
    for (size_t slot = 0; slot < state_count; ++slot) {
      demand.is_wanted[slot] = IsFloat(demand.arguments[slot].dtype());
    }
    demand.seeds.resize(std::max(demand.seeds.size(), state_count));
    if (!demand.is_trial) demand.is_wanted = ReachedInLoop(op, demand).value_or(demand.is_wanted);
    return demand;
  }

  LoopDefinition Counting() const {
    LoopDefinition loop{.states = {builder_.Scalar(0, DType::kInt64)},
                        .max_iterations = op_.max_iterations};
    Append(loop.captured, demand_.arguments.subspan(own_count_));
    return loop;
  }

  Arguments Sequences() const {
    return demand_.arguments.subspan(state_count_, op_.sequence_count);
  }

  // The loop once more, now stacking the states with which each iteration starts.
  LoopDefinition Recording() const {
    LoopDefinition loop = Counting();
    Append(loop.states, demand_.arguments.first(state_count_));
    Append(loop.sequences, Sequences());
    loop.body = [this](GraphBuilder& builder, Arguments arguments) {
      Values outputs = {arguments[0] + 1};
      const Values next = Replay(*op_.body, builder, arguments.subspan(1));
      Append(outputs, std::span(next).first(state_count_));
      Append(outputs, arguments.subspan(1, state_count_));
      return outputs;
    };
    if (op_.condition) {
      loop.condition = [this](GraphBuilder& builder, Arguments arguments) {
        return Replay(*op_.condition, builder, arguments.subspan(1));
      };
    }
    return loop;
  }

  // The loop that runs backward, but with its sequences still in the forward order.
  LoopDefinition Unwinding(Value count, Arguments recorded_states) const {
    LoopDefinition loop = Counting();
    Append(loop.states, states_.Read({.inputs = demand_.seeds}, builder_));
    Append(loop.states, totals_.Zeros(builder_));
    loop.sequences = SeedsFrom(demand_.seeds, state_count_);
    Append(loop.sequences, recorded_states);
    Append(loop.sequences, Sequences());
    loop.captured.push_back(count);
    loop.condition = [](GraphBuilder& /*builder*/, Arguments arguments) {
      return Values{Apply(ops::BinaryKind::kLess, arguments.front(), arguments.back())};
    };
    loop.body = [this](GraphBuilder& builder, Arguments arguments) {
      return StepBack(builder, arguments);
    };
    return loop;
  }

  Values StepBack(GraphBuilder& builder, Arguments arguments) const {
    Reader reader(arguments);
    Values outputs = {reader.Next() + 1};
    Gradients seeds{.inputs = demand_.seeds};
    states_.Write(reader.Take(states_.size()), seeds);
    const Arguments totals = reader.Take(totals_.size());
    ReplaceSeedsFrom(seeds.inputs, state_count_, reader);
    const Demand inner{reader.Take(demand_.arguments.size()), demand_.is_wanted, demand_.weights,
                       seeds.inputs, demand_.is_trial};
    Gradients gradients = Derive(*op_.body, builder, inner).gradients;

    Append(outputs, states_.Read(gradients, builder));
    const Values terms = totals_.Read(gradients, builder);
    for (size_t i = 0; i < terms.size(); ++i) outputs.push_back(totals[i] + terms[i]);
    // Here a sequence's gradient has the type of one entry.
    Append(outputs, Selection(inner, state_count_, own_count_).Read(gradients, builder));
    return outputs;
  }

  const ops::Loop& op_;
  GraphBuilder& builder_;
  const Demand demand_;
  const size_t state_count_;
  const size_t own_count_;  // Of the states and the sequences.
  const Selection states_;
  const Selection sequences_;
  Selection totals_;  // The captured values and the weights, to which every iteration adds.
};

}  // namespace

Gradients BackwardThroughControl(const Node& node, GraphBuilder& builder, const Demand& demand) {
  if (const auto* op = node.As<ops::If>()) return BackwardThroughIf(node, *op, demand);
  return LoopGradient(node, builder, demand).Run();
}

}  // namespace predictd::gradient
