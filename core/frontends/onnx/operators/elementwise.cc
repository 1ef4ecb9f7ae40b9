// Arithmetic, comparisons and logic, element by element.
#include <algorithm>
#include <limits>

#include "core/frontends/onnx/operators/common.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::BinaryKind;
using ops::UnaryKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Formula UnaryFormula(UnaryKind kind) {
  return [kind](const Call& call) { return Apply(kind, call[0]); };
}

Value Fold(BinaryKind kind, const Call& call, Value (*prepare)(Value)) {
  Value result = prepare(call[0]);
  for (const Value next : call.From(1)) result = Apply(kind, result, prepare(next));
  return result;
}

// Combines all the inputs, from the left.
Formula BinaryFormula(BinaryKind kind) {
  return [kind](const Call& call) { return Fold(kind, call, [](Value x) { return x; }); };
}

Formula ComparisonFormula(BinaryKind kind, int first) {
  return [=](const Call& call) {
    return Cast(Apply(kind, call[first], call[1 - first]), DType::kBool);
  };
}

template <UnaryKind kKind>
Formula Unary(Attributes& /*none*/) {
  return UnaryFormula(kKind);
}

template <BinaryKind kKind>
Formula Binary(Attributes& /*none*/) {
  return BinaryFormula(kKind);
}

// `kFirst` is the input that stands on the left.
template <BinaryKind kKind, int kFirst = 0>
Formula Compare(Attributes& /*none*/) {
  return ComparisonFormula(kKind, kFirst);
}

Formula Sum(Attributes& /*none*/) {
  return
      [](const Call& call) { return Cast(Fold(BinaryKind::kAdd, call, Widen), call[0].dtype()); };
}

Formula Average(Attributes& /*none*/) {
  return [](const Call& call) {
    return Cast(Fold(BinaryKind::kAdd, call, Widen) / call.size(), call[0].dtype());
  };
}

Formula Mod(Attributes& attributes) {
  return BinaryFormula(attributes.Bool("fmod", false) ? BinaryKind::kRemainder
                                                      : BinaryKind::kModulo);
}

bool IsConstantScalar(Value x) { return x.node().is_constant() && x.shape().elements() == 1; }

Value Power(const Call& call, Value base, Value exponent) {
  if (!IsFloat(base.dtype())) {
    const DType working = IsFloat(exponent.dtype()) ? DType::kFloat64 : DType::kInt64;
    return Apply(BinaryKind::kPower, Cast(base, working), Cast(exponent, working));
  }
  // Exported layer norms and GELUs have these, and a general power is many times slower.
  if (IsConstantScalar(exponent) && exponent.rank() <= base.rank()) {
    const double power = call.KnownFloat(exponent);
    if (power == 2) return Square(base);
    if (power == 3) return Square(base) * base;
  }
  return Apply(BinaryKind::kPower, base, Cast(exponent, base.dtype()));
}

Formula Pow(Attributes& /*none*/) {
  return
      [](const Call& call) { return Cast(Power(call, Widen(call[0]), call[1]), call[0].dtype()); };
}

Value FirstInputOf(Value x) { return {x.builder(), x.node().inputs[0]}; }

// What `x` was before any reshapes and changes of precision.
Value SourceOf(Value x) {
  const auto is_passed_on = [&] {
    const auto* reshape = x.node().As<ops::Reshape>();
    if (reshape != nullptr) return reshape->gradient == ops::GradientFlow::kPass;
    return x.node().As<ops::Cast>() && IsFloat(x.dtype()) && IsFloat(FirstInputOf(x).dtype());
  };
  while (is_passed_on()) x = FirstInputOf(x);
  return x;
}

// A log-softmax that is spelled out takes the logarithm of a sum of exponentials, which is often so
// near 1 that rounding it would lose the answer.
Formula Log(Attributes& /*none*/) {
  return [](const Call& call) {
    const Value x = call[0];
    const Value source = SourceOf(x);
    const auto* sum = source.node().As<ops::Reduce>();
    if (sum != nullptr && sum->kind == ops::ReduceKind::kSum) {
      const Value terms = FirstInputOf(source);
      const auto* unary = SourceOf(terms).node().As<ops::Unary>();
      if (unary != nullptr && unary->kind == UnaryKind::kExp) {
        return Cast(Reshape(LogOfTotal(terms, sum->axis), x.shape()), x.dtype());
      }
    }
    return Apply(UnaryKind::kLog, x);
  };
}

