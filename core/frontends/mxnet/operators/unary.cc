// Mathematical functions of one tensor.
#include <cmath>
#include <limits>
#include <numbers>

#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;
using ops::BinaryKind;
using enum ops::UnaryKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <ops::UnaryKind kKind>
Value Core(Value x) {
  return Apply(kKind, x);
}

template <Value (*kFormula)(Value)>
Value StraightThrough(Value x) {
  return WithSlope(kFormula(x), x, 1);
}

Layer RealLayer(const std::function<Value(Value)>& formula) {
  return Elementwise([formula](Value x) { return InFloats(x, formula); });
}

template <Value (*kFormula)(Value)>
Layer Real(Attributes& /*none*/) {
  return RealLayer(kFormula);
}

Layer TestLayer(Value (*formula)(Value)) {
  Layer layer = Elementwise([formula](Value x) { return Cast(formula(x), DType::kBool); });
  layer.dtype = FixedDType(DType::kBool);
  return layer;
}

template <Value (*kFormula)(Value)>
Layer Test(Attributes& /*none*/) {
  return TestLayer(kFormula);
}

Value Degrees(Value x) { return x * (180 / std::numbers::pi); }
Value Radians(Value x) { return x * (std::numbers::pi / 180); }
Value Log2(Value x) { return Apply(kLog, x) / std::numbers::ln2; }
Value Log10(Value x) { return Apply(kLog, x) / std::numbers::ln10; }
Value ReciprocalCubeRoot(Value x) { return Apply(kReciprocal, Apply(kCbrt, x)); }
Value LogicalNot(Value x) { return Equal(x, ScalarLike(x, 0)); }

// NaN has the sign 0.
Value Sign(Value x) { return Less(ScalarLike(x, 0), x) - Less(x, ScalarLike(x, 0)); }

Value BitwiseNot(Value x) {
  return x.dtype() == DType::kBool ? LogicalNot(x)
                                   : Apply(BinaryKind::kBitXor, x, ScalarLike(x, -1));
}

Value Is(Value x, double number) {
  return Equal(Cast(x, DType::kFloat32), x.builder().Scalar(number));
}

Value IsPositiveInfinity(Value x) { return Is(x, kInfinity); }
Value IsNegativeInfinity(Value x) { return Is(x, -kInfinity); }
Value IsInfinity(Value x) { return Is(Abs(x), kInfinity); }
Value IsFinite(Value x) { return Is(x - x, 0); }

// Halves go down, not to the even neighbour.
Value Rint(Value x) {
  const Value floor = Apply(kFloor, x);
  return floor + Less(ScalarLike(x, 0.5), x - floor);
}

Value DivideBySqrtOfWidth(Value x) { return x / std::sqrt(static_cast<double>(x.dim(-1))); }

Layer Clip(Attributes& attributes) {
  const ops::Unary clip{kClip, attributes.Float("a_min"), attributes.Float("a_max")};
  if (std::isnan(clip.alpha) || std::isnan(clip.beta) || clip.alpha > clip.beta) {
    attributes.Fail(Invalid("expected a_min <= a_max, found ", clip.alpha, " and ", clip.beta));
  }
  return Elementwise([clip](Value x) { return Apply(clip, x); });
}

// Halves go to the even neighbour, but integers lose their last digits as MXNet's do.
Layer Around(Attributes& attributes) {
  const int64_t decimals = attributes.Int("decimals", 0);
  const double scale = std::pow(10, std::abs(static_cast<double>(decimals)));
  return Elementwise([=](Value x) {
    if (decimals < 0) return Apply(kRoundToEven, x / scale) * scale;
    if (!IsFloat(x.dtype())) return x;
    const Value scaled = x * scale;
    return Select(IsFinite(scaled), Apply(kRoundToEven, scaled) / scale, x);
  });
}

Layer NanToNumber(Attributes& attributes) {
  attributes.Ignore({"copy"});
  const double for_nan = attributes.Float("nan", 0);
  const double highest = attributes.Float("posinf", std::numeric_limits<float>::max());
  const double lowest = attributes.Float("neginf", std::numeric_limits<float>::lowest());
  return Elementwise([=](Value x) {
    if (!IsFloat(x.dtype())) return x;
    Value y = Select(IsNan(x), ScalarLike(x, for_nan), x);
    y = Select(IsPositiveInfinity(x), ScalarLike(x, highest), y);
    return Select(IsNegativeInfinity(x), ScalarLike(x, lowest), y);
  });
}

