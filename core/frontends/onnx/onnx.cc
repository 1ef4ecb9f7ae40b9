#include "core/frontends/onnx/onnx.h"

#include <algorithm>
#include <set>

#include "core/flow/segment.h"
#include "core/frontends/onnx/meaning.h"
#include "core/frontends/onnx/operators/families.h"
#include "core/frontends/onnx/order.h"
#include "core/frontends/onnx/translate.h"

namespace predictd::onnx {
namespace {

absl::Status ArrangeAll(Document& document) {
  for (auto& [id, function] : document.functions) {
    absl::Status status = Arrange(function.body);
    for (const Attribute& fallback : function.defaults) {
      if (fallback.graph() != nullptr) status.Update(Arrange(*fallback.graph()));
    }
    PD_RETURN_IF_ERROR(WithContext(status, Text("function ", Quoted(ToString(id)))));
  }
  return Arrange(document.graph);
}

absl::StatusOr<TensorSpec> SpecOf(const Declaration& declared, std::string_view role) {
  const std::string where = Text(role, " ", Quoted(declared.name));
  if (!declared.other_kind.empty()) {
    return Unsupported(where, " is ", declared.other_kind, ", and only tensors can be served");
  }
  if (declared.element_type == 0) return Invalid(where, " has no element type");
  const absl::StatusOr<DType> dtype = DTypeFromNumber(declared.element_type);
  PD_RETURN_IF_ERROR(WithContext(dtype.status(), where));
  if (!declared.shape) return TensorSpec{declared.name, *dtype, {TensorSpec::kAnySize}};
  Shape smallest = *declared.shape;
  std::ranges::replace(smallest, TensorSpec::kAnySize, 1);
  PD_RETURN_IF_ERROR(WithContext(Validate(smallest), where));
  return TensorSpec{declared.name, *dtype, *declared.shape};
}

absl::Status AddInputs(const FileGraph& graph, Program& program) {
  for (const Declaration& input : graph.inputs) {
    PD_ASSIGN_OR_RETURN(const TensorSpec spec, SpecOf(input, "input"));
    program.inputs.push_back(spec);
    if (std::ranges::count(spec.shape, TensorSpec::kAnySize) == 0) {
      program.declared_inputs.push_back({spec.name, {spec.dtype, spec.shape}});
    }
  }
  if (program.declared_inputs.size() < program.inputs.size()) program.declared_inputs.clear();
  return absl::OkStatus();
}

// People make an inner tensor an output by adding no more than its name.
absl::Status AddOutputs(const FileGraph& graph, Program& program) {
  if (graph.outputs.empty()) return Invalid("the graph has no outputs");
  std::set<std::string_view> names;
  for (const Declaration& output : graph.outputs) {
    if (!names.insert(output.name).second) continue;
    const auto declared = graph.declared.find(output.name);
    if (declared != graph.declared.end()) {
      PD_ASSIGN_OR_RETURN(program.outputs.emplace_back(), SpecOf(declared->second, "output"));
      continue;
    }
    program.outputs.push_back({output.name, DType::kFloat32, {TensorSpec::kAnySize}});
    program.warnings.push_back(Text("the file gives no type for the output ", Quoted(output.name),
                                    ", so the metadata guesses float32"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Program> MakeProgram(const std::string& path, Document& document) {
  PD_RETURN_IF_ERROR(ArrangeAll(document));
  PD_RETURN_IF_ERROR(RefuseUnknownOperators(document, document.graph.nodes));
  Program program{.platform = std::string(kPlatform)};
  PD_RETURN_IF_ERROR(AddInputs(document.graph, program));
  PD_RETURN_IF_ERROR(AddOutputs(document.graph, program));
  TensorReader tensors(path, document.file);
  PD_ASSIGN_OR_RETURN(flow::Script script, Translate(document, tensors));
  program.stored_weight_bytes = tensors.bytes();
  program.segment = flow::MakeSegment(std::move(script));
  return program;
}

// Gathers the files of external data that a model names.
struct DataFinder {
  const std::string& model_path;
  std::set<std::string> paths;

  void Visit(const StoredArray& array) {
    if (!array.is_external) return;
    if (const auto path = ExternalPath(model_path, array); path.ok()) paths.insert(*path);
  }
  void Visit(const StoredTensor& tensor) {
    Visit(tensor.values);
    if (tensor.indices) Visit(*tensor.indices);
  }
  void Visit(const std::vector<Attribute>& attributes) {
    for (const Attribute& attribute : attributes) {
      if (attribute.tensor() != nullptr) Visit(*attribute.tensor());
      if (attribute.graph() != nullptr) Visit(*attribute.graph());
    }
  }
  void Visit(const FileGraph& graph) {
    for (const StoredTensor& initializer : graph.initializers) Visit(initializer);
    for (const FileNode& node : graph.nodes) Visit(node.attributes);
  }
};

}  // namespace

absl::StatusOr<Program> LoadModel(const std::string& path,
                                  const std::vector<std::string>& outputs) {
  PD_ASSIGN_OR_RETURN(Document document, ReadDocument(path));
  if (!outputs.empty()) document.graph.outputs.clear();
  for (const std::string& name : outputs) document.graph.outputs.push_back({.name = name});
  absl::StatusOr<Program> program = MakeProgram(path, document);
  PD_RETURN_IF_ERROR(WithContext(program.status(), Printable(path)));
  return program;
}

std::vector<std::string> DataFiles(const std::string& path) {
  const absl::StatusOr<Document> document = ReadDocument(path);
  if (!document.ok()) return {};
  DataFinder finder{path};
  finder.Visit(document->graph);
  for (const auto& [id, function] : document->functions) {
    finder.Visit(function.body);
    finder.Visit(function.defaults);
  }
  return {finder.paths.begin(), finder.paths.end()};
}

}  // namespace predictd::onnx
