#include "core/describe/trace.h"

#include <algorithm>
#include <map>

namespace predictd::describe {
namespace {

constexpr int64_t kAnySize = TensorSpec::kAnySize;
// Finding each layer that cannot be lowered takes a binary search. This bounds them together.
constexpr int kMaxLowerings = 100;

struct Input {
  int node = 0;
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<Shape> shape;
  bool is_given = false;
};

// A loaded program has the last word, since it has checked what the files declare.
void ApplyProgram(const Program& program, const TensorSpec* spec, Input& input) {
  if (spec == nullptr) return;
  input.name = spec->name;
  input.dtype = spec->dtype;
  const auto declared = std::ranges::find(program.declared_inputs, spec->name, &NamedType::name);
  if (declared != program.declared_inputs.end()) {
    input.shape = declared->type.shape;
  } else if (spec->shape != Shape{kAnySize}) {
    input.shape = spec->shape;
  }
}

std::vector<Input> ListInputs(const Subject& subject, const Trace& trace) {
  std::vector<Input> inputs;
  for (const int id : trace.order) {
    const OutlineNode& node = subject.outline->nodes[id];
    if (node.role != OutlineNode::kInput || node.outputs.empty()) continue;
    Input& input = inputs.emplace_back(Input{id, NameOf(*subject.outline, {id, 0})});
    if (const std::optional<TensorType>& type = node.outputs[0].type) {
      input.dtype = type->dtype;
      input.shape = type->shape;
    }
    if (subject.model) ApplyProgram(subject.model->program(), FindInput(subject, id), input);
  }
  return inputs;
}

absl::Status GiveShape(const NamedShape& given, std::vector<Input>& inputs) {
  const auto is_meant = [&](const Input& input) {
    return given.name.empty() ? inputs.size() == 1 : IsSameTensor(given.name, input.name);
  };
  auto input = std::ranges::find(inputs, given.name, &Input::name);
  if (input == inputs.end()) input = std::ranges::find_if(inputs, is_meant);
  if (input == inputs.end()) {
    return Invalid(given.name.empty() ? "a shape needs its input's name"
                                      : "unknown input " + Quoted(given.name),
                   inputs.empty() ? "; the model has no inputs" : "; expected ",
                   CommaList(inputs, [](const Input& known) { return Quoted(known.name); }));
  }
  if (input->is_given) return Invalid("input ", Quoted(input->name), " is given twice");
  input->is_given = true;
  input->shape = given.shape;
  return WithContext(Validate(given.shape), Text("input ", Quoted(input->name)));
}

absl::Status ChooseInputs(const Subject& subject, const std::vector<NamedShape>& shapes,
                          Trace& trace) {
  std::vector<Input> inputs = ListInputs(subject, trace);
  for (const NamedShape& given : shapes) PD_RETURN_IF_ERROR(GiveShape(given, inputs));
  std::vector<std::string_view> assumed;
  std::vector<std::string_view> open;
  for (const Input& input : inputs) {
    std::optional<TensorType>& type = trace.types[input.node][0];
    if (input.shape) type = TensorType{input.dtype, *input.shape};
    if (type && !type->shape.empty() && type->shape[0] == kAnySize &&
        IsComplete(TensorType{input.dtype, type->shape.With(0, 1)})) {
      type->shape[0] = 1;
      assumed.push_back(input.name);
    }
    if (IsComplete(type)) {
      trace.inputs.push_back({input.name, *type});
      trace.is_lowered[input.node] = true;
    } else {
      open.push_back(input.name);
    }
  }
  if (!assumed.empty()) {
    trace.notes.push_back(Text("a batch of 1 is assumed for ", CommaList(assumed, Quoted)));
  }
  if (!open.empty()) {
    trace.notes.push_back(Text("the files leave the shape of ", CommaList(open, Quoted),
                               " open; give it to see every shape and count"));
  }
  return absl::OkStatus();
}

// Lowers as many layers as it can. A segment lowers only what its outputs need, so the first layer
// that fails is found by asking for fewer, and is then left out with all that depends on it.
class Lowerer {
 public:
  Lowerer(const Outline& outline, const Segment& segment, Trace& trace)
      : outline_(outline), segment_(segment), trace_(trace), has_failed_(outline.nodes.size()) {}

  void Run() {
    for (std::vector<int> open = Candidates(); !open.empty(); open = Candidates()) {
      absl::Status failure = Try(open);
      if (failure.ok()) break;
      size_t good = 0;
      size_t bad = open.size();
      while (bad - good > 1) {
        const size_t middle = (good + bad) / 2;
        if (absl::Status status = Try(std::span(open).subspan(good, middle - good)); status.ok()) {
          good = middle;
        } else {
          bad = middle;
          failure = std::move(status);
        }
      }
      if (std::ranges::find(has_failed_, true) == has_failed_.end()) {
        // The tensors inside TensorFlow's frames cannot be asked for.
        const OutlineNode& layer = outline_.nodes[open[good]];
        trace_.notes.push_back(Text("shapes could not be followed through ", Quoted(layer.name),
                                    ": ",
                                    layer.op == "Enter" ? "it enters a loop" : failure.message()));
      }
      has_failed_[open[good]] = true;
      if (lowerings_ >= kMaxLowerings) break;
    }
    for (size_t index = 0; index < asked_.size(); ++index) {
      const auto [node, output] = asked_[index];
      trace_.types[node][output] = trace_.graph[trace_.graph.outputs[index]].type;
    }
    FindOwners();
  }

