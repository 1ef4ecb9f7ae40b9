#include "core/frontends/load.h"

#include <set>

#include "core/base/file.h"
#include "core/frontends/load_mxnet.h"
#include "core/frontends/onnx/onnx.h"
#include "core/frontends/side_files.h"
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

// The results of layers that can run, where refused nodes and those after them take over.
std::vector<std::string> LastRunnableTensors(const Outline& outline) {
  std::vector<std::vector<int>> readers(outline.nodes.size());
  std::vector<int> pending;
  for (int id = 0; id < std::ssize(outline.nodes); ++id) {
    for (const OutlineEdge input : outline.nodes[id].inputs) readers[input.node].push_back(id);
    if (!outline.nodes[id].refusal.empty()) pending.push_back(id);
  }
  std::vector<bool> is_blocked(outline.nodes.size());
  std::vector<OutlineEdge> wanted = outline.outputs;
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    if (is_blocked[id]) continue;
    is_blocked[id] = true;
    pending.insert(pending.end(), readers[id].begin(), readers[id].end());
    wanted.insert(wanted.end(), outline.nodes[id].inputs.begin(), outline.nodes[id].inputs.end());
  }
  std::set<std::string> names;
  for (const auto [id, output] : wanted) {
    const OutlineNode& node = outline.nodes[id];
    if (!is_blocked[id] && node.role == OutlineNode::kLayer)
      names.insert(node.outputs[output].name);
  }
  names.erase("");
  return {names.begin(), names.end()};
}

}  // namespace

absl::StatusOr<Program> LoadProgram(const ModelFiles& files, const LoadOptions& options) {
  if (files.format == ModelFormat::kMxnet) return mxnet::LoadModel(files);
  PD_ASSIGN_OR_RETURN(Program program, LoadGraph(files, options));
  AddSideFiles(files, [](const std::string& path) { return ReadFile(path); }, program);
  return program;
}

absl::StatusOr<Outline> LoadOutline(const ModelFiles& files) {
  if (files.format == ModelFormat::kMxnet) return mxnet::ReadOutline(files);
  if (files.format == ModelFormat::kOnnx) return onnx::ReadOutline(files.graph_path);
  return tensorflow::ReadOutline(files.graph_path, TensorFlowFormat(files));
}

std::shared_ptr<const Segment> LoadSketch(const ModelFiles& files, const Outline& outline) {
  const std::vector<std::string> outputs = LastRunnableTensors(outline);
  if (outputs.empty() || files.format == ModelFormat::kMxnet) return nullptr;
  absl::StatusOr<Program> part = files.format == ModelFormat::kOnnx
                                     ? onnx::LoadModel(files.graph_path, outputs)
                                     : LoadGraph(files, {.outputs = outputs});
  return part.ok() ? std::move(part->segment) : nullptr;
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
