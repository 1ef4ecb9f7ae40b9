#include "core/frontends/tensorflow/endpoints.h"

#include <algorithm>
#include <set>

namespace predictd::tensorflow {
namespace {

// Up to this version, a Placeholder of unknown shape was written as a scalar.
constexpr int64_t kLastAmbiguousProducer = 21;

PartialShape Checked(PartialShape shape) {
  if (!shape || shape->rank() > kMaxRank) return std::nullopt;
  for (int64_t& size : *shape) size = std::max(size, TensorSpec::kAnySize);
  return shape;
}

// The tensors that the signature lists for one side of the model.
class Side {
 public:
  Side(const GraphDef& graph, const Wiring& main, const std::vector<SignatureEntry>& entries,
       std::string_view role)
      : graph_(graph), main_(main), entries_(entries), role_(role) {}

  absl::StatusOr<std::vector<Endpoint>> OfSignature() const {
    std::vector<Endpoint> found;
    for (const SignatureEntry& entry : entries_) {
      PD_ASSIGN_OR_RETURN(found.emplace_back(), At(entry.tensor, "the signature's "));
      if (PartialShape shape = Checked(entry.shape)) found.back().shape = std::move(shape);
    }
    return found;
  }

  // Each name is a tensor's, or else a key of the signature, and stays as it is spelled.
  absl::StatusOr<std::vector<Endpoint>> Named(const std::vector<std::string>& names) const {
    std::vector<Endpoint> found;
    for (const std::string& name : names) {
      const auto keyed = std::ranges::find(entries_, name, &SignatureEntry::key);
      const bool is_key = keyed != entries_.end() && !main_.Find(name).ok();
      PD_ASSIGN_OR_RETURN(Endpoint endpoint, At(is_key ? keyed->tensor : name, "the config's "));
      endpoint.name = name;
      for (const SignatureEntry& entry : entries_) {
        if (!Checked(entry.shape) || main_.Find(entry.tensor).value_or(Edge{-1}) != endpoint.edge) {
          continue;
        }
        endpoint.shape = Checked(entry.shape);
      }
      found.push_back(std::move(endpoint));
    }
    return found;
  }

 private:
  absl::StatusOr<Endpoint> At(const std::string& tensor, std::string_view whose) const {
    absl::StatusOr<Edge> edge = main_.Find(tensor);
    if (edge.ok() && edge->output == Edge::kControl) edge = Invalid("it names no tensor");
    PD_RETURN_IF_ERROR(WithContext(edge.status(), Text(whose, role_, " ", Quoted(tensor))));
    Endpoint endpoint = EndpointAt(graph_, main_, *edge);
    endpoint.is_listed = true;
    return endpoint;
  }

  const GraphDef& graph_;
  const Wiring& main_;
  const std::vector<SignatureEntry>& entries_;
  std::string_view role_;
};

// Keeps the first endpoint at each edge.
void DropRepeats(std::vector<Endpoint>& endpoints) {
  std::set<Edge> seen;
  std::erase_if(endpoints, [&](const Endpoint& one) { return !seen.insert(one.edge).second; });
}

// What tf.function calls its results: "Identity", "Identity_1" and so on.
bool IsFunctionResult(const Vertex& vertex) {
  constexpr std::string_view kStem = "Identity";
  const std::string_view name = vertex.node->name;
  return vertex.kind == Kind::kIdentity && name.starts_with(kStem) &&
         name.find_first_not_of("_0123456789", kStem.size()) == std::string_view::npos;
}

// Loops give all their states, and Python code asks for shapes and sizes that it never uses.
bool IsUsualLeftover(const Wiring& main, const Vertex& vertex) {
  const Vertex& source = vertex.kind == Kind::kIdentity && !vertex.inputs.empty() &&
                                 vertex.node->name.find("/Identity") != std::string::npos
                             ? main.vertices[vertex.inputs[0].vertex]
                             : vertex;
  const std::string& op = source.node->op;
  return source.kind == Kind::kExit || source.kind == Kind::kWhile || op == "Shape" ||
         op == "Size" || op == "Rank";
}

}  // namespace

Endpoint EndpointAt(const GraphDef& graph, const Wiring& main, Edge edge) {
  const Vertex& vertex = main.vertices[edge.vertex];
  const Node& node = *vertex.node;
  Endpoint endpoint{TensorName(node, edge.output), edge};
  if (edge.output < std::ssize(node.output_shapes)) {
    endpoint.shape = Checked(node.output_shapes[edge.output]);
  }
  const auto* shape = node.Find<Shape>("shape");
  if (node.op.starts_with("Placeholder") && shape != nullptr &&
      (!shape->empty() || graph.producer > kLastAmbiguousProducer)) {
    endpoint.shape = Checked(*shape);
  }
  return endpoint;
}

absl::StatusOr<std::vector<Endpoint>> FindInputs(const GraphDef& graph, const Wiring& main,
                                                 const std::vector<std::string>& listed) {
  const Side side(graph, main, graph.inputs, "input");
  PD_ASSIGN_OR_RETURN(std::vector<Endpoint> inputs, side.Named(listed));
  PD_ASSIGN_OR_RETURN(const std::vector<Endpoint> signed_inputs, side.OfSignature());
  inputs.insert(inputs.end(), signed_inputs.begin(), signed_inputs.end());
  for (const Endpoint& input : inputs) {
    if (input.edge.output == 0) continue;
    return Unsupported("input ", Quoted(input.name), ": only a node's first output can be fed");
  }
  for (const Kind kind : {Kind::kPlaceholder, Kind::kPlaceholderWithDefault}) {
    for (int vertex = 0; vertex < std::ssize(main.vertices); ++vertex) {
      if (main.vertices[vertex].kind == kind)
        inputs.push_back(EndpointAt(graph, main, {vertex, 0}));
    }
    if (!inputs.empty()) break;  // Defaults give way only if the model would have no input.
  }
  DropRepeats(inputs);
  return inputs;
}

absl::StatusOr<std::vector<Endpoint>> FindListedOutputs(const GraphDef& graph, const Wiring& main,
                                                        const std::vector<std::string>& listed) {
  const Side side(graph, main, graph.outputs, "output");
  if (!listed.empty()) return side.Named(listed);
  PD_ASSIGN_OR_RETURN(std::vector<Endpoint> outputs, side.OfSignature());
  DropRepeats(outputs);
  return outputs;
}

std::vector<int> FindUnread(const Wiring& main) {
  std::vector<bool> is_read(main.vertices.size());
  for (const Vertex& vertex : main.vertices) {
    for (const Edge input : vertex.inputs) is_read[input.vertex] = true;
    for (const Edge control : vertex.controls) is_read[control.vertex] = true;
  }
  std::vector<int> unread;
  for (int number = 0; number < std::ssize(is_read); ++number) {
    const Vertex& vertex = main.vertices[number];
    if (!is_read[number] && !vertex.inputs.empty() && vertex.kind != Kind::kNoOp) {
      unread.push_back(number);
    }
  }
  return unread;
}

std::vector<int> WithoutLeftovers(const Wiring& main, std::vector<int> unread) {
  const auto drop_unless_all = [&](auto is_leftover) {
    if (!std::ranges::all_of(unread, is_leftover)) std::erase_if(unread, is_leftover);
  };
  drop_unless_all([&](int vertex) { return !IsFunctionResult(main.vertices[vertex]); });
  drop_unless_all([&](int vertex) { return IsUsualLeftover(main, main.vertices[vertex]); });
  return unread;
}

}  // namespace predictd::tensorflow
