// Discrete Fourier transforms of any length, as matrix products. A complex tensor is floats with a
// last axis of (real, imaginary) pairs. Errors collect in the builder.
#pragma once

#include <cstdint>

#include "core/graph/builder.h"

namespace predictd {

// The parts broadcast, and so do the factors.
Value Complex(Value real, Value imaginary);
Value RealPart(Value pairs);
Value ImaginaryPart(Value pairs);
Value Conjugate(Value pairs);
Value ComplexProduct(Value a, Value b);

// Cuts `axis` short, or continues it with zeros.
Value WithLength(Value x, int64_t axis, int64_t length);

// Both take and give [..., n, 2]. The inverse divides by n.
Value Dft(Value pairs);
Value InverseDft(Value pairs);

// From [..., n] to the [..., n / 2 + 1, 2] that decide the rest of its spectrum.
Value RealDft(Value x);
// Back to [..., length]. Surplus bins are dropped, and missing ones are zeros.
Value InverseRealDft(Value pairs, int64_t length);

}  // namespace predictd
