// Activations, the softmax family, and the layers that matter only in training.
#include <limits>

#include "core/frontends/mxnet/operators/families.h"
#include "core/frontends/mxnet/stand_in.h"

namespace predictd::mxnet {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluScale = 1.0507009873554805;

Value Relu(Value x) { return Apply(UnaryKind::kRelu, x); }
Value Sigmoid(Value x) { return Apply(UnaryKind::kSigmoid, x); }
Value Softsign(Value x) { return x / (Apply(UnaryKind::kAbs, x) + 1); }
Value Selu(Value x) { return Apply(ops::Unary{UnaryKind::kElu, kSeluAlpha}, x) * kSeluScale; }

Layer UnaryLayer(ops::Unary op) {
  return Elementwise([op](Value x) { return Apply(op, x); });
}

Layer Activation(Attributes& attributes) {
  const std::string_view type =
      attributes.Choice("act_type", {"relu", "sigmoid", "tanh", "softrelu", "softsign"});
  if (type == "relu") return Elementwise(Relu);
  if (type == "sigmoid") return Elementwise(Sigmoid);
  if (type == "softsign") return Elementwise(Softsign);
  return UnaryLayer({type == "tanh" ? UnaryKind::kTanh : UnaryKind::kSoftplus});
}

// A vector of slopes runs along the channels; a matrix also has the batch axis.
Value Prelu(const Call& in) {
  const Value x = in[0];
  if (IsShapeless(in[1])) in.Shaped(1, {x.dim(x.rank() > 1 ? 1 : 0)});
  const int first_axis = in[1].rank() == 1 && x.rank() > 1 ? 1 : 0;
  Shape shape = in[1].shape();
  bool fits = first_axis + shape.rank() <= x.rank();
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    fits = shape[axis] == 1 || shape[axis] == x.dim(first_axis + axis);
  }
  if (!fits) return in.Fail("expected one gamma, or one for each channel of the data");
  shape.resize(x.rank() - first_axis, 1);
  return Apply(BinaryKind::kPrelu, x, Reshape(in[1], std::move(shape)));
}

Layer LeakyRelu(Attributes& attributes) {
  const std::string_view type =
      attributes.Choice("act_type", {"leaky", "prelu", "rrelu", "elu", "selu", "gelu"}, "leaky");
  const double slope = attributes.Float("slope", 0.25);
  const double lower_bound = attributes.Float("lower_bound", 0.125);
  const double upper_bound = attributes.Float("upper_bound", 0.334);
  if (type == "prelu") return {.lower = Prelu, .hints = KeepShape()};

  ops::Unary op{UnaryKind::kLeakyRelu, type == "rrelu" ? (lower_bound + upper_bound) / 2 : slope};
  if (type == "elu") op.kind = UnaryKind::kElu;
  if (type == "gelu") op = {UnaryKind::kGelu};
  Layer layer = type == "selu" ? Elementwise(Selu) : UnaryLayer(op);
  layer.input_count = 1;
  return layer;
}

Layer HardSigmoid(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 0.2);
  const double beta = attributes.Float("beta", 0.5);
  return Elementwise(
      [=](Value x) { return Apply(ops::Unary{UnaryKind::kClip, 0, 1}, x * alpha + beta); });
}

// Covers only the first `lengths` entries of `axis`, and gives zeros for the rest.
Value SoftmaxOfPrefix(Value x, Value lengths, int64_t axis) {
  const Value places = AlongAxis(Iota(x.builder(), x.dim(axis)), x, axis);
  const Value is_inside =
      Apply(BinaryKind::kLess, places, InsertAxis(Cast(lengths, DType::kInt64), axis));
  const Value mask = Cast(is_inside, x.dtype());
  // A finite ceiling keeps a length of zero from giving NaN.
  const Value ceiling = (mask * 2 - 1) * std::numeric_limits<float>::max();
  return Softmax(Apply(BinaryKind::kMinimum, x, ceiling), axis) * mask;
}

