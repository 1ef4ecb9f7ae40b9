#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace predictd {

enum class ModelFormat : uint8_t { kMxnet, kOnnx, kGraphDef, kTfjs };

struct ModelFiles {
  ModelFormat format = ModelFormat::kMxnet;
  std::string graph_path;
  std::string weights_path;  // Only MXNet's graphs do not name their own.
  bool is_archive = false;   // Then both paths are the archive's, which holds all the rest too.
  std::string shapes_path;   // Empty if there is no such file.
  std::string labels_path;   // Likewise.

  // Every file that `LoadProgram` opens, but for those of `FindDataFiles`.
  std::vector<std::string> AllPaths() const;
};

}  // namespace predictd
