// Vector functions built on the exponential. Include it as lanes-inl.h is.
#if defined(PREDICTD_CPU_EXP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PREDICTD_CPU_EXP_INL_H
#undef PREDICTD_CPU_EXP_INL_H
#else
#define PREDICTD_CPU_EXP_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "core/backends/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace predictd::cpu::HWY_NAMESPACE {

// Highway's functions are specified only for a range, which holds no NaN.
HWY_INLINE Vec KeepNan(Vec x, Vec y) { return hn::IfThenElse(hn::IsNaN(x), x, y); }
HWY_INLINE Vec Exp(Vec x) { return KeepNan(x, hn::Exp(Tag(), hn::Min(x, Splat(100)))); }

// The coefficients start with the constant.
template <typename... Higher>
HWY_INLINE Vec Polynomial(Vec x, double constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Splat(constant);
  } else {
    return hn::MulAdd(Polynomial(x, higher...), x, Splat(constant));
  }
}

// exp(x) in half the steps, for x up to 88. Below -87, where it nears the least normal float, it
// gives 0. NaN stays NaN.
HWY_INLINE Vec QuickExp(Vec x) {
  // Adding this rounds to an integer, which is left in the lowest bits with the exponent's bias.
  const Vec rounder = Splat(0x1.8p23 + 127);
  const Vec shifted = hn::MulAdd(x, Splat(std::numbers::log2e), rounder);
  const Vec twos = hn::Sub(shifted, rounder);
  constexpr double kLn2Head = 0x1.63p-1;  // Short enough that its product is exact.
  const Vec rest = hn::NegMulAdd(twos, Splat(std::numbers::ln2 - kLn2Head),
                                 hn::NegMulAdd(twos, Splat(kLn2Head), x));
  const Vec fit =
      Polynomial(rest, 1, 0.9999997065, 0.4999914814, 0.1666763768, 0.04189811854, 0.008290288659);
  const Vec power =
      hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, Splat(-87)), hn::Mul(fit, power));
}

HWY_INLINE Vec Sigmoid(Vec x) {
  const Vec small = QuickExp(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, Splat(0)), small, Splat(1)), hn::Add(Splat(1), small));
}

// The ratio is a minimax fit of tanh(x) / x, up to where tanh rounds to 1.
HWY_INLINE Vec Tanh(Vec x) {
  const Vec square = hn::Mul(x, x);
  const Vec ratio =
      hn::Div(Polynomial(square, 1, 0.1338397155, 0.003498985605, 2.066108633e-05, 1.341957204e-08),
              Polynomial(square, 1, 0.4671729303, 0.02589016682, 0.0003291021068, 7.804628209e-07));
  return hn::IfThenElse(hn::Gt(square, Splat(81)), hn::CopySignToAbs(Splat(1), x),
                        Clamp(hn::Mul(x, ratio), Splat(-1), Splat(1)));
}

// The normal distribution's mass beyond `a`, which is not negative. The polynomial is a minimax fit
// of that over t * exp(-a^2 / 2), with a relative error of 2e-7 until the result underflows.
HWY_INLINE Vec NormalTail(Vec a) {
  const Vec t = hn::Div(Splat(1), hn::MulAdd(a, Splat(0.3125), Splat(1)));
  const Vec fit = Polynomial(t, 0.1246629436, 0.124894605, 0.1097242974, 0.1052391829,
                             -0.004230053841, 0.1400538306, -0.1356339908, 0.03528928754);
  return hn::Mul(hn::Mul(t, fit), QuickExp(hn::Mul(hn::Mul(a, Splat(-0.5)), a)));
}

HWY_INLINE Vec Gelu(Vec x) {
  const Vec tail = NormalTail(hn::Abs(x));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail)));
}

// Below 1 the tail would cancel, so a minimax fit of erf(x) / x takes over.
HWY_INLINE Vec Erf(Vec x) {
  const Vec a = hn::Abs(x);
  const Vec near = hn::Mul(x, Polynomial(hn::Mul(x, x), 1.128379122, -0.3761232615, 0.1128017974,
                                         -0.02671129954, 0.004917536288, -0.0005631354948));
  const Vec far =
      hn::NegMulAdd(Splat(2), NormalTail(hn::Mul(a, Splat(std::numbers::sqrt2))), Splat(1));
  return hn::IfThenElse(hn::Gt(a, Splat(1)), hn::CopySignToAbs(far, x), near);
}

}  // namespace predictd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
