// Biases, normalisation, softmax, simulated quantisation and recurrent cells.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/frontends/tensorflow/operators/rows.h"
#include "core/graph/contractions.h"

namespace predictd::tensorflow::operators {
namespace {

Value Sigmoid(Value x) { return Apply(UnaryKind::kSigmoid, x); }
Value Tanh(Value x) { return Apply(UnaryKind::kTanh, x); }

Value WithBias(const Call& call, int axis) {
  return call[0] + PerChannel(call, call[1], call[0], axis, "a bias");
}

Formula BiasAdd(Attributes& attributes) {
  return [axis = Layout::Read(attributes).channel_axis()](const Call& call) {
    return WithBias(call, axis);
  };
}

Value BiasAddV1(const Call& call) { return WithBias(call, -1); }

// Along the last axis. The core's op is for float32.
Value SoftmaxOf(Value x, bool log) {
  if (x.dtype() != DType::kFloat64 || x.dim(-1) == 0) {
    return Like(log ? LogSoftmax(AsFloat32(x), -1) : Softmax(AsFloat32(x), -1), x);
  }
  const Value shifted = x - StopGradient(Reduce(ReduceKind::kMaximum, x, {-1}, true));
  const Value powers = Apply(UnaryKind::kExp, shifted);
  const Value sum = SumOver(powers, {-1}, true);
  return log ? shifted - Apply(UnaryKind::kLog, sum) : powers / sum;
}

template <bool kLog>
Value SoftmaxOp(const Call& call) {
  return SoftmaxOf(call[0], kLog);
}

Results CrossEntropy(const Call& call) {
  const Value labels = Like(call[1], call[0]);
  const Value terms = Apply(UnaryKind::kNegate, SoftmaxOf(call[0], true)) * labels;
  RequireRank(call, terms, 2, "logits and labels");
  return {SumOver(terms, {1}), SoftmaxOf(call[0], false) - labels};
}

Results SparseCrossEntropy(const Call& call) {
  const Value logits = call[0];
  RequireRank(call, logits, 2, "logits");
  RequireShape(call, call[1], {logits.dim(0)}, "labels");
  const Value labels = CheckedIndices(call[1], logits.dim(1), IndexMode::kRefuse);
  const Value own = GatherInBatches(SoftmaxOf(logits, true), labels, 1, 1, IndexMode::kClamp);
  const Value marks = OneHot(labels, logits.dim(1), -1, Number(logits, 1), Number(logits, 0));
  return {Apply(UnaryKind::kNegate, own), SoftmaxOf(logits, false) - marks};
}

struct BatchNorm {
  explicit BatchNorm(Attributes& attributes)
      : epsilon(attributes.Float("epsilon", 1e-4)),
        novelty(attributes.Float("exponential_avg_factor", 1)),
        layout{attributes.Choice("data_format", {"NHWC", "NCHW", "NDHWC", "NCDHW"}, "NHWC")
                   .ends_with('C')},
        measures(attributes.Bool("is_training", true)) {}

  // The last three results serve only TensorFlow's own gradient.
  Results operator()(const Call& call) const {
    call.Require(call[0].rank() == 4 || call[0].rank() == 5,
                 "expected images with 4 or 5 axes, found ", call[0].type());
    const Value x = AsFloat32(call[0]);
    Results results =
        measures ? WithOwnStatistics(call, x)
                 : Results{NormalizeWithStatistics(call, x, layout.channel_axis(), 1, epsilon),
                           call[3], call[4], call[3], call[4]};
    results[0] = Like(results[0], call[0]);
    results.push_back(Number(x, 0));
    return results;
  }

