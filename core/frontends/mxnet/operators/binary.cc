// Arithmetic and comparisons between tensors, and between a tensor and a number.
#include <cmath>
#include <limits>

#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;
using ops::BinaryKind;
using ops::UnaryKind;
using Formula = Value (*)(Value, Value);
using ScalarFormula = Value (*)(Value, double);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value Add(Value a, Value b) { return a + b; }
Value Subtract(Value a, Value b) { return a - b; }
Value Multiply(Value a, Value b) { return a * b; }
Value Divide(Value a, Value b) { return a / b; }
Value Power(Value a, Value b) { return Apply(BinaryKind::kPower, a, b); }
Value Greater(Value a, Value b) { return Less(b, a); }
Value GreaterEqual(Value a, Value b) { return LessEqual(b, a); }

Value Truth(Value x) { return NotEqual(x, ScalarLike(x, 0)); }
Value And(Value a, Value b) { return Minimum(Truth(a), Truth(b)); }
Value Or(Value a, Value b) { return Maximum(Truth(a), Truth(b)); }
Value Xor(Value a, Value b) { return NotEqual(Truth(a), Truth(b)); }

// Scales by the longer side, so that the squares neither overflow nor vanish.
Value HypotOfFloats(Value a, Value b) {
  using Limits = std::numeric_limits<float>;
  const Value longer = Maximum(Abs(a), Abs(b));
  const Value scale = Apply(ops::Unary{UnaryKind::kClip, Limits::min(), Limits::max()}, longer);
  const Value sum = Apply(UnaryKind::kSquare, a / scale) + Apply(UnaryKind::kSquare, b / scale);
  return Apply(UnaryKind::kSqrt, sum) * scale;
}

// Integers are not scaled, so that a whole result is not truncated to the number below it.
Value Hypot(Value a, Value b) {
  if (IsFloat(a.dtype())) return HypotOfFloats(a, b);
  const Value other = Apply(UnaryKind::kSquare, Cast(b, DType::kFloat32));
  return InFloats(a, [=](Value x) { return Apply(UnaryKind::kSqrt, x * x + other); });
}

template <BinaryKind kKind>
Value Core(Value a, Value b) {
  return Apply(kKind, a, b);
}

// A divisor of 0 gives 0.
Value Modulo(Value a, Value b) {
  const Value remainder = Apply(BinaryKind::kModulo, a, b);
  return IsFloat(a.dtype()) ? Select(b, remainder, ScalarLike(a, 0)) : remainder;
}

Value Arctan2(Value a, Value b) {
  return InFloats(a, [b](Value y) { return Apply(BinaryKind::kAtan2, y, Cast(b, y.dtype())); });
}

Value TimesPowerOfTwo(Value a, Value b) {
  const Value factor = Power(a.builder().Scalar(2), Cast(b, DType::kFloat32));
  return InFloats(a, [=](Value x) { return x * factor; });
}

// Both zeros count as positive.
Value CopySign(Value a, Value b) {
  const Value size = Abs(a);
  return Select(Less(b, ScalarLike(b, 0)), Apply(UnaryKind::kNegate, size), size);
}

Value LeastCommonMultiple(Value a, Value b) {
  if (IsFloat(a.dtype())) return a.builder().Fail(Invalid("expected integers"));
  Value divisor = Abs(a);
  Value rest = Abs(b);
  // Euclid's method takes under 1.5 steps for each bit. A remainder by 0 is 0.
  for (size_t step = 0; step < 12 * SizeOf(a.dtype()) + 1; ++step) {
    const Value next = Apply(BinaryKind::kRemainder, divisor, rest);
    divisor = Select(rest, rest, divisor);
    rest = next;
  }
  return Abs(a / divisor * b);
}

Layer SameShapeLayer(Formula formula) {
  const auto lower = [=](const Call& in) {
    in.StretchAlike();
    return formula(in[0], in.Shaped(1, in[0].shape()));
  };
  return {.lower = lower, .hints = SameShapes()};
}

