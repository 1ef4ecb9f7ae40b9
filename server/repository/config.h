// What a model's config.pbtxt asks for, checked as far as it can be without the model.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/frontends/load.h"
#include "core/image/preprocess.h"
#include "server/repository/model_folder.h"
#include "server/repository/rollout_policy.h"
#include "server/scheduler/placement.h"

namespace inference {
class ModelConfig;
}

namespace predictd::server {

// What is absent is left to the model. Shapes include the batch axis, as -1.
struct TensorConfig {
  std::string name;
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  std::optional<Shape> reshape;
  std::string labels_file;
};

struct WarmUpInput {
  enum class Data : uint8_t { kZeros, kRandom, kFile, kPicture };

  std::string name;
  std::optional<DType> dtype;
  Shape shape;  // Complete, and with the batch axis. For a picture, only that axis counts.
  Data data = Data::kZeros;
  std::string file;
};

struct WarmUpConfig {
  std::string name;
  std::vector<WarmUpInput> inputs;
  int runs = 1;
};

// The default is that of a model with no config. Names of files are relative to `folder`.
struct ModelConfig {
  std::string name;
  std::string platform;
  std::string model_file;
  VersionPolicy versions;

  std::optional<int64_t> max_batch_size;
  std::vector<TensorConfig> inputs;
  std::vector<TensorConfig> outputs;

  std::chrono::microseconds max_queue_delay{0};
  std::vector<int64_t> preferred_batch_sizes;
  Priorities priorities;
  std::vector<InstanceGroup> instance_groups;
  std::vector<WarmUpConfig> warm_ups;

  // From `parameters`.
  std::optional<Precision> precision;
  std::optional<bool> cross_check;
  bool independent_rows = false;
  LoadOptions::ListRules list_rules = LoadOptions::ListRules::kOfTheFormat;
  std::optional<image::Preprocessing> image;

  ModelFolder folder;
  std::vector<std::string> warnings;
  // As it was written, less the fields that have no effect. Null if there is no config.
  std::shared_ptr<const inference::ModelConfig> message;

  bool has_batch_axis() const { return max_batch_size.value_or(0) > 0; }
  LoadOptions load_options() const;
  // The labels and the warm-up data.
  std::vector<std::string> NamedFiles() const;
};

enum class ConfigSyntax : uint8_t { kText, kJson };

// A malformed or contradictory config is INVALID_ARGUMENT. One that needs what predictd lacks, so
// that its answers would differ from Triton's, is UNIMPLEMENTED.
absl::StatusOr<ModelConfig> ParseConfig(const std::string& text, ConfigSyntax syntax);

}  // namespace predictd::server
