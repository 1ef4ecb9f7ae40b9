// Back-propagation through time. The op's result holds every state, so the gates of all steps are
// found again by one product. Only the states' gradient has to go step by step.
#include <algorithm>
#include <array>

#include "core/graph/control.h"
#include "core/passes/gradient/rules.h"

namespace predictd::gradient {
namespace {

using ops::CellKind;
using ops::UnaryKind;

// Longer sequences make a loop, so that the graph stays small.
constexpr int64_t kMaxUnrolledSteps = 32;

Value OneMinus(Value x) { return ScalarLike(x, 1) - x; }
Value Sigmoid(Value x) { return Apply(UnaryKind::kSigmoid, x); }
Value Tanh(Value x) { return Apply(UnaryKind::kTanh, x); }
Value SlopeAtSigmoid(Value y) { return y * OneMinus(y); }
Value SlopeAtTanh(Value y) { return OneMinus(Apply(UnaryKind::kSquare, y)); }

// The forward pass at one step [N, ...], or at all of them [T, N, ...].
struct Steps {
  Value input;      // What the input adds to the gates,
  Value recurrent;  // and what the last outputs and the bias do.
  Value before;     // The states.
  Value after;
  Value weights;
  Partial projection;

  int64_t output_count() const { return weights.dim(1); }
  Value Outputs(Value state) const { return Slice(state, -1, 0, output_count()); }
  Value Cells(Value state) const {
    return Slice(state, -1, output_count(), state.dim(-1) - output_count());
  }
};

Value Gate(Value gates, CellKind cell, int gate) {
  const int64_t units = gates.dim(-1) / ops::GateCount(cell);
  return Slice(gates, -1, gate * units, units);
}

// The gradients of `Steps::input`, `recurrent` and `before`.
struct StepGradients {
  Value input;
  Value recurrent;
  Value before;
  Partial unprojected;  // An LSTM's outputs before their projection, and not a gradient.
};

StepGradients BackwardOfLstm(const Steps& at, Value d_after) {
  const Value sums = at.input + at.recurrent;
  const Value admit = Sigmoid(Gate(sums, CellKind::kLstm, 0));
  const Value keep = Sigmoid(Gate(sums, CellKind::kLstm, 1));
  const Value fresh = Tanh(Gate(sums, CellKind::kLstm, 2));
  const Value show = Sigmoid(Gate(sums, CellKind::kLstm, 3));
  const Value squashed = Tanh(at.Cells(at.after));
  const Value d_output =
      at.projection ? MatMul(at.Outputs(d_after), *at.projection) : at.Outputs(d_after);
  const Value d_cell = at.Cells(d_after) + d_output * show * SlopeAtTanh(squashed);
  const Value d_sums = Concat(
      std::array{d_cell * fresh * SlopeAtSigmoid(admit),
                 d_cell * at.Cells(at.before) * SlopeAtSigmoid(keep),
                 d_cell * admit * SlopeAtTanh(fresh), d_output * squashed * SlopeAtSigmoid(show)},
      -1);
  return {d_sums, d_sums, Concat(std::array{MatMul(d_sums, at.weights), d_cell * keep}, -1),
          show * squashed};
}

StepGradients BackwardOfGru(const Steps& at, Value d_after) {
  const Value sums = at.input + at.recurrent;
  const Value reset = Sigmoid(Gate(sums, CellKind::kGru, 0));
  const Value keep = Sigmoid(Gate(sums, CellKind::kGru, 1));
  const Value recalled = Gate(at.recurrent, CellKind::kGru, 2);
  const Value fresh = Tanh(Gate(at.input, CellKind::kGru, 2) + reset * recalled);
  const Value d_fresh = d_after * OneMinus(keep) * SlopeAtTanh(fresh);
  const Value d_reset = d_fresh * recalled * SlopeAtSigmoid(reset);
  const Value d_keep = d_after * (at.before - fresh) * SlopeAtSigmoid(keep);
  const Value d_recurrent = Concat(std::array{d_reset, d_keep, d_fresh * reset}, -1);
  return {Concat(std::array{d_reset, d_keep, d_fresh}, -1), d_recurrent,
          MatMul(d_recurrent, at.weights) + d_after * keep};
}

StepGradients BackwardOfCell(CellKind cell, const Steps& at, Value d_after) {
  if (cell == CellKind::kLstm) return BackwardOfLstm(at, d_after);
  if (cell == CellKind::kGru) return BackwardOfGru(at, d_after);
  const Value d_sums =
      cell == CellKind::kRelu ? Masked(at.after, d_after) : d_after * SlopeAtTanh(at.after);
  return {d_sums, d_sums, MatMul(d_sums, at.weights)};
}

// The gradient of the first state, and then the whole gradient of the state after each step: what
// `dy` gives it, and what the later steps do. The steps come last first.
std::vector<Value> Unwind(CellKind cell, const Steps& all, Value dy, Value first_state) {
  LoopDefinition loop{.states = {ZerosLike(first_state)},
                      .sequences = {dy, all.input, all.recurrent, all.before, all.after},
                      .captured = {all.weights},
                      .max_iterations = dy.dim(0)};
  if (all.projection) loop.captured.push_back(*all.projection);
  loop.body = [&](GraphBuilder& /*builder*/, std::span<const Value> in) {
    const Steps step{in[2], in[3], in[4], in[5], in[6], all.projection ? in[7] : Partial()};
    const Value d_after = in[0] + in[1];
    return std::vector{BackwardOfCell(cell, step, d_after).before, d_after};
  };
  return loop.max_iterations <= kMaxUnrolledSteps ? UnrolledLoop(dy.builder(), loop)
                                                  : Loop(dy.builder(), loop);
}

// The sum over all steps and sequences of the outer products.
Value OuterSum(Value a, Value b) { return MatMul(AsMatrix(a), AsMatrix(b), {.transpose_a = true}); }

}  // namespace

Partials Backward(const ops::Recurrence& op, const Use& use) {
  const auto last_first = [&](Value x) { return op.reverse ? x : Reversed(x, 0); };
  const Value weights = use.inputs[1];
  const Value first_state = use.inputs[3];
  const Value after = last_first(use.y);
  const Value states = Concat(std::array{after, Reshape(first_state, after.shape().With(0, 1))}, 0);
  const Value before = Slice(states, 0, 1, after.dim(0));
  const Value last_outputs = Slice(before, -1, 0, weights.dim(1));
  const Steps all{.input = last_first(use.x()),
                  .recurrent = MatMul(last_outputs, weights, {.transpose_b = true}) + use.inputs[2],
                  .before = before,
                  .after = after,
                  .weights = weights,
                  .projection = use.inputs.size() > 4 ? use.inputs[4] : Partial()};

  const std::vector<Value> d_states = Unwind(op.cell, all, last_first(use.dy), first_state);
  if (d_states.empty()) return {};
  const StepGradients d = BackwardOfCell(op.cell, all, d_states[1]);
  Partials partials = {last_first(d.input), OuterSum(d.recurrent, last_outputs), d.recurrent,
                       d_states[0]};
  if (all.projection && d.unprojected) {
    partials.emplace_back(OuterSum(all.Outputs(d_states[1]), *d.unprojected));
  }
  return partials;
}

}  // namespace predictd::gradient
