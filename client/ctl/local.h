// Runs a model from its files, with no server.
#pragma once

#include <memory>
#include <string>

#include "client/client.h"
#include "client/ctl/commands.h"
#include "core/frontends/locate.h"
#include "core/runtime/model.h"

namespace predictd::ctl {

// OK for auto, cpu, cuda and cuda:N.
absl::Status CheckDeviceName(const std::string& name);

// The one that --device and --threads ask for.
absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(const Options& options);

// For a command that takes either: whether `options.path` means files, and not a served model.
bool NamesFiles(const Options& options);

// On standard error.
void Warn(std::span<const std::string> warnings);

// The model under `options.path` that `options.model` names, or else its only one.
absl::StatusOr<LocatedModel> ChooseModel(const Options& options);

struct LocalModel {
  LocatedModel located;
  std::shared_ptr<const Model> model;
};

// Both print the model's warnings on standard error.
absl::StatusOr<LocalModel> LoadLocalModel(const Options& options);
absl::StatusOr<client::InferResult> RunLocally(const Options& options);

}  // namespace predictd::ctl