Layer BroadcastingLayer(Formula formula) {
  return {.lower = [=](const Call& in) { return formula(in[0], in[1]); },
          .hints = BroadcastShapes()};
}

// NumPy mode converts both sides to the wider of their dtypes, or to `least`.
Layer PromotingLayer(Formula formula, DType least) {
  const auto common = [least](DType a, DType b) {
    const DType wider = std::max(a, b);
    return IsFloat(wider) ? wider : std::max(wider, least);
  };
  const auto lower = [=](const Call& in) {
    const DType dtype = common(in[0].dtype(), in[1].dtype());
    const Value lhs = Cast(in[0], dtype);
    return formula(lhs, Cast(in[1], dtype));
  };
  return {.lower = lower, .hints = BroadcastShapes(), .dtype = [=](std::span<const DType> inputs) {
            return common(inputs[0], inputs[1]);
          }};
}

template <Formula kFormula>
Layer SameShape(Attributes& /*none*/) {
  return SameShapeLayer(kFormula);
}

template <Formula kFormula>
Layer Broadcasting(Attributes& /*none*/) {
  return BroadcastingLayer(kFormula);
}

template <Formula kFormula>
Layer Promoting(Attributes& /*none*/) {
  return PromotingLayer(kFormula, DType::kBool);
}

Layer TrueDivide(Attributes& /*none*/) { return PromotingLayer(Divide, DType::kFloat32); }

template <Formula kFormula>
Value ScalarOnRight(Value x, double scalar) {
  return kFormula(x, ScalarLike(x, scalar));
}

template <Formula kFormula>
Value ScalarOnLeft(Value x, double scalar) {
  return kFormula(ScalarLike(x, scalar), x);
}

Value PowerOfScalar(Value x, double scalar) {
  return scalar == 2 ? Apply(UnaryKind::kSquare, x) : ScalarOnRight<Power>(x, scalar);
}

// These two often spell a ReLU6, and a clip fuses into the layer before it.
Value MaximumWithScalar(Value x, double scalar) {
  if (!IsFloat(x.dtype()) || std::isnan(scalar)) return ScalarOnRight<Maximum>(x, scalar);
  return Apply(ops::Unary{UnaryKind::kClip, scalar, kInfinity}, x);
}

Value MinimumWithScalar(Value x, double scalar) {
  if (!IsFloat(x.dtype()) || std::isnan(scalar)) return ScalarOnRight<Minimum>(x, scalar);
  return Apply(ops::Unary{UnaryKind::kClip, -kInfinity, scalar}, x);
}

// An integer tensor becomes `promoted` if that is given. Otherwise the scalar is truncated.
Layer ScalarLayer(ScalarFormula formula, double scalar, std::optional<DType> promoted) {
  const auto result_type = [=](DType x) {
    return IsFloat(x) ? x : promoted.value_or(x == DType::kBool ? DType::kInt64 : x);
  };
  Layer layer = Elementwise(
      [=](Value x) { return formula(Cast(x, WorkingType(result_type(x.dtype()))), scalar); });
  layer.dtype = [=](std::span<const DType> inputs) { return result_type(inputs[0]); };
  return layer;
}

template <ScalarFormula kFormula>
Layer WithScalar(Attributes& attributes) {
  const bool is_int = attributes.Bool("is_int", true);
  return ScalarLayer(kFormula, attributes.Float("scalar", 1),
                     is_int ? std::nullopt : std::optional(DType::kFloat64));
}

template <ScalarFormula kFormula>
Layer AlwaysFloat(Attributes& attributes) {
  attributes.Ignore({"is_int"});
  return ScalarLayer(kFormula, attributes.Float("scalar", 1), DType::kFloat32);
}

template <ScalarFormula kFormula>
Layer NeverPromoted(Attributes& attributes) {
  attributes.Ignore({"is_int"});
  return Elementwise(
      [scalar = attributes.Float("scalar", 1)](Value x) { return kFormula(x, scalar); });
}

