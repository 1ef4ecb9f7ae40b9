// Knows the files that people mistake for a frozen graph, and says how to make one of each.
#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"

namespace predictd::tensorflow {

// The bytes of `path`, unless its name or its start shows that neither reader can use it.
absl::StatusOr<std::string> ReadGraphFile(const std::string& path);

// For a TF.js model.json that describes Keras layers.
absl::Status IsLayersModel();

// For a node that holds or reads a variable.
absl::Status NotFrozen();

}  // namespace predictd::tensorflow
