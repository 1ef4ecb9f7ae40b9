// One look at a repository's files: which models and versions it has, and a mark of each that
// changes when its files do. It reads a graph only when that has changed.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/frontends/locate.h"
#include "server/repository/config.h"

namespace predictd::server {

struct ConfigSource {
  absl::StatusOr<std::shared_ptr<const ModelConfig>> parsed;
  std::string stamp;
};

struct VersionSource {
  LocatedModel located;
  ConfigSource config;
  std::vector<std::string> data_files;  // See `FindDataFiles`.
  std::string stamp;                    // Never empty.

  // Looks at the files again.
  bool IsUnchanged() const;
  // Whether the model is named after a folder that still exists, whatever that now holds.
  bool KeepsItsFolder() const;
};

struct ModelSource {
  ConfigSource config;
  // Never empty. One that the config asks for and the folder lacks is here too, as broken.
  std::map<int64_t, VersionSource> versions;
};

// By the model's name.
using Scan = std::map<std::string, ModelSource>;

// For one thread.
class Scanner {
 public:
  explicit Scanner(std::string path) : path_(std::move(path)) {}

  // `json_configs` take the place of their models' config.pbtxt. Fails only if the repository's own
  // path cannot be read.
  absl::StatusOr<Scan> Run(const std::map<std::string, std::string>& json_configs = {});

  // Looks only in the folder where the last `Run` found `name`. Nothing comes back unless that
  // plainly tells what `Run` would.
  std::optional<ModelSource> RunFor(const std::string& name,
                                    const std::map<std::string, std::string>& json_configs) const;

 private:
  // By the stamp of the graph that names them.
  using DataFiles = std::map<std::string, std::vector<std::string>>;

  // `path` is the repository's, or a folder in it.
  absl::StatusOr<Scan> Read(const std::string& path,
                            const std::map<std::string, std::string>& json_configs,
                            DataFiles& found) const;

  std::string path_;
  // What the last `Run` found.
  DataFiles data_files_;
  std::string root_stamp_;
  std::map<std::string, std::string> own_folders_;  // By model.
};

}  // namespace predictd::server