  // Keras writes layer normalisation so, with a channel for each row.
  Results WithOwnStatistics(const Call& call, Value x) const {
    const int axis = layout.channel_axis();
    const Value by_channel = MoveAxis(x, axis, 0);
    const Value rows = Flatten(by_channel, 1);
    const Value normal =
        MoveAxis(Reshape(Normalize(rows, 1, epsilon), by_channel.shape()), 0, axis);
    const Value scaled = normal * PerChannel(call, call[1], x, axis, "a scale");
    const Value y = scaled + PerChannel(call, call[2], x, axis, "an offset");

    const Value mean = Mean(rows, {1}, false);
    const Value variance = Mean(Apply(UnaryKind::kSquare, rows - InsertAxis(mean, 1)), {1}, false);
    const auto count = static_cast<double>(rows.dim(1));
    const auto running = [&](Value fresh, int slot) {
      return novelty == 1 ? fresh : fresh * novelty + Like(call[slot], fresh) * (1 - novelty);
    };
    return {y, running(mean, 3), running(variance * (count / std::max(count - 1, 1.0)), 4), mean,
            variance};
  }

  double epsilon;
  double novelty;  // The share of this batch in the running statistics.
  Layout layout;
  bool measures;
};

Formula FusedBatchNorm(Attributes& attributes) { return BatchNorm(attributes); }

Formula GlobalNormalization(Attributes& attributes) {
  const double epsilon = attributes.Float("variance_epsilon");
  const bool scales = attributes.Int("scale_after_normalization") != 0;
  return [=](const Call& call) {
    const Value x = call[0];
    Value factor =
        Apply(UnaryKind::kRsqrt, PerChannel(call, call[2], x, -1, "a variance") + epsilon);
    if (scales) factor = factor * PerChannel(call, call[4], x, -1, "gamma");
    const Value centre = PerChannel(call, call[1], x, -1, "a mean") * factor;
    const Value shift = PerChannel(call, call[3], x, -1, "beta") - centre;
    return x * factor + shift;
  };
}

Formula LocalResponseNorm(Attributes& attributes) {
  const int64_t radius = attributes.Int("depth_radius", 5);
  const double bias = attributes.Float("bias", 1);
  const double alpha = attributes.Float("alpha", 1);
  const double beta = attributes.Float("beta", 0.5);
  attributes.Require(radius >= 0, "attribute 'depth_radius' is negative: ", radius);
  return [=](const Call& call) {
    RequireRank(call, call[0], 4, "images");
    const Value x = Layout().ToCore(AsFloat32(call[0]));
    const Shape pad = {std::min(radius, x.dim(1)), 0};
    // Pooling slides along the channels once they are the height of a one-channel image.
    const ops::Pool across{ops::PoolKind::kSum, {2 * pad[0] + 1, 1}, {{1, 1}, {1, 1}, pad, pad}};
    const Value image = InsertAxis(Flatten(Apply(UnaryKind::kSquare, x), 2), 1);
    const Value base = Reshape(call.builder().Add(across, {image}), x.shape()) * alpha + bias;
    return Like(Layout().FromCore(x * Apply(BinaryKind::kPower, base, ScalarLike(x, -beta))),
                call[0]);
  };
}

// Rounds to evenly spaced levels, in a range that is moved so that zero is one of them.
class FakeQuantiser {
 public:
  explicit FakeQuantiser(Attributes& attributes) {
    const int64_t bits = attributes.Int("num_bits", 8);
    attributes.Require(bits >= 2 && bits <= 16, "attribute 'num_bits': expected 2 to 16, found ",
                       bits);
    first_ = attributes.Bool("narrow_range", false) ? 1 : 0;
    last_ = std::exp2(static_cast<double>(bits)) - 1;
  }

  // The gradient passes straight through, within the range.
  Value operator()(Value x, Value low, Value high) const {
    const Value width = StopGradient(high - low);
    const Value step = width / (last_ - first_);
    const Value exact_zero = ScalarLike(x, first_) - Select(width, StopGradient(low) / step, width);
    const Value zero = Apply(UnaryKind::kRound, Clamped(exact_zero, first_, last_));
    const Value least = (ScalarLike(x, first_) - zero) * step;
    const Value held = Maximum(Minimum(x, (ScalarLike(x, last_) - zero) * step), least);
    const Value per_unit = Select(width, ScalarLike(x, last_ - first_) / width, width);
    const Value level = Apply(UnaryKind::kFloor, (held - least) * per_unit - (zero - first_) + 0.5);
    return level * step + (held - StopGradient(held));
  }