 private:
  // The layers, in order, that are not lowered yet and that nothing is known to stop.
  std::vector<int> Candidates() const {
    std::vector<bool> is_possible = trace_.is_lowered;
    std::vector<int> candidates;
    for (const int id : trace_.order) {
      const OutlineNode& node = outline_.nodes[id];
      if (node.role == OutlineNode::kWeight) is_possible[id] = true;
      if (node.role != OutlineNode::kLayer || is_possible[id]) continue;
      is_possible[id] = node.refusal.empty() && !has_failed_[id] &&
                        std::ranges::all_of(node.inputs, [&](OutlineEdge edge) -> bool {
                          return is_possible[edge.node];
                        });
      if (is_possible[id]) candidates.push_back(id);
    }
    return candidates;
  }

  // Lowers `layers` together with those lowered so far, and keeps the result if that succeeds.
  absl::Status Try(std::span<const int> layers) {
    std::vector<bool> is_lowered = trace_.is_lowered;
    std::vector<OutlineEdge> asked = asked_;
    const auto ask = [&](int id) {
      is_lowered[id] = true;
      for (int output = 0; output < std::ssize(outline_.nodes[id].outputs); ++output) {
        if (!outline_.nodes[id].outputs[output].name.empty()) asked.push_back({id, output});
      }
    };
    for (const int id : layers) {
      // A weight whose shape the files lack gets it from the layer.
      for (const auto [source, output] : outline_.nodes[id].inputs) {
        if (!is_lowered[source] && !IsComplete(trace_.TypeOf({source, output}))) ask(source);
      }
      ask(id);
    }
    Signature signature{.inputs = trace_.inputs};
    for (const auto [node, output] : asked) {
      signature.outputs.push_back(outline_.nodes[node].outputs[output].name);
    }
    ++lowerings_;
    if (!asked.empty()) {
      PD_ASSIGN_OR_RETURN(trace_.graph, segment_.Lower(signature));
    }
    trace_.is_lowered = std::move(is_lowered);
    asked_ = std::move(asked);
    return absl::OkStatus();
  }

  // A core node belongs to the layer that its origin names. Where several layers have that name, or
  // none, it belongs to the first layer that needs it.
  void FindOwners() {
    const Graph& graph = trace_.graph;
    std::vector<int>& owners = trace_.owners;
    owners.assign(graph.size(), -1);
    for (size_t index = 0; index < asked_.size(); ++index) {
      const int layer = asked_[index].node;
      if (outline_.nodes[layer].role != OutlineNode::kLayer) continue;
      for (std::vector<NodeId> pending = {graph.outputs[index]}; !pending.empty();) {
        const NodeId id = pending.back();
        pending.pop_back();
        if (owners[id] != -1) continue;
        owners[id] = layer;
        pending.insert(pending.end(), graph[id].inputs.begin(), graph[id].inputs.end());
      }
    }
    const std::map<std::string_view, int> layers = LayersByName(outline_);
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (const auto named = layers.find(graph[id].origin); named != layers.end()) {
        owners[id] = named->second;
      }
    }
  }

  const Outline& outline_;
  const Segment& segment_;
  Trace& trace_;
  std::vector<bool> has_failed_;    // By node.
  std::vector<OutlineEdge> asked_;  // The graph's outputs.
  int lowerings_ = 0;
};

}  // namespace

bool IsComplete(const std::optional<TensorType>& type) {
  return type && Validate(type->shape).ok();
}

absl::StatusOr<Trace> TraceShapes(const Subject& subject, const std::vector<NamedShape>& shapes) {
  if (subject.outline == nullptr) {
    return absl::FailedPreconditionError("the model's graph could not be read when it was loaded");
  }
  const Outline& outline = *subject.outline;
  Trace trace{.outputs = FindOutputs(subject),
              .is_lowered = std::vector<bool>(outline.nodes.size())};
  trace.order = OrderNodes(subject, trace.outputs);
  trace.is_weight = FindWeights(outline, trace.order, trace.outputs);
  for (const OutlineNode& node : outline.nodes) {
    std::vector<std::optional<TensorType>>& types = trace.types.emplace_back();
    for (const OutlineTensor& output : node.outputs) types.push_back(output.type);
  }
  PD_RETURN_IF_ERROR(ChooseInputs(subject, shapes, trace));
  const Segment* segment =
      subject.model ? subject.model->program().segment.get() : outline.sketch.get();
  if (segment != nullptr) Lowerer(outline, *segment, trace).Run();
  return trace;
}

std::optional<TensorType> Trace::TypeOf(OutlineEdge edge) const {
  const std::vector<std::optional<TensorType>>& of_node = types[edge.node];
  return edge.output < std::ssize(of_node) ? of_node[edge.output] : std::nullopt;
}

}  // namespace predictd::describe
