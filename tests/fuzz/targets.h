// The entry points that are fuzzed. Each takes any bytes and must return: refusing is as good as
// answering. A broken promise that no sanitizer would see, such as an INTERNAL error, aborts.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "core/base/status.h"

namespace predictd::fuzz {

// What the mutators may assume of an input.
enum class Syntax : uint8_t {
  kBinary,
  kText,
  kTextAndBinary,  // With a NUL between them.
  kProtobuf,
};

struct Target {
  std::string_view name;
  Syntax syntax;
  // Gives the product's verdict on the input.
  absl::Status (*run)(std::string_view input);
  // A change to a model that is refused is nearly always refused in the same way, so only those
  // that are answered are mutated further.
  bool is_model = false;
};

std::span<const Target> Targets();

// Null if there is none.
const Target* FindTarget(std::string_view name);

// Arrays.
absl::Status ReadParams(std::string_view file);
absl::Status ReadNumpy(std::string_view npy_or_npz);

// A zip or a tar of an MXNet model, which is found and loaded.
absl::Status LoadArchive(std::string_view file);

// Models, which are loaded, described, planned, run and differentiated. After `SkimModels` only one
// in four is described, and another differentiated, since each takes as long as all the rest.
void SkimModels();
absl::Status RunSymbol(std::string_view json_and_params);
absl::Status RunOnnx(std::string_view file);
absl::Status RunGraphDef(std::string_view file);
absl::Status RunTfjs(std::string_view json_and_shard);

// The example model, served with a config.pbtxt, a signature.json and labels, which NULs separate.
absl::Status ServeWithConfig(std::string_view files);
// "METHOD PATH", a line for each header, an empty line and the body.
absl::Status CallRest(std::string_view request);
// A message whose first field is a request. Its number tells the call, as grpc.cc lists them.
absl::Status CallGrpc(std::string_view envelope);

// Aborts with `promise` unless it holds.
void Require(bool holds, std::string_view promise);

// `status`, which must be OK or a refusal with a message.
absl::Status Checked(absl::Status status);

// What comes before the first `separator` and after it. Without one, all is before.
std::pair<std::string_view, std::string_view> Cut(std::string_view input,
                                                  std::string_view separator = {"\0", 1});

}  // namespace predictd::fuzz
