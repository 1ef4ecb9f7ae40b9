// Finds the writes to TensorArrays that only control edges ask for. Just what the outputs need is
// run, so such an edge must become a need.
#pragma once

#include <vector>

#include "core/frontends/tensorflow/wiring.h"

namespace predictd::tensorflow {

bool IsArrayWrite(const Vertex& vertex);

// Marks each write from which no result follows by data alone, and all that comes after it by any
// edges. Most graphs have none, since their reads take the writes' flows.
std::vector<bool> FollowersOfLooseWrites(const Wiring& wiring);

}  // namespace predictd::tensorflow
