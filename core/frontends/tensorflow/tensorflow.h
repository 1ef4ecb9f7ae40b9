// Loads TensorFlow's frozen GraphDefs and TF.js graph models.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/catalogue.h"
#include "core/graph/outline.h"
#include "core/graph/program.h"

namespace predictd::tensorflow {

// How a file is read. Either reader knows a SavedModel, a Keras model and a GraphDef in text form,
// and answers with how to convert it.
enum class Format : uint8_t { kGraphDef, kTfjs };

// Whose answers gather, size and stack give for a TensorArray or a TensorList that is partly
// written, or shorter than the list of indices.
enum class ListRules : uint8_t { kTensorFlow, kTfjs };

struct LoadOptions {
  // Nothing means those of the file's own format.
  std::optional<ListRules> list_rules;
  // The model's own outputs. Empty means the signature's, or else the results that nothing reads.
  std::vector<std::string> outputs;
  // Inputs beside the Placeholders, or other spellings of those. What would have computed one is
  // cut off.
  std::vector<std::string> inputs;
};

// Only what the model's own outputs need must be supported.
absl::StatusOr<Program> LoadModel(const std::string& path, Format format,
                                  const LoadOptions& options = {});

// Opens no shard.
absl::StatusOr<Outline> ReadOutline(const std::string& path, Format format);

// The shards that a TF.js model names, whether or not they exist. Empty for any other file.
std::vector<std::string> DataFiles(const std::string& path);

// Whether a GraphDef lacks both `tensor` and the versions that TensorFlow writes after the nodes.
bool MayBeTruncatedBefore(const std::string& path, std::string_view tensor);

std::vector<OperatorEntry> ListOperators();

}  // namespace predictd::tensorflow
