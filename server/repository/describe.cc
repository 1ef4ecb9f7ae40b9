#include "server/repository/describe.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/base/labels.h"
#include "core/graph/graph.h"
#include "core/runtime/staged.h"

namespace predictd::server {
namespace {

using Labels = std::shared_ptr<const std::vector<std::string>>;

constexpr int64_t kAnySize = TensorSpec::kAnySize;
constexpr size_t kMaxLabelsBytes = size_t{64} << 20;

template <typename Tensors>
auto* Named(Tensors& tensors, const std::string& name) {
  const auto found = std::ranges::find_if(tensors, [&](auto& one) { return one.name == name; });
  return found == tensors.end() ? nullptr : &*found;
}

template <typename Tensors>
std::vector<std::string> NamesOf(const Tensors& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const auto& tensor : tensors) names.push_back(tensor.name);
  return names;
}

absl::Status CheckDType(const TensorConfig& declared, DType dtype) {
  if (declared.dtype.value_or(dtype) == dtype) return absl::OkStatus();
  return Invalid("the config's data_type is ", declared.dtype.value_or(dtype),
                 ", but the model has ", dtype);
}

PublicTensor Narrowed(const TensorSpec& spec, const TensorConfig* declared, bool has_batch_axis) {
  PublicTensor tensor{spec};
  if (declared != nullptr && declared->shape) {
    tensor.shape = *declared->shape;
    tensor.reshape = declared->reshape;
    tensor.is_declared = true;
  } else if (has_batch_axis && !tensor.shape.empty()) {
    tensor.shape[0] = kAnySize;
  }
  return tensor;
}

absl::StatusOr<Labels> ReadLabels(const ModelFolder& folder, const std::string& file) {
  PD_ASSIGN_OR_RETURN(const std::string bytes, folder.Read(file, kMaxLabelsBytes));
  absl::StatusOr<std::vector<std::string>> labels = ParseLabels(bytes);
  PD_RETURN_IF_ERROR(WithContext(labels.status(), Quoted(file)));
  return std::make_shared<const std::vector<std::string>>(*std::move(labels));
}

// The steps of `Describe`, in order.
class Describer {
 public:
  Describer(Program& program, const ModelConfig& config) : program_(program), config_(config) {}

  absl::Status AddInputs();
  absl::Status AddPictures();
  void DropUnneededInputs();
  absl::Status ChooseInputShapes();
  absl::Status AddOutputs();
  absl::Status AddLabels();
  Description Finish() &&;

 private:
  bool IsListed(const PublicTensor& input) const { return Named(config_.inputs, input.name); }
  std::optional<Shape> KnownShape(const PublicTensor& input) const;
  std::vector<Signature> Trials(std::span<const PublicTensor> inputs) const;
  absl::StatusOr<std::optional<TensorType>> Probe(const std::string& output) const;
  absl::StatusOr<PublicTensor> DescribeOutput(const TensorConfig& declared);

