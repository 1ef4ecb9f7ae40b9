#include "client/ctl/local.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "absl/strings/match.h"
#include "client/ctl/ranking.h"
#include "client/ctl/reports.h"
#include "core/backends/cpu/cpu_device.h"
#include "core/backends/gpu/open.h"
#include "core/frontends/locate.h"
#include "core/runtime/predictor.h"

namespace predictd::ctl {
namespace {

// Nothing unless `name` is "cuda" or "cuda:N".
std::optional<int> GpuOrdinal(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cuda") return 0;
  if (!name.starts_with(kPrefix)) return std::nullopt;
  name.remove_prefix(kPrefix.size());
  int ordinal = -1;
  const char* const end = std::from_chars(name.data(), name.data() + name.size(), ordinal).ptr;
  if (end != name.data() + name.size() || ordinal < 0) return std::nullopt;
  return ordinal;
}

absl::StatusOr<std::vector<NamedTensor>> RunOnce(const std::shared_ptr<const Model>& model,
                                                 std::span<const NamedTensor> inputs,
                                                 const Options& options) {
  Signature signature{.outputs = options.outputs};
  std::vector<Tensor> tensors;  // In the model's order, as `inputs` are.
  for (const NamedTensor& input : inputs) {
    signature.inputs.push_back({input.name, input.tensor.type()});
    tensors.push_back(input.tensor);
  }
  PD_ASSIGN_OR_RETURN(const std::shared_ptr<const Device> device, OpenDevice(options));
  PD_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model, device, signature));
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> results, predictor.Run(tensors));
  std::vector<NamedTensor> outputs;
  outputs.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    outputs.push_back({predictor.outputs()[i].name, results[i]});
  }
  return outputs;
}

// A symbol whose layers have no weights needs no params file.
absl::StatusOr<Program> LoadLocated(const LocatedModel& located) {
  if (located.files.ok()) return LoadProgram(*located.files);
  if (located.lone_graph_path.empty()) return located.files.status();
  absl::StatusOr<Program> program = LoadProgram({.graph_path = located.lone_graph_path});
  if (!program.ok()) return located.files.status();
  return program;
}

}  // namespace

absl::Status CheckDeviceName(const std::string& name) {
  if (name == "auto" || name == "cpu" || GpuOrdinal(name)) return absl::OkStatus();
  return Invalid("expected auto, cpu, cuda or cuda:N, found ", Quoted(name));
}

absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(const Options& options) {
  if (options.device != "cpu") {
    const int ordinals[] = {GpuOrdinal(options.device).value_or(0)};
    const auto gpus = gpu::OpenDevices(ordinals);
    if (gpus.ok()) return gpus->front();
    if (options.device != "auto") return WithContext(gpus.status(), "--device " + options.device);
  }
  return cpu::NewDevice({.threads = options.threads});
}

bool NamesFiles(const Options& options) {
  // No model's name has a slash.
  if (options.path.find('/') != std::string::npos) return true;
  if (options.names_server) return false;
  // Whoever mistypes a file's name should not hear of a server.
  for (const char* ending : {".json", ".params", ".onnx", ".pb"}) {
    if (absl::EndsWithIgnoreCase(options.path, ending)) return true;
  }
  return access(options.path.c_str(), F_OK) == 0;
}

void Warn(std::span<const std::string> warnings) {
  for (const std::string& warning : warnings) {
    std::fputs(PrintableLines(warning, "predictctl: warning: ").c_str(), stderr);
  }
}

absl::StatusOr<LocatedModel> ChooseModel(const Options& options) {
  PD_ASSIGN_OR_RETURN(const std::vector<LocatedModel> models, LocateModels(options.path));
  if (models.empty()) return absl::NotFoundError(Text(Quoted(options.path), " holds no model"));
  if (options.model.empty() && models.size() == 1) return models[0];
  const auto chosen = std::ranges::find(models, Printable(options.model), &LocatedModel::name);
  if (chosen != models.end()) return *chosen;
  const std::string names = CommaList(models, [](const auto& model) { return Quoted(model.name); });
  if (options.model.empty()) {
    return Invalid(Quoted(options.path),
                   " holds several models, so choose one with --model: ", names);
  }
  return absl::NotFoundError(
      Text(Quoted(options.path), " has no model ", Quoted(options.model), "; it has ", names));
}

absl::StatusOr<LocalModel> LoadLocalModel(const Options& options) {
  PD_ASSIGN_OR_RETURN(LocatedModel located, ChooseModel(options));
  if (!options.pictures.empty()) {  // Then the config is read after all, for how to prepare them.
    std::erase(located.warnings, UnreadConfigWarning(located));
  }
  Warn(located.warnings);
  PD_ASSIGN_OR_RETURN(Program loaded, LoadLocated(located));
  Warn(loaded.warnings);
  return LocalModel{located, std::make_shared<const Model>(std::move(loaded))};
}

absl::StatusOr<client::InferResult> RunLocally(const Options& options) {
  PD_ASSIGN_OR_RETURN(const LocalModel local, LoadLocalModel(options));
  const auto& [located, model] = local;
  const Program& program = model->program();
  PD_ASSIGN_OR_RETURN(const auto inputs, MakeInputs(options.inputs, program.inputs));
  PD_ASSIGN_OR_RETURN(std::vector<NamedTensor> outputs, RunOnce(model, inputs, options));

  client::InferResult result{.model_name = located.name, .model_version = Text(located.version)};
  if (options.top == 0) {
    result.outputs = std::move(outputs);
    return result;
  }
  for (const NamedTensor& output : outputs) {
    // The labels say nothing of a tensor inside the model.
    std::span<const std::string> labels;
    if (std::ranges::count(program.outputs, output.name, &TensorSpec::name) > 0) {
      labels = program.labels;
    }
    PD_ASSIGN_OR_RETURN(result.rankings.emplace_back(), Rank(output, options.top, labels));
  }
  return result;
}

}  // namespace predictd::ctl
