// Highway compiles this file once for each instruction set, and picks one when first called.
#include "core/backends/cpu/vector_math.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/vector_math.cc"
#include <hwy/foreach_target.h>  // Before Highway's other headers.
//
#include "core/backends/cpu/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace predictd::cpu::HWY_NAMESPACE {

// The last few elements go through the same vector code, so a result never depends on its position.
template <typename Function>
void Map(const float* a, const float* b, float* y, int64_t count, Function function) {
  const Tag tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(function(hn::LoadU(tag, a + i), hn::LoadU(tag, b + i)), tag, y + i);
  }
  if (i == count) return;
  std::array<float, hn::MaxLanes(Tag())> rest_a{};
  std::array<float, hn::MaxLanes(Tag())> rest_b{};
  std::copy(a + i, a + count, rest_a.data());
  std::copy(b + i, b + count, rest_b.data());
  const Vec rest = function(hn::LoadU(tag, rest_a.data()), hn::LoadU(tag, rest_b.data()));
  hn::StoreU(rest, tag, rest_a.data());
  std::copy_n(rest_a.data(), count - i, y + i);
}

HWY_INLINE Vec Prelu(Vec x, Vec slope) {
  return hn::IfThenElse(hn::Gt(x, Splat(0)), x, hn::Mul(x, slope));
}

HWY_INLINE Vec Clip(Vec x, Vec low, Vec high) {
  return hn::IfThenElse(hn::Gt(x, high), high, hn::IfThenElse(hn::Lt(x, low), low, x));
}

void UnaryLoop(const ops::Unary& op, const float* xs, float* ys, int64_t count) {
  const auto map = [&](auto function) HWY_ATTR {
    Map(xs, xs, ys, count, [&](Vec x, Vec /*same*/) HWY_ATTR { return function(x); });
  };
  const double alpha = op.alpha;
  const double beta = op.beta;
  switch (op.kind) {
    case ops::UnaryKind::kSquare:
      return map([](Vec x) HWY_ATTR { return hn::Mul(x, x); });
    case ops::UnaryKind::kRelu:
      return map([](Vec x) HWY_ATTR { return hn::IfThenZeroElse(hn::Lt(x, Splat(0)), x); });
    case ops::UnaryKind::kClip:
      return map([=](Vec x) HWY_ATTR { return Clip(x, Splat(alpha), Splat(beta)); });
    case ops::UnaryKind::kLeakyRelu:
      return map([=](Vec x) HWY_ATTR { return Prelu(x, Splat(alpha)); });
    case ops::UnaryKind::kSqrt:
      return map([](Vec x) HWY_ATTR { return hn::Sqrt(x); });
    case ops::UnaryKind::kExp:
      return map([](Vec x) HWY_ATTR { return Exp(x); });
    case ops::UnaryKind::kTanh:
      return map([](Vec x) HWY_ATTR { return Tanh(x); });
    case ops::UnaryKind::kSigmoid:
      return map([](Vec x) HWY_ATTR { return Sigmoid(x); });
    case ops::UnaryKind::kErf:
      return map([](Vec x) HWY_ATTR { return Erf(x); });
    case ops::UnaryKind::kGelu:
      return map([](Vec x) HWY_ATTR { return Gelu(x); });
    default:
      return ApplyToEach<float>(op, xs, ys, count);
  }
}

void BinaryLoop(ops::BinaryKind kind, const float* as, const float* bs, float* ys, int64_t count) {
  const auto map = [&](auto function) HWY_ATTR { Map(as, bs, ys, count, function); };
  switch (kind) {
    case ops::BinaryKind::kAdd:
      return map([](Vec a, Vec b) HWY_ATTR { return hn::Add(a, b); });
    case ops::BinaryKind::kSubtract:
      return map([](Vec a, Vec b) HWY_ATTR { return hn::Sub(a, b); });
    case ops::BinaryKind::kMultiply:
      return map([](Vec a, Vec b) HWY_ATTR { return hn::Mul(a, b); });
    case ops::BinaryKind::kDivide:
      return map([](Vec a, Vec b) HWY_ATTR { return hn::Div(a, b); });
    case ops::BinaryKind::kMaximum:
      return map([](Vec a, Vec b)
                     HWY_ATTR { return KeepNan(a, hn::IfThenElse(hn::Gt(a, b), a, b)); });
    case ops::BinaryKind::kMinimum:
      return map([](Vec a, Vec b)
                     HWY_ATTR { return KeepNan(a, hn::IfThenElse(hn::Lt(a, b), a, b)); });
    case ops::BinaryKind::kPrelu:
      return map([](Vec a, Vec b) HWY_ATTR { return Prelu(a, b); });
    default:
      return ApplyToEach<float>(kind, as, bs, ys, count);
  }
}

}  // namespace predictd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace predictd::cpu {

HWY_EXPORT(UnaryLoop);
HWY_EXPORT(BinaryLoop);

void ApplyToEach(const ops::Unary& op, const float* x, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(UnaryLoop)(op, x, y, count);
}

void ApplyToEach(ops::BinaryKind kind, const float* a, const float* b, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(BinaryLoop)(kind, a, b, y, count);
}

}  // namespace predictd::cpu
#endif