  Program& program_;
  const ModelConfig& config_;
  ModelInterface interface_;
  std::optional<std::vector<NamedType>> known_inputs_;
  // Whether the config allows no other sizes than those of `known_inputs_`, but for the batch.
  bool are_inputs_stated_ = false;
  std::vector<std::string> warnings_;
};

absl::Status Describer::AddInputs() {
  interface_.max_batch_size = config_.max_batch_size.value_or(0);
  interface_.names_may_end_in_zero = program_.platform.starts_with("tensorflow");
  for (const TensorConfig& declared : config_.inputs) {
    const std::string where = Text("input ", Quoted(declared.name));
    if (const TensorSpec* spec = Named(program_.inputs, declared.name)) {
      PD_RETURN_IF_ERROR(WithContext(CheckDType(declared, spec->dtype), where));
      interface_.inputs.push_back(Narrowed(*spec, &declared, config_.has_batch_axis()));
    } else if (declared.name.ends_with("label")) {
      warnings_.push_back(Text(where, " of the config is left out: only training needs it"));
    } else {
      return Invalid("the config lists the ", where, ", but the model's are ",
                     CommaList(NamesOf(program_.inputs), Quoted));
    }
  }
  for (const TensorSpec& spec : program_.inputs) {
    if (Named(config_.inputs, spec.name) != nullptr) continue;
    interface_.inputs.push_back(Narrowed(spec, nullptr, config_.has_batch_axis()));
  }
  return absl::OkStatus();
}

absl::Status Describer::AddPictures() {
  if (!config_.image) return absl::OkStatus();
  image::Preprocessing& image = interface_.image.emplace(*config_.image);
  if (image.input.empty() && interface_.inputs.size() == 1) image.input = interface_.inputs[0].name;
  PublicTensor* input = Named(interface_.inputs, image.input);
  if (input == nullptr) {
    return Invalid("parameter 'image_input': expected one of ",
                   CommaList(NamesOf(interface_.inputs), Quoted), ", found ", Quoted(image.input));
  }
  // The files' shape is only a guide: the warm-up shows whether the model takes the pictures.
  const Shape shape = input->is_declared ? input->shape : Shape{kAnySize};
  return WithContext(image::CheckFitsInput(image, input->dtype, shape),
                     Text("input ", Quoted(input->name)));
}

// With the batch size that the model was saved with, or else one row.
std::optional<Shape> Describer::KnownShape(const PublicTensor& input) const {
  if (interface_.image && interface_.image->input == input.name && !input.reshape) {
    const bool has_fixed_rows = input.is_declared && input.shape[0] != kAnySize;
    return interface_.image->BatchShape(has_fixed_rows ? input.shape[0] : 1);
  }
  const NamedType* saved = Named(program_.declared_inputs, input.name);
  if (saved != nullptr && (!input.is_declared || Fits(saved->type.shape, input.inner_shape()))) {
    const Shape& shape = saved->type.shape;
    return config_.has_batch_axis() && !shape.empty() ? shape.With(0, 1) : shape;
  }
  if (!input.is_declared) return std::nullopt;
  Shape shape = input.inner_shape();
  if (!shape.empty() && shape[0] == kAnySize) shape[0] = 1;
  if (std::ranges::count(shape, kAnySize) > 0) return std::nullopt;
  return shape;
}

// Shapes that the model may take, the likeliest first. Sizes that nothing states are guessed.
std::vector<Signature> Describer::Trials(std::span<const PublicTensor> inputs) const {
  const bool has_fixed_rows = std::ranges::any_of(inputs, [](const PublicTensor& input) {
    return input.is_declared && !input.inner_shape().empty() && input.inner_shape()[0] != kAnySize;
  });
  std::vector<Signature> trials;
  for (const int64_t guess : {224, 32, 1}) {
    Signature trial;
    for (const PublicTensor& input : inputs) {
      Shape shape = KnownShape(input).value_or(input.inner_shape());
      if (!shape.empty() && shape[0] == kAnySize) shape[0] = 1;
      std::ranges::replace(shape, kAnySize, guess);
      trial.inputs.push_back({input.name, {input.dtype, std::move(shape)}});
    }
    if (std::ranges::count(trials, trial) > 0) break;
    // Memory for the batch size of a model's training would be set aside in vain.
    if (!has_fixed_rows && CommonRows(trial).value_or(1) != 1) trials.push_back(WithRows(trial, 1));
    trials.push_back(std::move(trial));
  }
  return trials;
}

// A config that lists only some outputs need not list the inputs of the others.
void Describer::DropUnneededInputs() {
  std::vector<PublicTensor> listed = interface_.inputs;
  std::erase_if(listed, [this](const PublicTensor& input) { return !IsListed(input); });
  if (config_.outputs.empty() || listed.empty() || listed.size() == interface_.inputs.size())
    return;
  for (Signature& trial : Trials(listed)) {
    trial.outputs = NamesOf(config_.outputs);
    if (!OutputTypes(program_, trial).ok()) continue;
    interface_.inputs = std::move(listed);
    return;
  }
}

absl::Status Describer::ChooseInputShapes() {
  const auto is_known = [this](const PublicTensor& input) { return KnownShape(input).has_value(); };
  if (interface_.inputs.empty() || !std::ranges::all_of(interface_.inputs, is_known)) {
    return absl::OkStatus();
  }
  const bool is_stated = std::ranges::none_of(interface_.inputs, [&](const PublicTensor& input) {
    return input.is_declared &&
           std::ranges::count(input.shape, kAnySize) > (config_.has_batch_axis() ? 1 : 0);
  });
  absl::Status fit;
  for (Signature& trial : Trials(interface_.inputs)) {
    trial.outputs = config_.outputs.empty() ? NamesOf(program_.outputs) : NamesOf(config_.outputs);
    fit = WithContext(OutputTypes(program_, trial).status(), DescribeInputs(trial));
    if (!fit.ok()) continue;
    known_inputs_ = std::move(trial.inputs);
    are_inputs_stated_ =
        is_stated && std::ranges::all_of(interface_.inputs, &PublicTensor::is_declared);
    return absl::OkStatus();
  }
  if (is_stated) return WithContext(fit, "warming up with the declared shapes");
  if (config_.warm_ups.empty()) warnings_.push_back(Text("not warmed up: ", fit.message()));
  return absl::OkStatus();
}

// Nothing if no inputs can be found that the model takes, or if only a run can tell.
absl::StatusOr<std::optional<TensorType>> Describer::Probe(const std::string& output) const {
  absl::Status refusal;
  for (Signature& trial :
       known_inputs_ ? std::vector{Signature{*known_inputs_}} : Trials(interface_.inputs)) {
    trial.outputs = {output};
    const absl::StatusOr<std::vector<TensorType>> types = OutputTypes(program_, trial);
    if (types.ok()) return types->empty() ? std::nullopt : std::optional(types->front());
    // If the model's own outputs can be had, the inputs are not at fault.
    trial.outputs = NamesOf(program_.outputs);
    if (OutputTypes(program_, trial).ok()) refusal = types.status();
  }
  PD_RETURN_IF_ERROR(refusal);
  return std::nullopt;
}

absl::StatusOr<PublicTensor> Describer::DescribeOutput(const TensorConfig& declared) {
  const TensorSpec* own = Named(program_.outputs, declared.name);
  std::optional<TensorType> probed;
  if (own == nullptr || are_inputs_stated_) {
    PD_ASSIGN_OR_RETURN(probed, Probe(declared.name));
  }
  TensorSpec spec{.name = declared.name, .shape = {kAnySize}};
  if (own != nullptr) {
    spec = *own;
  } else if (probed) {
    spec = {declared.name, probed->dtype, Shape(probed->shape.size(), kAnySize)};
  } else {
    spec.dtype = declared.dtype.value_or(spec.dtype);
    warnings_.push_back(Text("the config's output ", Quoted(declared.name),
                             " cannot be checked before a request: give the inputs' dims"));
  }
  PD_RETURN_IF_ERROR(CheckDType(declared, spec.dtype));

  PublicTensor output = Narrowed(spec, &declared, config_.has_batch_axis());
  const Shape& real = are_inputs_stated_ && probed ? probed->shape : spec.shape;
  const auto agree = [](int64_t a, int64_t b) { return a == b || a == kAnySize || b == kAnySize; };
  if (output.is_declared && real != Shape{kAnySize} &&
      !std::ranges::equal(real, output.inner_shape(), agree)) {
    return Invalid("the config's shape is ", output.inner_shape(), ", but the model gives ", real,
                   config_.has_batch_axis() ? " (both with the batch axis)" : "");
  }
  return output;
}

absl::Status Describer::AddOutputs() {
  for (const TensorConfig& declared : config_.outputs) {
    absl::StatusOr<PublicTensor> output = DescribeOutput(declared);
    PD_RETURN_IF_ERROR(WithContext(output.status(), Text("output ", Quoted(declared.name))));
    interface_.outputs.push_back(*std::move(output));
  }
  if (!config_.outputs.empty()) return absl::OkStatus();
  for (const TensorSpec& spec : program_.outputs) {
    interface_.outputs.push_back(Narrowed(spec, nullptr, config_.has_batch_axis()));
  }
  return absl::OkStatus();
}

absl::Status Describer::AddLabels() {
  const auto own = std::make_shared<const std::vector<std::string>>(std::move(program_.labels));
  for (PublicTensor& output : interface_.outputs) {
    const TensorConfig* declared = Named(config_.outputs, output.name);
    if (declared != nullptr && !declared->labels_file.empty()) {
      absl::StatusOr<Labels> labels = ReadLabels(config_.folder, declared->labels_file);
      PD_RETURN_IF_ERROR(WithContext(labels.status(), "label_filename"));
      output.labels = *std::move(labels);
      if (*output.labels == *own) continue;  // The model's own have had their warnings.
      const LabelledOutput labelled[] = {{output.name, output.shape}};
      std::ranges::move(DoubtsAboutLabels(declared->labels_file, *output.labels, labelled),
                        std::back_inserter(warnings_));
    } else if (!own->empty() && Named(program_.outputs, output.name) != nullptr) {
      output.labels = own;
    }
  }
  return absl::OkStatus();
}

Description Describer::Finish() && {
  const auto is_dropped = [this](const auto& input) { return !interface_.FindInput(input.name); };
  std::erase_if(program_.inputs, is_dropped);
  std::erase_if(program_.declared_inputs, is_dropped);
  program_.outputs.clear();
  for (const PublicTensor& output : interface_.outputs) {
    program_.outputs.push_back({output.name, output.dtype, output.inner_shape()});
  }
  return {std::move(interface_), std::move(known_inputs_), std::move(warnings_)};
}

}  // namespace

absl::StatusOr<Description> Describe(Program& program, const ModelConfig& config) {
  Describer describer(program, config);
  PD_RETURN_IF_ERROR(describer.AddInputs());
  describer.DropUnneededInputs();
  PD_RETURN_IF_ERROR(describer.AddPictures());
  PD_RETURN_IF_ERROR(describer.ChooseInputShapes());
  PD_RETURN_IF_ERROR(describer.AddOutputs());
  PD_RETURN_IF_ERROR(describer.AddLabels());
  return std::move(describer).Finish();
}

absl::StatusOr<std::vector<TensorType>> OutputTypes(const Program& program,
                                                    const Signature& signature) {
  for (const NamedType& input : signature.inputs) PD_RETURN_IF_ERROR(Validate(input.type.shape));
  const absl::StatusOr<Graph> graph = program.segment->Lower(signature);
  std::vector<TensorType> types;
  if (AsStaged(*program.segment, graph.status()) != nullptr) return types;
  PD_RETURN_IF_ERROR(graph.status());
  types.reserve(graph->outputs.size());
  for (const auto output : graph->outputs) types.push_back((*graph)[output].type);
  return types;
}

}  // namespace predictd::server
