// Finds models in files and folders as users keep them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/frontends/load.h"

namespace predictd {

struct LocatedModel {
  std::string name;  // Printable.
  int64_t version = 1;
  // An error if the place seems meant to hold a model, but its files are missing or ambiguous.
  absl::StatusOr<ModelFiles> files;
  // What the user should know, such as that a file beside the model is not used.
  std::vector<std::string> warnings;
  // An MXNet symbol, if `files` is an error only for want of its weights. It can still be
  // described.
  std::string lone_graph_path;

  // What holds the model's version folders, or else its files. Empty, or ends in a slash.
  std::string folder;
  std::string config_path;     // The config.pbtxt in `folder`, or empty.
  bool shares_folder = false;  // With other models, so that the config may be another's.
};

// The models under `path`, by name, each at its highest version. `path` is a repository, one
// model's folder, or one of a model's files. Fails only if `path` itself cannot be read.
absl::StatusOr<std::vector<LocatedModel>> LocateModels(const std::string& path);

// Among the warnings of each model that `LocateModels` finds with a config.
std::string UnreadConfigWarning(const LocatedModel& model);

// The file that a model's config picks from each version, or the empty string. `config_path` is
// empty if the model has none.
using ChooseFile =
    std::function<std::string(const std::string& name, const std::string& config_path)>;

// As `LocateModels`, for a caller that reads configs: every version, by name and then version.
absl::StatusOr<std::vector<LocatedModel>> LocateVersions(const std::string& path,
                                                         const ChooseFile& choose_file);

}  // namespace predictd
