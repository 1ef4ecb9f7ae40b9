#include "client/ctl/grad_subject.h"

#include <algorithm>

#include "client/ctl/local.h"
#include "core/base/file.h"
#include "core/image/preprocess.h"
#include "protos/config_text.h"
#include "protos/model_config.pb.h"

namespace predictd::ctl {
namespace {

using Parameters = std::map<std::string, std::string>;

absl::StatusOr<Parameters> ReadParameters(const std::string& config_path) {
  Parameters parameters;
  if (config_path.empty()) return parameters;
  PD_ASSIGN_OR_RETURN(const std::string text, ReadFile(config_path));
  inference::ModelConfig config;
  PD_RETURN_IF_ERROR(WithContext(ParseConfigText(text, config), Printable(config_path)));
  for (const auto& [key, value] : config.parameters()) parameters[key] = value.string_value();
  return parameters;
}

absl::StatusOr<GradSubject> OpenLocal(const Options& options) {
  PD_ASSIGN_OR_RETURN(const LocalModel local, LoadLocalModel(options));
  PD_ASSIGN_OR_RETURN(const std::shared_ptr<const Device> device, OpenDevice(options));
  const auto differentiate = [=](GradientQuery& query) -> absl::StatusOr<client::Gradients> {
    PD_ASSIGN_OR_RETURN(auto outputs, ComputeGradients(local.model, device, query));
    return client::Gradients{Text(local.located.version), std::move(outputs)};
  };
  return GradSubject{.name = local.located.name,
                     .inputs = local.model->program().inputs,
                     .outputs = local.model->program().outputs,
                     .parameters = std::bind_front(ReadParameters, local.located.config_path),
                     .differentiate = differentiate};
}

absl::StatusOr<GradSubject> OpenServed(const Options& options) {
  PD_ASSIGN_OR_RETURN(const client::Client client, NewClient(options.connection));
  client::ModelName model{Printable(options.path), options.model_version};
  PD_ASSIGN_OR_RETURN(client::ModelMetadata metadata, client.Metadata(model.name, model.version));
  GradSubject subject{.name = model.name,
                      .inputs = std::move(metadata.inputs),
                      .outputs = std::move(metadata.outputs),
                      .parameters = [=] { return client.Parameters(model.name, model.version); }};
  subject.differentiate = [=](GradientQuery& query) mutable {
    auto gradients = client::Introspection(client).ComputeGradients(model, query);
    // Later calls must not meet another version.
    if (gradients.ok()) model.version = gradients->model_version;
    return gradients;
  };
  return subject;
}

absl::StatusOr<NamedTensor> PreparePictures(const GradSubject& subject,
                                            std::span<const std::string> paths) {
  PD_ASSIGN_OR_RETURN(const std::vector<std::string> files, ReadPictures(paths));
  PD_ASSIGN_OR_RETURN(const Parameters parameters, subject.parameters());
  PD_ASSIGN_OR_RETURN(const auto preprocessing, image::ParsePreprocessing(parameters));
  if (!preprocessing) {
    return Invalid("model ", Quoted(subject.name),
                   " takes no pictures, since its config.pbtxt has no image_size");
  }
  const auto input =
      preprocessing->input.empty() && subject.inputs.size() == 1
          ? subject.inputs.begin()
          : std::ranges::find(subject.inputs, preprocessing->input, &TensorSpec::name);
  if (input == subject.inputs.end()) {
    return Invalid("expected image_input to name an input of model ", Quoted(subject.name),
                   ", found ", Quoted(preprocessing->input));
  }
  const std::vector<std::string_view> views(files.begin(), files.end());
  PD_ASSIGN_OR_RETURN(Tensor batch, image::Preprocess(*preprocessing, views, input->dtype));
  return NamedTensor{input->name, std::move(batch)};
}

}  // namespace

absl::StatusOr<GradSubject> OpenGradSubject(const Options& options) {
  return NamesFiles(options) ? OpenLocal(options) : OpenServed(options);
}

absl::StatusOr<std::vector<NamedTensor>> MakeGradInputs(const GradSubject& subject,
                                                        const Options& options) {
  if (options.pictures.empty()) return MakeInputs(options.inputs, subject.inputs);
  PD_ASSIGN_OR_RETURN(NamedTensor pictures, PreparePictures(subject, options.pictures));
  std::vector<TensorSpec> others = subject.inputs;
  std::erase_if(others, [&](const TensorSpec& spec) { return spec.name == pictures.name; });
  PD_ASSIGN_OR_RETURN(std::vector<NamedTensor> inputs, MakeInputs(options.inputs, others));
  inputs.insert(inputs.begin(), std::move(pictures));
  return inputs;
}

}  // namespace predictd::ctl
