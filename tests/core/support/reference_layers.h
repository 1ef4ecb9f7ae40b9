// The reference's definitions of the ops that are easier to state for a whole result than for one
// element. They share no arithmetic with the kernels. `y` starts as zeros.
#pragma once

#include <span>

#include "core/ops/op.h"
#include "tests/core/support/arrays.h"

namespace predictd::test {

using Arrays = std::span<const Array>;

void Define(const ops::TopIndices& op, Arrays in, Array& y);
void Define(const ops::CumulativeSum& op, Arrays in, Array& y);
void Define(const ops::Normalize& op, Arrays in, Array& y);
void Define(const ops::SampleBilinear& op, Arrays in, Array& y);
void Define(const ops::PoolRegions& op, Arrays in, Array& y);
void Define(const ops::SpreadRegions& op, Arrays in, Array& y);
void Define(const ops::SuppressOverlaps& op, Arrays in, Array& y);
void Define(const ops::Recurrence& op, Arrays in, Array& y);

}  // namespace predictd::test
