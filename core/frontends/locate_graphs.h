// Finds the models that one file stands for, ONNX's and TensorFlow's, among the files of one
// folder.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/frontends/locate.h"

namespace predictd {

// In both, `folder` is empty or ends in a slash, and `files` are the names in it. A result is named
// by its file's stem.

struct FoundGraphs {
  std::vector<LocatedModel> models;
  // Files that are named like models but will not load: a SavedModel, a Keras model, a failed
  // download. They count only where nothing else does, so that loading them says what to do.
  std::vector<LocatedModel> doubtful;
};
FoundGraphs FindGraphs(const std::string& folder, std::span<const std::string> files);

// The model in `file`, or nothing if its name is no model's.
std::optional<LocatedModel> FindGraphOf(const std::string& file, const std::string& folder,
                                        std::span<const std::string> files);

}  // namespace predictd
