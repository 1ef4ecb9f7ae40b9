#pragma once

#include <memory>
#include <vector>

#include "core/runtime/staged.h"

namespace predictd {

// A Segment made ready for one device and one signature. Immutable.
struct Plan {
  std::shared_ptr<const Device> device;
  Signature signature;
  std::vector<NamedType> outputs;
  bool is_staged = false;         // See `Predictor::is_staged`.
  absl::Status row_independence;  // See `Predictor::row_independence`.
  std::unique_ptr<const Executable> executable;
};

absl::StatusOr<std::shared_ptr<const Plan>> BuildPlan(const Program& program,
                                                      const Signature& signature,
                                                      const StagingContext& context);

}  // namespace predictd
