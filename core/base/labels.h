// Files that name a model's classes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace predictd {

// Line n names class n. The spaces around each name, and blank lines at the end, are left out.
absl::StatusOr<std::vector<std::string>> ParseLabels(std::string_view bytes);

struct LabelledOutput {
  std::string name;
  std::span<const int64_t> shape;  // Negative where a size is open.
};

// Warnings, which name `path`, for labels that can be used but are probably not as they were meant.
// They need to fit only one of `outputs`.
std::vector<std::string> DoubtsAboutLabels(const std::string& path,
                                           std::span<const std::string> labels,
                                           std::span<const LabelledOutput> outputs);

}  // namespace predictd