// NumPy mode's comparisons give bool.
Layer GivingBool(Layer layer) {
  layer.lower = [compare = std::move(layer.lower)](const Call& in) {
    return Cast(compare(in)[0], DType::kBool);
  };
  layer.dtype = FixedDType(DType::kBool);
  return layer;
}

template <Layer (*kConfigure)(Attributes&)>
Layer Test(Attributes& attributes) {
  return GivingBool(kConfigure(attributes));
}

Layer AddAll(Attributes& attributes) {
  const auto lower = [](const Call& in) {
    in.StretchAlike();
    Value sum = in[0];
    for (int slot = 1; slot < in.inputs().size(); ++slot) {
      sum = sum + in.Shaped(slot, in[0].shape());
    }
    return sum;
  };
  return {.lower = lower, .hints = SameShapes(), .input_count = attributes.Count("num_args")};
}

Layer AllClose(Attributes& attributes) {
  const double relative = attributes.Float("rtol", 1e-5);
  const double absolute = attributes.Float("atol", 1e-8);
  const bool nans_match = attributes.Bool("equal_nan", true);
  const auto lower = [=](const Call& in) {
    const Value a = Cast(in[0], DType::kFloat32);
    const Value b = Cast(in.Shaped(1, a.shape()), DType::kFloat32);
    const Value gap = Abs(a - b);
    Value is_close = Maximum(Equal(a, b), LessEqual(gap, Abs(b) * relative + absolute));
    if (nans_match) is_close = Maximum(is_close, Minimum(IsNan(a), IsNan(b)));
    const Value all = Reduce(ops::ReduceKind::kProduct, is_close, AxisRange(0, a.rank()), false);
    return Cast(all, DType::kUint8);
  };
  return {.lower = lower, .dtype = FixedDType(DType::kUint8)};
}

// The coefficients begin with the highest power's.
Layer Polynomial(Attributes& /*none*/) {
  return {.lower = [](const Call& in) {
    const Value coefficients = in.Shaped(0, {in[0].dim(0)});
    const Value exponents = Cast(Reversed(Places(coefficients, 0), 0), in[1].dtype());
    return SumOver(Power(InsertAxis(in[1], -1), exponents) * coefficients, {-1});
  }};
}

constexpr Slot kPolynomialX[] = {{"p"}, {"x"}};

using enum Category;