Layer SmoothL1(Attributes& attributes) {
  const double curvature = std::pow(attributes.Float("scalar", 1), 2);
  return RealLayer([=](Value x) {
    const Value size = Abs(x);
    const Value is_far = Less(ScalarLike(x, 1 / curvature), size);
    const Value far = size - 0.5 / curvature;
    return Select(is_far, far, Apply(kSquare, x) * (0.5 * curvature));
  });
}

Layer Quadratic(Attributes& attributes) {
  const double a = attributes.Float("a", 0);
  const double b = attributes.Float("b", 0);
  const double c = attributes.Float("c", 0);
  return RealLayer([=](Value x) { return (x * a + b) * x + c; });
}

using enum Category;

constexpr Operator kRows[] = {
    {"negative", "_npi_negative", kArithmetic, "-x.", kData, Map<Core<kNegate>>},

    {"sin", "_npi_sin", kTrigonometric, "Sine.", kData, Real<Core<kSin>>},
    {"cos", "_npi_cos", kTrigonometric, "Cosine.", kData, Real<Core<kCos>>},
    {"tan", "_npi_tan", kTrigonometric, "Tangent.", kData, Real<Core<kTan>>},
    {"arcsin", "_npi_arcsin", kTrigonometric, "The inverse of sin.", kData, Real<Core<kAsin>>},
    {"arccos", "_npi_arccos", kTrigonometric, "The inverse of cos.", kData, Real<Core<kAcos>>},
    {"arctan", "_npi_arctan", kTrigonometric, "The inverse of tan.", kData, Real<Core<kAtan>>},
    {"degrees", "_npi_degrees", kTrigonometric, "Radians to degrees.", kData, Real<Degrees>},
    {"radians", "_npi_radians", kTrigonometric, "Degrees to radians.", kData, Real<Radians>},

    {"sinh", "_npi_sinh", kHyperbolic, "Hyperbolic sine.", kData, Real<Core<kSinh>>},
    {"cosh", "_npi_cosh", kHyperbolic, "Hyperbolic cosine.", kData, Real<Core<kCosh>>},
    {"tanh", "_npi_tanh", kHyperbolic, "Hyperbolic tangent.", kData, Real<Core<kTanh>>},
    {"arcsinh", "_npi_arcsinh", kHyperbolic, "The inverse of sinh.", kData, Real<Core<kAsinh>>},
    {"arccosh", "_npi_arccosh", kHyperbolic, "The inverse of cosh.", kData, Real<Core<kAcosh>>},
    {"arctanh", "_npi_arctanh", kHyperbolic, "The inverse of tanh.", kData, Real<Core<kAtanh>>},

    {"floor", "_npi_floor", kRounding, "Rounds down.", kData, Map<Core<kFloor>>, kPlainNames,
     kZeroGradient},
    {"ceil", "_npi_ceil", kRounding, "Rounds up.", kData, Map<Core<kCeil>>, kPlainNames,
     kZeroGradient},
    {"trunc", "_npi_trunc", kRounding, "Rounds toward zero.", kData, Map<Core<kTrunc>>, kPlainNames,
     kZeroGradient},
    {"fix", "_npi_fix", kRounding, "Rounds toward zero.", kData, Map<Core<kTrunc>>, kPlainNames,
     kZeroGradient},
    {"round", "", kRounding, "Rounds; halves go away from zero.", kData, Map<Core<kRound>>,
     kPlainNames, kZeroGradient},
    {"_contrib_round_ste", "", kRounding, "As round, but the gradient passes straight through.",
     kData, Map<StraightThrough<Core<kRound>>>},
    {"rint", "_npi_rint", kRounding, "Rounds; halves go down.", kData, Map<Rint>, kPlainNames,
     kZeroGradient},
    {"_npi_around", "", kRounding, "Rounds to decimals; halves go to even.", kData, Around,
     kPlainNames, kZeroGradient},

    {"exp", "_npi_exp", kExponents, "e to the power x.", kData, Real<Core<kExp>>},
    {"expm1", "_npi_expm1", kExponents, "exp(x) - 1.", kData, Real<Core<kExpm1>>},
    {"log", "_npi_log", kExponents, "Natural logarithm.", kData, Real<Core<kLog>>},
    {"log1p", "_npi_log1p", kExponents, "log(1 + x).", kData, Real<Core<kLog1p>>},
    {"log2", "_npi_log2", kExponents, "Base-2 logarithm.", kData, Real<Log2>},
    {"log10", "_npi_log10", kExponents, "Base-10 logarithm.", kData, Real<Log10>},

    {"square", "_npi_square", kPowers, "x * x.", kData, Map<Core<kSquare>>},
    {"sqrt", "_npi_sqrt", kPowers, "Square root.", kData, Real<Core<kSqrt>>},
    {"rsqrt", "", kPowers, "1 / sqrt(x).", kData, Real<Core<kRsqrt>>},
    {"cbrt", "_npi_cbrt", kPowers, "Cube root.", kData, Real<Core<kCbrt>>},
    {"rcbrt", "", kPowers, "1 / cbrt(x).", kData, Real<ReciprocalCubeRoot>},
    {"reciprocal", "_npi_reciprocal", kPowers, "1 / x.", kData, Real<Core<kReciprocal>>},

    {"logical_not", "", kLogical, "1 where x is 0, and 0 elsewhere.", kData, Map<LogicalNot>,
     kPlainNames, kZeroGradient},
    {"_npi_logical_not", "", kLogical, "Whether x is 0.", kData, Test<LogicalNot>, kPlainNames,
     kZeroGradient},
    {"_npi_bitwise_not", "", kLogical, "Flips every bit.", kData, Map<BitwiseNot>, kPlainNames,
     kZeroGradient},
    {"_npi_isnan", "", kLogical, "Whether x is NaN.", kData, Test<IsNan>, kPlainNames,
     kZeroGradient},
    {"_npi_isinf", "", kLogical, "Whether x is infinite.", kData, Test<IsInfinity>, kPlainNames,
     kZeroGradient},
    {"_npi_isposinf", "", kLogical, "Whether x is infinity.", kData, Test<IsPositiveInfinity>,
     kPlainNames, kZeroGradient},
    {"_npi_isneginf", "", kLogical, "Whether x is -infinity.", kData, Test<IsNegativeInfinity>,
     kPlainNames, kZeroGradient},
    {"_npi_isfinite", "", kLogical, "Whether x is finite.", kData, Test<IsFinite>, kPlainNames,
     kZeroGradient},

    {"abs", "_npi_absolute _npi_abs", kMiscellaneous, "|x|.", kData, Map<Core<kAbs>>},
    {"sign", "_npi_sign", kMiscellaneous, "-1, 0 or 1.", kData, Map<Sign>, kPlainNames,
     kZeroGradient},
    {"_contrib_sign_ste", "", kMiscellaneous, "As sign, but the gradient passes straight through.",
     kData, Map<StraightThrough<Sign>>},
    {"erf", "_npx_erf", kMiscellaneous, "The error function.", kData, Real<Core<kErf>>},
    {"erfinv", "_npx_erfinv", kMiscellaneous, "The inverse of erf.", kData, Real<Core<kErfinv>>},
    {"gamma", "_npx_gamma", kMiscellaneous, "The gamma function.", kData, Real<Core<kGamma>>},
    {"gammaln", "_npx_gammaln", kMiscellaneous, "log |gamma(x)|.", kData, Real<Core<kLogGamma>>},
    {"smooth_l1", "_npx_smooth_l1", kMiscellaneous, "A parabola near 0, and |x| beyond.", kData,
     SmoothL1},
    {"_contrib_quadratic", "", kMiscellaneous, "a x^2 + b x + c.", kData, Quadratic},
    {"_npi_nan_to_num", "", kMiscellaneous, "Replaces NaN and infinities.", kData, NanToNumber},
    {"clip", "_npi_clip", kMiscellaneous, "Limits x to [a_min, a_max].", kData, Clip},
    {"_contrib_div_sqrt_dim", "", kMiscellaneous, "Divides by the root of the last axis's size.",
     kData, Map<DivideBySqrtOfWidth>},
};

}  // namespace

std::span<const Operator> UnaryOperators() { return kRows; }

}  // namespace predictd::mxnet
