#include "core/frontends/load.h"

#include "core/base/file.h"
#include "core/frontends/load_mxnet.h"
#include "core/frontends/mxnet/companions.h"
#include "core/frontends/onnx/onnx.h"
#include "core/frontends/tensorflow/tensorflow.h"

namespace predictd {
namespace {

tensorflow::Format TensorFlowFormat(const ModelFiles& files) {
  using tensorflow::Format;
  return files.format == ModelFormat::kTfjs ? Format::kTfjs : Format::kGraphDef;
}

absl::StatusOr<Program> LoadGraph(const ModelFiles& files, const LoadOptions& options) {
  if (files.format == ModelFormat::kOnnx) return onnx::LoadModel(files.graph_path);
  tensorflow::LoadOptions chosen{.outputs = options.outputs, .inputs = options.inputs};
  if (options.list_rules != LoadOptions::ListRules::kOfTheFormat) {
    const bool is_tfjs = options.list_rules == LoadOptions::ListRules::kTfjs;
    chosen.list_rules = is_tfjs ? tensorflow::ListRules::kTfjs : tensorflow::ListRules::kTensorFlow;
  }
  return tensorflow::LoadModel(files.graph_path, TensorFlowFormat(files), chosen);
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
  return tensorflow::ReadOutline(files.graph_path, TensorFlowFormat(files));
}

std::vector<std::string> FindDataFiles(const ModelFiles& files) {
  if (files.format == ModelFormat::kOnnx) return onnx::DataFiles(files.graph_path);
  if (files.format == ModelFormat::kTfjs) return tensorflow::DataFiles(files.graph_path);
  return {};
}

std::vector<OperatorEntry> ListOperators(ModelFormat format) {
  if (format == ModelFormat::kMxnet) return mxnet::ListOperators();
  return format == ModelFormat::kOnnx ? onnx::ListOperators() : tensorflow::ListOperators();
}

}  // namespace predictd