 private:
  double first_ = 0;
  double last_ = 0;
};

Formula FakeQuantArgs(Attributes& attributes) {
  const double low = attributes.Float("min", -6);
  const double high = attributes.Float("max", 6);
  attributes.Require(low < high, "expected 'min' below 'max', found ", low, " and ", high);
  return [=, quantise = FakeQuantiser(attributes)](const Call& call) {
    return quantise(call[0], ScalarLike(call[0], low), ScalarLike(call[0], high));
  };
}

template <bool kPerChannel>
Formula FakeQuantVars(Attributes& attributes) {
  return [quantise = FakeQuantiser(attributes)](const Call& call) {
    const auto bound = [&](int slot, std::string_view role) {
      return kPerChannel ? PerChannel(call, call[slot], call[0], -1, role)
                         : ScalarOf(call, call[slot], role);
    };
    const Value low = bound(1, "min");
    return quantise(call[0], low, bound(2, "max"));
  };
}

// A layer's weights for its input, over those for its state.
void RequireWeights(const Call& call, Value weights, Value bias, Value x, Value state, int gates) {
  RequireShape(call, state, {x.dim(-2), state.dim(-1)}, "a state");
  RequireShape(call, weights, {x.dim(-1) + state.dim(1), gates * state.dim(1)}, "weights");
  RequireShape(call, bias, {gates * state.dim(1)}, "a bias");
}

Value Affine(Value x, Value state, Value weights, Value bias) {
  return MatrixProduct(Concat(std::array{x, state}, -1), weights) + bias;
}

Results GruBlockCell(const Call& call) {
  const Value x = call[0];
  const Value before = call[1];
  RequireRank(call, x, 2, "x");
  RequireWeights(call, call[2], call[4], x, before, 2);
  RequireWeights(call, call[3], call[5], x, before, 1);
  const int64_t units = before.dim(1);
  const Value gates = Sigmoid(Affine(x, before, call[2], call[4]));
  const Value reset = Slice(gates, 1, 0, units);
  const Value update = Slice(gates, 1, units, units);
  const Value candidate = Tanh(Affine(x, before * reset, call[3], call[5]));
  return {reset, update, candidate, update * (before - candidate) + candidate};
}

// The cell of LSTMBlockCell and BlockLSTM.
struct Lstm {
  // Each step of a cell that the core lacks is a few dozen nodes.
  static constexpr int64_t kMaxUnrolled = 4096;
  enum Input : uint8_t {
    kX,
    kCells,
    kOutputs,
    kWeights,
    kPeepInput,
    kPeepForget,
    kPeepOutput,
    kBias
  };
  enum Output : uint8_t { kNewCells = 1, kNewOutputs = 6 };

  struct State {
    Value cells;
    Value outputs;
  };

  Value In(const Call& call, Input input) const { return call[first_slot + input]; }

  void Check(const Call& call, int rank) const {
    RequireRank(call, In(call, kX), rank, "x");
    RequireWeights(call, In(call, kWeights), In(call, kBias), In(call, kX), In(call, kOutputs), 4);
    RequireShape(call, In(call, kCells), In(call, kOutputs).shape(), "cells");
  }

  // The input gate, the forget gate, the candidate and the output gate, out of the last axis.
  std::array<Value, 4> Gates(Value all) const {
    const int64_t units = all.dim(-1) / 4;
    const auto gate = [&](int place) { return Slice(all, -1, place * units, units); };
    return {gate(0), gate(forget_place), gate(3 - forget_place), gate(3)};
  }

  Results Step(const Call& call, Value x, const State& before) const {
    const auto [i, f, c, o] = Gates(Affine(x, before.outputs, In(call, kWeights), In(call, kBias)));
    const auto gate = [&](Value sum, Value cells, Input peephole) {
      if (!has_peepholes) return Sigmoid(sum);
      return Sigmoid(sum + cells * PerChannel(call, In(call, peephole), cells, -1, "a peephole"));
    };
    const Value input = gate(i, before.cells, kPeepInput);
    const Value forget = gate(f + forget_bias, before.cells, kPeepForget);
    const Value candidate = Tanh(c);
    Value cells = candidate * input + before.cells * forget;
    if (clip > 0) cells = Clamped(cells, -clip, clip);
    const Value output = gate(o, cells, kPeepOutput);
    const Value squashed = Tanh(cells);
    return {input, cells, forget, output, candidate, squashed, squashed * output};
  }

