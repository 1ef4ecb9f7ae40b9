#include "core/frontends/tensorflow/load.h"

#include <algorithm>
#include <set>

#include "core/flow/segment.h"
#include "core/frontends/tensorflow/endpoints.h"
#include "core/frontends/tensorflow/foreign_files.h"
#include "core/frontends/tensorflow/nodes.h"
#include "core/frontends/tensorflow/translate.h"
#include "core/graph/graph.h"

namespace predictd::tensorflow {
namespace {

constexpr int64_t kAnySize = TensorSpec::kAnySize;
constexpr size_t kMaxListed = 12;

// "a, b, c", cut short if there are many.
std::string ShortList(std::vector<std::string> names) {
  const bool is_cut = names.size() > kMaxListed;
  if (is_cut) names.resize(kMaxListed);
  return CommaList(names, Quoted) + (is_cut ? " and others" : "");
}

struct Port {
  Endpoint endpoint;
  Slot slot;
  DType dtype = DType::kFloat32;

  TensorSpec Spec() const {
    return {endpoint.name, dtype, endpoint.shape.value_or(Shape{kAnySize})};
  }
};

// The types of the outputs if the inputs' open sizes are `rows` along axis 0 and `size` elsewhere.
// Empty if the model does not take those, or if its shapes depend on data.
std::vector<TensorType> Probe(const Segment& segment, const std::vector<Port>& inputs,
                              const std::vector<Port>& outputs, int64_t rows, int64_t size) {
  Signature signature;
  for (const Port& input : inputs) {
    if (!input.endpoint.shape) return {};
    Shape shape = *input.endpoint.shape;
    if (!shape.empty() && shape[0] == kAnySize) shape[0] = rows;
    std::ranges::replace(shape, kAnySize, size);
    if (!Validate(shape).ok()) return {};
    signature.inputs.push_back({input.endpoint.name, {input.dtype, std::move(shape)}});
  }
  for (const Port& output : outputs) signature.outputs.push_back(output.endpoint.name);
  const absl::StatusOr<Graph> graph = segment.Lower(signature);
  std::vector<TensorType> types;
  if (!graph.ok()) return types;
  for (const auto output : graph->outputs) types.push_back((*graph)[output].type);
  return types;
}

// The steps of `Load`, in order.
class Loader {
 public:
  Loader(const GraphDef& graph, Wiring main) : graph_(graph), main_(std::move(main)) {}

  absl::Status AddInputs(const std::vector<std::string>& listed);
  absl::Status WriteScript(ListRules rules);
  absl::Status AddOutputs(const std::vector<std::string>& listed);
  void NameTensors();
  absl::StatusOr<Program> Finish() &&;

 private:
  absl::StatusOr<std::vector<Endpoint>> GuessOutputs();
  std::vector<Endpoint> TensorsOf(int vertex) const;
  absl::Status CheckRefusals(const Slots& results) const;
  void AddShapes();

