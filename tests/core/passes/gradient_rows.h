// The table on which the gradient rules are tested.
#pragma once

#include <vector>

#include "tests/core/backends/op_rows.h"

namespace predictd::test {

// Small enough to take a finite difference for every element, and clear of kinks and ties.
std::vector<OpRow> GradientRows();

}  // namespace predictd::test
