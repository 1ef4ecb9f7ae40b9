#include "client/ctl/commands.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "client/ctl/local.h"
#include "client/ctl/output_files.h"
#include "client/ctl/reports.h"

namespace predictd::ctl {
namespace {

using client::Client;

absl::Status SaveAndPrint(const Options& options, client::InferResult result) {
  InferReport report{.result = std::move(result), .row_names = options.pictures};
  if (!options.output_dir.empty()) {
    PD_ASSIGN_OR_RETURN(report.saved_paths, SaveOutputs(options.output_dir, report.result.outputs));
  }
  return Print(options, report);
}

// The input that the model's configuration names, or else its only one.
absl::StatusOr<std::string> PictureInput(const Client& client, const client::InferRequest& request,
                                         std::span<const TensorSpec> inputs) {
  if (inputs.size() == 1) return inputs[0].name;
  PD_ASSIGN_OR_RETURN(const auto parameters, client.Parameters(request.model, request.version));
  if (const auto named = parameters.find("image_input"); named != parameters.end()) {
    return named->second;
  }
  return Invalid("model ", Quoted(request.model), " has several inputs, and its configuration has ",
                 "no image_input to say which takes pictures");
}

absl::StatusOr<client::InferRequest> MakeRequest(const Client& client, const Options& options) {
  client::InferRequest request{.model = Printable(options.model),  // As the server names a folder.
                               .version = options.model_version,
                               .outputs = options.outputs,
                               .top = options.top};
  PD_ASSIGN_OR_RETURN(client::ModelMetadata metadata,
                      client.Metadata(request.model, request.version));
  if (!options.pictures.empty()) {
    PD_ASSIGN_OR_RETURN(const std::string input, PictureInput(client, request, metadata.inputs));
    PD_ASSIGN_OR_RETURN(request.pictures[input], ReadPictures(options.pictures));
    std::erase_if(metadata.inputs, [&](const TensorSpec& spec) { return spec.name == input; });
  }
  PD_ASSIGN_OR_RETURN(request.inputs, MakeInputs(options.inputs, metadata.inputs));
  if (request.top > 0 && request.outputs.empty()) {
    for (const TensorSpec& output : metadata.outputs) request.outputs.push_back(output.name);
  }
  return request;
}

ListedModel Describe(const Client& client, const client::ModelStatus& status) {
  ListedModel model{.status = status};
  if (!status.ready()) return model;
  // One model that cannot be described should not hide the others.
  if (auto metadata = client.Metadata(status.name, status.version); metadata.ok()) {
    model.metadata = *std::move(metadata);
  } else {
    model.status.reason = Text("no metadata: ", metadata.status().message());
  }
  return model;
}

}  // namespace

absl::Status PrintText(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write to standard output");
  }
  return absl::OkStatus();
}

absl::Status Infer(const Options& options) {
  PD_ASSIGN_OR_RETURN(const Client client, NewClient(options.connection));
  PD_ASSIGN_OR_RETURN(const client::InferRequest request, MakeRequest(client, options));
  PD_ASSIGN_OR_RETURN(client::InferResult result, client.Infer(request));
  return SaveAndPrint(options, std::move(result));
}

absl::Status Bench(const Options& options) {
  PD_ASSIGN_OR_RETURN(const Client client, NewClient(options.connection));
  Options filled = options;
  filled.inputs.random = options.inputs.random || options.pictures.empty();
  PD_ASSIGN_OR_RETURN(const client::InferRequest request, MakeRequest(client, filled));
  return RunBench(options.bench, options.json, [&] { return client.Infer(request).status(); });
}

absl::Status Run(const Options& options) {
  PD_ASSIGN_OR_RETURN(client::InferResult result, RunLocally(options));
  return SaveAndPrint(options, std::move(result));
}

absl::Status Models(const Options& options) {
  PD_ASSIGN_OR_RETURN(const Client client, NewClient(options.connection));
  PD_ASSIGN_OR_RETURN(const std::vector<client::ModelStatus> statuses, client.ListModels());
  std::vector<ListedModel> models;
  models.reserve(statuses.size());
  for (const client::ModelStatus& status : statuses) models.push_back(Describe(client, status));
  return Print(options, models);
}

absl::Status Load(const Options& options) {
  PD_ASSIGN_OR_RETURN(const Client client, NewClient(options.connection));
  PD_RETURN_IF_ERROR(client.Load(Printable(options.model)));
  return Print(options, ControlReport{.model = options.model, .is_loaded = true});
}

absl::Status Unload(const Options& options) {
  PD_ASSIGN_OR_RETURN(const Client client, NewClient(options.connection));
  PD_RETURN_IF_ERROR(client.Unload(Printable(options.model)));
  return Print(options, ControlReport{.model = options.model, .is_loaded = false});
}

absl::Status Health(const Options& options) {
  PD_ASSIGN_OR_RETURN(const Client client, NewClient(options.connection));
  const absl::StatusOr<bool> live = client.IsLive();
  const absl::StatusOr<bool> ready = live.ok() ? client.IsReady() : live;
  PD_RETURN_IF_ERROR(
      Print(options, HealthReport{.live = live.value_or(false), .ready = ready.value_or(false)}));
  PD_RETURN_IF_ERROR(ready.status());
  if (*ready) return absl::OkStatus();
  return absl::UnavailableError(
      "the server is not ready; `predictctl models` shows each model's state");
}

}  // namespace predictd::ctl