// Where the bounds cross, the upper one wins.
Formula ClipBetween(Attributes& attributes) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  const bool is_old = attributes.version() < 11;
  const double old_low = is_old ? attributes.Float("min", -kLargest) : -kInfinity;
  const double old_high = is_old ? attributes.Float("max", kLargest) : kInfinity;
  return [=](const Call& call) {
    Value x = call[0];
    const auto is_fixed = [&](int slot) { return !call.Has(slot) || IsConstantScalar(call[slot]); };
    // As one op it can join a convolution.
    if (is_old || (IsFloat(x.dtype()) && is_fixed(1) && is_fixed(2))) {
      const double high = call.Has(2) ? call.KnownFloat(call[2]) : old_high;
      return Clip(x, std::min(call.Has(1) ? call.KnownFloat(call[1]) : old_low, high), high);
    }
    if (call.Has(1)) x = Maximum(x, AsScalar(call, call[1]));
    return call.Has(2) ? Minimum(x, AsScalar(call, call[2])) : x;
  };
}

Formula Not(Attributes& /*none*/) {
  return
      [](const Call& call) { return Cast(Equal(call[0], ScalarLike(call[0], 0)), DType::kBool); };
}

Formula FindNan(Attributes& /*none*/) {
  return [](const Call& call) { return Cast(IsNan(call[0]), DType::kBool); };
}

Formula FindInfinity(Attributes& attributes) {
  const bool negative = attributes.Bool("detect_negative", true);
  const bool positive = attributes.Bool("detect_positive", true);
  return [=](const Call& call) {
    const Value x = call[0];
    if (!IsFloat(x.dtype()) || (!negative && !positive)) {
      return Full(call.builder(), {DType::kBool, x.shape()}, 0);
    }
    const Value sought = ScalarLike(x, positive ? kInfinity : -kInfinity);
    return Cast(Equal(negative && positive ? Abs(x) : x, sought), DType::kBool);
  };
}

Formula Where(Attributes& /*none*/) {
  return [](const Call& call) { return Select(call[0], call[1], call[2]); };
}

void RequireIntegers(const Call& call, Value x) {
  call.Require(!IsFloat(x.dtype()) && x.dtype() != DType::kBool, "expected integers, found ",
               x.type());
}

Formula BitwiseNot(Attributes& /*none*/) {
  return [](const Call& call) {
    RequireIntegers(call, call[0]);
    return Apply(UnaryKind::kNegate, call[0]) - 1;
  };
}

// In uint64, where a power of two that is out of range is 0, and so is a quotient by it.
Formula BitShift(Attributes& attributes) {
  const bool goes_left = attributes.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return [=](const Call& call) {
    const Value x = call[0];
    RequireIntegers(call, x);
    const Value bits = Cast(x, DType::kUint64);
    const Value factor =
        Apply(BinaryKind::kPower, ScalarLike(bits, 2), Cast(call[1], DType::kUint64));
    if (goes_left) return Cast(bits * factor, x.dtype());
    const Value sign = Apply(UnaryKind::kNegate, Cast(Less(x, ScalarLike(x, 0)), DType::kUint64));
    const Value shifted = Apply(BinaryKind::kBitXor, bits, sign) / factor;
    return Cast(Apply(BinaryKind::kBitXor, shifted, sign), x.dtype());
  };
}

using enum Category;
using enum UnaryKind;
using enum BinaryKind;
constexpr GradientSupport kZero = GradientSupport::kZero;

