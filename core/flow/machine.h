// Runs a script in stages: its formulas as pieces on the device, and all else on the host.
#pragma once

#include <memory>

#include "core/flow/piece.h"

namespace predictd::flow {

// `inputs` has the slot of each of the signature's inputs, or kAbsent for one that is not read. It
// plans the first piece. The result borrows `parts`.
absl::StatusOr<std::unique_ptr<const Executable>> MakeMachine(const ScriptParts& parts, Route route,
                                                              const Signature& signature,
                                                              Slots inputs,
                                                              const StagingContext& context);

}  // namespace predictd::flow
