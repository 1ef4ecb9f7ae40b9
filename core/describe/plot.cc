// Writes a model's graph in Graphviz's DOT language.
#include <algorithm>

#include "core/describe/trace.h"

namespace predictd::describe {
namespace {

// Longer text loses its middle, since both ends of a name tell much.
constexpr size_t kMaxLineBytes = 72;
// Graphviz's time grows steeply with the rows that the edges cross. Beyond this many in all, it is
// told to settle for straight edges and a rougher layout, which takes seconds and not minutes.
constexpr int64_t kManyRowsCrossed = 2000;

constexpr std::string_view kEndColour = "#c9ece3";
constexpr std::string_view kWeightColour = "#f1f3f5";
constexpr std::string_view kProductColour = "#fbc4b8";
constexpr std::string_view kActivationColour = "#fff3b8";
constexpr std::string_view kNormalizationColour = "#dad5f0";
constexpr std::string_view kPoolingColour = "#b9d9f0";
constexpr std::string_view kMovementColour = "#fedcb0";
constexpr std::string_view kResultColour = "#d2ebaa";
constexpr std::string_view kControlColour = "#d9dde2";
constexpr std::string_view kArithmeticColour = "#fbdcec";

// The formats share one category for all these layers, and much the same words.
std::string_view ColourOfNeuralLayer(std::string op) {
  constexpr std::pair<std::string_view, std::string_view> kColours[] = {
      {"pool", kPoolingColour},       {"sampl", kPoolingColour},     {"resize", kPoolingColour},
      {"norm", kNormalizationColour}, {"lrn", kNormalizationColour}, {"softmax", kResultColour},
      {"output", kResultColour},      {"loss", kResultColour},       {"dropout", kControlColour},
      {"conv", kProductColour},       {"connected", kProductColour}, {"gemm", kProductColour},
      {"matmul", kProductColour},     {"embedding", kProductColour}, {"rnn", kProductColour},
      {"lstm", kProductColour},       {"gru", kProductColour},       {"bias", kArithmeticColour},
  };
  for (char& letter : op) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  for (const auto& [word, colour] : kColours) {
    if (op.find(word) != std::string::npos) return colour;
  }
  return kActivationColour;
}

std::string_view ColourOfLayer(const OutlineNode& node) {
  using enum Category;
  switch (node.category.value_or(kMiscellaneous)) {
    case kNeuralNetwork:
      return ColourOfNeuralLayer(node.op);
    case kTransformer:
    case kLinearAlgebra:
      return kProductColour;
    case kImage:
    case kReduce:
      return kPoolingColour;
    case kDetection:
    case kSorting:
      return kResultColour;
    case kControlFlow:
    case kList:
    case kCreation:
      return kControlColour;
    case kShapeAndType:
    case kExpanding:
    case kRearranging:
    case kJoiningAndSplitting:
    case kIndexing:
    case kSequence:
      return kMovementColour;
    default:
      return kArithmeticColour;
  }
}

std::string Shortened(std::string text) {
  if (text.size() <= kMaxLineBytes) return text;
  const auto letter_at = [&](size_t at) {
    while ((text[at] & 0xc0) == 0x80) --at;
    return at;
  };
  const size_t head = letter_at(kMaxLineBytes / 3);
  return text.replace(head, letter_at(text.size() - kMaxLineBytes * 2 / 3) - head, "...");
}

// One line of a quoted label. Graphviz reads escapes and HTML's entities in those.
std::string Escaped(std::string_view text) {
  std::string line = Shortened(Printable(text));
  // XML has no place for these two characters.
  for (const std::string_view forbidden : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (size_t at = 0; (at = line.find(forbidden, at)) != std::string::npos;) {
      line.replace(at, forbidden.size(), "\xef\xbf\xbd");
    }
  }
  std::string escaped;
  for (const char letter : line) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
    if (letter == '&') escaped += "amp;";
  }
  return escaped;
}

std::string Label(std::initializer_list<std::string_view> lines) {
  std::string label;
  for (const std::string_view line : lines) {
    if (!line.empty()) label += Text(label.empty() ? "" : "\\n", Escaped(line));
  }
  return Text("label=\"", label, "\"");
}

std::string NodeAttributes(const OutlineNode& node) {
  if (node.role != OutlineNode::kLayer) {
    const bool is_input = node.role == OutlineNode::kInput;
    return Text(Label({node.name}), is_input ? ", shape=ellipse" : ", shape=note, style=filled",
                ", fillcolor=\"", is_input ? kEndColour : kWeightColour, "\"");
  }
  if (!node.refusal.empty()) {
    return Text(Label({node.name, node.op, node.summary, "(unsupported)"}),
                R"(, style="rounded,filled,dashed", fillcolor=white, color="#c92a2a", penwidth=2)");
  }
  return Text(Label({node.name, node.op, node.summary}), ", fillcolor=\"", ColourOfLayer(node),
              "\"");
}

// "1x64x?x?", with the dtype unless it is float32.
std::string EdgeAttributes(const std::optional<TensorType>& type) {
  if (!type) return "";
  const auto is_open = [](int64_t size) { return size < 0; };
  if (!type->shape.empty() && std::ranges::all_of(type->shape, is_open)) return "";
  std::string text;
  for (const int64_t size : type->shape) {
    text += Text(text.empty() ? "" : "x", is_open(size) ? "?" : Text(size));
  }
  if (text.empty()) text = "scalar";
  if (type->dtype != DType::kFloat32) text += Text(" ", type->dtype);
  return Text(" [label=\" ", text, "\"]");
}

// Roughly: each node is taken to lie one row below its lowest input, and a weight beside its
// reader.
int64_t CountRowsCrossed(const Outline& outline, const Trace& trace, bool show_weights) {
  std::vector<int> rows(outline.nodes.size());
  int64_t crossed = 0;
  for (const int id : trace.order) {
    const std::vector<OutlineEdge>& inputs = outline.nodes[id].inputs;
    for (const OutlineEdge input : inputs) rows[id] = std::max(rows[id], rows[input.node] + 1);
    for (const OutlineEdge input : inputs) {
      crossed += trace.is_weight[input.node] ? int{show_weights} : rows[id] - rows[input.node];
    }
  }
  return crossed;
}

// Nodes go by their numbers, so that equal names stay apart.
std::string WriteDot(const Outline& outline, const Trace& trace, const PlotOptions& options) {
  const auto is_shown = [&](int id) { return options.show_weights || !trace.is_weight[id]; };
  std::string nodes;
  std::string edges;
  const auto add_edge = [&](OutlineEdge from, const std::string& to) {
    if (!is_shown(from.node)) return;
    edges += Text("  n", from.node, " -> ", to, EdgeAttributes(trace.TypeOf(from)), ";\n");
  };
  for (const int id : trace.order) {
    if (!is_shown(id)) continue;
    nodes += Text("  n", id, " [", NodeAttributes(outline.nodes[id]), "];\n");
    for (const OutlineEdge input : outline.nodes[id].inputs) add_edge(input, Text("n", id));
  }
  for (size_t index = 0; index < trace.outputs.size(); ++index) {
    const OutlineEdge edge = trace.outputs[index];
    nodes += Text("  out", index, " [", Label({NameOf(outline, edge)}),
                  ", shape=ellipse, peripheries=2, fillcolor=\"", kEndColour, "\"];\n");
    add_edge(edge, Text("out", index));
  }
  const bool is_large = CountRowsCrossed(outline, trace, options.show_weights) > kManyRowsCrossed;
  return Text("digraph model {\n  graph [ranksep=0.25, nodesep=0.3, pad=0.2",
              is_large ? ", nslimit=0.5, mclimit=0.2, splines=line, outputorder=edgesfirst" : "",
              "];\n", R"(  node [shape=box, style="rounded,filled", color="#6b7480", )",
              R"(fontname="Helvetica", fontsize=11, margin="0.15,0.07", height=0.4];)", "\n",
              R"(  edge [color="#6b7480", fontcolor="#4a525c", fontname="Helvetica", fontsize=9, )",
              "arrowsize=0.7];\n", nodes, edges, "}\n");
}

}  // namespace

absl::StatusOr<std::string> PlotModel(const Subject& subject, const PlotOptions& options) {
  PD_ASSIGN_OR_RETURN(const Trace trace, TraceShapes(subject, options.shapes));
  return Render(WriteDot(*subject.outline, trace, options), options);
}

}  // namespace predictd::describe