enum class SoftmaxKind : uint8_t { kPlain, kLog, kOfNegation };

Layer SoftmaxLayer(SoftmaxKind kind, Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", -1);
  const double temperature = attributes.Float("temperature", 1);
  const double divisor = kind == SoftmaxKind::kOfNegation ? -temperature : temperature;
  const std::optional<DType> dtype = attributes.OptionalDType("dtype");
  const bool has_length = attributes.Bool("use_length", false);
  if (has_length && kind != SoftmaxKind::kPlain) {
    attributes.Fail(Invalid("only softmax takes use_length"));
  }

  const auto lower = [=](const Call& in) {
    Value x = divisor == 1 ? in[0] : in[0] / divisor;
    if (has_length) {
      const int reduced = x.Axis(axis);
      if (!in.builder().ok()) return x;
      Shape shape = x.shape();
      shape.erase(shape.begin() + reduced);
      x = SoftmaxOfPrefix(x, Reshape(in.Shaped(1, shape.empty() ? Shape{1} : shape), shape), axis);
    } else {
      x = kind == SoftmaxKind::kLog ? LogSoftmax(x, axis) : Softmax(x, axis);
    }
    return dtype ? RoundTo(x, *dtype) : x;
  };
  return {.lower = lower,
          .hints = has_length ? ShapeHints{.output = KeepShape().output} : KeepShape(),
          .dtype = FixedDType(dtype),
          .input_count = has_length && kind == SoftmaxKind::kPlain ? 2 : 1};
}

template <SoftmaxKind kKind>
Layer SoftmaxOf(Attributes& attributes) {
  return SoftmaxLayer(kKind, attributes);
}

Layer SoftmaxAlong(int64_t axis) {
  return Elementwise([axis](Value x) { return Softmax(x, axis); });
}

Layer SoftmaxActivation(Attributes& attributes) {
  const std::string_view mode = attributes.Choice("mode", {"instance", "channel"}, "instance");
  return SoftmaxAlong(mode == "channel" ? 1 : -1);
}

Layer SoftmaxOutput(Attributes& attributes) {
  attributes.Ignore(
      {"grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha"});
  const bool preserve_shape = attributes.Bool("preserve_shape", false);
  if (attributes.Bool("multi_output", false)) return SoftmaxAlong(1);
  if (preserve_shape) return SoftmaxAlong(-1);
  return Elementwise([](Value x) {
    return x.rank() == 2 ? Softmax(x, 1) : Reshape(Softmax(Flatten(x, 1), 1), x.shape());
  });
}

template <Value (*kFormula)(Value)>
Layer RegressionOutput(Attributes& attributes) {
  attributes.Ignore({"grad_scale"});
  return Elementwise(kFormula);
}

Layer SvmOutput(Attributes& attributes) {
  attributes.Ignore({"margin", "regularization_coefficient", "use_linear"});
  return Elementwise(Unchanged);
}

Layer MakeLoss(Attributes& attributes) {
  attributes.Ignore({"grad_scale", "valid_thresh", "normalization"});
  return Elementwise(Unchanged);
}

Layer SparsenessPenalty(Attributes& attributes) {
  attributes.Ignore({"sparseness_target", "penalty", "momentum"});
  return Elementwise(Unchanged);
}

Layer GradientMultiplier(Attributes& attributes) {
  attributes.Ignore({"is_int"});
  const double factor = attributes.Float("scalar", 1);
  return Elementwise([factor](Value x) { return WithSlope(x, x, factor); });
}

Layer Dropout(Attributes& attributes) {
  attributes.Ignore({"p", "axes"});
  if (attributes.Choice("mode", {"training", "always"}, "training") == "always") {
    attributes.Fail(Unsupported("mode 'always' gives random answers; save the model without it"));
  }
  return Elementwise(Unchanged);
}

