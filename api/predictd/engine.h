// Runs models inside your own process. Link `predictd::engine`. docs/embedding.md lists the names
// that later versions keep.
#pragma once

#include <memory>
#include <string>

#include "core/backends/cpu/cpu_device.h"
#include "core/backends/gpu/open.h"
#include "core/runtime/predictor.h"

namespace predictd {

// Loads the highest version of the one model at `path`: its folder, or one of its files. It does
// not read config.pbtxt. Blocks.
absl::StatusOr<std::shared_ptr<const Model>> OpenModel(const std::string& path,
                                                       const ModelOptions& options = {});

}  // namespace predictd
