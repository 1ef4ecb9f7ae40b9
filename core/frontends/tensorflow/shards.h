// The weights of a TF.js model, which lie back to back in its shards.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/frontends/tensorflow/graph_def.h"

namespace predictd::tensorflow {

struct Quantization {
  std::string dtype;
  std::optional<double> scale;
  std::optional<double> min;
};

struct StoredWeight {
  std::string name;
  Shape shape;
  std::string dtype;
  std::optional<Quantization> quantization;
};

// An entry of the manifest.
struct WeightGroup {
  std::vector<std::string> shards;  // Relative to model.json.
  std::vector<StoredWeight> weights;
};

// Fails if the name leads out of the folder of `model_path`.
absl::StatusOr<std::string> ShardPath(const std::string& model_path, const std::string& shard);

// Gives each Const of `graph` the shape, and if asked the value, of the weight of its name.
absl::Status FillConstants(const std::string& model_path, const std::vector<WeightGroup>& manifest,
                           Weights weights, GraphDef& graph);

}  // namespace predictd::tensorflow
