#pragma once

#include "core/frontends/tensorflow/graph_def.h"
#include "core/graph/outline.h"

namespace predictd::tensorflow {

// Needs no weights. Leaves the platform empty.
absl::StatusOr<Outline> MakeOutline(const GraphDef& graph);

}  // namespace predictd::tensorflow
