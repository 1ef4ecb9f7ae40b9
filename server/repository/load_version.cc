#include "server/repository/load_version.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <utility>

#include "core/base/guarded.h"
#include "core/frontends/load.h"
#include "core/frontends/truncation.h"
#include "server/log.h"

namespace predictd::server {
namespace {

using Served = std::shared_ptr<const ServedModel>;
using Warnings = std::vector<std::string>;

// Clients can read the labels, so a link must not make them of any file on the machine. One that
// leads to where the graph's does, as in a cache of downloads, is as good as the graph.
void ConfineLabels(ModelFiles& files, const ModelFolder& folder, Warnings& warnings) {
  if (files.is_archive || files.labels_path.empty() || folder.Holds(files.labels_path)) return;
  std::error_code error;
  const std::string store = std::filesystem::canonical(files.graph_path, error).parent_path();
  if (!error && ModelFolder{store, store + "/"}.Holds(files.labels_path)) return;
  warnings.push_back(Text(Quoted(std::exchange(files.labels_path, "")),
                          " is not used: it leads outside the repository"));
}

void WarnOfOtherNames(const ModelConfig& config, const std::string& name, const Program& program,
                      Warnings& warnings) {
  if (!config.name.empty() && config.name != name) {
    warnings.push_back(Text("the config's name, ", Quoted(config.name),
                            ", has no effect: a model is named after its folder or file"));
  }
  if (!config.platform.empty() && config.platform != program.platform) {
    warnings.push_back(Text("the config's platform, ", Quoted(config.platform),
                            ", has no effect: the files are ", program.platform));
  }
}

absl::StatusOr<Program> ReadProgram(const VersionSource& source, Warnings& warnings) {
  PD_ASSIGN_OR_RETURN(const auto config, source.config.parsed);
  std::ranges::copy(config->warnings, std::back_inserter(warnings));
  PD_ASSIGN_OR_RETURN(ModelFiles files, source.located.files);
  ConfineLabels(files, config->folder, warnings);
  PD_ASSIGN_OR_RETURN(Program program, LoadProgram(files, config->load_options()));
  std::ranges::copy(program.warnings, std::back_inserter(warnings));
  WarnOfOtherNames(*config, source.located.name, program, warnings);
  return program;
}

// A truncated file that still loads would answer with a layer from the middle of the network.
absl::Status CheckIsWhole(const VersionSource& source, const Program& program,
                          const ServedModel& predecessor) {
  const Program& served = predecessor.model().program();
  const bool lists_outputs =
      !(*source.config.parsed)->outputs.empty() || !predecessor.config().outputs.empty();
  if (lists_outputs || program.platform != served.platform) return absl::OkStatus();
  const ModelFiles& files = *source.located.files;
  const auto lost = std::ranges::find_if(served.outputs, [&](const TensorSpec& output) {
    return std::ranges::count(program.outputs, output.name, &TensorSpec::name) == 0;
  });
  if (lost == served.outputs.end() || !MayBeTruncatedBefore(files, lost->name)) {
    return absl::OkStatus();
  }
  return Invalid(Printable(files.graph_path), " seems truncated: it lacks ", Quoted(lost->name),
                 ", which the version in service gives (if that is meant, list its outputs in "
                 "config.pbtxt)");
}

// A TensorFlow model's config may feed a tensor in place of what would have computed it.
void MarkFedTensors(const Program& program, Outline& outline) {
  for (OutlineNode& node : outline.nodes) {
    if (node.role == OutlineNode::kInput || node.outputs.size() != 1) continue;
    const std::string& name = node.outputs[0].name;
    const auto is_it = [&](const TensorSpec& input) {
      return input.name == name || input.name == name + ":0" || input.name + ":0" == name;
    };
    if (std::ranges::none_of(program.inputs, is_it)) continue;
    node = {.role = OutlineNode::kInput, .name = node.name, .outputs = node.outputs};
  }
}

// A model that can be served but not shown is still served.
std::shared_ptr<const Outline> KeptOutline(const ModelFiles& files, const Program& program,
                                           Warnings& warnings) {
  absl::StatusOr<Outline> outline = LoadOutline(files);
  if (!outline.ok()) {
    warnings.push_back(Text("its graph cannot be shown: ", outline.status().message()));
    return nullptr;
  }
  // The program lowers all that the sketch does, and has logged its own warnings.
  outline->sketch = nullptr;
  outline->warnings.clear();
  MarkFedTensors(program, *outline);
  return std::make_shared<const Outline>(*std::move(outline));
}

std::string Summary(const ServedModel& served) {
  const auto describe = [](const TensorSpec& input) {
    return Text(Quoted(input.name), " ", input.dtype, input.shape);
  };
  const std::map<std::string, std::string> properties = served.Properties();
  std::string summary = Text(ByteSize(served.model().program().stored_weight_bytes),
                             " of weights, inputs ", CommaList(served.interface().inputs, describe),
                             ", on ", properties.at("device"), " in ", properties.at("precision"));
  if (const auto nodes = properties.find("host_nodes"); nodes != properties.end()) {
    summary += Text(", but on the host: ", nodes->second);
  }
  return summary;
}

}  // namespace

absl::StatusOr<Served> LoadVersion(const VersionSource& source, const ServedModel* predecessor,
                                   const ServingOptions& options, Scheduler& scheduler,
                                   Metrics& metrics) {
  const auto start = std::chrono::steady_clock::now();
  const LocatedModel& located = source.located;
  Warnings warnings = located.warnings;
  absl::StatusOr<Served> served = Guarded([&]() -> absl::StatusOr<Served> {
    PD_ASSIGN_OR_RETURN(Program program, ReadProgram(source, warnings));
    if (predecessor != nullptr) PD_RETURN_IF_ERROR(CheckIsWhole(source, program, *predecessor));
    std::shared_ptr<const Outline> outline =
        options.keeps_outlines ? KeptOutline(*located.files, program, warnings) : nullptr;
    return ServedModel::Create(std::move(program), options, scheduler,
                               metrics.AddModel(located.name, located.version),
                               **source.config.parsed, predecessor, std::move(outline));
  });
  // What was read may be a mixture of old and new, however well it loaded.
  if (!source.IsUnchanged()) served = absl::AbortedError("its files changed while it was loading");
  const Duration duration = std::chrono::steady_clock::now() - start;
  metrics.RecordLoad(served.status(), duration);

  const std::string title = Text("model ", Quoted(located.name), " version ", located.version);
  if (served.ok()) std::ranges::copy((*served)->warnings(), std::back_inserter(warnings));
  for (const std::string& warning : warnings) Log(Severity::kWarning, title, ": ", warning);
  if (served.ok()) {
    Log(Severity::kInfo, title, " loaded in ", duration / std::chrono::milliseconds(1),
        " ms: ", Summary(**served));
  } else {
    Log(Severity::kError, title, " failed to load: ", served.status().message());
  }
  return served;
}

}  // namespace predictd::server
