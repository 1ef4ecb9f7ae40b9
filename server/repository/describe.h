// Puts what a model's files say together with its config, and checks each against the other.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/repository/config.h"
#include "server/repository/interface.h"

namespace predictd::server {

struct Description {
  ModelInterface interface;
  // Inputs that the model takes, if the files or the config tell of any. They are past `reshape`.
  std::optional<std::vector<NamedType>> known_inputs;
  std::vector<std::string> warnings;
};

// Also makes the public inputs and outputs `program`'s own, and takes its labels. Reads the label
// files. Fails if the model contradicts its config or its own declared shapes.
absl::StatusOr<Description> Describe(Program& program, const ModelConfig& config);

// The types of `signature.outputs`, found without planning or running. None if the model runs in
// stages, so that only a run can tell.
absl::StatusOr<std::vector<TensorType>> OutputTypes(const Program& program,
                                                    const Signature& signature);

}  // namespace predictd::server
