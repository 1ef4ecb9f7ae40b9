// Counts each layer's parameters and arithmetic.
#pragma once

#include "core/describe/trace.h"

namespace predictd::describe {

// It has a row for each layer of `trace.order` but those that count as weights.
Description Tabulate(const Outline& outline, const Trace& trace);

}  // namespace predictd::describe