constexpr Operator kRows[] = {
    {"elemwise_add", "_add _plus _Plus _grad_add", kArithmetic, "lhs + rhs.", kLhsRhs,
     SameShape<Add>},
    {"broadcast_add", "broadcast_plus", kArithmetic, "lhs + rhs, broadcast.", kLhsRhs,
     Broadcasting<Add>},
    {"_plus_scalar", "_PlusScalar _scatter_plus_scalar _npi_add_scalar", kArithmetic, "x + scalar.",
     kData, WithScalar<ScalarOnRight<Add>>},
    {"_npi_add", "", kArithmetic, "lhs + rhs, as NumPy.", kLhsRhs, Promoting<Add>},

    {"elemwise_sub", "_sub _minus _Minus", kArithmetic, "lhs - rhs.", kLhsRhs, SameShape<Subtract>},
    {"broadcast_sub", "broadcast_minus", kArithmetic, "lhs - rhs, broadcast.", kLhsRhs,
     Broadcasting<Subtract>},
    {"_minus_scalar", "_MinusScalar _scatter_minus_scalar _npi_subtract_scalar", kArithmetic,
     "x - scalar.", kData, WithScalar<ScalarOnRight<Subtract>>},
    {"_rminus_scalar", "_RMinusScalar _npi_rsubtract_scalar", kArithmetic, "scalar - x.", kData,
     WithScalar<ScalarOnLeft<Subtract>>},
    {"_npi_subtract", "", kArithmetic, "lhs - rhs, as NumPy.", kLhsRhs, Promoting<Subtract>},

    {"elemwise_mul", "_mul _Mul", kArithmetic, "lhs * rhs.", kLhsRhs, SameShape<Multiply>},
    {"broadcast_mul", "", kArithmetic, "lhs * rhs, broadcast.", kLhsRhs, Broadcasting<Multiply>},
    {"_mul_scalar", "_MulScalar _npi_multiply_scalar", kArithmetic, "x * scalar.", kData,
     WithScalar<ScalarOnRight<Multiply>>},
    {"_npi_multiply", "", kArithmetic, "lhs * rhs, as NumPy.", kLhsRhs, Promoting<Multiply>},

    {"elemwise_div", "_div _Div _scatter_elemwise_div", kArithmetic, "lhs / rhs.", kLhsRhs,
     SameShape<Divide>},
    {"broadcast_div", "", kArithmetic, "lhs / rhs, broadcast.", kLhsRhs, Broadcasting<Divide>},
    {"_div_scalar", "_DivScalar", kArithmetic, "x / scalar.", kData,
     WithScalar<ScalarOnRight<Divide>>},
    {"_rdiv_scalar", "_RDivScalar", kArithmetic, "scalar / x.", kData,
     WithScalar<ScalarOnLeft<Divide>>},
    {"_npi_true_divide", "", kArithmetic, "lhs / rhs, always in floats.", kLhsRhs, TrueDivide},
    {"_npi_true_divide_scalar", "", kArithmetic, "x / scalar, always in floats.", kData,
     AlwaysFloat<ScalarOnRight<Divide>>},
    {"_npi_rtrue_divide_scalar", "", kArithmetic, "scalar / x, always in floats.", kData,
     AlwaysFloat<ScalarOnLeft<Divide>>},

    {"_mod", "_Mod", kArithmetic, "lhs modulo rhs.", kLhsRhs, SameShape<Modulo>},
    {"broadcast_mod", "", kArithmetic, "lhs modulo rhs, broadcast.", kLhsRhs, Broadcasting<Modulo>},
    {"_mod_scalar", "_ModScalar _npi_mod_scalar", kArithmetic, "x modulo scalar.", kData,
     WithScalar<ScalarOnRight<Modulo>>},
    {"_rmod_scalar", "_RModScalar _npi_rmod_scalar", kArithmetic, "scalar modulo x.", kData,
     WithScalar<ScalarOnLeft<Modulo>>},
    {"_npi_mod", "", kArithmetic, "lhs modulo rhs, as NumPy.", kLhsRhs, Promoting<Modulo>},

    {"_npi_lcm", "", kArithmetic, "The least common multiple.", kLhsRhs,
     Promoting<LeastCommonMultiple>, kPlainNames, kZeroGradient},
    {"_npi_lcm_scalar", "", kArithmetic, "The least common multiple with a scalar.", kData,
     NeverPromoted<ScalarOnRight<LeastCommonMultiple>>, kPlainNames, kZeroGradient},

    {"_power", "_Power", kPowers, "lhs to the power rhs.", kLhsRhs, SameShape<Power>},
    {"broadcast_power", "", kPowers, "lhs to the power rhs, broadcast.", kLhsRhs,
     Broadcasting<Power>},
    {"_power_scalar", "_PowerScalar _npi_power_scalar", kPowers, "x to the power scalar.", kData,
     WithScalar<PowerOfScalar>},
    {"_rpower_scalar", "_RPowerScalar _npi_rpower_scalar", kPowers, "scalar to the power x.", kData,
     WithScalar<ScalarOnLeft<Power>>},
    {"_npi_power", "", kPowers, "lhs to the power rhs, as NumPy.", kLhsRhs, Promoting<Power>},

    {"_maximum", "_Maximum", kMiscellaneous, "max(lhs, rhs).", kLhsRhs, SameShape<Maximum>},
    {"broadcast_maximum", "_npi_maximum", kMiscellaneous, "max(lhs, rhs), broadcast.", kLhsRhs,
     Broadcasting<Maximum>},
    {"_maximum_scalar", "_MaximumScalar _npi_maximum_scalar", kMiscellaneous, "max(x, scalar).",
     kData, WithScalar<MaximumWithScalar>},

    {"_minimum", "_Minimum", kMiscellaneous, "min(lhs, rhs).", kLhsRhs, SameShape<Minimum>},
    {"broadcast_minimum", "_npi_minimum", kMiscellaneous, "min(lhs, rhs), broadcast.", kLhsRhs,
     Broadcasting<Minimum>},
    {"_minimum_scalar", "_MinimumScalar _npi_minimum_scalar", kMiscellaneous, "min(x, scalar).",
     kData, WithScalar<MinimumWithScalar>},

    {"_hypot", "_Hypot", kTrigonometric, "hypot(lhs, rhs).", kLhsRhs, SameShape<Hypot>},
    {"broadcast_hypot", "_npi_hypot", kTrigonometric, "hypot(lhs, rhs), broadcast.", kLhsRhs,
     Broadcasting<Hypot>},
    {"_hypot_scalar", "_HypotScalar _npi_hypot_scalar", kTrigonometric, "hypot(x, scalar).", kData,
     WithScalar<ScalarOnRight<Hypot>>},

    {"_equal", "_Equal", kComparison, "lhs == rhs.", kLhsRhs, SameShape<Equal>, kPlainNames,
     kZeroGradient},
    {"broadcast_equal", "", kComparison, "lhs == rhs, broadcast.", kLhsRhs, Broadcasting<Equal>,
     kPlainNames, kZeroGradient},
    {"_equal_scalar", "_EqualScalar", kComparison, "x == scalar.", kData,
     WithScalar<ScalarOnRight<Equal>>, kPlainNames, kZeroGradient},

    {"_not_equal", "_Not_Equal", kComparison, "lhs != rhs.", kLhsRhs, SameShape<NotEqual>,
     kPlainNames, kZeroGradient},
    {"broadcast_not_equal", "", kComparison, "lhs != rhs, broadcast.", kLhsRhs,
     Broadcasting<NotEqual>, kPlainNames, kZeroGradient},
    {"_not_equal_scalar", "_NotEqualScalar", kComparison, "x != scalar.", kData,
     WithScalar<ScalarOnRight<NotEqual>>, kPlainNames, kZeroGradient},

    {"_greater", "_Greater", kComparison, "lhs > rhs.", kLhsRhs, SameShape<Greater>, kPlainNames,
     kZeroGradient},
    {"broadcast_greater", "", kComparison, "lhs > rhs, broadcast.", kLhsRhs, Broadcasting<Greater>,
     kPlainNames, kZeroGradient},
    {"_greater_scalar", "_GreaterScalar", kComparison, "x > scalar.", kData,
     WithScalar<ScalarOnRight<Greater>>, kPlainNames, kZeroGradient},

    {"_greater_equal", "_Greater_Equal", kComparison, "lhs >= rhs.", kLhsRhs,
     SameShape<GreaterEqual>, kPlainNames, kZeroGradient},
    {"broadcast_greater_equal", "", kComparison, "lhs >= rhs, broadcast.", kLhsRhs,
     Broadcasting<GreaterEqual>, kPlainNames, kZeroGradient},
    {"_greater_equal_scalar", "_GreaterEqualScalar", kComparison, "x >= scalar.", kData,
     WithScalar<ScalarOnRight<GreaterEqual>>, kPlainNames, kZeroGradient},

    {"_lesser", "_Lesser", kComparison, "lhs < rhs.", kLhsRhs, SameShape<Less>, kPlainNames,
     kZeroGradient},
    {"broadcast_lesser", "", kComparison, "lhs < rhs, broadcast.", kLhsRhs, Broadcasting<Less>,
     kPlainNames, kZeroGradient},
    {"_lesser_scalar", "_LesserScalar", kComparison, "x < scalar.", kData,
     WithScalar<ScalarOnRight<Less>>, kPlainNames, kZeroGradient},

    {"_lesser_equal", "_Lesser_Equal", kComparison, "lhs <= rhs.", kLhsRhs, SameShape<LessEqual>,
     kPlainNames, kZeroGradient},
    {"broadcast_lesser_equal", "", kComparison, "lhs <= rhs, broadcast.", kLhsRhs,
     Broadcasting<LessEqual>, kPlainNames, kZeroGradient},
    {"_lesser_equal_scalar", "_LesserEqualScalar", kComparison, "x <= scalar.", kData,
     WithScalar<ScalarOnRight<LessEqual>>, kPlainNames, kZeroGradient},

    {"_logical_and", "_Logical_And", kLogical, "lhs and rhs.", kLhsRhs, SameShape<And>, kPlainNames,
     kZeroGradient},
    {"broadcast_logical_and", "", kLogical, "lhs and rhs, broadcast.", kLhsRhs, Broadcasting<And>,
     kPlainNames, kZeroGradient},
    {"_logical_and_scalar", "_LogicalAndScalar", kLogical, "x and scalar.", kData,
     WithScalar<ScalarOnRight<And>>, kPlainNames, kZeroGradient},

    {"_logical_or", "_Logical_Or", kLogical, "lhs or rhs.", kLhsRhs, SameShape<Or>, kPlainNames,
     kZeroGradient},
    {"broadcast_logical_or", "", kLogical, "lhs or rhs, broadcast.", kLhsRhs, Broadcasting<Or>,
     kPlainNames, kZeroGradient},
    {"_logical_or_scalar", "_LogicalOrScalar", kLogical, "x or scalar.", kData,
     WithScalar<ScalarOnRight<Or>>, kPlainNames, kZeroGradient},

    {"_logical_xor", "_Logical_Xor", kLogical, "lhs xor rhs.", kLhsRhs, SameShape<Xor>, kPlainNames,
     kZeroGradient},
    {"broadcast_logical_xor", "", kLogical, "lhs xor rhs, broadcast.", kLhsRhs, Broadcasting<Xor>,
     kPlainNames, kZeroGradient},
    {"_logical_xor_scalar", "_LogicalXorScalar", kLogical, "x xor scalar.", kData,
     WithScalar<ScalarOnRight<Xor>>, kPlainNames, kZeroGradient},

    {"_npi_arctan2", "", kTrigonometric, "arctan2(lhs, rhs).", kLhsRhs, Promoting<Arctan2>},
    {"_npi_arctan2_scalar", "", kTrigonometric, "arctan2(x, scalar).", kData,
     WithScalar<ScalarOnRight<Arctan2>>},
    {"_npi_rarctan2_scalar", "", kTrigonometric, "arctan2(scalar, x).", kData,
     WithScalar<ScalarOnLeft<Arctan2>>},

    {"_npi_ldexp", "", kExponents, "lhs times 2 to the power rhs.", kLhsRhs,
     Promoting<TimesPowerOfTwo>},
    {"_npi_ldexp_scalar", "", kExponents, "x times 2 to the power scalar.", kData,
     WithScalar<ScalarOnRight<TimesPowerOfTwo>>},
    {"_npi_rldexp_scalar", "", kExponents, "scalar times 2 to the power x.", kData,
     WithScalar<ScalarOnLeft<TimesPowerOfTwo>>},

    {"_npi_copysign", "", kMiscellaneous, "lhs with the sign of rhs.", kLhsRhs,
     Promoting<CopySign>},
    {"_npi_copysign_scalar", "", kMiscellaneous, "x with the sign of scalar.", kData,
     WithScalar<ScalarOnRight<CopySign>>},
    {"_npi_rcopysign_scalar", "", kMiscellaneous, "scalar with the sign of x.", kData,
     WithScalar<ScalarOnLeft<CopySign>>, kPlainNames, kZeroGradient},

    {"_npi_equal", "", kComparison, "lhs == rhs, as bool.", kLhsRhs, Test<Promoting<Equal>>,
     kPlainNames, kZeroGradient},
    {"_npi_equal_scalar", "", kComparison, "x == scalar, as bool.", kData,
     Test<WithScalar<ScalarOnRight<Equal>>>, kPlainNames, kZeroGradient},
    {"_npi_not_equal", "", kComparison, "lhs != rhs, as bool.", kLhsRhs, Test<Promoting<NotEqual>>,
     kPlainNames, kZeroGradient},
    {"_npi_not_equal_scalar", "", kComparison, "x != scalar, as bool.", kData,
     Test<WithScalar<ScalarOnRight<NotEqual>>>, kPlainNames, kZeroGradient},
    {"_npi_greater", "", kComparison, "lhs > rhs, as bool.", kLhsRhs, Test<Promoting<Greater>>,
     kPlainNames, kZeroGradient},
    {"_npi_greater_scalar", "", kComparison, "x > scalar, as bool.", kData,
     Test<WithScalar<ScalarOnRight<Greater>>>, kPlainNames, kZeroGradient},
    {"_npi_greater_equal", "", kComparison, "lhs >= rhs, as bool.", kLhsRhs,
     Test<Promoting<GreaterEqual>>, kPlainNames, kZeroGradient},
    {"_npi_greater_equal_scalar", "", kComparison, "x >= scalar, as bool.", kData,
     Test<WithScalar<ScalarOnRight<GreaterEqual>>>, kPlainNames, kZeroGradient},
    {"_npi_less", "", kComparison, "lhs < rhs, as bool.", kLhsRhs, Test<Promoting<Less>>,
     kPlainNames, kZeroGradient},
    {"_npi_less_scalar", "", kComparison, "x < scalar, as bool.", kData,
     Test<WithScalar<ScalarOnRight<Less>>>, kPlainNames, kZeroGradient},
    {"_npi_less_equal", "", kComparison, "lhs <= rhs, as bool.", kLhsRhs,
     Test<Promoting<LessEqual>>, kPlainNames, kZeroGradient},
    {"_npi_less_equal_scalar", "", kComparison, "x <= scalar, as bool.", kData,
     Test<WithScalar<ScalarOnRight<LessEqual>>>, kPlainNames, kZeroGradient},

    {"_npi_bitwise_and", "", kLogical, "lhs and rhs, bit by bit.", kLhsRhs,
     Promoting<Core<BinaryKind::kBitAnd>>, kPlainNames, kZeroGradient},
    {"_npi_bitwise_and_scalar", "", kLogical, "x and scalar, bit by bit.", kData,
     NeverPromoted<ScalarOnRight<Core<BinaryKind::kBitAnd>>>, kPlainNames, kZeroGradient},
    {"_npi_bitwise_or", "", kLogical, "lhs or rhs, bit by bit.", kLhsRhs,
     Promoting<Core<BinaryKind::kBitOr>>, kPlainNames, kZeroGradient},
    {"_npi_bitwise_or_scalar", "", kLogical, "x or scalar, bit by bit.", kData,
     NeverPromoted<ScalarOnRight<Core<BinaryKind::kBitOr>>>, kPlainNames, kZeroGradient},
    {"_npi_bitwise_xor", "", kLogical, "lhs xor rhs, bit by bit.", kLhsRhs,
     Promoting<Core<BinaryKind::kBitXor>>, kPlainNames, kZeroGradient},
    {"_npi_bitwise_xor_scalar", "", kLogical, "x xor scalar, bit by bit.", kData,
     NeverPromoted<ScalarOnRight<Core<BinaryKind::kBitXor>>>, kPlainNames, kZeroGradient},

    {"_contrib_allclose", "", kComparison, "Whether all entries are close.", kLhsRhs, AllClose,
     kPlainNames, kZeroGradient},
    {"_npi_polyval", "", kArithmetic, "A polynomial's values.", kPolynomialX, Polynomial},
    {"add_n", "ElementWiseSum", kArithmetic, "The sum of any number of tensors of one shape.",
     kData, AddAll},
};

}  // namespace

std::span<const Operator> BinaryOperators() { return kRows; }

}  // namespace predictd::mxnet
