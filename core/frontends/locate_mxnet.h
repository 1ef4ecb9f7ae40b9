// Finds MXNet's models among the files of one folder.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/frontends/locate.h"

namespace predictd::mxnet {

// In all of these, `folder` is empty or ends in a slash, and `files` are the names in it. A
// result's name is its files' prefix as it stands, which may be empty or unprintable.

// One result for each checkpoint, be it whole, half present or ambiguous, or else for each archive.
std::vector<LocatedModel> FindCheckpoints(const std::string& folder,
                                          std::span<const std::string> files);

// The model that uses `file`, or nothing if that is no symbol, params file or archive.
std::optional<LocatedModel> FindCheckpointOf(const std::string& file, const std::string& folder,
                                             std::span<const std::string> files);

// A folder on disk or inside an archive.
struct Listing {
  std::string folder;
  std::span<const std::string> files;
  // The first `bytes` of one of `files`, or nothing if it cannot be read.
  std::function<std::string(const std::string& file, size_t bytes)> read_start;
};

// As above, but these pass over archives.
std::vector<LocatedModel> FindCheckpoints(const Listing& listing);
std::optional<LocatedModel> FindCheckpointOf(const std::string& file, const Listing& listing);

// The zip in which SageMaker's built-in algorithms wrap a checkpoint.
inline constexpr std::string_view kNestedArchiveName = "model_algo-1";

}  // namespace predictd::mxnet
