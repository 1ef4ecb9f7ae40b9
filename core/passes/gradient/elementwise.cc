// At a kink, each rule takes the side that MXNet's autograd does.
#include <numbers>

#include "core/passes/gradient/rules.h"

namespace predictd::gradient {
namespace {

using ops::BinaryKind;
using enum ops::UnaryKind;

constexpr double kTwoOverRootPi = 2 * std::numbers::inv_sqrtpi;

Value Square(Value x) { return Apply(kSquare, x); }
Value Inverse(Value x) { return Apply(kReciprocal, x); }
Value OneMinus(Value x) { return ScalarLike(x, 1) - x; }
Value IsPositive(Value x) { return Apply(BinaryKind::kLess, ScalarLike(x, 0), x); }

// A gradient of 0 stays 0 whatever the slope, so that a branch which was not selected, such as
// log(0), leaves no NaN behind.
Value Chained(Value dy, Value slope) {
  return slope.node().is_constant() ? dy * slope : Masked(dy, dy * slope);
}

// The slope of log|gamma(x)|: reflected to the right of 1/2, stepped up to where the asymptotic
// series is good for a double, and summed by Horner's rule.
Value Digamma(Value x) {
  constexpr int kSteps = 8;
  const Value is_left = Apply(BinaryKind::kLess, x, ScalarLike(x, 0.5));
  const Value z = Select(is_left, OneMinus(x), x);
  const Value far = z + kSteps;
  const Value power = Square(Inverse(far));
  Value series = power * (1.0 / 132);
  for (const double factor : {-1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12}) {
    series = (series + factor) * power;
  }
  Value sum = Apply(kLog, far) - Inverse(far) * 0.5 - series;
  for (int step = 0; step < kSteps; ++step) sum = sum - Inverse(z + step);
  const Value angle = (x - Apply(kRound, x)) * std::numbers::pi;
  return sum - Masked(is_left, Inverse(Apply(kTan, angle)) * std::numbers::pi);
}

Value GeluSlope(Value x) {
  const Value scaled = x / std::numbers::sqrt2;
  const Value bell = Apply(kExp, Square(scaled) * -1);
  return (Apply(kErf, scaled) + scaled * bell * kTwoOverRootPi + 1) * 0.5;
}

// clang-format off
Partial SlopeOf(const ops::Unary& op, Value x, Value y) {
  switch (op.kind) {
    case kSign: case kFloor: case kCeil: case kTrunc: case kRound: case kRoundToEven:
      return std::nullopt;
    case kAbs: return Apply(kSign, x);
    case kNegate: return ScalarLike(x, -1);
    case kSquare: return x * 2;
    case kRelu: return IsPositive(y);
    case kClip: return Apply(BinaryKind::kEqual, x, y);
    case kReciprocal: return Square(y) * -1;
    case kSqrt: return Inverse(y) * 0.5;
    case kRsqrt: return y / x * -0.5;
    case kCbrt: return Inverse(Square(y) * 3);
    case kExp: return y;
    case kExpm1: return Apply(kExp, x);
    case kLog: return Inverse(x);
    case kLog1p: return Inverse(x + 1);
    case kSin: return Apply(kCos, x);
    case kCos: return Apply(kSin, x) * -1;
    case kTan: return Square(y) + 1;
    case kAsin: return Apply(kRsqrt, OneMinus(x) * (x + 1));
    case kAcos: return Apply(kRsqrt, OneMinus(x) * (x + 1)) * -1;
    case kAtan: return Inverse(Square(x) + 1);
    case kSinh: return Apply(kCosh, x);
    case kCosh: return Apply(kSinh, x);
    case kTanh: return OneMinus(Square(y));
    case kAsinh: return Apply(kRsqrt, Square(x) + 1);
    case kAcosh: return Apply(kRsqrt, (x - 1) * (x + 1));
    case kAtanh: return Inverse(OneMinus(x) * (x + 1));
    case kErf: return Apply(kExp, Square(x) * -1) * kTwoOverRootPi;
    case kErfinv: return Apply(kExp, Square(y)) / kTwoOverRootPi;
    case kGamma: return y * Digamma(x);
    case kLogGamma: return Digamma(x);
    case kSigmoid: return y * OneMinus(y);
    case kSoftplus: return Apply(kSigmoid, x);
    case kGelu: return GeluSlope(x);
    case kLeakyRelu: return Select(IsPositive(x), ScalarLike(x, 1), ScalarLike(x, op.alpha));
    case kElu: return Select(IsPositive(x), ScalarLike(x, 1), y + op.alpha);
  }
  return std::nullopt;
}
// clang-format on

// All to the first where `condition` holds, and to the second elsewhere.
Partials Either(Value condition, Value dy) {
  return {Masked(condition, dy), Select(condition, ScalarLike(dy, 0), dy)};
}

}  // namespace

Partials Backward(const ops::Unary& op, const Use& use) {
  const Partial slope = SlopeOf(op, use.x(), use.y);
  if (!slope) return {};
  // These slopes are 0 or 1, and what they stop may be infinite, as from the root of a relu.
  if (op.kind == kRelu || op.kind == kClip) return {Masked(*slope, use.dy)};
  return {Chained(use.dy, *slope)};
}

Partials Backward(const ops::Binary& op, const Use& use) {
  const Value a = use.inputs[0];
  const Value b = use.inputs[1];
  const Value dy = use.dy;
  switch (op.kind) {
    case BinaryKind::kAdd:
      return {dy, dy};
    case BinaryKind::kSubtract:
      return {dy, Apply(kNegate, dy)};
    case BinaryKind::kMultiply:
      return {Chained(dy, b), Chained(dy, a)};
    case BinaryKind::kDivide:
      return {b.node().is_constant() ? dy / b : Masked(dy, dy / b), Chained(dy, use.y / b * -1)};
    case BinaryKind::kModulo:
    case BinaryKind::kRemainder:
      return {dy, Chained(dy, Apply(kRound, (use.y - a) / b))};
    case BinaryKind::kPower:
      return {Chained(dy, Masked(b, Apply(BinaryKind::kPower, a, b - 1) * b)),
              Chained(dy, Masked(use.y, use.y * Apply(kLog, a)))};
    case BinaryKind::kMaximum:
      return Either(Apply(BinaryKind::kLessEqual, b, a), dy);
    case BinaryKind::kMinimum:
      return Either(Apply(BinaryKind::kLessEqual, a, b), dy);
    case BinaryKind::kPrelu:
      return {Select(IsPositive(a), dy, dy * b),
              Chained(dy, Apply(BinaryKind::kMinimum, a, ScalarLike(a, 0)))};
    case BinaryKind::kAtan2: {
      const Value norm = Square(a) + Square(b);
      return {Chained(dy, b / norm), Chained(dy, a / norm * -1)};
    }
    case BinaryKind::kEqual:
    case BinaryKind::kNotEqual:
    case BinaryKind::kLess:
    case BinaryKind::kLessEqual:
    case BinaryKind::kBitAnd:
    case BinaryKind::kBitOr:
    case BinaryKind::kBitXor:
      break;
  }
  return {};
}

Partials Backward(const ops::Select& /*op*/, const Use& use) {
  const Partials sides = Either(use.inputs[0], use.dy);
  return {std::nullopt, sides[0], sides[1]};
}

Partials Backward(const ops::Cast& /*op*/, const Use& use) {
  return {Cast(use.dy, use.x().dtype())};
}

}  // namespace predictd::gradient