constexpr Operator kRows[] = {
    {"Abs", kArithmetic, "The magnitude.", "X", Unary<kAbs>},
    {"Neg", kArithmetic, "Changes the sign.", "X", Unary<kNegate>},
    {"Sign", kArithmetic, "Gives -1, 0 or 1.", "input", Unary<kSign>, kZero},
    {"Add", kArithmetic, "A + B, broadcast.", "A B", Binary<kAdd>},
    {"Sub", kArithmetic, "A - B, broadcast.", "A B", Binary<kSubtract>},
    {"Mul", kArithmetic, "A * B, broadcast.", "A B", Binary<kMultiply>},
    {"Div", kArithmetic, "A / B, broadcast. Integers truncate.", "A B", Binary<kDivide>},
    {"Mod", kArithmetic, "The remainder, with the sign of B or, for fmod, of A.", "A B", Mod},
    {"Sum", kArithmetic, "Adds its inputs.", "data...", Sum},
    {"Mean", kArithmetic, "Averages its inputs.", "data...", Average},
    {"Max", kArithmetic, "The largest of its inputs.", "data...", Binary<kMaximum>},
    {"Min", kArithmetic, "The smallest of its inputs.", "data...", Binary<kMinimum>},
    {"Clip", kArithmetic, "Holds each element between two bounds.", "input min? max?", ClipBetween},
    {"Erf", kMiscellaneous, "The error function.", "input", Unary<kErf>},
    {"Ceil", kRounding, "Rounds up.", "X", Unary<kCeil>, kZero},
    {"Floor", kRounding, "Rounds down.", "X", Unary<kFloor>, kZero},
    {"Round", kRounding, "Rounds to the nearest, halves to even.", "X", Unary<kRoundToEven>, kZero},
    {"Exp", kExponents, "The exponential.", "input", Unary<kExp>},
    {"Expm1", kExponents, "exp(x) - 1, accurate near 0.", "input", Unary<kExpm1>},
    {"Log", kExponents, "The natural logarithm.", "input", Log},
    {"Log1p", kExponents, "log(1 + x), accurate near 0.", "input", Unary<kLog1p>},
    {"Pow", kPowers, "X to the power of Y, in the dtype of X.", "X Y", Pow},
    {"Reciprocal", kPowers, "1 / x.", "X", Unary<kReciprocal>},
    {"Sqrt", kPowers, "The square root.", "X", Unary<kSqrt>},
    {"Sin", kTrigonometric, "The sine.", "input", Unary<kSin>},
    {"Cos", kTrigonometric, "The cosine.", "input", Unary<kCos>},
    {"Tan", kTrigonometric, "The tangent.", "input", Unary<kTan>},
    {"Asin", kTrigonometric, "The inverse sine.", "input", Unary<kAsin>},
    {"Acos", kTrigonometric, "The inverse cosine.", "input", Unary<kAcos>},
    {"Atan", kTrigonometric, "The inverse tangent.", "input", Unary<kAtan>},
    {"Sinh", kHyperbolic, "The hyperbolic sine.", "input", Unary<kSinh>},
    {"Cosh", kHyperbolic, "The hyperbolic cosine.", "input", Unary<kCosh>},
    {"Tanh", kHyperbolic, "The hyperbolic tangent.", "input", Unary<kTanh>},
    {"Asinh", kHyperbolic, "The inverse hyperbolic sine.", "input", Unary<kAsinh>},
    {"Acosh", kHyperbolic, "The inverse hyperbolic cosine.", "input", Unary<kAcosh>},
    {"Atanh", kHyperbolic, "The inverse hyperbolic tangent.", "input", Unary<kAtanh>},
    {"Relu", kNeuralNetwork, "max(x, 0).", "X", Unary<kRelu>},
    {"PRelu", kNeuralNetwork, "Scales what is below zero by a slope.", "X slope", Binary<kPrelu>},
    {"Sigmoid", kNeuralNetwork, "1 / (1 + exp(-x)).", "X", Unary<kSigmoid>},
    {"Softplus", kNeuralNetwork, "log(1 + exp(x)).", "X", Unary<kSoftplus>},
    {"Equal", kComparison, "A == B.", "A B", Compare<kEqual>, kZero},
    {"Less", kComparison, "A < B.", "A B", Compare<kLess>, kZero},
    {"LessOrEqual", kComparison, "A <= B.", "A B", Compare<kLessEqual>, kZero},
    {"Greater", kComparison, "A > B.", "A B", Compare<kLess, 1>, kZero},
    {"GreaterOrEqual", kComparison, "A >= B.", "A B", Compare<kLessEqual, 1>, kZero},
    {"IsNaN", kComparison, "Marks NaNs.", "X", FindNan, kZero},
    {"IsInf", kComparison, "Marks infinities.", "X", FindInfinity, kZero},
    {"Where", kIndexing, "X where the condition holds, and Y elsewhere.", "condition X Y", Where},
    {"Not", kLogical, "True where X is false.", "X", Not, kZero},
    {"And", kLogical, "True where both are.", "A B", Binary<kBitAnd>, kZero},
    {"Or", kLogical, "True where either is.", "A B", Binary<kBitOr>, kZero},
    {"Xor", kLogical, "True where just one is.", "A B", Binary<kBitXor>, kZero},
    {"BitwiseNot", kLogical, "Flips every bit.", "X", BitwiseNot, kZero},
    {"BitwiseAnd", kLogical, "The bits that both have.", "A B", Binary<kBitAnd>, kZero},
    {"BitwiseOr", kLogical, "The bits that either has.", "A B", Binary<kBitOr>, kZero},
    {"BitwiseXor", kLogical, "The bits that just one has.", "A B", Binary<kBitXor>, kZero},
    {"BitShift", kLogical, "Moves the bits of X by Y places.", "X Y", BitShift, kZero},
};

}  // namespace

std::span<const Operator> ElementwiseOperators() { return kRows; }

}  // namespace predictd::onnx
