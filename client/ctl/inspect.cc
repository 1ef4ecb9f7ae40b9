#include "client/ctl/inspect.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "client/ctl/local.h"
#include "client/introspection.h"
#include "core/base/file.h"
#include "core/frontends/load.h"

namespace predictd::ctl {
namespace {

using describe::Description;
using describe::PlotFormat;

std::string FormatName(const InspectOptions& options) {
  if (!options.format.empty()) return options.format;
  const std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(options.file).extension().string());
  return extension.empty() || extension == ".gv" ? "dot" : extension.substr(1);
}

std::optional<PlotFormat> FormatOf(const InspectOptions& options) {
  const std::string name = FormatName(options);
  if (name == "dot") return PlotFormat::kDot;
  if (name == "svg") return PlotFormat::kSvg;
  if (name == "png") return PlotFormat::kPng;
  return std::nullopt;
}

absl::StatusOr<std::vector<NamedShape>> ShapesOfFlags(const InputOptions& options) {
  std::vector<NamedShape> shapes;
  for (const std::string& argument : options.shapes) {
    const size_t equals = argument.rfind('=');
    PD_ASSIGN_OR_RETURN(Shape shape, ParseShapeArgument(argument));
    shapes.push_back(
        {argument.substr(0, equals == std::string::npos ? 0 : equals), std::move(shape)});
  }
  return shapes;
}

// Those of --shape, and of the tensors that --input names.
absl::StatusOr<std::vector<NamedShape>> GivenShapes(const InputOptions& options) {
  PD_ASSIGN_OR_RETURN(std::vector<NamedShape> shapes, ShapesOfFlags(options));
  for (const std::string& argument : options.files) {
    const size_t equals = argument.find('=');
    const bool is_named = equals != std::string::npos && access(argument.c_str(), F_OK) != 0;
    PD_ASSIGN_OR_RETURN(const Tensor tensor,
                        ReadTensor(argument.substr(is_named ? equals + 1 : 0)));
    shapes.push_back({argument.substr(0, is_named ? equals : 0), tensor.shape()});
  }
  return shapes;
}

// Files that do not load are still shown, unless they are to be run.
absl::StatusOr<describe::Subject> ReadSubject(const Options& options) {
  PD_ASSIGN_OR_RETURN(const LocatedModel located, ChooseModel(options));
  Warn(located.warnings);
  if (located.lone_graph_path.empty() || options.inspect.profile) {
    PD_RETURN_IF_ERROR(located.files.status());
  }
  const ModelFiles files =
      located.files.value_or(ModelFiles{.graph_path = located.lone_graph_path});
  PD_ASSIGN_OR_RETURN(Outline outline, LoadOutline(files));
  absl::StatusOr<Program> program =
      located.files.ok() ? LoadProgram(files) : located.files.status();
  describe::Subject subject;
  if (program.ok()) {
    outline.warnings.clear();
    Warn(program->warnings);
    subject.model = std::make_shared<const Model>(*std::move(program));
  } else if (options.inspect.profile) {
    return program.status();
  } else if (located.files.ok()) {
    if (outline.sketch == nullptr) outline.sketch = LoadSketch(files, outline);
    const auto is_refused = [](const OutlineNode& node) { return !node.refusal.empty(); };
    if (outline.warnings.empty() && std::ranges::none_of(outline.nodes, is_refused)) {
      outline.warnings.push_back(Text("the model does not load: ", program.status().message()));
    }
  }
  subject.outline = std::make_shared<const Outline>(std::move(outline));
  return subject;
}

absl::StatusOr<Description> ProfileFiles(const Options& options) {
  PD_ASSIGN_OR_RETURN(const describe::Subject subject, ReadSubject(options));
  describe::ProfileOptions profile;
  PD_ASSIGN_OR_RETURN(profile.shapes, ShapesOfFlags(options.inputs));
  PD_ASSIGN_OR_RETURN(profile.inputs,
                      MakeInputs({.files = options.inputs.files}, subject.model->program().inputs));
  PD_ASSIGN_OR_RETURN(const std::shared_ptr<const Device> device, OpenDevice(options));
  return describe::ProfileModel(subject, device, profile);
}

client::ModelName ServedName(const Options& options) {
  return {Printable(options.path), options.model_version};  // As the server names a folder.
}

absl::StatusOr<Description> MakeDescription(const Options& options) {
  if (NamesFiles(options) && options.inspect.profile) return ProfileFiles(options);
  PD_ASSIGN_OR_RETURN(const std::vector<NamedShape> shapes, GivenShapes(options.inputs));
  if (NamesFiles(options)) {
    PD_ASSIGN_OR_RETURN(const describe::Subject subject, ReadSubject(options));
    return describe::DescribeModel(subject, shapes);
  }
  PD_ASSIGN_OR_RETURN(const client::Client client, NewClient(options.connection));
  const client::Introspection server(client);
  return options.inspect.profile ? server.Profile(ServedName(options), shapes)
                                 : server.Describe(ServedName(options), shapes);
}

// Graphviz always runs here, so that a server needs none.
absl::StatusOr<std::string> MakeDot(const Options& options) {
  describe::PlotOptions plot{.show_weights = options.inspect.show_weights};
  PD_ASSIGN_OR_RETURN(plot.shapes, GivenShapes(options.inputs));
  if (NamesFiles(options)) {
    PD_ASSIGN_OR_RETURN(const describe::Subject subject, ReadSubject(options));
    return describe::PlotModel(subject, plot);
  }
  PD_ASSIGN_OR_RETURN(const client::Client client, NewClient(options.connection));
  return client::Introspection(client).Plot(ServedName(options), plot);
}

}  // namespace

absl::Status CheckPlotOptions(const Options& options) {
  const InspectOptions& plot = options.inspect;
  const std::optional<PlotFormat> format = FormatOf(plot);
  if (!format) {
    return Invalid("--format: expected dot, svg or png, ",
                   plot.format.empty() ? "since the name of the file says " : "found ",
                   Quoted(FormatName(plot)));
  }
  if (!plot.file.empty()) return absl::OkStatus();
  if (options.json) return Invalid("--json needs -o FILE, since the plot is not JSON");
  if (format == PlotFormat::kPng && isatty(STDOUT_FILENO) == 1) {
    return Invalid("a terminal cannot show a PNG file; write it with -o FILE");
  }
  return absl::OkStatus();
}

absl::Status DescribeCommand(const Options& options) {
  PD_ASSIGN_OR_RETURN(const Description description, MakeDescription(options));
  return Print(options, description);
}

absl::Status PlotCommand(const Options& options) {
  PD_ASSIGN_OR_RETURN(const std::string dot, MakeDot(options));
  const absl::StatusOr<std::string> plot =
      describe::Render(dot, {.format = FormatOf(options.inspect).value_or(PlotFormat::kDot),
                             .max_seconds = options.connection.timeout_seconds});
  if (absl::IsDeadlineExceeded(plot.status())) return WithContext(plot.status(), "--timeout");
  PD_RETURN_IF_ERROR(plot.status());
  if (options.inspect.file.empty()) return PrintText(*plot);
  PD_RETURN_IF_ERROR(WriteFile(options.inspect.file, *plot));
  if (!options.json) return absl::OkStatus();
  return PrintText(AsJson(PlotReport{FormatName(options.inspect), options.inspect.file}));
}

}  // namespace predictd::ctl
