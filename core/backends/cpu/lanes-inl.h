// What the files that Highway compiles once for each instruction set share. Each includes this
// after <hwy/foreach_target.h>.
#if defined(PREDICTD_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PREDICTD_CPU_LANES_INL_H
#undef PREDICTD_CPU_LANES_INL_H
#else
#define PREDICTD_CPU_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace predictd::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
inline constexpr int64_t kLanes = hn::MaxLanes(Tag());

HWY_INLINE Vec Splat(double value) { return hn::Set(Tag(), static_cast<float>(value)); }
HWY_INLINE Vec Load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void Store(Vec value, float* to) { hn::StoreU(value, Tag(), to); }

// NaN stays NaN. `low` must not exceed `high`.
HWY_INLINE Vec Clamp(Vec x, Vec low, Vec high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(high, hn::Max(low, x));  // These instructions give their second operand for NaN.
#else
  return hn::IfThenElse(hn::Gt(x, high), high, hn::IfThenElse(hn::Lt(x, low), low, x));
#endif
}

}  // namespace predictd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
