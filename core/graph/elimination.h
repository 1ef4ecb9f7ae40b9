// Linear systems and Cholesky factors of small square matrices. Each is unrolled into one step for
// each row, which works on the whole stack of matrices at once.
#pragma once

#include "core/graph/builder.h"

namespace predictd {

// The x for which a x = b. Neither result is finite if `a` is singular.
Value Solve(Value a, Value b);
Value Inverse(Value a);

// For each matrix a vector whose product is its determinant.
Value Pivots(Value a);

// Reads the lower triangle alone. A matrix that is not positive definite gives NaN.
Value Cholesky(Value a);

}  // namespace predictd