  // The state after each step.
  State Run(const Call& call) const {
    const Value x = In(call, kX);
    if (!has_peepholes && clip <= 0 && x.dtype() == DType::kFloat32) return RunInCore(call);
    call.Require(x.dim(0) >= 1 && x.dim(0) <= kMaxUnrolled,
                 "with peepholes or clipping, expected 1 to ", kMaxUnrolled, " steps, found ",
                 x.dim(0));
    State state{In(call, kCells), In(call, kOutputs)};
    std::vector<Value> cells;
    std::vector<Value> outputs;
    for (int64_t step = 0; step < x.dim(0); ++step) {
      const Results results = Step(call, Entry(x, 0, step), state);
      state = {cells.emplace_back(results[kNewCells]), outputs.emplace_back(results[kNewOutputs])};
    }
    return {Stack(cells, 0), Stack(outputs, 0)};
  }

  State RunInCore(const Call& call) const {
    const Value x = In(call, kX);
    const int64_t units = In(call, kOutputs).dim(1);
    const Value weights = Concat(Gates(In(call, kWeights)), -1);
    std::array<Value, 4> biases = Gates(In(call, kBias));
    biases[1] = biases[1] + forget_bias;
    const Value gates = MatMul(x, Slice(weights, 0, 0, x.dim(2)));
    const Value recurrent = Transpose(Slice(weights, 0, x.dim(2), units), {1, 0});
    const Value bias = Concat(biases, 0);
    const Value first = Concat(std::array{In(call, kOutputs), In(call, kCells)}, 1);
    const Value states = Recurrence({ops::CellKind::kLstm}, gates, recurrent, bias, first);
    return {Slice(states, 2, units, units), Slice(states, 2, 0, units)};
  }

