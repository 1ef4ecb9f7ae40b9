// Loads a checkpoint with what is kept beside it, from a folder or from an archive.
#pragma once

#include "core/frontends/locate.h"
#include "core/graph/catalogue.h"
#include "core/graph/outline.h"

namespace predictd::mxnet {

// Errors name the file at fault. Shapes and labels that cannot be used are only warnings.
absl::StatusOr<Program> LoadModel(const ModelFiles& files);

// Every operator that runs, in a graph or directly, in the table's order.
std::vector<OperatorEntry> ListOperators();

// `files.weights_path` may be empty. Weights that cannot be used are only a warning.
absl::StatusOr<Outline> ReadOutline(const ModelFiles& files);

}  // namespace predictd::mxnet
