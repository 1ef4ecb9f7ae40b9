// Loads a model of any format.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/frontends/model_files.h"
#include "core/graph/catalogue.h"
#include "core/graph/outline.h"
#include "core/graph/program.h"

namespace predictd {

// Only TensorFlow's and TF.js's models heed these.
struct LoadOptions {
  enum class ListRules : uint8_t { kOfTheFormat, kTensorFlow, kTfjs };

  ListRules list_rules = ListRules::kOfTheFormat;
  // The model's own outputs, where its files do not say or say otherwise.
  std::vector<std::string> outputs;
  // Those that the config lists. They may be inner tensors, which cuts off what comes before.
  std::vector<std::string> inputs;
};

absl::StatusOr<Program> LoadProgram(const ModelFiles& files, const LoadOptions& options = {});

// Needs no weights: an MXNet model's `weights_path` may be empty.
absl::StatusOr<Outline> LoadOutline(const ModelFiles& files);

// For `Outline::sketch`, where that is null and the files do not load: the part of the model that
// depends on no refused node. Null if not even that loads.
std::shared_ptr<const Segment> LoadSketch(const ModelFiles& files, const Outline& outline);

// The external data or shards that the graph's file names. It reads all of that file.
std::vector<std::string> FindDataFiles(const ModelFiles& files);

// TensorFlow's two formats share one table.
std::vector<OperatorEntry> ListOperators(ModelFormat format);

}  // namespace predictd
