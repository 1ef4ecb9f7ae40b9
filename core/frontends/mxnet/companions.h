// Reads the small files that MXNet's servers keep beside a checkpoint.
#pragma once

#include <string>
#include <string_view>

#include "core/graph/program.h"

namespace predictd::mxnet {

// From Multi Model Server's signature.json or SageMaker's PREFIX-shapes.json. Changes `program`
// only if it succeeds. What is merely doubtful becomes one of its warnings, which names `path`.
absl::Status AddInputShapes(const std::string& path, std::string_view json, Program& program);

// The files that Multi Model Server would load. Empty where the manifest does not say.
struct Manifest {
  std::string params;
  std::string signature;
};

Manifest ParseManifest(std::string_view json);

}  // namespace predictd::mxnet
