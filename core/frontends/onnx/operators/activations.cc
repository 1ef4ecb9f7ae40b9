// Activations that take attributes or several steps, the softmax family, and the losses.
#include <cmath>
#include <numbers>

#include "core/frontends/onnx/operators/common.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::IndexMode;
using ops::UnaryKind;

using Activation = std::function<Value(Value)>;

Formula LeakyRelu(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 0.01);
  return Widened([=](Value x) { return Apply({UnaryKind::kLeakyRelu, alpha}, x); });
}

Formula Elu(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 1);
  return Widened([=](Value x) { return Apply({UnaryKind::kElu, alpha}, x); });
}

Formula Selu(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 1.6732632423543772);
  const double gamma = attributes.Float("gamma", 1.0507009873554805);
  return Widened([=](Value x) { return Apply({UnaryKind::kElu, alpha}, x) * gamma; });
}

Formula Celu(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 1);
  attributes.Require(alpha != 0, "attribute 'alpha' must not be 0");
  return Widened([=](Value x) {
    const Value below = Minimum(x, ScalarLike(x, 0));
    return Select(Less(ScalarLike(x, 0), x), x, Apply(UnaryKind::kExpm1, below / alpha) * alpha);
  });
}

Formula ThresholdedRelu(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 1);
  return Widened(
      [=](Value x) { return Select(Less(ScalarLike(x, alpha), x), x, ScalarLike(x, 0)); });
}

Formula Shrink(Attributes& attributes) {
  const double bias = attributes.Float("bias", 0);
  const double limit = attributes.Float("lambd", 0.5);
  return Widened([=](Value x) {
    if (!IsFloat(x.dtype())) x = Cast(x, DType::kFloat64);
    const Value upper = Select(Less(ScalarLike(x, limit), x), x - bias, ScalarLike(x, 0));
    return Select(Less(x, ScalarLike(x, -limit)), x + bias, upper);
  });
}

Formula HardSigmoid(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 0.2);
  const double beta = attributes.Float("beta", 0.5);
  return Widened([=](Value x) { return Clip(x * alpha + beta, 0, 1); });
}

Formula HardSwish(Attributes& /*none*/) {
  return Widened([](Value x) { return Clip(x * (1.0 / 6) + 0.5, 0, 1) * x; });
}

Formula Softsign(Attributes& /*none*/) {
  return Widened([](Value x) { return x / (Abs(x) + 1); });
}

Formula Mish(Attributes& /*none*/) {
  return Widened(
      [](Value x) { return Apply(UnaryKind::kTanh, Apply(UnaryKind::kSoftplus, x)) * x; });
}

Activation ReadSwish(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 1);
  return [=](Value x) { return Apply(UnaryKind::kSigmoid, alpha == 1 ? x : x * alpha) * x; };
}

Activation ReadGelu(Attributes& attributes) {
  if (attributes.Choice("approximate", {"none", "tanh"}, "none") == "none") {
    return [](Value x) { return Apply(UnaryKind::kGelu, x); };
  }
  // (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its digits far below zero.
  return [](Value x) {
    const double twice = 2 * std::sqrt(2 / std::numbers::pi);
    return Apply(UnaryKind::kSigmoid, (Square(x) * 0.044715 + 1) * x * twice) * x;
  };
}

Formula Gated(Activation activation) {
  return [activation = std::move(activation)](const Call& call) {
    RequireShape(call, "B", call[1], call[0].shape());
    return Cast(activation(Widen(call[0])) * Widen(call[1]), call[0].dtype());
  };
}

Formula Swish(Attributes& attributes) { return Widened(ReadSwish(attributes)); }
Formula Gelu(Attributes& attributes) { return Widened(ReadGelu(attributes)); }
Formula SwiGlu(Attributes& attributes) { return Gated(ReadSwish(attributes)); }
Formula GeGlu(Attributes& attributes) { return Gated(ReadGelu(attributes)); }

Value Hardmax(Value x, int64_t axis) {
  if (x.dim(axis) == 0) return x;
  return Cast(Equal(TopIndices(x, axis, 1, /*descending=*/true), Places(x, axis)), x.dtype());
}

// Before operator set 13, all the axes from `axis` on count as one.
template <Value (*kFormula)(Value, int64_t)>
Formula AlongOneAxis(Attributes& attributes) {
  const bool merges = attributes.version() < 13;
  const int64_t axis = attributes.Int("axis", merges ? 1 : -1);
  return [=](const Call& call) {
    const Value x = call[0];
    return merges ? Reshape(kFormula(Flatten(x, x.Axis(axis)), -1), x.shape()) : kFormula(x, axis);
  };
}

Formula Dropout(Attributes& attributes) {
  attributes.Ignore("ratio");
  attributes.Ignore("seed");
  const bool has_bool_mask = attributes.version() >= 10;
  return [=](const Call& call) -> Results {
    const bool trains = call.Has(2) && call.KnownInt(call[2]) != 0;
    if (trains && (!call.Has(1) || call.KnownFloat(call[1]) != 0)) {
      call.Fail(Unsupported("training mode is not supported, since its result is random"));
    }
    const Value x = call[0];
    return {x, Full(call.builder(), {has_bool_mask ? DType::kBool : x.dtype(), x.shape()}, 1)};
  };
}

