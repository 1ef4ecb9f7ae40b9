// Counts each layer's parameters and arithmetic.
#pragma once

#include "core/describe/trace.h"

namespace predictd::describe {

// Its layers are in the order of `trace.order`.
Description Tabulate(const Outline& outline, const Trace& trace);

}  // namespace predictd::describe
