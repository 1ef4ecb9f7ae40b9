// Runs branches and loops on the host, for any device.
#pragma once

#include <memory>

#include "core/runtime/device.h"

namespace predictd {

// Counts the iterations of all of one run's loops together, so that nesting cannot multiply the
// limit.
class IterationCounter {
 public:
  IterationCounter(const Workspace& workspace, int64_t limit)
      : workspace_(workspace), limit_(limit) {}

  // Fails beyond the limit, and once the workspace is interrupted.
  absl::Status Count();

 private:
  const Workspace& workspace_;
  int64_t limit_;
  int64_t count_ = 0;
};

// As `device.Compile`, but `graph` may hold control ops. The device is then given the pieces
// between them. The scratch limit applies to each piece, and again to the tensors between pieces.
absl::StatusOr<std::unique_ptr<const Executable>> CompileWithControl(const Device& device,
                                                                     Graph graph,
                                                                     ConstantCache& constants,
                                                                     const CompileOptions& options);

}  // namespace predictd
