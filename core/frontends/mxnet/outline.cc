#include "core/frontends/mxnet/outline.h"

#include <algorithm>

#include "core/frontends/mxnet/companions.h"
#include "core/frontends/mxnet/metadata.h"
#include "core/frontends/mxnet/sketch.h"
#include "core/frontends/mxnet/summaries.h"
#include "core/frontends/mxnet/training_heads.h"

namespace predictd::mxnet {
namespace {

using Arrays = std::vector<StoredArray>;
using Variables = std::vector<SketchedVariable>;

bool EndsWithAny(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](auto ending) { return name.ends_with(ending); });
}

// The names serve where the consumer is unknown, and has no slots to tell.
bool IsState(const Variable& variable) {
  return variable.role == Slot::kState ||
         (variable.role == Slot::kData &&
          EndsWithAny(variable.name,
                      {"_moving_mean", "_moving_var", "_running_mean", "_running_var"}));
}

// Without params, a variable in a data slot is a weight if MXNet or Gluon named or marked it so.
Variables GuessVariables(const Symbol& symbol, const Network& network) {
  std::vector<std::string_view> marked;
  for (const SymbolNode& node : symbol.nodes) {
    const Attributes attributes(node.attributes);
    if (node.is_variable() && (attributes.Has("__lr_mult__") || attributes.Has("__init__"))) {
      marked.push_back(node.name);
    }
  }
  std::ranges::sort(marked);
  Variables variables;
  for (const Variable& variable : network.variables) {
    const bool is_weight = variable.role != Slot::kData || IsState(variable) ||
                           EndsWithAny(variable.name, {"_weight", "_bias", "_gamma", "_beta"}) ||
                           std::ranges::binary_search(marked, std::string_view(variable.name));
    variables.push_back({is_weight, variable.dtype, is_weight ? variable.shape : std::nullopt});
  }
  return variables;
}

absl::StatusOr<Variables> BindVariables(const Network& network,
                                        const absl::StatusOr<Arrays>& arrays) {
  PD_RETURN_IF_ERROR(arrays.status());
  PD_ASSIGN_OR_RETURN(const Weights weights, BindWeights(network, *arrays));
  Variables variables;
  for (size_t id = 0; id < weights.size(); ++id) {
    const std::optional<Weight>& weight = weights[id];
    variables.push_back(weight
                            ? SketchedVariable{true, weight->stored_dtype, weight->tensor.shape()}
                            : SketchedVariable{.dtype = network.variables[id].dtype});
  }
  return variables;
}

// What the files tell of each tensor's shape.
std::vector<PartialShape> KnownShapes(const Network& network, const Variables& variables,
                                      const std::vector<DType>& dtypes) {
  std::vector<PartialShape> of_weights;
  for (const SketchedVariable& variable : variables) of_weights.push_back(variable.shape);
  std::vector<PartialShape> shapes = CertainShapes(network, of_weights, dtypes);
  const std::vector<PartialShape> suitable = SuitableShapes(network, std::move(of_weights));
  for (size_t id = 0; id < variables.size(); ++id) {
    if (!variables[id].is_weight) shapes[id] = Merge(network.variables[id].shape, suitable[id]);
  }
  return shapes;
}

OutlineNode LayerNode(const SymbolNode& source, const Step& step) {
  OutlineNode node{
      .name = source.name, .op = source.op, .refusal = step.refusal, .summary = Summarize(source)};
  if (const Operator* op = FindOperator(source.op)) node.category = op->category;
  for (const auto& [key, value] : source.attributes) node.attributes.push_back({key, value});
  return node;
}

// The variables come first, and then the steps.
void AddNodes(const Symbol& symbol, const Network& network, const Variables& variables,
              std::vector<OutlineTensor> tensors, Outline& outline) {
  std::vector<OutlineEdge> edges;  // By tensor.
  const auto add = [&](OutlineNode node, int output_count) {
    for (int output = 0; output < output_count; ++output) {
      node.outputs.push_back(std::move(tensors[edges.size()]));
      edges.push_back({static_cast<int>(outline.nodes.size()), output});
    }
    outline.nodes.push_back(std::move(node));
  };
  for (size_t id = 0; id < variables.size(); ++id) {
    add({.role = variables[id].is_weight ? OutlineNode::kWeight : OutlineNode::kInput,
         .name = network.variables[id].name,
         .is_parameter = !IsState(network.variables[id])},
        1);
  }
  auto step = network.steps.begin();
  for (const int id : NeededNodes(symbol)) {
    if (symbol.nodes[id].is_variable()) continue;
    OutlineNode node = LayerNode(symbol.nodes[id], *step);
    for (const TensorId input : step->inputs) node.inputs.push_back(edges[input]);
    add(std::move(node), step->layer.output_count);
    ++step;
  }
  for (const TensorId head : network.heads) outline.outputs.push_back(edges[head]);
}

