#include "core/frontends/load_mxnet.h"

#include "core/base/file.h"
#include "core/frontends/mxnet/checkpoint.h"
#include "core/frontends/mxnet/outline.h"
#include "core/frontends/mxnet/survey.h"
#include "core/frontends/side_files.h"
#include "core/frontends/unpack_mxnet.h"

namespace predictd::mxnet {
namespace {

absl::StatusOr<Program> LoadFiles(const ModelFiles& files, const FileReader& read) {
  PD_ASSIGN_OR_RETURN(Program program, LoadCheckpoint(files.graph_path, files.weights_path, read));
  AddSideFiles(files, read, program);
  return program;
}

absl::StatusOr<Program> LoadArchive(std::string archive) {
  PD_ASSIGN_OR_RETURN(UnpackedModel model, Unpack(std::exchange(archive, {})));
  // Each is read once, and freed as soon as it is parsed.
  const auto take = [&](const std::string& path) { return std::move(model.contents[path]); };
  PD_ASSIGN_OR_RETURN(Program program, LoadFiles(model.files, take));
  program.warnings.insert(program.warnings.end(), model.warnings.begin(), model.warnings.end());
  program.warnings.emplace_back(
      "Python handlers are not run, so the model takes and gives the network's own tensors, with "
      "none of a handler's preprocessing or postprocessing");
  return program;
}

absl::StatusOr<Outline> OutlineArchive(const std::string& path) {
  PD_ASSIGN_OR_RETURN(const std::string archive, ReadFile(path));
  absl::StatusOr<UnpackedModel> model = Unpack(archive);
  PD_RETURN_IF_ERROR(WithContext(model.status(), Printable(path)));
  const ModelFiles& files = model->files;
  absl::StatusOr<Outline> outline =
      OutlineCheckpoint({files.graph_path, files.weights_path, files.shapes_path},
                        [&](const std::string& name) { return std::move(model->contents[name]); });
  PD_RETURN_IF_ERROR(WithContext(outline.status(), Printable(path)));
  return outline;
}

}  // namespace

absl::StatusOr<Program> LoadModel(const ModelFiles& files) {
  if (!files.is_archive) {
    return LoadFiles(files, [](const std::string& path) { return ReadFile(path); });
  }
  PD_ASSIGN_OR_RETURN(std::string archive, ReadFile(files.graph_path));
  absl::StatusOr<Program> program = LoadArchive(std::move(archive));
  const std::string place = Printable(files.graph_path);
  if (!program.ok()) return WithContext(program.status(), place);
  for (std::string& warning : program->warnings) warning = Text(place, ": ", warning);
  return program;
}

std::vector<OperatorEntry> ListOperators() {
  std::vector<OperatorEntry> entries;
  for (const Operator* op : AllOperators()) entries.push_back(Survey(*op));
  return entries;
}

absl::StatusOr<Outline> ReadOutline(const ModelFiles& files) {
  if (files.is_archive) return OutlineArchive(files.graph_path);
  return OutlineCheckpoint({files.graph_path, files.weights_path, files.shapes_path},
                           [](const std::string& path) { return ReadFile(path); });
}

}  // namespace predictd::mxnet