// The weighted loss of log-probabilities [N, C, ...] against input 1.
class Likelihood {
 public:
  explicit Likelihood(Attributes& attributes)
      : ignored_(attributes.OptionalInt("ignore_index")),
        reduction_(attributes.Choice("reduction", {"none", "sum", "mean"}, "mean")) {}

  Value Loss(const Call& call, Value logarithms) const {
    const int64_t classes = logarithms.dim(1);
    const Shape& shape = logarithms.shape();
    RequireShape(call, "labels", call[1], Joined(Part(shape, 0, 1), Part(shape, 2)));
    const Value labels = Cast(call[1], DType::kInt64);
    const Value counts = ignored_ ? NotEqual(labels, Integers(call.builder(), {*ignored_}))
                                  : Full(call.builder(), labels.type(), 1);
    const Value chosen = labels * counts;
    Value weights = Cast(counts, logarithms.dtype());
    if (call.Has(2)) {
      RequireShape(call, "weights", call[2], {classes});
      weights = weights * Gather(Widen(call[2]), chosen, 0, IndexMode::kRefuse);
    }
    const Value picked =
        RemoveAxis(GatherElements(logarithms, InsertAxis(chosen, 1), 1, IndexMode::kRefuse), 1);
    const Value losses = Select(counts, picked * weights * -1, ScalarLike(picked, 0));
    if (reduction_ == "none") return losses;
    const Shape all = AxisRange(0, losses.rank());
    const Value total = SumOver(losses, all);
    return reduction_ == "sum" ? total : total / SumOver(weights, all);
  }

 private:
  std::optional<int64_t> ignored_;
  std::string_view reduction_;
};

Formula NegativeLogLikelihood(Attributes& attributes) {
  return [likelihood = Likelihood(attributes)](const Call& call) {
    return Cast(likelihood.Loss(call, Widen(call[0])), call[0].dtype());
  };
}

Formula SoftmaxCrossEntropy(Attributes& attributes) {
  return [likelihood = Likelihood(attributes)](const Call& call) -> Results {
    const DType dtype = call[0].dtype();
    const Value logarithms = AnyLogSoftmax(Widen(call[0]), 1);
    return {Cast(likelihood.Loss(call, logarithms), dtype), Cast(logarithms, dtype)};
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"LeakyRelu", kNeuralNetwork, "Scales what is below zero by alpha.", "X", LeakyRelu},
    {"Elu", kNeuralNetwork, "alpha * (exp(x) - 1) below zero.", "X", Elu},
    {"Selu", kNeuralNetwork, "Elu, scaled by gamma.", "X", Selu},
    {"Celu", kNeuralNetwork, "alpha * (exp(x / alpha) - 1) below zero.", "X", Celu},
    {"ThresholdedRelu", kNeuralNetwork, "Zeros all that is not above alpha.", "X", ThresholdedRelu},
    {"Shrink", kNeuralNetwork, "Zeros small values, and moves others by bias.", "input", Shrink},
    {"HardSigmoid", kNeuralNetwork, "alpha * x + beta, held between 0 and 1.", "X", HardSigmoid},
    {"HardSwish", kNeuralNetwork, "x times its hard sigmoid.", "X", HardSwish},
    {"Softsign", kNeuralNetwork, "x / (1 + abs(x)).", "input", Softsign},
    {"Mish", kNeuralNetwork, "x * tanh(softplus(x)).", "X", Mish},
    {"Swish", kNeuralNetwork, "x * sigmoid(alpha * x).", "X", Swish},
    {"Gelu", kNeuralNetwork, "x times the normal distribution's value at x.", "X", Gelu},
    {"SwiGLU", kTransformer, "Swish(A) * B.", "A B", SwiGlu},
    {"GeGLU", kTransformer, "Gelu(A) * B.", "A B", GeGlu},
    {"Softmax", kNeuralNetwork, "Scales exp(x) to sum to one along an axis.", "input",
     AlongOneAxis<AnySoftmax>},
    {"LogSoftmax", kNeuralNetwork, "The logarithm of Softmax.", "input",
     AlongOneAxis<AnyLogSoftmax>},
    {"Hardmax", kNeuralNetwork, "Marks the first largest entry along an axis.", "input",
     AlongOneAxis<Hardmax>, GradientSupport::kZero},
    {"Dropout", kNeuralNetwork, "Passes its input on. Training mode is refused.",
     "data ratio? training_mode?", Dropout, GradientSupport::kFull, "output mask?"},
    {"NegativeLogLikelihoodLoss", kNeuralNetwork, "The weighted loss of log-probabilities.",
     "input target weight?", NegativeLogLikelihood, GradientSupport::kFull, "loss"},
    {"SoftmaxCrossEntropyLoss", kNeuralNetwork, "The weighted cross-entropy of scores.",
     "scores labels weights?", SoftmaxCrossEntropy, GradientSupport::kFull, "output log_prob?"},
};

}  // namespace

std::span<const Operator> ActivationOperators() { return kRows; }

}  // namespace predictd::onnx