  int first_slot = 0;
  int forget_place = 2;
  double forget_bias = 0;
  double clip = 0;
  bool has_peepholes = false;
};

Lstm ReadLstm(Attributes& attributes, int first_slot) {
  return {.first_slot = first_slot,
          .forget_bias = attributes.Float("forget_bias", 1),
          .clip = attributes.Float("cell_clip", 3),
          .has_peepholes = attributes.Bool("use_peephole", false)};
}

Formula LstmBlockCell(Attributes& attributes) {
  return [lstm = ReadLstm(attributes, 0)](const Call& call) {
    lstm.Check(call, 2);
    return lstm.Step(call, call[Lstm::kX], {call[Lstm::kCells], call[Lstm::kOutputs]});
  };
}

// The gates, which few graphs read, are worked out again from the states. Steps from number
// 'seq_len_max' on give zeros.
Formula OverSequences(const Lstm& lstm) {
  return [lstm](const Call& call) {
    lstm.Check(call, 3);
    const Value x = lstm.In(call, Lstm::kX);
    const Lstm::State after = lstm.Run(call);
    const auto before = [&](Lstm::Input first, Value later) {
      return Slice(Concat(std::array{InsertAxis(lstm.In(call, first), 0), later}, 0), 0, 0,
                   x.dim(0));
    };
    Results results = lstm.Step(
        call, x, {before(Lstm::kCells, after.cells), before(Lstm::kOutputs, after.outputs)});
    results[Lstm::kNewCells] = after.cells;
    results[Lstm::kNewOutputs] = after.outputs;
    const Value length =
        CheckedIndices(ScalarOf(call, call[0], "seq_len_max"), x.dim(0) + 1, IndexMode::kRefuse);
    const Value is_run = Less(Places(x, 0), length);
    for (Value& result : results) result = Select(is_run, result, Number(result, 0));
    return results;
  };
}

Formula BlockLstm(Attributes& attributes) { return OverSequences(ReadLstm(attributes, 1)); }

Formula BlockLstmV2(Attributes& attributes) {
  return OverSequences({.first_slot = 1,
                        .forget_place = 1,
                        .clip = attributes.Float("cell_clip", 0),
                        .has_peepholes = attributes.Bool("use_peephole", false)});
}

using enum Category;

constexpr std::string_view kNormInputs = "x scale offset mean variance";
constexpr std::string_view kBlockInputs = "seq_len_max x cs_prev h_prev w wci wcf wco b";
constexpr std::string_view kLstmOutputs = "i cs f o ci co h";

constexpr Operator kRows[] = {
    {"BiasAdd", kNeuralNetwork, "Adds a number to each channel.", "value bias", BiasAdd},
    {"BiasAddV1", kNeuralNetwork, "Adds a vector along the last axis.", "value bias",
     Plain<BiasAddV1>},
    {"Softmax", kNeuralNetwork, "Makes the last axis probabilities.", "logits",
     Plain<SoftmaxOp<false>>, GradientSupport::kFull, "softmax"},
    {"LogSoftmax", kNeuralNetwork, "The logarithm of Softmax.", "logits", Plain<SoftmaxOp<true>>,
     GradientSupport::kFull, "logsoftmax"},
    {"SoftmaxCrossEntropyWithLogits", kNeuralNetwork, "Each row's loss against a distribution.",
     "features labels", Plain<CrossEntropy>, GradientSupport::kFull, "loss backprop"},
    {"SparseSoftmaxCrossEntropyWithLogits", kNeuralNetwork, "Each row's loss against a class.",
     "features labels", Plain<SparseCrossEntropy>, GradientSupport::kFull, "loss backprop"},
    {"FusedBatchNormV3", kNeuralNetwork,
     "Normalises each channel, by stored statistics or its own.", kNormInputs, FusedBatchNorm,
     GradientSupport::kFull,
     "y batch_mean:U batch_variance:U reserve_space_1:U reserve_space_2:U reserve_space_3:U"},
    {"FusedBatchNormV2", kNeuralNetwork, "FusedBatchNormV3 without its last output.", kNormInputs,
     FusedBatchNorm, GradientSupport::kFull,
     "y batch_mean:U batch_variance:U reserve_space_1:U reserve_space_2:U"},
    {"FusedBatchNorm", kNeuralNetwork, "FusedBatchNormV2 in one dtype.", kNormInputs,
     FusedBatchNorm, GradientSupport::kFull,
     "y batch_mean batch_variance reserve_space_1 reserve_space_2"},
    {"BatchNormWithGlobalNormalization", kNeuralNetwork,
     "Normalises the last axis by stored statistics.", "t m v beta gamma", GlobalNormalization,
     GradientSupport::kFull, "result"},
    {"LRN", kNeuralNetwork, "Divides by the energy of nearby channels.", "input", LocalResponseNorm,
     GradientSupport::kFull, "output:T=float32"},
    {"LSTMBlockCell", kNeuralNetwork, "One step of an LSTM.", "x cs_prev h_prev w wci wcf wco b",
     LstmBlockCell, GradientSupport::kFull, kLstmOutputs},
    {"BlockLSTM", kNeuralNetwork, "LSTMBlockCell over sequences.", kBlockInputs, BlockLstm,
     GradientSupport::kFull, kLstmOutputs},
    {"BlockLSTMV2", kNeuralNetwork, "BlockLSTM with the forget gate second.", kBlockInputs,
     BlockLstmV2, GradientSupport::kFull, kLstmOutputs},
    {"GRUBlockCell", kNeuralNetwork, "One step of a GRU.", "x h_prev w_ru w_c b_ru b_c",
     Plain<GruBlockCell>, GradientSupport::kFull, "r u c h"},

    {"FakeQuantWithMinMaxArgs", kQuantisation, "Rounds to the levels of a fixed range.", "inputs",
     FakeQuantArgs, GradientSupport::kFull, "outputs:float32"},
    {"FakeQuantWithMinMaxVars", kQuantisation, "Rounds to the levels of a given range.",
     "inputs min max", FakeQuantVars<false>, GradientSupport::kFull, "outputs:float32"},
    {"FakeQuantWithMinMaxVarsPerChannel", kQuantisation,
     "Rounds to the levels of each channel's range.", "inputs min max", FakeQuantVars<true>,
     GradientSupport::kFull, "outputs:float32"},
};

}  // namespace

std::span<const Operator> LayerRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
