#include "core/frontends/mxnet/checkpoint.h"

#include "core/base/file.h"
#include "core/frontends/mxnet/segment.h"
#include "core/frontends/mxnet/training_heads.h"

namespace predictd::mxnet {
namespace {

using Arrays = absl::StatusOr<std::vector<StoredArray>>;

// Takes `arrays` even if they could not be read, so that the symbol's faults are reported first.
absl::StatusOr<Network> ParseNetwork(std::string_view symbol_json, const Arrays& arrays) {
  PD_ASSIGN_OR_RETURN(Symbol symbol, ParseSymbol(symbol_json));
  if (arrays.ok()) DropHeadsThatNeedLabels(symbol, *arrays);
  return BuildNetwork(symbol);
}

absl::StatusOr<Program> AddParams(Network network, const Arrays& arrays) {
  PD_RETURN_IF_ERROR(arrays.status());
  PD_ASSIGN_OR_RETURN(Weights weights, BindWeights(network, *arrays));
  return MakeProgram(std::move(network), std::move(weights));
}

}  // namespace

absl::StatusOr<Program> ParseCheckpoint(std::string_view symbol_json, std::string_view params) {
  const Arrays arrays = ParseParams(params);
  PD_ASSIGN_OR_RETURN(Network network, ParseNetwork(symbol_json, arrays));
  return AddParams(std::move(network), arrays);
}

absl::StatusOr<Program> LoadCheckpoint(const std::string& symbol_path,
                                       const std::string& params_path) {
  return LoadCheckpoint(symbol_path, params_path,
                        [](const std::string& path) { return ReadFile(path); });
}

absl::StatusOr<Program> LoadCheckpoint(const std::string& symbol_path,
                                       const std::string& params_path, const FileReader& read) {
  PD_ASSIGN_OR_RETURN(const std::string symbol_json, read(symbol_path));
  const absl::StatusOr<std::string> params =
      params_path.empty() ? std::string() : read(params_path);
  Arrays arrays = std::vector<StoredArray>();
  if (!params_path.empty()) arrays = params.ok() ? ParseParams(*params) : params.status();
  absl::StatusOr<Network> network = ParseNetwork(symbol_json, arrays);
  PD_RETURN_IF_ERROR(WithContext(network.status(), Printable(symbol_path)));
  PD_RETURN_IF_ERROR(params.status());
  absl::StatusOr<Program> program = AddParams(*std::move(network), arrays);
  PD_RETURN_IF_ERROR(WithContext(program.status(), Printable(params_path)));
  return program;
}

}  // namespace predictd::mxnet
