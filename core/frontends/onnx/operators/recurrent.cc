// RNN, GRU and LSTM. The usual forms are the core's Recurrence, and the rest are loops.
#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/match.h"
#include "core/frontends/onnx/operators/common.h"
#include "core/graph/contractions.h"
#include "core/graph/indexing.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::CellKind;
using ops::IndexMode;
using ops::UnaryKind;

enum Input : uint8_t { kX, kW, kR, kB, kLengths, kFirstOutput, kFirstCell, kPeepholes };

struct Activation {
  std::string_view name;
  Value (*formula)(Value x, double alpha, double beta);
  std::optional<double> alpha;  // Nothing if it takes none.
  std::optional<double> beta;

  Value operator()(Value x) const { return formula(x, alpha.value_or(0), beta.value_or(0)); }
};

template <UnaryKind kKind>
Value OfKind(Value x, double alpha, double /*beta*/) {
  return Apply({kKind, alpha}, x);
}

constexpr Activation kActivations[] = {
    {"Sigmoid", OfKind<UnaryKind::kSigmoid>},
    {"Tanh", OfKind<UnaryKind::kTanh>},
    {"Relu", OfKind<UnaryKind::kRelu>},
    {"Softplus", OfKind<UnaryKind::kSoftplus>},
    {"LeakyRelu", OfKind<UnaryKind::kLeakyRelu>, 0.01},
    {"Elu", OfKind<UnaryKind::kElu>, 1},
    {"Softsign", [](Value x, double, double) { return x / (Abs(x) + 1); }},
    {"Affine", [](Value x, double a, double b) { return x * a + b; }, 1, 0},
    {"HardSigmoid", [](Value x, double a, double b) { return Clip(x * a + b, 0, 1); }, 0.2, 0.5},
    {"ScaledTanh", [](Value x, double a, double b) { return Apply(UnaryKind::kTanh, x * b) * a; },
     1, 1},
    {"ThresholdedRelu",
     [](Value x, double a, double) {
       return Select(Less(ScalarLike(x, a), x), x, ScalarLike(x, 0));
     },
     1},
};

std::vector<std::string> UsualActivations(CellKind cell) {
  if (cell == CellKind::kLstm) return {"Sigmoid", "Tanh", "Tanh"};
  if (cell == CellKind::kGru) return {"Sigmoid", "Tanh"};
  return {"Tanh"};
}

