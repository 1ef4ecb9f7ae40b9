// The readers of the two file formats. Their errors do not name the file at `path`.
#pragma once

#include <string>
#include <vector>

#include "core/frontends/tensorflow/graph_def.h"

namespace predictd::tensorflow {

absl::StatusOr<GraphDef> ReadGraphDef(const std::string& path, Weights weights);

absl::StatusOr<GraphDef> ReadTfjsModel(const std::string& path, Weights weights);

// The files that `ReadTfjsModel` reads weights from.
absl::StatusOr<std::vector<std::string>> ReadShardPaths(const std::string& path);

}  // namespace predictd::tensorflow
