// Serves a Script.
#pragma once

#include <memory>

#include "core/flow/script.h"
#include "core/graph/program.h"

namespace predictd::flow {

// Its `Lower` gives one graph if the chosen outputs need no loop, no host step, and no size or
// condition that depends on data. Otherwise a plan runs the script in stages.
std::unique_ptr<const Segment> MakeSegment(Script script);

}  // namespace predictd::flow
