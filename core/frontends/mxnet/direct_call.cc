#include "core/frontends/mxnet/direct_call.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/match.h"
#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/refusals.h"
#include "core/frontends/mxnet/segment.h"
#include "core/frontends/mxnet/survey.h"

namespace predictd::mxnet {
namespace {

// Inputs are found by name in lists, so the time to plan grows with the square of their number.
constexpr size_t kMaxInputs = 4096;

absl::StatusOr<const Operator*> FindCallable(std::string_view name) {
  if (const Operator* op = FindOperator(name)) return op;
  return Unsupported("unsupported operator ", Quoted(name), " [", RefusalOf(name).kind,
                     "]; `predictctl op --list` names those that run");
}

// The inputs in the operator's order, each under a name of its own.
absl::StatusOr<std::vector<NamedTensor>> Arrange(const OperatorEntry& entry,
                                                 std::span<const NamedTensor> inputs) {
  const std::vector<std::string>& slots = entry.inputs;
  const auto name_of = [](const std::string& slot) {
    return slot.substr(0, slot.find_first_of("?."));
  };
  const std::string listed = slots.empty() ? "none" : CommaList(slots, std::identity());
  std::vector<std::vector<Tensor>> by_slot(slots.size());
  size_t next = 0;
  for (const auto& [name, tensor] : inputs) {
    const size_t slot =
        name.empty() ? next : std::ranges::find(slots, name, name_of) - slots.begin();
    if (slot == slots.size()) {
      if (name.empty()) return Invalid("too many inputs; it takes ", listed);
      return Invalid("unknown input ", Quoted(name), "; it takes ", listed);
    }
    const bool repeats = slots[slot].ends_with("...");
    if (!repeats && !by_slot[slot].empty()) {
      return Invalid("input ", Quoted(name_of(slots[slot])), " is given twice");
    }
    by_slot[slot].push_back(tensor);
    next = repeats ? slot : slot + 1;
  }

  std::vector<NamedTensor> arranged;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    const std::string name = name_of(slots[slot]);
    const std::vector<Tensor>& tensors = by_slot[slot];
    if (tensors.empty() && name == slots[slot]) {
      return Invalid("input ", Quoted(name), " is missing; it takes ", listed);
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      arranged.push_back({tensors.size() == 1 ? name : Text(name, "[", i, "]"), tensors[i]});
    }
  }
  return arranged;
}

// Moves the attributes "subgraph0", "subgraph1" and so on to where a symbol file has them.
absl::Status ParseSubgraphs(SymbolNode& node) {
  while (true) {
    const std::string key = Text("subgraph", node.subgraphs.size());
    const auto json = std::ranges::find(node.attributes, key, &Attribute::key);
    if (json == node.attributes.end()) return absl::OkStatus();
    absl::StatusOr<Symbol> subgraph = ParseSymbol(json->value);
    PD_RETURN_IF_ERROR(WithContext(subgraph.status(), Text("attribute ", Quoted(key))));
    node.subgraphs.push_back(*std::move(subgraph));
    node.attributes.erase(json);
  }
}

absl::StatusOr<Symbol> MakeSymbol(std::string_view op, const OperatorEntry& entry,
                                  AttributeList attributes, std::span<const NamedTensor> inputs) {
  SymbolNode node{
      .op = std::string(op), .name = std::string(op), .attributes = std::move(attributes)};
  // Of two equal keys the first counts, so the caller's own stands.
  if (std::ranges::count(entry.attributes, "num_args", &AttributeEntry::name) > 0) {
    node.attributes.push_back({"num_args", Text(inputs.size())});
  }
  if (entry.category == Category::kControlFlow) PD_RETURN_IF_ERROR(ParseSubgraphs(node));

  Symbol symbol{.numpy_shapes = op.starts_with("_np")};
  for (const auto& [name, tensor] : inputs) {
    const auto code = std::ranges::find(kDTypes, tensor.dtype()) - kDTypes.begin();
    node.inputs.push_back({.node = static_cast<int>(symbol.nodes.size())});
    symbol.nodes.push_back({.op = "null", .name = name, .attributes = {{"__dtype__", Text(code)}}});
  }
  symbol.heads.push_back({.node = static_cast<int>(symbol.nodes.size())});
  symbol.nodes.push_back(std::move(node));
  return symbol;
}

absl::StatusOr<DirectCall> Prepare(std::string_view op, const OperatorEntry& entry,
                                   AttributeList attributes, std::span<const NamedTensor> inputs) {
  DirectCall call;
  PD_ASSIGN_OR_RETURN(call.inputs, Arrange(entry, inputs));
  PD_ASSIGN_OR_RETURN(const Symbol symbol,
                      MakeSymbol(op, entry, std::move(attributes), call.inputs));
  PD_ASSIGN_OR_RETURN(Network network, BuildNetwork(symbol));
  const Step& step = network.steps.back();
  if (step.layer.is_stretchable) {
    return Invalid("its shape leaves sizes for a later layer to decide, and there is none");
  }
  network.heads.resize(step.layer.output_count);
  std::iota(network.heads.begin(), network.heads.end(), step.first_output);

  call.inputs.resize(network.variables.size());  // Those that it does not read come last.
  call.program = MakeProgram(std::move(network), Weights(call.inputs.size()));
  for (const TensorSpec& output : call.program.outputs) {
    call.output_names.push_back(output.name.substr(op.size() + 1));
  }
  return call;
}

}  // namespace

bool IsCallable(std::string_view op) { return FindCallable(op).ok(); }

absl::StatusOr<DirectCall> PrepareDirectCall(std::string_view op, AttributeList attributes,
                                             std::span<const NamedTensor> inputs) {
  PD_ASSIGN_OR_RETURN(const Operator* row, FindCallable(op));
  if (inputs.size() > kMaxInputs) {
    return Invalid("an operator takes at most ", kMaxInputs, " inputs, found ", inputs.size());
  }
  absl::StatusOr<DirectCall> call = Prepare(op, Survey(*row), std::move(attributes), inputs);
  if (call.ok() || absl::StartsWith(call.status().message(), "node ")) return call;
  return WithContext(call.status(), op);
}

}  // namespace predictd::mxnet
