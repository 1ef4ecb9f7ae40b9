#include "core/frontends/tensorflow/nodes.h"

#include <algorithm>

#include "core/frontends/tensorflow/foreign_files.h"
#include "core/frontends/tensorflow/operators/families.h"
#include "core/graph/formulas.h"

namespace predictd::tensorflow {
namespace {

constexpr size_t kMaxCallDepth = 64;

constexpr SlotType kBool[] = {DType::kBool};

// `type` is a dtype, or an attribute and perhaps its default: "output_dtype=int64".
SlotType TypeNamed(const Node& node, std::string_view type) {
  if (const size_t sign = type.find('='); sign != std::string_view::npos) {
    const DType* stated = node.Find<DType>(type.substr(0, sign));
    if (stated != nullptr) return *stated;
    type.remove_prefix(sign + 1);
  }
  for (const DType dtype : {DType::kInt32, DType::kInt64, DType::kFloat32}) {
    if (type == ToString(dtype)) return dtype;
  }
  const DType* stated = node.Find<DType>(type);
  return stated != nullptr && !type.empty() ? *stated : SlotType();
}

absl::StatusOr<flow::Formula> ConfigureFormula(const Vertex& vertex) {
  const flow::Operator* row = FindOperator(vertex.node->op);
  if (row == nullptr) return Unsupported("the operator is not supported");
  PD_RETURN_IF_ERROR(OutputsOf(*row, vertex.node->attributes).status());
  return Configure(*row, vertex.node->attributes, static_cast<int>(vertex.inputs.size()));
}

absl::StatusOr<flow::HostStep> ConfigureHostStep(const Vertex& vertex, ListRules rules) {
  flow::Attributes attributes(vertex.node->attributes, /*version=*/0, /*output_count=*/1);
  flow::HostStep step = vertex.builtin->configure(attributes, rules);
  PD_RETURN_IF_ERROR(attributes.status());
  return step;
}

absl::Status CheckBuiltin(const Vertex& vertex) {
  if (vertex.kind == Kind::kVariable) return NotFrozen();
  if (vertex.kind == Kind::kNoOp) return absl::OkStatus();
  return vertex.builtin->Row().CheckInputs(std::vector(vertex.inputs.size(), true));
}

// Why a Placeholder was not made an input of the model.
absl::Status ExplainPlaceholder(const Node& node) {
  flow::Attributes attributes(node.attributes, /*version=*/0, /*output_count=*/1);
  if (const auto* complex = node.Find<std::string>("dtype")) {
    return Unsupported("an input cannot be ", Printable(*complex));
  }
  attributes.Type("dtype");
  PD_RETURN_IF_ERROR(attributes.status());
  return Invalid("a function cannot have a Placeholder");
}

absl::StatusOr<Body> MakeBody(const Function& function) {
  Body body;
  PD_ASSIGN_OR_RETURN(body.wiring, Wire(function));
  PD_ASSIGN_OR_RETURN(body.schedule, MakeSchedule(body.wiring));
  return body;
}

}  // namespace

flow::Origin OriginOf(const Vertex& vertex) { return {vertex.node->name, vertex.node->op}; }

std::vector<SlotType> OutputTypes(const Vertex& vertex) {
  const Node& node = *vertex.node;
  std::vector<SlotType> types;
  if (vertex.kind == Kind::kHost) {
    for (const TypedName& output : TypedNames(vertex.builtin->outputs)) {
      types.push_back(TypeNamed(node, output.type));
    }
  } else if (const flow::Operator* row = vertex.builtin ? nullptr : FindOperator(node.op)) {
    const absl::StatusOr<std::vector<NodeOutput>> outputs = OutputsOf(*row, node.attributes);
    if (!outputs.ok()) return types;
    for (const NodeOutput& output : *outputs) types.push_back(output.dtype);
  } else if (vertex.kind != Kind::kNoOp) {
    const SlotType type = TypeNamed(node, "dtype");
    types.push_back(type ? type : TypeNamed(node, "T"));
  }
  return types;
}

absl::Status CheckNode(const GraphDef& graph, const Vertex& vertex) {
  if (vertex.builtin == nullptr) {
    const bool is_known = vertex.kind == Kind::kGiven || graph.library.contains(vertex.node->op);
    return is_known ? absl::OkStatus() : ConfigureFormula(vertex).status();
  }
  PD_RETURN_IF_ERROR(CheckBuiltin(vertex));
  if (vertex.kind != Kind::kHost) return absl::OkStatus();
  return ConfigureHostStep(vertex, ListRules::kTensorFlow).status();
}

Slot WriteIsPicked(Writer& writer, const flow::Origin& origin, Slot index, int way, int ways) {
  const auto is_picked = [way, ways](const flow::Call& call) -> Results {
    call.Require(call[0].shape().elements() == 1, "expected one index");
    const Value given = Cast(call[0], DType::kInt64);
    const Value last = ScalarLike(given, ways - 1);
    const Value picked = Select(Apply(ops::BinaryKind::kLess, given, ScalarLike(given, 0)), last,
                                Apply(ops::BinaryKind::kMinimum, given, last));
    return Cast(Apply(ops::BinaryKind::kEqual, picked, ScalarLike(given, way)), DType::kBool);
  };
  return writer.Apply(origin, is_picked, {index}, kBool)[0];
}

absl::StatusOr<Slots> NodeWriter::Write(const Vertex& vertex, const Slots& inputs) {
  const Node& node = *vertex.node;
  if (vertex.builtin == nullptr) {
    if (!graph_.library.contains(node.op)) return WriteFormula(vertex, inputs);
    PD_ASSIGN_OR_RETURN(const Body* body, Prepare(node.op, inputs.size()));
    return Call(*body, inputs);
  }
  PD_RETURN_IF_ERROR(CheckBuiltin(vertex));
  switch (vertex.kind) {
    case Kind::kConst: {
      if (const auto* value = node.Find<Tensor>("value")) {
        return Slots{writer_.Constant(node.name, *value)};
      }
      const auto* error = node.Find<absl::Status>("value");
      return error != nullptr ? *error : Invalid("attribute 'value' is missing");
    }
    case Kind::kPlaceholder:
      return ExplainPlaceholder(node);
    case Kind::kNoOp:
      return Slots();
    case Kind::kIdentityN:
      return inputs;
    case Kind::kHost:
      return WriteHostStep(vertex, inputs);
    case Kind::kCall: {
      PD_ASSIGN_OR_RETURN(const Body* body, PrepareAttribute(vertex, "f", inputs.size()));
      return Call(*body, inputs);
    }
    case Kind::kIf:
      return WriteIf(vertex, inputs);
    case Kind::kCase:
      return WriteCase(vertex, inputs);
    case Kind::kWhile:
      return WriteWhile(vertex, inputs);
    default:  // The rest hand on their first input.
      return Slots{inputs[0]};
  }
}

absl::StatusOr<Slots> NodeWriter::WriteFormula(const Vertex& vertex, const Slots& inputs) {
  PD_ASSIGN_OR_RETURN(flow::Formula formula, ConfigureFormula(vertex));
  std::vector<SlotType> types = OutputTypes(vertex);
  for (SlotType& type : types) {  // Converters leave the attribute off the nodes that they add.
    if (!type && !inputs.empty()) type = writer_.TypeOf(inputs[0]);
  }
  return writer_.Apply(OriginOf(vertex), std::move(formula), inputs, types);
}

absl::StatusOr<Slots> NodeWriter::WriteHostStep(const Vertex& vertex, const Slots& inputs) {
  PD_ASSIGN_OR_RETURN(flow::HostStep step, ConfigureHostStep(vertex, rules_));
  return writer_.OnHost(OriginOf(vertex), std::move(step), inputs, OutputTypes(vertex));
}

// To If and While, a tensor that is not a scalar is true unless it is empty.
Slot NodeWriter::WriteTruth(const Vertex& vertex, Slot value) {
  if (const Tensor* known = writer_.ConstantAt(value); known && known->shape().empty())
    return value;
  const auto truth = [](const flow::Call& call) -> Results {
    if (call[0].rank() == 0) return Cast(call[0], DType::kBool);
    return call.builder().Scalar(call[0].shape().elements() > 0 ? 1 : 0, DType::kBool);
  };
  return writer_.Apply(OriginOf(vertex), truth, {value}, kBool)[0];
}

absl::StatusOr<Slots> NodeWriter::WriteIf(const Vertex& vertex, const Slots& inputs) {
  const Slots arguments(inputs.begin() + 1, inputs.end());
  PD_ASSIGN_OR_RETURN(const Body* then_branch,
                      PrepareAttribute(vertex, "then_branch", arguments.size()));
  PD_ASSIGN_OR_RETURN(const Body* else_branch,
                      PrepareAttribute(vertex, "else_branch", arguments.size(),
                                       then_branch->wiring.results.size()));
  return writer_.If(
      OriginOf(vertex), WriteTruth(vertex, inputs[0]),
      [&] { return Call(*then_branch, arguments); }, [&] { return Call(*else_branch, arguments); });
}

// One If after another, and not within it, so that there may be any number of branches.
absl::StatusOr<Slots> NodeWriter::WriteCase(const Vertex& vertex, const Slots& inputs) {
  const Slots arguments(inputs.begin() + 1, inputs.end());
  const auto* names = vertex.node->Find<std::vector<std::string>>("branches");
  if (names == nullptr) return Invalid("attribute 'branches' is missing");
  const int ways = static_cast<int>(names->size());
  std::optional<size_t> count;
  Slots results;
  for (int way = 0; way < ways && writer_.ok(); ++way) {
    PD_ASSIGN_OR_RETURN(const Body* branch, Prepare((*names)[way], arguments.size(), count));
    count = branch->wiring.results.size();
    results.resize(*count, writer_.Dead());
    results = writer_.If(
        OriginOf(vertex), WriteIsPicked(writer_, OriginOf(vertex), inputs[0], way, ways),
        [&] { return Call(*branch, arguments); }, [&] { return results; });
  }
  return results;
}

absl::StatusOr<Slots> NodeWriter::WriteWhile(const Vertex& vertex, const Slots& inputs) {
  PD_ASSIGN_OR_RETURN(const Body* condition, PrepareAttribute(vertex, "cond", inputs.size(), 1));
  PD_ASSIGN_OR_RETURN(const Body* body,
                      PrepareAttribute(vertex, "body", inputs.size(), inputs.size()));
  return writer_.While(
      OriginOf(vertex), inputs,
      [&](const Slots& states) { return Slots{WriteTruth(vertex, Call(*condition, states)[0])}; },
      [&](const Slots& states) { return Call(*body, states); });
}

absl::StatusOr<const Body*> NodeWriter::Prepare(const std::string& name, size_t arguments,
                                                std::optional<size_t> results) {
  const std::string label = Text("function ", Quoted(name));
  const auto stored = graph_.library.find(name);
  if (stored == graph_.library.end()) return Invalid("the graph's library has no ", label);
  const Function& function = stored->second;
  if (function.argument_count != arguments) {
    return Invalid(label, " takes ", function.argument_count, " arguments, and gets ", arguments);
  }
  if (results && function.results.size() != *results) {
    return Invalid(label, ": expected ", *results, " results, found ", function.results.size());
  }
  const auto [entry, is_new] = bodies_.try_emplace(name);
  if (is_new) entry->second = MakeBody(function);
  PD_RETURN_IF_ERROR(WithContext(entry->second.status(), label));
  const Body* body = &*entry->second;
  if (std::ranges::count(calls_, body) > 0) return Unsupported(label, " calls itself");
  if (calls_.size() >= kMaxCallDepth) {
    return Invalid(label, ": calls are nested more than ", kMaxCallDepth, " deep");
  }
  return body;
}

absl::StatusOr<const Body*> NodeWriter::PrepareAttribute(const Vertex& vertex,
                                                         std::string_view attribute,
                                                         size_t arguments,
                                                         std::optional<size_t> results) {
  const auto* name = vertex.node->Find<std::string>(attribute);
  if (name == nullptr) return Invalid("attribute ", Quoted(attribute), " is missing");
  return Prepare(*name, arguments, results);
}

Slots NodeWriter::Call(const Body& body, const Slots& arguments) {
  calls_.push_back(&body);
  Slots results = write_body_(body, arguments);
  calls_.pop_back();
  return results;
}

}  // namespace predictd::tensorflow