// `program` has the sketch, and nothing else yet.
absl::Status AddDeclaredShapes(const std::string& path, const FileReader& read, Program& program,
                               Outline& outline) {
  std::vector<OutlineTensor*> inputs;
  for (OutlineNode& node : outline.nodes) {
    if (node.role != OutlineNode::kInput) continue;
    inputs.push_back(node.outputs.data());
    const TensorType type = inputs.back()->type.value_or(TensorType{.shape = {kOpen}});
    program.inputs.push_back({node.name, type.dtype, type.shape});
  }
  PD_ASSIGN_OR_RETURN(const std::string json, read(path));
  PD_RETURN_IF_ERROR(AddInputShapes(path, json, program));
  for (size_t index = 0; index < inputs.size(); ++index) {
    const TensorSpec& spec = program.inputs[index];
    if (!program.declared_inputs.empty()) {
      inputs[index]->type = program.declared_inputs[index].type;
    } else if (spec.shape != Shape{kOpen}) {
      inputs[index]->type = TensorType{spec.dtype, spec.shape};
    }
  }
  return absl::OkStatus();
}

// Fills in the nodes and the outputs, and gives the sketch.
std::unique_ptr<const Segment> DrawUp(const Symbol& symbol, Network network, Variables variables,
                                      Outline& outline) {
  std::vector<DType> dtypes;
  for (const SketchedVariable& variable : variables) dtypes.push_back(variable.dtype);
  dtypes = InferDTypes(network, std::move(dtypes));
  const std::vector<PartialShape> shapes = KnownShapes(network, variables, dtypes);
  TensorNames names(network);
  std::vector<OutlineTensor> tensors;
  for (std::string& name : names.All(network.tensor_count())) {
    const size_t id = tensors.size();
    tensors.push_back({std::move(name)});
    if (shapes[id]) tensors.back().type = TensorType{dtypes[id], *shapes[id]};
  }
  AddNodes(symbol, network, variables, std::move(tensors), outline);
  return MakeSketch(std::move(network), std::move(variables), std::move(dtypes), std::move(names));
}

absl::StatusOr<Arrays> ReadArrays(const std::string& path, const FileReader& read) {
  if (path.empty()) return absl::NotFoundError("there are no params");
  PD_ASSIGN_OR_RETURN(const std::string bytes, read(path));
  return ParseParams(bytes);
}

}  // namespace

absl::StatusOr<Outline> OutlineCheckpoint(const OutlinePaths& paths, const FileReader& read) {
  PD_ASSIGN_OR_RETURN(const std::string json, read(paths.symbol));
  absl::StatusOr<Symbol> symbol = ParseSymbol(json);
  PD_RETURN_IF_ERROR(WithContext(symbol.status(), Printable(paths.symbol)));
  const absl::StatusOr<Arrays> arrays = ReadArrays(paths.params, read);
  DropHeadsThatNeedLabels(*symbol, arrays.ok() ? *arrays : std::span<const StoredArray>());
  absl::StatusOr<Network> network = BuildPartialNetwork(*symbol);
  PD_RETURN_IF_ERROR(WithContext(network.status(), Printable(paths.symbol)));

  Outline outline{.platform = "mxnet_mxnet"};
  const auto warn = [&](const std::string& path, const absl::Status& status) {
    if (status.ok() || path.empty()) return;
    outline.warnings.push_back(Text(Quoted(path), " is not used: ", status.message()));
  };
  absl::StatusOr<Variables> variables = BindVariables(*network, arrays);
  warn(paths.params, variables.status());
  if (!variables.ok()) variables = GuessVariables(*symbol, *network);
  Program program{.segment = DrawUp(*symbol, *std::move(network), *std::move(variables), outline)};
  if (!paths.shapes.empty()) {
    warn(paths.shapes, AddDeclaredShapes(paths.shapes, read, program, outline));
  }
  outline.sketch = std::move(program.segment);
  return outline;
}

}  // namespace predictd::mxnet
