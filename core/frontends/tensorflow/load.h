// Makes a Program of a graph: chooses its inputs and outputs, and refuses it if they cannot be run.
#pragma once

#include "core/frontends/tensorflow/graph_def.h"
#include "core/frontends/tensorflow/tensorflow.h"

namespace predictd::tensorflow {

// Leaves the platform empty.
absl::StatusOr<Program> Load(const GraphDef& graph, const LoadOptions& options, ListRules rules);

}  // namespace predictd::tensorflow
