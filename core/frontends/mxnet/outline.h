// Reads a checkpoint for people to look at.
#pragma once

#include <string>

#include "core/frontends/mxnet/checkpoint.h"
#include "core/graph/outline.h"

namespace predictd::mxnet {

struct OutlinePaths {
  std::string symbol;
  std::string params;  // May be empty, and so may the next.
  std::string shapes;
};

// The outline has what inference needs: no labels, and no heads that need them. It fails only if
// the symbol cannot be read; the other files' faults become warnings.
absl::StatusOr<Outline> OutlineCheckpoint(const OutlinePaths& paths, const FileReader& read);

}  // namespace predictd::mxnet
