// Vector loops over one contiguous line of floats.
#pragma once

#include <cstdint>

namespace predictd::cpu {

// `y` may be `x`, unless `log` is set.
void SoftmaxLine(const float* x, float* y, int64_t size, bool log);

// `y` may be `x`.
void NormalizeLine(const float* x, float* y, int64_t size, double epsilon);

}  // namespace predictd::cpu