  const GraphDef& graph_;
  Wiring main_;
  Writer writer_;
  std::vector<Outputs> written_;  // For each vertex.
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Slots unfed_;  // Placeholders of a dtype that no request can have.
  Program program_;
};

absl::Status Loader::AddInputs(const std::vector<std::string>& listed) {
  PD_ASSIGN_OR_RETURN(const std::vector<Endpoint> inputs, FindInputs(graph_, main_, listed));
  for (const Endpoint& input : inputs) {
    Vertex& vertex = main_.vertices[input.edge.vertex];
    const std::vector<SlotType> types = OutputTypes(vertex);
    const SlotType type = types.empty() ? std::nullopt : types[0];
    if (type) {
      vertex = {.node = vertex.node, .kind = Kind::kGiven};
      inputs_.push_back({input, writer_.Input(input.name, *type), *type});
    } else if (std::ranges::count(listed, input.name) > 0 && vertex.kind != Kind::kPlaceholder) {
      return Unsupported("input ", Quoted(input.name), ": ", vertex.Label(),
                         " cannot be fed, as it states no dtype that a request can have");
    }
  }
  return absl::OkStatus();
}

absl::Status Loader::WriteScript(ListRules rules) {
  std::map<int, Slot> given;
  for (const Port& input : inputs_) given[input.endpoint.edge.vertex] = input.slot;
  PD_ASSIGN_OR_RETURN(written_, Translate(graph_, main_, given, rules, writer_));
  for (size_t vertex = 0; vertex < written_.size(); ++vertex) {
    if (main_.vertices[vertex].kind != Kind::kPlaceholder || !written_[vertex].is_refused) continue;
    unfed_.push_back(written_[vertex].slots[0]);
  }
  return absl::OkStatus();
}

// Without lists and handles, and without the statistics that only training reads.
std::vector<Endpoint> Loader::TensorsOf(int vertex) const {
  const Slots& slots = written_[vertex].slots;
  const bool has_extras = main_.vertices[vertex].kind == Kind::kMerge ||
                          main_.vertices[vertex].node->op.starts_with("FusedBatchNorm");
  std::vector<Endpoint> tensors;
  for (int output = 0; output < std::ssize(slots) && (output == 0 || !has_extras); ++output) {
    if (writer_.TypeOf(slots[output]))
      tensors.push_back(EndpointAt(graph_, main_, {vertex, output}));
  }
  return tensors;
}

absl::StatusOr<std::vector<Endpoint>> Loader::GuessOutputs() {
  Slots sources = unfed_;
  for (const Port& input : inputs_) sources.push_back(input.slot);
  const std::vector<bool> follows_input = writer_.Downstream(sources);
  const auto has_any = [this](int vertex, const std::vector<bool>& marks) {
    return std::ranges::any_of(written_[vertex].slots, [&](Slot slot) { return marks[slot]; });
  };
  std::vector<int> unread = FindUnread(main_);
  std::erase_if(unread, [&](int vertex) {
    return written_[vertex].slots.empty() || (!sources.empty() && !has_any(vertex, follows_input));
  });

  Slots refused;
  for (const Refusal& refusal : writer_.refusals()) refused.push_back(refusal.slot);
  const std::vector<bool> follows_refusal = writer_.Downstream(refused);
  std::vector<Endpoint> outputs;
  std::vector<std::string> left_out;
  Slots blocked;
  for (const int vertex : WithoutLeftovers(main_, std::move(unread))) {
    if (has_any(vertex, follows_refusal)) {
      left_out.push_back(main_.vertices[vertex].node->name);
      blocked.insert(blocked.end(), written_[vertex].slots.begin(), written_[vertex].slots.end());
    } else {
      std::ranges::move(TensorsOf(vertex), std::back_inserter(outputs));
    }
  }
  const absl::Status why = CheckRefusals(blocked);
  const bool is_unfrozen = why.message().find(NotFrozen().message()) != std::string::npos;
  if (outputs.empty() || is_unfrozen) PD_RETURN_IF_ERROR(why);
  if (outputs.empty())
    return Invalid("no node looks like a result; list the outputs in config.pbtxt");
  if (!why.ok()) {
    program_.warnings.push_back(
        Text("the outputs leave out ", ShortList(left_out), ": ", why.message()));
  }
  return outputs;
}

// Names the first node that `results` need and that cannot run, and the other missing operators.
absl::Status Loader::CheckRefusals(const Slots& results) const {
  const std::vector<bool> is_needed = writer_.Upstream(results);
  const Refusal* first = nullptr;
  std::set<std::string> others;
  for (const Refusal& refusal : writer_.refusals()) {
    if (!is_needed[refusal.slot]) continue;
    if (refusal.reason == NotFrozen()) return WithContext(refusal.reason, ToString(refusal.origin));
    // A constant or an input of strings is less of a culprit than the operator that wants it.
    const bool is_source = refusal.origin.op == "Const" || refusal.origin.op == "Placeholder";
    if (first == nullptr || (others.empty() && !is_source)) first = &refusal;
    if (!is_source) others.insert(refusal.origin.op);
  }
  if (first == nullptr) return absl::OkStatus();
  others.erase(first->origin.op);
  const std::string more =
      others.empty()
          ? ""
          : Text("; nodes of ", ShortList({others.begin(), others.end()}), " cannot run either");
  return {first->reason.code(), Text(first->origin, ": ", first->reason.message(), more)};
}

absl::Status Loader::AddOutputs(const std::vector<std::string>& listed) {
  PD_ASSIGN_OR_RETURN(std::vector<Endpoint> outputs, FindListedOutputs(graph_, main_, listed));
  if (outputs.empty()) {
    PD_ASSIGN_OR_RETURN(outputs, GuessOutputs());
  }
  Slots results;
  for (const Endpoint& output : outputs) {
    const std::optional<Slot> slot = written_[output.edge.vertex].Find(output.edge.output);
    if (!slot) {
      return Invalid("output ", Quoted(output.name), ": ",
                     main_.vertices[output.edge.vertex].Label(),
                     " has no such output, or lies within a loop or a branch");
    }
    results.push_back(*slot);
    outputs_.push_back({output, *slot});
  }
  PD_RETURN_IF_ERROR(CheckRefusals(results));
  for (Port& output : outputs_) {
    const SlotType type = writer_.TypeOf(output.slot);
    if (!type) return Invalid("output ", Quoted(output.endpoint.name), " is not a tensor");
    output.dtype = *type;
  }
  const std::vector<bool> is_needed = writer_.Upstream(results);
  std::erase_if(inputs_, [&](const Port& input) {
    return !input.endpoint.is_listed && !is_needed[input.slot];
  });
  return absl::OkStatus();
}

void Loader::NameTensors() {
  flow::ScriptBuilder& builder = writer_.builder();
  for (const Port& output : outputs_) builder.Name(output.endpoint.name, output.slot);
  for (size_t vertex = 0; vertex < written_.size(); ++vertex) {
    const std::string& name = main_.vertices[vertex].node->name;
    const Slots& slots = written_[vertex].slots;
    if (!slots.empty()) builder.Name(name, slots[0]);
    for (size_t output = 0; output < slots.size(); ++output) {
      builder.Name(Text(name, ":", output), slots[output]);
    }
  }
  for (const SignatureEntry& entry : graph_.outputs) {
    const absl::StatusOr<Edge> edge = main_.Find(entry.tensor);
    if (!edge.ok()) continue;
    builder.Name(entry.key, written_[edge->vertex].Find(edge->output).value_or(flow::kAbsent));
  }
}

// A GraphDef seldom states its outputs' shapes, so they are found by trying two sets of inputs.
void Loader::AddShapes() {
  const std::vector<TensorType> small = Probe(*program_.segment, inputs_, outputs_, 1, 224);
  const auto is_stated = [](const Port& port) { return port.endpoint.shape.has_value(); };
  if (!small.empty() && !std::ranges::all_of(outputs_, is_stated)) {
    const std::vector<TensorType> large = Probe(*program_.segment, inputs_, outputs_, 2, 352);
    for (size_t index = 0; index < large.size(); ++index) {
      Shape shape = small[index].shape;
      if (is_stated(outputs_[index]) || shape.rank() != large[index].shape.rank()) continue;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] != large[index].shape[axis]) shape[axis] = kAnySize;
      }
      outputs_[index].endpoint.shape = std::move(shape);
    }
  }
  for (const Port& input : inputs_) {
    Shape shape = input.Spec().shape;
    // An open first axis may be time, and then the model need not take a size of 1.
    if (!small.empty() && !shape.empty() && shape[0] == kAnySize) shape[0] = 1;
    if (!Validate(shape).ok()) return program_.declared_inputs.clear();
    program_.declared_inputs.push_back({input.endpoint.name, {input.dtype, std::move(shape)}});
  }
}

absl::StatusOr<Program> Loader::Finish() && {
  program_.stored_weight_bytes = writer_.constant_bytes();
  PD_ASSIGN_OR_RETURN(flow::Script script, std::move(writer_.builder()).Finish());
  program_.segment = flow::MakeSegment(std::move(script));
  AddShapes();
  for (const Port& input : inputs_) program_.inputs.push_back(input.Spec());
  for (const Port& output : outputs_) program_.outputs.push_back(output.Spec());
  return std::move(program_);
}

}  // namespace

absl::StatusOr<Program> Load(const GraphDef& graph, const LoadOptions& options, ListRules rules) {
  PD_ASSIGN_OR_RETURN(Wiring main, Wire(graph.main));
  Loader loader(graph, std::move(main));
  PD_RETURN_IF_ERROR(loader.AddInputs(options.inputs));
  PD_RETURN_IF_ERROR(loader.WriteScript(rules));
  PD_RETURN_IF_ERROR(loader.AddOutputs(options.outputs));
  loader.NameTensors();
  return std::move(loader).Finish();
}

}  // namespace predictd::tensorflow
