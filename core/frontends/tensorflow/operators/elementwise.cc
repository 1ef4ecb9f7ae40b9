// Operators that compute each element from the matching elements of their inputs.
#include <limits>
#include <numbers>

#include "core/frontends/tensorflow/operators/rows.h"

namespace predictd::tensorflow::operators {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Value (*kFunction)(Value)>
Formula OfOne(Attributes& /*none*/) {
  return [](const Call& call) { return kFunction(call[0]); };
}

template <Value (*kFunction)(Value, Value)>
Formula OfTwo(Attributes& /*none*/) {
  return [](const Call& call) {
    const std::vector<Value> operands = Alike({call[0], call[1]});
    return kFunction(operands[0], operands[1]);
  };
}

template <UnaryKind kKind>
Formula Unary(Attributes& /*none*/) {
  return [](const Call& call) { return Apply(kKind, call[0]); };
}

Formula BinaryFormula(BinaryKind kind) {
  return [kind](const Call& call) {
    const std::vector<Value> operands = Alike({call[0], call[1]});
    return Apply(kind, operands[0], operands[1]);
  };
}

template <BinaryKind kKind>
Formula Binary(Attributes& /*none*/) {
  return BinaryFormula(kKind);
}

Value AsBool(Value x) { return Cast(x, DType::kBool); }

Value Erfc(Value x) { return Apply(UnaryKind::kNegate, Apply(UnaryKind::kErf, x)) + 1; }
Value Ndtri(Value x) { return Apply(UnaryKind::kErfinv, x * 2 - 1) * std::numbers::sqrt2; }
Value Relu6(Value x) { return Clamped(x, 0, 6); }
Value Elu(Value x) { return Apply(ops::Unary{UnaryKind::kElu, 1}, x); }
Value Softsign(Value x) { return x / (Abs(x) + 1); }

Value Selu(Value x) {
  return Apply(ops::Unary{UnaryKind::kElu, 1.6732632423543772}, x) * 1.0507009873554805;
}

Formula LeakyRelu(Attributes& attributes) {
  const ops::Unary op{UnaryKind::kLeakyRelu, attributes.Float("alpha", 0.2)};
  return [op](const Call& call) { return Apply(op, call[0]); };
}

Value IsNotANumber(Value x) { return AsBool(IsNan(x)); }
Value IsInf(Value x) { return AsBool(Equal(Abs(x), ScalarLike(x, kInfinity))); }
Value IsFinite(Value x) { return AsBool(Less(Abs(x), ScalarLike(x, kInfinity))); }
Value LogicalNot(Value x) { return Equal(x, ScalarLike(x, 0)); }
Value Invert(Value x) { return Apply(UnaryKind::kNegate, x) - 1; }

Value TruncateDiv(Value x, Value y) { return Apply(UnaryKind::kTrunc, x / y); }

Value FloorDiv(Value x, Value y) {
  if (IsFloat(x.dtype())) return Apply(UnaryKind::kFloor, x / y);
  // The two remainders differ where truncating rounded up.
  const Value remainder = Apply(BinaryKind::kRemainder, x, y);
  const Value was_rounded_up = NotEqual(remainder, Apply(BinaryKind::kModulo, x, y));
  return x / y - was_rounded_up;
}

// The divisor is replaced too, so that no NaN reaches a gradient.
Value DivNoNan(Value x, Value y) {
  return Select(y, x / Select(y, y, ScalarLike(y, 1)), ScalarLike(x, 0));
}

// Only an x that would spoil the product is replaced, so that y has a gradient at 0 too.
Value MulNoNan(Value x, Value y) {
  return Select(Maximum(AsBool(y), IsFinite(x)), x, ScalarLike(x, 0)) * y;
}

Value Xdivy(Value x, Value y) { return Select(x, x / y, ScalarLike(x, 0)); }
Value Xlogy(Value x, Value y) { return Select(x, x * Apply(UnaryKind::kLog, y), Number(x, 0)); }
Value Xlog1py(Value x, Value y) { return Select(x, x * Apply(UnaryKind::kLog1p, y), Number(x, 0)); }
Value SquaredDifference(Value x, Value y) { return Apply(UnaryKind::kSquare, x - y); }

// A shift by less than nothing or by the whole width moves to the nearest that makes sense.
Value PowerOfTwo(Value bits) {
  const auto widest = static_cast<double>(8 * SizeOf(bits.dtype()) - 1);
  return Apply(BinaryKind::kPower, ScalarLike(bits, 2), Clamped(bits, 0, widest));
}

Value LeftShift(Value x, Value bits) { return x * PowerOfTwo(bits); }

// The largest power of two does not fit a signed dtype, so the last bit is shifted by itself.
Value RightShift(Value x, Value bits) {
  const auto widest = static_cast<double>(8 * SizeOf(bits.dtype()) - 1);
  const Value last = Clamped(bits, 0, 1);
  return FloorDiv(FloorDiv(x, PowerOfTwo(Clamped(bits, 0, widest) - last)), last + 1);
}

Value IsLess(Value x, Value y) { return AsBool(Less(x, y)); }
Value IsLessEqual(Value x, Value y) { return AsBool(LessEqual(x, y)); }
Value IsGreater(Value x, Value y) { return IsLess(y, x); }
Value IsGreaterEqual(Value x, Value y) { return IsLessEqual(y, x); }

template <bool kEqual>
Formula Equality(Attributes& attributes) {
  const bool must_broadcast = attributes.Bool("incompatible_shape_error", true);
  const Formula compare = BinaryFormula(kEqual ? BinaryKind::kEqual : BinaryKind::kNotEqual);
  return [=](const Call& call) {
    if (!must_broadcast && !ops::BroadcastShapes(call[0].shape(), call[1].shape()).ok()) {
      return call.builder().Scalar(kEqual ? 0 : 1, DType::kBool);
    }
    return AsBool(compare(call)[0]);
  };
}

Formula ApproximateEqual(Attributes& attributes) {
  return [tolerance = attributes.Float("tolerance", 1e-5)](const Call& call) {
    RequireShape(call, call[1], call[0].shape(), "y");
    return IsLess(Abs(call[0] - Like(call[1], call[0])), ScalarLike(call[0], tolerance));
  };
}

Value AddN(const Call& call) {
  const std::vector<Value> terms = Alike(call.From(0));
  Value sum = terms[0];
  for (const Value term : std::span(terms).subspan(1)) {
    RequireShape(call, term, sum.shape(), "every term");
    sum = sum + term;
  }
  return sum;
}

Value ClipByValue(const Call& call) {
  const Value x = call[0];
  for (const Value bound : {call[1], call[2]}) {
    if (bound.rank() != 0) RequireShape(call, bound, x.shape(), "a scalar bound or one");
  }
  return Maximum(Minimum(x, Like(call[2], x)), Like(call[1], x));
}

Value SelectV2(const Call& call) {
  const std::vector<Value> choices = Alike({call[1], call[2]});
  return Select(call[0], choices[0], choices[1]);
}

// Nothing broadcasts, but a scalar condition chooses the whole and a vector chooses rows.
Value SelectV1(const Call& call) {
  const std::vector<Value> choices = Alike({call[1], call[2]});
  const Value x = choices[0];
  RequireShape(call, choices[1], x.shape(), "both choices");
  Value condition = call[0];
  if (condition.rank() == 1 && x.rank() > 1) {
    RequireShape(call, condition, {x.dim(0)}, "a condition for each row,");
    condition = AlongAxis(condition, x, 0);
  } else if (condition.rank() != 0) {
    RequireShape(call, condition, x.shape(), "a condition");
  }
  return Select(condition, x, choices[1]);
}

Formula CastOp(Attributes& attributes) {
  const DType dtype = attributes.Type("DstT");
  const bool truncates = attributes.Bool("Truncate", false);
  return [=](const Call& call) {
    const DType from = call[0].dtype();
    if (truncates && IsFloat(from) && IsFloat(dtype) && SizeOf(dtype) < SizeOf(from)) {
      call.Fail(Unsupported("a cast to a narrower float rounds: 'Truncate' is not supported"));
    }
    return Cast(call[0], dtype);
  };
}

using enum Category;
using enum UnaryKind;
using enum BinaryKind;

constexpr std::string_view kActivations = "activations";

constexpr Operator kRows[] = {
    {"Relu", kNeuralNetwork, "max(x, 0).", "features", Unary<kRelu>, GradientSupport::kFull,
     kActivations},
    {"Relu6", kNeuralNetwork, "x held to [0, 6].", "features", OfOne<Relu6>, GradientSupport::kFull,
     kActivations},
    {"Elu", kNeuralNetwork, "exp(x) - 1 below zero.", "features", OfOne<Elu>,
     GradientSupport::kFull, kActivations},
    {"Selu", kNeuralNetwork, "The scaled ELU.", "features", OfOne<Selu>, GradientSupport::kFull,
     kActivations},
    {"LeakyRelu", kNeuralNetwork, "alpha * x below zero.", "features", LeakyRelu,
     GradientSupport::kFull, "activations:T=float32"},
    {"Prelu", kNeuralNetwork, "TF.js's alpha * x below zero, broadcast.", "x alpha",
     Binary<kPrelu>},
    {"Softplus", kNeuralNetwork, "log(1 + exp(x)).", "features", Unary<kSoftplus>,
     GradientSupport::kFull, kActivations},
    {"Softsign", kNeuralNetwork, "x / (1 + abs(x)).", "features", OfOne<Softsign>,
     GradientSupport::kFull, kActivations},
    {"Sigmoid", kNeuralNetwork, "1 / (1 + exp(-x)).", "x", Unary<kSigmoid>, GradientSupport::kFull,
     "y"},

    {"Cast", kShapeAndType, "Converts to another dtype.", "x", CastOp, GradientSupport::kFull,
     "y:DstT"},
    {"Select", kIndexing, "t or e, for each element or row.", "condition t e", Plain<SelectV1>},
    {"SelectV2", kIndexing, "t or e by a condition, broadcast.", "condition t e", Plain<SelectV2>},

    {"Abs", kArithmetic, "The magnitude.", "x", Unary<kAbs>, GradientSupport::kFull, "y"},
    {"Neg", kArithmetic, "-x.", "x", Unary<kNegate>, GradientSupport::kFull, "y"},
    {"Sign", kArithmetic, "-1, 0 or 1.", "x", Unary<kSign>, GradientSupport::kZero, "y"},
    {"Reciprocal", kArithmetic, "1 / x.", "x", Unary<kReciprocal>, GradientSupport::kFull, "y",
     "Inv"},
    {"AddV2", kArithmetic, "x + y.", "x y", Binary<kAdd>, GradientSupport::kFull, "z", "Add"},
    {"AddN", kArithmetic, "Sums tensors of one shape.", "inputs...", Plain<AddN>,
     GradientSupport::kFull, "sum"},
    {"Sub", kArithmetic, "x - y.", "x y", Binary<kSubtract>, GradientSupport::kFull, "z"},
    {"Mul", kArithmetic, "x * y.", "x y", Binary<kMultiply>, GradientSupport::kFull, "z"},
    {"MulNoNan", kArithmetic, "x * y, or 0 where y is.", "x y", OfTwo<MulNoNan>,
     GradientSupport::kFull, "z"},
    {"RealDiv", kArithmetic, "x / y; integers truncate.", "x y", Binary<kDivide>,
     GradientSupport::kFull, "z", "Div"},
    {"DivNoNan", kArithmetic, "x / y, or 0 where y is.", "x y", OfTwo<DivNoNan>,
     GradientSupport::kFull, "z"},
    {"Xdivy", kArithmetic, "x / y, or 0 where x is.", "x y", OfTwo<Xdivy>, GradientSupport::kFull,
     "z"},
    {"FloorDiv", kArithmetic, "x / y, rounded down.", "x y", OfTwo<FloorDiv>,
     GradientSupport::kZero, "z"},
    {"TruncateDiv", kArithmetic, "x / y, rounded toward zero.", "x y", OfTwo<TruncateDiv>,
     GradientSupport::kZero, "z"},
    {"FloorMod", kArithmetic, "The remainder, with y's sign.", "x y", Binary<kModulo>,
     GradientSupport::kFull, "z"},
    {"TruncateMod", kArithmetic, "The remainder, with x's sign.", "x y", Binary<kRemainder>,
     GradientSupport::kFull, "z", "Mod"},
    {"Maximum", kArithmetic, "The larger of x and y.", "x y", Binary<kMaximum>,
     GradientSupport::kFull, "z"},
    {"Minimum", kArithmetic, "The smaller of x and y.", "x y", Binary<kMinimum>,
     GradientSupport::kFull, "z"},
    {"ClipByValue", kArithmetic, "Holds t between two bounds.", "t clip_value_min clip_value_max",
     Plain<ClipByValue>},

    {"Sin", kTrigonometric, "The sine.", "x", Unary<kSin>, GradientSupport::kFull, "y"},
    {"Cos", kTrigonometric, "The cosine.", "x", Unary<kCos>, GradientSupport::kFull, "y"},
    {"Tan", kTrigonometric, "The tangent.", "x", Unary<kTan>, GradientSupport::kFull, "y"},
    {"Asin", kTrigonometric, "The inverse sine.", "x", Unary<kAsin>, GradientSupport::kFull, "y"},
    {"Acos", kTrigonometric, "The inverse cosine.", "x", Unary<kAcos>, GradientSupport::kFull, "y"},
    {"Atan", kTrigonometric, "The inverse tangent.", "x", Unary<kAtan>, GradientSupport::kFull,
     "y"},
    {"Atan2", kTrigonometric, "The angle of the point (x, y).", "y x", Binary<kAtan2>,
     GradientSupport::kFull, "z"},
    {"Sinh", kHyperbolic, "The hyperbolic sine.", "x", Unary<kSinh>, GradientSupport::kFull, "y"},
    {"Cosh", kHyperbolic, "The hyperbolic cosine.", "x", Unary<kCosh>, GradientSupport::kFull, "y"},
    {"Tanh", kHyperbolic, "The hyperbolic tangent.", "x", Unary<kTanh>, GradientSupport::kFull,
     "y"},
    {"Asinh", kHyperbolic, "The inverse of Sinh.", "x", Unary<kAsinh>, GradientSupport::kFull, "y"},
    {"Acosh", kHyperbolic, "The inverse of Cosh.", "x", Unary<kAcosh>, GradientSupport::kFull, "y"},
    {"Atanh", kHyperbolic, "The inverse of Tanh.", "x", Unary<kAtanh>, GradientSupport::kFull, "y"},

    {"Floor", kRounding, "Rounds down.", "x", Unary<kFloor>, GradientSupport::kZero, "y"},
    {"Ceil", kRounding, "Rounds up.", "x", Unary<kCeil>, GradientSupport::kZero, "y"},
    {"Round", kRounding, "Rounds halves to even.", "x", Unary<kRoundToEven>, GradientSupport::kZero,
     "y", "Rint"},

    {"Exp", kExponents, "e to the x.", "x", Unary<kExp>, GradientSupport::kFull, "y"},
    {"Expm1", kExponents, "exp(x) - 1.", "x", Unary<kExpm1>, GradientSupport::kFull, "y"},
    {"Log", kExponents, "The natural logarithm.", "x", Unary<kLog>, GradientSupport::kFull, "y"},
    {"Log1p", kExponents, "log(1 + x).", "x", Unary<kLog1p>, GradientSupport::kFull, "y"},
    {"Xlogy", kExponents, "x * log(y), or 0 where x is.", "x y", OfTwo<Xlogy>,
     GradientSupport::kFull, "z"},
    {"Xlog1py", kExponents, "x * log(1 + y), or 0 where x is.", "x y", OfTwo<Xlog1py>,
     GradientSupport::kFull, "z"},
    {"Pow", kPowers, "x to the y.", "x y", Binary<kPower>, GradientSupport::kFull, "z"},
    {"Square", kPowers, "x * x.", "x", Unary<kSquare>, GradientSupport::kFull, "y"},
    {"SquaredDifference", kPowers, "The square of x - y.", "x y", OfTwo<SquaredDifference>,
     GradientSupport::kFull, "z"},
    {"Sqrt", kPowers, "The square root.", "x", Unary<kSqrt>, GradientSupport::kFull, "y"},
    {"Rsqrt", kPowers, "1 / sqrt(x).", "x", Unary<kRsqrt>, GradientSupport::kFull, "y"},

    {"Equal", kComparison, "x == y.", "x y", Equality<true>, GradientSupport::kZero, "z:bool"},
    {"NotEqual", kComparison, "x != y.", "x y", Equality<false>, GradientSupport::kZero, "z:bool"},
    {"ApproximateEqual", kComparison, "abs(x - y) < tolerance.", "x y", ApproximateEqual,
     GradientSupport::kZero, "z:bool"},
    {"Less", kComparison, "x < y.", "x y", OfTwo<IsLess>, GradientSupport::kZero, "z:bool"},
    {"LessEqual", kComparison, "x <= y.", "x y", OfTwo<IsLessEqual>, GradientSupport::kZero,
     "z:bool"},
    {"Greater", kComparison, "x > y.", "x y", OfTwo<IsGreater>, GradientSupport::kZero, "z:bool"},
    {"GreaterEqual", kComparison, "x >= y.", "x y", OfTwo<IsGreaterEqual>, GradientSupport::kZero,
     "z:bool"},
    {"IsNan", kComparison, "Marks NaNs.", "x", OfOne<IsNotANumber>, GradientSupport::kZero,
     "y:bool"},
    {"IsInf", kComparison, "Marks infinities.", "x", OfOne<IsInf>, GradientSupport::kZero,
     "y:bool"},
    {"IsFinite", kComparison, "Marks finite numbers.", "x", OfOne<IsFinite>, GradientSupport::kZero,
     "y:bool"},

    {"LogicalNot", kLogical, "Not x.", "x", OfOne<LogicalNot>, GradientSupport::kZero, "y:bool"},
    {"LogicalAnd", kLogical, "x and y.", "x y", Binary<kBitAnd>, GradientSupport::kZero, "z:bool"},
    {"LogicalOr", kLogical, "x or y.", "x y", Binary<kBitOr>, GradientSupport::kZero, "z:bool"},
    {"Invert", kLogical, "Flips each bit.", "x", OfOne<Invert>, GradientSupport::kZero, "y"},
    {"BitwiseAnd", kLogical, "The bits set in both.", "x y", Binary<kBitAnd>,
     GradientSupport::kZero, "z"},
    {"BitwiseOr", kLogical, "The bits set in either.", "x y", Binary<kBitOr>,
     GradientSupport::kZero, "z"},
    {"BitwiseXor", kLogical, "The bits that differ.", "x y", Binary<kBitXor>,
     GradientSupport::kZero, "z"},
    {"LeftShift", kLogical, "x << y.", "x y", OfTwo<LeftShift>, GradientSupport::kZero, "z"},
    {"RightShift", kLogical, "x >> y, keeping the sign.", "x y", OfTwo<RightShift>,
     GradientSupport::kZero, "z"},

    {"Erf", kMiscellaneous, "The error function.", "x", Unary<kErf>, GradientSupport::kFull, "y"},
    {"Erfc", kMiscellaneous, "1 - erf(x).", "x", OfOne<Erfc>, GradientSupport::kFull, "y"},
    {"Erfinv", kMiscellaneous, "The inverse of Erf.", "x", Unary<kErfinv>, GradientSupport::kFull,
     "y"},
    {"Ndtri", kMiscellaneous, "The standard normal's quantile.", "x", OfOne<Ndtri>,
     GradientSupport::kFull, "y"},
    {"Lgamma", kMiscellaneous, "log(abs(gamma(x))).", "x", Unary<kLogGamma>, GradientSupport::kFull,
     "y"},
};

}  // namespace

std::span<const Operator> ElementwiseRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