constexpr Slot kDataGamma[] = {{"data"}, {"gamma", Slot::kWeight}};
constexpr Slot kDataLength[] = {{"data"}, {"length"}};
constexpr Slot kDataLabel[] = {{"data"}, {"label", Slot::kUnused}};
constexpr Slot kDataAverage[] = {{"data"}, {"moving_avg", Slot::kUnused}};
constexpr std::string_view kLoss[] = {"loss"};

using enum Category;

constexpr Operator kRows[] = {
    {"Activation", "_npx_activation", kNeuralNetwork, "relu, sigmoid, tanh, softrelu or softsign.",
     kData, Activation},
    {"LeakyReLU", "_npx_leaky_relu", kNeuralNetwork, "leaky, prelu, rrelu, elu, selu or gelu.",
     kDataGamma, LeakyRelu},
    {"relu", "_npx_relu", kNeuralNetwork, "max(x, 0).", kData, Map<Relu>},
    {"sigmoid", "_npx_sigmoid", kNeuralNetwork, "1 / (1 + exp(-x)).", kData, Map<Sigmoid>},
    {"softsign", "", kNeuralNetwork, "x / (1 + |x|).", kData, Map<Softsign>},
    {"hard_sigmoid", "", kNeuralNetwork, "alpha * x + beta, clipped to [0, 1].", kData,
     HardSigmoid},

    {"softmax", "_npx_softmax", kNeuralNetwork, "Scales exp(x) to sum to one along an axis.",
     kDataLength, SoftmaxOf<SoftmaxKind::kPlain>},
    {"log_softmax", "_npx_log_softmax", kNeuralNetwork, "The logarithm of softmax.", kData,
     SoftmaxOf<SoftmaxKind::kLog>},
    {"softmin", "", kNeuralNetwork, "The softmax of -x.", kData,
     SoftmaxOf<SoftmaxKind::kOfNegation>},
    {"SoftmaxActivation", "", kNeuralNetwork, "Softmax along the last axis or the channels.", kData,
     SoftmaxActivation},

    {"SoftmaxOutput", "Softmax", kNeuralNetwork, "Softmax, trained by cross-entropy.", kDataLabel,
     SoftmaxOutput},
    {"LinearRegressionOutput", "", kNeuralNetwork, "The data, trained by squared error.",
     kDataLabel, RegressionOutput<Unchanged>},
    {"MAERegressionOutput", "", kNeuralNetwork, "The data, trained by absolute error.", kDataLabel,
     RegressionOutput<Unchanged>},
    {"LogisticRegressionOutput", "", kNeuralNetwork, "A sigmoid, trained by cross-entropy.",
     kDataLabel, RegressionOutput<Sigmoid>},
    {"SVMOutput", "", kNeuralNetwork, "The data, trained by hinge loss.", kDataLabel, SvmOutput},
    {"MakeLoss", "", kNeuralNetwork, "The data, marked as a loss.", kData, MakeLoss},
    {"make_loss", "", kNeuralNetwork, "The data, marked as a loss.", kData, Map<Unchanged>, kLoss},

    {"Dropout", "_npx_dropout", kNeuralNetwork, "The data: only training drops values.", kData,
     Dropout},
    {"BlockGrad", "stop_gradient", kNeuralNetwork, "The data, with no gradient.", kData,
     Map<StopGradient>, kPlainNames, kZeroGradient},
    {"_contrib_gradientmultiplier", "", kNeuralNetwork, "The data, with a scaled gradient.", kData,
     GradientMultiplier},
    {"IdentityAttachKLSparseReg", "", kNeuralNetwork, "The data, trained to be sparse.",
     kDataAverage, SparsenessPenalty},
    {"_copy", "identity _np_copy _copyto _npi_copyto _CrossDeviceCopy", kNeuralNetwork, "The data.",
     kData, Map<Unchanged>},
};

}  // namespace

std::span<const Operator> ActivationOperators() { return kRows; }

}  // namespace predictd::mxnet