// Each that takes an alpha or a beta takes the next of that list.
std::vector<Activation> ReadActivations(Attributes& attributes, CellKind cell, size_t directions) {
  const std::vector<std::string> usual = UsualActivations(cell);
  std::vector<std::string> names = attributes.Strings("activations");
  const std::vector<double> alphas = attributes.Floats("activation_alpha");
  const std::vector<double> betas = attributes.Floats("activation_beta");
  const size_t count = directions * usual.size();
  attributes.Require(names.empty() || names.size() >= count, "attribute 'activations': expected ",
                     count, " names, found ", names.size());
  std::vector<Activation> activations;
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  for (size_t index = 0; index < count; ++index) {
    const std::string& name = index < names.size() ? names[index] : usual[index % usual.size()];
    const Activation* known = std::ranges::find_if(kActivations, [&](const Activation& row) {
      return absl::EqualsIgnoreCase(name, std::string(row.name));
    });
    if (known == std::end(kActivations)) {
      attributes.Fail(Unsupported("activation ", Quoted(name), " is not supported"));
      known = kActivations;
    }
    Activation& activation = activations.emplace_back(*known);
    if (activation.alpha && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.beta && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

// One direction's tensors. The gates are in ONNX's order: z r h, or i o f c.
struct Pass {
  Value x;  // [T, N, inputs].
  Value input_weights;
  Value input_bias;
  Value weights;
  Value bias;
  Value peepholes;
  Value state;  // [N, S]: the outputs and then, for an LSTM, the cells.
};

// The rules of one direction.
struct Cell {
  CellKind kind;
  std::vector<Activation> activations;
  std::optional<double> clip;
  bool resets_last = false;    // A GRU's reset follows its recurrent product.
  bool couples_gates = false;  // An LSTM forgets as much as it takes in.

  Value Activate(int which, Value x) const {
    return activations[which](clip ? Clip(x, -*clip, *clip) : x);
  }

  // Nothing if the core's Recurrence has no such cell.
  std::optional<CellKind> CoreKind() const {
    if (clip || couples_gates || (kind == CellKind::kGru && !resets_last)) return std::nullopt;
    if (kind == CellKind::kTanh && activations[0].name == "Relu") return CellKind::kRelu;
    const bool is_usual =
        std::ranges::equal(activations, UsualActivations(kind), {}, &Activation::name);
    return is_usual ? std::optional(kind) : std::nullopt;
  }
};

Value Linear(Value x, Value weights, Value bias) {
  if (x.dtype() == DType::kFloat32) return MatMul(x, weights, {.transpose_b = true}) + bias;
  return MatrixProduct(x, MoveAxis(weights, 0, 1)) + bias;
}

// The arguments of a loop's body.
struct Step {
  Value state;
  Value gates;  // What the input adds to them.
  Value weights;
  Value bias;
  Value peepholes;

  int64_t units() const { return weights.dim(1); }
  Value Part(Value all, int64_t index) const { return Slice(all, -1, index * units(), units()); }
};

Value LstmStep(const Cell& cell, const Step& step) {
  const Value gates = step.gates + Linear(step.Part(step.state, 0), step.weights, step.bias);
  const auto gate = [&](int index, Value seen) {
    return cell.Activate(0, step.Part(gates, index) + step.Part(step.peepholes, index) * seen);
  };
  const Value old = step.Part(step.state, 1);
  const Value input = gate(0, old);
  const Value keep = cell.couples_gates ? ScalarLike(input, 1) - input : gate(2, old);
  const Value memory = keep * old + input * cell.Activate(1, step.Part(gates, 3));
  return Concat(std::array{gate(1, memory) * cell.activations[2](memory), memory}, 1);
}

Value GruStep(const Cell& cell, const Step& step) {
  const auto recurrent = [&](int index, Value x) {
    const Value weights = Slice(step.weights, 0, index * step.units(), step.units());
    return Linear(x, weights, step.Part(step.bias, index));
  };
  const Value keep = cell.Activate(0, step.Part(step.gates, 0) + recurrent(0, step.state));
  const Value reset = cell.Activate(0, step.Part(step.gates, 1) + recurrent(1, step.state));
  const Value recalled =
      cell.resets_last ? reset * recurrent(2, step.state) : recurrent(2, reset * step.state);
  const Value fresh = cell.Activate(1, step.Part(step.gates, 2) + recalled);
  return (ScalarLike(keep, 1) - keep) * fresh + keep * step.state;
}

Value NextState(const Cell& cell, const Step& step) {
  if (cell.kind == CellKind::kLstm) return LstmStep(cell, step);
  if (cell.kind == CellKind::kGru) return GruStep(cell, step);
  return cell.Activate(0, step.gates + Linear(step.state, step.weights, step.bias));
}

// Both give the state after each step, [T, N, S].
Value StatesByLoop(const Call& call, const Cell& cell, const Pass& pass, bool reverse) {
  const Value gates = Linear(pass.x, pass.input_weights, pass.input_bias);
  const LoopDefinition loop{.states = {pass.state},
                            .sequences = {reverse ? Reversed(gates, 0) : gates},
                            .captured = {pass.weights, pass.bias, pass.peepholes},
                            .max_iterations = pass.x.dim(0),
                            .body = [&](GraphBuilder& /*builder*/, std::span<const Value> in) {
                              const Value next =
                                  NextState(cell, {in[0], in[1], in[2], in[3], in[4]});
                              return std::vector{next, next};
                            }};
  const Value states = RunSteps(call, loop)[1];
  return reverse ? Reversed(states, 0) : states;
}

Value StatesByCore(CellKind kind, const Pass& pass, bool reverse) {
  Shape order = {0};
  if (kind == CellKind::kLstm) order = {0, 2, 3, 1};
  if (kind == CellKind::kGru) order = {1, 0, 2};
  const auto reordered = [&](Value x) {
    const Value gates = Reshape(x, {order.rank(), x.shape().elements() / order.rank()});
    return Reshape(Gather(gates, Integers(x.builder(), order), 0, IndexMode::kClamp), x.shape());
  };
  const Value gates = Linear(pass.x, reordered(pass.input_weights), reordered(pass.input_bias));
  return Recurrence({kind, reverse}, gates, reordered(pass.weights), reordered(pass.bias),
                    pass.state);
}

Value States(const Call& call, const Cell& cell, const Pass& pass, bool reverse) {
  const std::optional<CellKind> core = cell.CoreKind();
  if (core && !call.Has(kPeepholes) && pass.x.dtype() == DType::kFloat32) {
    return StatesByCore(*core, pass, reverse);
  }
  return StatesByLoop(call, cell, pass, reverse);
}

struct History {
  Value states;  // [T, N, S].
  Value last;    // [N, S].
};

// Steps past a sequence's end are taken, and then zeroed. An empty sequence ends in zeros too.
History Run(const Call& call, const Cell& cell, Pass pass, bool reverse) {
  const int64_t steps = pass.x.dim(0);
  if (steps == 0) return {Slice(InsertAxis(pass.state, 0), 0, 0, 0), pass.state};
  if (!call.Has(kLengths)) {
    const Value states = States(call, cell, pass, reverse);
    return {states, Entry(states, 0, reverse ? 0 : steps - 1)};
  }
  const Value lengths = call[kLengths];
  RequireShape(call, "sequence_lens", lengths, {pass.x.dim(1)});
  if (reverse) pass.x = ReverseSequences(pass.x, lengths, 0, 1);
  Value states = States(call, cell, pass, /*reverse=*/false);
  const Value ends =
      Reshape(CheckedIndices(lengths, steps + 1, IndexMode::kRefuse), {1, lengths.dim(0), 1});
  states = Select(Less(Places(states, 0), ends), states, ScalarLike(states, 0));
  const Value last = RemoveAxis(GatherElements(states, ends - 1, 0, IndexMode::kClamp), 0);
  return {reverse ? ReverseSequences(states, lengths, 0, 1) : states, last};
}

class Layer {
 public:
  Layer(Attributes& attributes, const Cell& rules)
      : direction_(
            attributes.Choice("direction", {"forward", "reverse", "bidirectional"}, "forward")),
        stated_units_(attributes.OptionalInt("hidden_size")),
        is_batch_first_(attributes.Bool("layout", false)),
        cells_(direction_ == "bidirectional" ? 2 : 1, rules) {
    const std::optional<double> clip = attributes.OptionalFloat("clip");
    attributes.Require(clip.value_or(1) > 0, "attribute 'clip' must be positive");
    const std::vector<Activation> all = ReadActivations(attributes, rules.kind, cells_.size());
    const auto each = std::ssize(all) / std::ssize(cells_);
    auto next = all.begin();
    for (Cell& cell : cells_) {
      cell.clip = clip;
      cell.activations.assign(next, next + each);
      next += each;
    }
  }

  Results operator()(const Call& call) const {
    RequireRank(call, "X", call[kX], 3);
    RequireRank(call, "R", call[kR], 3);
    const int64_t units = call[kR].dim(2);
    call.Require(units > 0 && stated_units_.value_or(units) == units, "attribute 'hidden_size' is ",
                 stated_units_.value_or(0), ", but R has ", units, " units");
    std::vector<Value> outputs;
    std::vector<Value> lasts;
    for (int index = 0; index < std::ssize(cells_); ++index) {
      const bool reverse = index == 1 || direction_ == "reverse";
      const History history = Run(call, cells_[index], PassOf(call, index), reverse);
      outputs.push_back(Slice(history.states, 2, 0, units));
      lasts.push_back(history.last);
    }
    const DType dtype = call[kX].dtype();
    const Value y = Cast(Stack(outputs, 1), dtype);
    const Value last = Cast(Stack(lasts, is_batch_first_ ? 1 : 0), dtype);
    Results results = {is_batch_first_ ? MoveAxis(y, 2, 0) : y, Slice(last, 2, 0, units)};
    if (is_lstm()) results.push_back(Slice(last, 2, units, units));
    return results;
  }

 private:
  bool is_lstm() const { return cells_[0].kind == CellKind::kLstm; }

  Pass PassOf(const Call& call, int direction) const {
    const Value x = Widen(is_batch_first_ ? MoveAxis(call[kX], 0, 1) : call[kX]);
    const int64_t units = call[kR].dim(2);
    const int64_t gates = ops::GateCount(cells_[0].kind) * units;
    // This direction's `part` of an input, which is zeros if it is absent.
    const auto take = [&](Input slot, std::string_view role, Shape part, int axis = 0) {
      if (!call.Has(slot)) return Full(call.builder(), {x.dtype(), part}, 0);
      part.insert(part.begin() + axis, std::ssize(cells_));
      RequireShape(call, role, call[slot], part);
      return Widen(Entry(call[slot], axis, direction));
    };
    const int state_axis = is_batch_first_ ? 1 : 0;
    std::vector<Value> state = {take(kFirstOutput, "initial_h", {x.dim(1), units}, state_axis)};
    if (is_lstm()) state.push_back(take(kFirstCell, "initial_c", {x.dim(1), units}, state_axis));
    const Value biases = take(kB, "B", {2 * gates});
    return {.x = x,
            .input_weights = take(kW, "W", {gates, x.dim(2)}),
            .input_bias = Slice(biases, 0, 0, gates),
            .weights = take(kR, "R", {gates, units}),
            .bias = Slice(biases, 0, gates, gates),
            .peepholes = take(kPeepholes, "P", {3 * units}),
            .state = Concat(state, 1)};
  }

  std::string_view direction_;
  std::optional<int64_t> stated_units_;
  bool is_batch_first_;
  std::vector<Cell> cells_;
};

Formula Rnn(Attributes& attributes) { return Layer(attributes, {.kind = CellKind::kTanh}); }

Formula Gru(Attributes& attributes) {
  return Layer(attributes, {.kind = CellKind::kGru,
                            .resets_last = attributes.Bool("linear_before_reset", false)});
}

Formula Lstm(Attributes& attributes) {
  return Layer(attributes,
               {.kind = CellKind::kLstm, .couples_gates = attributes.Bool("input_forget", false)});
}

constexpr Operator kRows[] = {
    {"RNN", Category::kNeuralNetwork, "A plain recurrent layer.",
     "X W R B? sequence_lens? initial_h?", Rnn, GradientSupport::kFull, "Y? Y_h?"},
    {"GRU", Category::kNeuralNetwork, "A layer of gated recurrent units.",
     "X W R B? sequence_lens? initial_h?", Gru, GradientSupport::kFull, "Y? Y_h?"},
    {"LSTM", Category::kNeuralNetwork, "A long short-term memory layer.",
     "X W R B? sequence_lens? initial_h? initial_c? P?", Lstm, GradientSupport::kFull,
     "Y? Y_h? Y_c?"},
};

}  // namespace

std::span<const Operator> RecurrentOperators() { return kRows; }

}  // namespace predictd::onnx
