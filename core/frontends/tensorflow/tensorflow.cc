#include "core/frontends/tensorflow/tensorflow.h"

#include <algorithm>

#include "core/frontends/tensorflow/builtins.h"
#include "core/frontends/tensorflow/load.h"
#include "core/frontends/tensorflow/operators/families.h"
#include "core/frontends/tensorflow/outline.h"
#include "core/frontends/tensorflow/readers.h"

namespace predictd::tensorflow {
namespace {

// Triton has no name for TF.js, so that one follows the pattern of its others.
std::string PlatformOf(Format format) {
  return format == Format::kTfjs ? "tensorflow_tfjs" : "tensorflow_graphdef";
}

absl::StatusOr<GraphDef> Read(const std::string& path, Format format, Weights weights) {
  return format == Format::kTfjs ? ReadTfjsModel(path, weights) : ReadGraphDef(path, weights);
}

}  // namespace

absl::StatusOr<Program> LoadModel(const std::string& path, Format format,
                                  const LoadOptions& options) {
  const ListRules own = format == Format::kTfjs ? ListRules::kTfjs : ListRules::kTensorFlow;
  const absl::StatusOr<GraphDef> graph = Read(path, format, Weights::kRead);
  absl::StatusOr<Program> program =
      graph.ok() ? Load(*graph, options, options.list_rules.value_or(own)) : graph.status();
  PD_RETURN_IF_ERROR(WithContext(program.status(), Printable(path)));
  program->platform = PlatformOf(format);
  return program;
}

absl::StatusOr<Outline> ReadOutline(const std::string& path, Format format) {
  const absl::StatusOr<GraphDef> graph = Read(path, format, Weights::kSkip);
  absl::StatusOr<Outline> outline = graph.ok() ? MakeOutline(*graph) : graph.status();
  PD_RETURN_IF_ERROR(WithContext(outline.status(), Printable(path)));
  outline->platform = PlatformOf(format);
  return outline;
}

std::vector<std::string> DataFiles(const std::string& path) {
  return ReadShardPaths(path).value_or(std::vector<std::string>());
}

bool MayBeTruncatedBefore(const std::string& path, std::string_view tensor) {
  const absl::StatusOr<GraphDef> graph = ReadGraphDef(path, Weights::kSkip);
  if (!graph.ok()) return true;
  const std::string_view node = tensor.substr(0, tensor.find(':'));
  return graph->producer == 0 && std::ranges::count(graph->main.nodes, node, &Node::name) == 0;
}

std::vector<OperatorEntry> ListOperators() {
  std::vector<OperatorEntry> entries;
  for (const flow::Operator* row : AllOperators()) entries.push_back(row->Entry(/*version=*/0));
  for (const Builtin* row : AllBuiltins()) entries.push_back(row->Entry());
  return entries;
}

}  // namespace predictd::tensorflow
