// `predictctl grad`.
#include <algorithm>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "client/ctl/commands.h"
#include "client/ctl/grad_subject.h"
#include "client/ctl/output_files.h"
#include "client/ctl/reports.h"
#include "core/base/file.h"
#include "core/describe/structure.h"
#include "core/image/heat_map.h"
#include "core/runtime/saliency.h"
#include "core/tensor/convert.h"

namespace predictd::ctl {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTopClass = "top";
constexpr int64_t kMaxHeatMaps = 64;

absl::StatusOr<GradientTarget> ParseTarget(const std::string& argument) {
  const size_t equals = argument.rfind('=');
  GradientTarget target{.name = argument.substr(0, equals)};
  if (target.name.empty()) return Invalid("expected a name, found ", Quoted(argument));
  if (equals != std::string::npos) {
    PD_ASSIGN_OR_RETURN(target.mode, ParseGradientMode(argument.substr(equals + 1)));
  }
  return target;
}

// As `specs` spell it, since TensorFlow's names may end in ":0" or not.
std::string OwnSpelling(const std::string& name, std::span<const TensorSpec> specs) {
  if (std::ranges::count(specs, name, &TensorSpec::name) > 0) return name;
  const auto same = std::ranges::find_if(
      specs, [&](const TensorSpec& spec) { return describe::IsSameTensor(spec.name, name); });
  return same == specs.end() ? name : same->name;
}

// Those of --wrt, or else every float input.
absl::StatusOr<std::vector<GradientTarget>> ChooseTargets(const GradSubject& subject,
                                                          const GradOptions& options,
                                                          std::span<const NamedTensor> inputs) {
  std::vector<GradientTarget> targets;
  for (const std::string& argument : options.targets) {
    PD_ASSIGN_OR_RETURN(targets.emplace_back(), ParseTarget(argument));
    targets.back().name = OwnSpelling(targets.back().name, subject.inputs);
  }
  if (!targets.empty()) return targets;
  for (const auto& [name, tensor] : inputs) {
    if (IsFloat(tensor.dtype())) targets.push_back({.name = name});
  }
  if (targets.empty()) return Invalid("no input holds floats, so name a weight with --wrt");
  return targets;
}

// One for each target that is computed. A tensor is empty until its buffer is there.
std::vector<NamedTensor> Buffers(std::span<const GradientTarget> targets) {
  std::vector<NamedTensor> buffers;
  for (const GradientTarget& target : targets) {
    if (target.mode == GradientMode::kNull) continue;
    buffers.push_back({target.name, target.buffer.value_or(Tensor())});
  }
  return buffers;
}

// An input and its gradient have one name, so a slip would replace the one with the other.
absl::Status CheckIsNoInput(const fs::path& path, std::span<const std::string> arguments) {
  for (const std::string& argument : arguments) {
    for (const std::string& input : {argument, argument.substr(argument.find('=') + 1)}) {
      std::error_code error;
      if (!fs::equivalent(path, input, error)) continue;
      return Invalid("the gradient would replace the input ", Quoted(input),
                     "; choose another --output-dir");
    }
  }
  return absl::OkStatus();
}

// `add` starts from what an earlier run has saved.
absl::Status ReadBuffers(const Options& options, GradientQuery& query) {
  const std::vector<std::string> files = OutputFileNames(Buffers(query.targets));
  auto file = files.begin();
  for (GradientTarget& target : query.targets) {
    if (target.mode == GradientMode::kNull) continue;
    const fs::path path = fs::path(options.output_dir) / *file++;
    PD_RETURN_IF_ERROR(CheckIsNoInput(path, options.inputs.files));
    PD_RETURN_IF_ERROR(CheckIsNoInput(path, options.grad.output_gradients));
    std::error_code error;
    if (target.mode != GradientMode::kAdd || !fs::exists(path, error)) continue;
    PD_ASSIGN_OR_RETURN(target.buffer, ReadTensor(path));
    const auto input = std::ranges::find(query.inputs, target.name, &NamedTensor::name);
    if (input == query.inputs.end()) continue;
    absl::StatusOr<Tensor> converted = ConvertInput(*target.buffer, input->tensor.dtype());
    PD_RETURN_IF_ERROR(WithContext(converted.status(), Quoted(path.string())));
    target.buffer = *std::move(converted);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NamedTensor>> ReadOutputGradients(const GradSubject& subject,
                                                             const Options& options) {
  std::vector<TensorSpec> specs = subject.outputs;
  if (!options.outputs.empty()) specs.clear();
  for (const std::string& name : options.outputs) {
    const auto own =
        std::ranges::find(subject.outputs, OwnSpelling(name, subject.outputs), &TensorSpec::name);
    specs.push_back({name, own != subject.outputs.end() ? own->dtype : DType::kFloat32});
  }
  return ReadTensorsFor("--output-grad", "output", options.grad.output_gradients, specs);
}

// 1 for the class with the highest score in each row of `scores`, and 0 for the others.
absl::StatusOr<Tensor> MarkTopClasses(const Tensor& scores) {
  const Shape& shape = scores.shape();
  if (shape.empty()) return Invalid("--class top: the output is a scalar, and has no classes");
  const int64_t classes = shape[ClassAxis(shape)];  // Any later axis has size 1.
  PD_ASSIGN_OR_RETURN(const Tensor widened, Convert(scores, DType::kFloat64));
  PD_ASSIGN_OR_RETURN(Tensor marks, Tensor::Allocate(widened.type()));
  std::ranges::fill(marks.mutable_values<double>(), 0);
  for (int64_t first = 0; first < shape.elements(); first += classes) {
    const std::span<const double> row = widened.values<double>().subspan(first, classes);
    marks.mutable_values<double>()[first + (std::ranges::max_element(row) - row.begin())] = 1;
  }
  return Convert(marks, scores.dtype());
}

absl::Status ChooseClass(const GradSubject& subject, const std::string& wanted,
                         GradientQuery& query) {
  if (wanted != kTopClass) {
    if (int64_t index = 0; absl::SimpleAtoi(wanted, &index)) query.class_index = index;
    return absl::OkStatus();
  }
  GradientQuery forward = query;
  for (GradientTarget& target : forward.targets) target = {target.name, GradientMode::kNull};
  PD_ASSIGN_OR_RETURN(const client::Gradients result, subject.differentiate(forward));
  if (result.outputs.size() != 1) {
    return Invalid("--class needs one output, so choose with --output among ",
                   CommaList(result.outputs, [](const auto& each) { return Quoted(each.name); }));
  }
  PD_ASSIGN_OR_RETURN(Tensor marks, MarkTopClasses(result.outputs[0].tensor));
  query.output_gradients = {{result.outputs[0].name, std::move(marks)}};
  return absl::OkStatus();
}

// The other inputs stay as they are.
absl::StatusOr<Tensor> Integrate(const GradSubject& subject, GradientQuery query,
                                 const NamedTensor& input, int steps) {
  const auto gradient_at = [&](const Tensor& point) -> absl::StatusOr<Tensor> {
    std::ranges::find(query.inputs, input.name, &NamedTensor::name)->tensor = point;
    query.targets = {{.name = input.name}};
    PD_RETURN_IF_ERROR(subject.differentiate(query).status());
    return query.targets[0].buffer.value_or(Tensor());
  };
  return IntegrateGradients(input.tensor, gradient_at, {.steps = steps});
}

// Nothing unless `shape` is that of a batch of grey, RGB or RGBA pictures.
std::optional<int> ChannelAxis(const Shape& shape) {
  if (shape.rank() != 4 || shape.elements() == 0) return std::nullopt;
  for (const int64_t channels : {3, 1, 4}) {
    for (const int axis : {1, 3}) {
      if (shape[axis] == channels) return axis;
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::string> DrawSaliency(const Tensor& input, const Tensor& gradient, int axis) {
  PD_ASSIGN_OR_RETURN(const Tensor pictures, Convert(input, DType::kFloat32));
  const Shape one(input.shape().begin() + 1, input.shape().end());
  std::vector<image::HeatMap> maps;
  for (int64_t row = 0; row < std::min(input.shape()[0], kMaxHeatMaps); ++row) {
    PD_ASSIGN_OR_RETURN(Tensor heat, SaliencyMap(gradient.Rows(row, 1).Reshaped(one), axis - 1));
    maps.push_back({std::move(heat), pictures.Rows(row, 1).Reshaped(one), axis == 3});
  }
  return image::DrawHeatMaps(maps);
}

// Adds the integrated gradients to `report`, if they are wanted. Gives each gradient's heat map, or
// nothing for one that is no picture's.
absl::StatusOr<std::vector<std::string>> Attribute(const GradSubject& subject,
                                                   const GradientQuery& query,
                                                   const Options& options, GradientReport& report) {
  std::vector<std::string> heat_maps(report.gradients.size());
  for (size_t i = 0; i < heat_maps.size(); ++i) {
    const auto input =
        std::ranges::find(query.inputs, report.gradients[i].name, &NamedTensor::name);
    if (input == query.inputs.end() || !IsFloat(input->tensor.dtype())) continue;
    Tensor weights = report.gradients[i].tensor;
    if (options.grad.integrated) {
      PD_ASSIGN_OR_RETURN(weights, Integrate(subject, query, *input, options.grad.steps));
      report.gradients.push_back({input->name + ".integrated", weights});
    }
    const std::optional<int> axis = ChannelAxis(input->tensor.shape());
    if (!axis || options.output_dir.empty()) continue;
    PD_ASSIGN_OR_RETURN(heat_maps[i], DrawSaliency(input->tensor, weights, *axis));
  }
  if (options.grad.integrated && report.gradients.size() == heat_maps.size()) {
    return Invalid("--integrated needs the gradient of an input that holds floats");
  }
  return heat_maps;
}

absl::Status Save(const std::string& folder, std::span<const std::string> heat_maps,
                  GradientReport& report) {
  // The heat maps come first, so that a run that fails has added nothing.
  const std::vector<std::string> files = OutputFileNames(report.gradients);
  PD_RETURN_IF_ERROR(SaveOutputs(folder, {}).status());
  for (size_t i = 0; i < heat_maps.size(); ++i) {
    if (heat_maps[i].empty()) continue;
    report.heat_maps.push_back((fs::path(folder) / files[i]).replace_extension(".saliency.png"));
    PD_RETURN_IF_ERROR(WriteFile(report.heat_maps.back(), heat_maps[i]));
  }
  PD_ASSIGN_OR_RETURN(report.saved_paths, SaveOutputs(folder, report.gradients));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckGradOptions(const Options& options) {
  for (const std::string& argument : options.grad.targets) {
    const absl::StatusOr<GradientTarget> target = ParseTarget(argument);
    PD_RETURN_IF_ERROR(WithContext(target.status(), "--wrt"));
    if (target->mode == GradientMode::kAdd && options.output_dir.empty()) {
      return Invalid("--wrt ", Printable(argument), " needs --output-dir, whose file it adds to");
    }
  }
  const std::optional<std::string>& wanted = options.grad.class_index;
  if (int64_t index = 0;
      wanted && *wanted != kTopClass && (!absl::SimpleAtoi(*wanted, &index) || index < 0)) {
    return Invalid("--class: expected an index or top, found ", Quoted(*wanted));
  }
  return absl::OkStatus();
}

absl::Status Grad(const Options& options) {
  PD_ASSIGN_OR_RETURN(const GradSubject subject, OpenGradSubject(options));
  GradientQuery query{.outputs = options.outputs};
  PD_ASSIGN_OR_RETURN(query.inputs, MakeGradInputs(subject, options));
  PD_ASSIGN_OR_RETURN(query.targets, ChooseTargets(subject, options.grad, query.inputs));
  PD_ASSIGN_OR_RETURN(query.output_gradients, ReadOutputGradients(subject, options));
  if (!options.output_dir.empty()) PD_RETURN_IF_ERROR(ReadBuffers(options, query));
  if (const auto& wanted = options.grad.class_index) {
    PD_RETURN_IF_ERROR(ChooseClass(subject, *wanted, query));
  }

  PD_ASSIGN_OR_RETURN(const client::Gradients result, subject.differentiate(query));
  GradientReport report{.model_name = subject.name,
                        .model_version = result.model_version,
                        .gradients = Buffers(query.targets)};
  PD_ASSIGN_OR_RETURN(const auto heat_maps, Attribute(subject, query, options, report));
  if (!options.output_dir.empty()) PD_RETURN_IF_ERROR(Save(options.output_dir, heat_maps, report));
  return Print(options, report);
}

}  // namespace predictd::ctl
