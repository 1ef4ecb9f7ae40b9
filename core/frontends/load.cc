#include "core/frontends/load.h"

#include "core/base/file.h"
#include "core/frontends/load_mxnet.h"
#include "core/frontends/mxnet/companions.h"
#include "core/frontends/onnx/onnx.h"

namespace predictd {
namespace {

absl::StatusOr<Program> LoadGraph(const ModelFiles& files, const LoadOptions& options) {
  if (files.format == ModelFormat::kOnnx) return onnx::LoadModel(files.graph_path);
  (void)options;
  return Unsupported("TensorFlow");
}

}  // namespace

absl::StatusOr<Program> LoadProgram(const ModelFiles& files, const LoadOptions& options) {
  if (files.format == ModelFormat::kMxnet) return mxnet::LoadModel(files);
  PD_ASSIGN_OR_RETURN(Program program, LoadGraph(files, options));
  if (files.labels_path.empty()) return program;
  const absl::StatusOr<std::string> text = ReadFile(files.labels_path);
  const absl::Status added =
      text.ok() ? mxnet::AddLabels(files.labels_path, *text, program) : text.status();
  if (!added.ok()) {
    program.warnings.push_back(Text(Quoted(files.labels_path), " is not used: ", added.message()));
  }
  return program;
}

absl::StatusOr<Outline> LoadOutline(const ModelFiles& files) {
  if (files.format == ModelFormat::kMxnet) return mxnet::ReadOutline(files);
  if (files.format == ModelFormat::kOnnx) return onnx::ReadOutline(files.graph_path);
  return Unsupported("TensorFlow");
}

std::vector<std::string> FindDataFiles(const ModelFiles& files) {
  if (files.format == ModelFormat::kOnnx) return onnx::DataFiles(files.graph_path);
  return {};
}

std::vector<OperatorEntry> ListOperators(ModelFormat format) {
  if (format == ModelFormat::kMxnet) return mxnet::ListOperators();
  return format == ModelFormat::kOnnx ? onnx::ListOperators() : std::vector<OperatorEntry>();
}

}  // namespace predictd
