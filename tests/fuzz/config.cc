#include "tests/fuzz/scratch.h"
#include "tests/fuzz/stage.h"
#include "tests/fuzz/targets.h"

namespace predictd::fuzz {

absl::Status ServeWithConfig(std::string_view files) {
  const auto [text, side_files] = Cut(files);
  const auto [shapes, labels] = Cut(side_files);
  absl::StatusOr<server::ModelConfig> config =
      server::ParseConfig(std::string(text), server::ConfigSyntax::kText);
  PD_RETURN_IF_ERROR(Checked(config.status()));

  ModelFiles model = ExampleFiles();
  if (!shapes.empty()) model.shapes_path = WriteScratch("signature.json", shapes);
  model.labels_path = WriteScratch("labels.txt", labels);
  const std::string folder = model.labels_path.substr(0, model.labels_path.rfind('/') + 1);
  config->folder = {.repository = folder, .path = folder};
  absl::StatusOr<Program> program = LoadProgram(model, config->load_options());
  Require(program.ok(), "a model loads without side files that cannot be used");
  return Checked(Stage::Get().Prepare(*std::move(program), *config).status());
}

}  // namespace predictd::fuzz
