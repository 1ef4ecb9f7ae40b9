// Models whose later shapes appear only while they run.
#pragma once

#include <memory>
#include <string_view>

#include "core/graph/program.h"
#include "core/runtime/device.h"

namespace predictd {

// The caches are the Model's, and outlive every run.
struct StagingContext {
  std::shared_ptr<const Device> device;
  ConstantCache& constants;
  PlanCache&
      pieces;  // For the graphs that are planned during runs, under keys of the segment's own.
  CompileOptions options;
};

// A Segment whose `Lower` may give `NeedsStages` in place of one graph.
class StagedSegment : public Segment {
 public:
  // For such a signature. The executable plans each stage when a run first reaches it in a new
  // shape, on the running thread. It must not outlive the segment.
  virtual absl::StatusOr<std::unique_ptr<const Executable>> Stage(
      const Signature& signature, const StagingContext& context) const = 0;
};

// `reason` names the first node that stands in the way.
inline absl::Status NeedsStages(std::string_view reason) {
  return absl::FailedPreconditionError(Text("the model runs in stages: ", reason));
}

// `segment`, if what its `Lower` gave is `NeedsStages`. Otherwise null.
inline const StagedSegment* AsStaged(const Segment& segment, const absl::Status& lowered) {
  return absl::IsFailedPrecondition(lowered) ? dynamic_cast<const StagedSegment*>(&segment)
                                             : nullptr;
}

}  // namespace predictd
