#include "core/frontends/mxnet/network.h"

#include <algorithm>
#include <functional>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/refusals.h"

namespace predictd::mxnet {
namespace {

constexpr size_t kMaxNodesListed = 3;
// A few bytes of `num_outputs` could otherwise claim any amount of memory.
constexpr int64_t kMaxTensors = int64_t{1} << 22;
constexpr int kMaxOutputs = 1 << 16;

// MXNet never reads the attributes of an operator that has no settings, so models keep stray ones:
// GluonCV's CenterNet gives zeros_like a dtype.
bool HasNoSettings(const Operator& op) {
  constexpr std::string_view kNames =
      " softmax_cross_entropy relu sigmoid softsign make_loss BlockGrad _copy "
      "_contrib_box_encode _image_to_tensor _image_flip_left_right _image_flip_top_bottom "
      "zeros_like ones_like shape_array size_array _identity_with_attr_like_rhs Flatten "
      "batch_take where gather_nd _contrib_index_copy negative sin cos tan arcsin arccos arctan "
      "degrees radians sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc fix round rint "
      "exp expm1 log log1p log2 log10 square sqrt rsqrt cbrt rcbrt reciprocal logical_not "
      "argmax_channel _linalg_sumlogdiag _linalg_inverse _linalg_det _linalg_slogdet abs sign "
      "erf erfinv gamma gammaln _contrib_div_sqrt_dim elemwise_add broadcast_add elemwise_sub "
      "broadcast_sub elemwise_mul broadcast_mul elemwise_div broadcast_div _mod broadcast_mod "
      "_power broadcast_power _hypot broadcast_hypot _maximum broadcast_maximum _minimum "
      "broadcast_minimum _equal broadcast_equal _not_equal broadcast_not_equal _greater "
      "broadcast_greater _greater_equal broadcast_greater_equal _lesser broadcast_lesser "
      "_lesser_equal broadcast_lesser_equal _logical_and broadcast_logical_and _logical_or "
      "broadcast_logical_or _logical_xor broadcast_logical_xor LinearRegressionOutput "
      "MAERegressionOutput LogisticRegressionOutput _contrib_round_ste _contrib_sign_ste ";
  return kNames.find(Text(" ", op.name, " ")) != std::string_view::npos;
}

// Variables, and operators that are not in the table, read all their inputs.
std::span<const Entry> UsedInputs(const SymbolNode& node) {
  const Operator* op = FindOperator(node.op);
  size_t count = node.inputs.size();
  while (op != nullptr && count > 0 && op->slot(count - 1).role == Slot::kUnused) --count;
  return {node.inputs.data(), count};
}

absl::Status CheckOperators(const Symbol& symbol, std::span<const int> needed) {
  std::map<std::string_view, std::vector<std::string_view>> nodes_by_operator;
  for (const int id : needed) {
    const SymbolNode& node = symbol.nodes[id];
    if (node.is_variable() || FindOperator(node.op) != nullptr) continue;
    nodes_by_operator[node.op].push_back(node.name);
  }
  if (nodes_by_operator.empty()) return absl::OkStatus();
  const auto describe = [](const auto& entry) {
    const auto& [op, nodes] = entry;
    const size_t listed = std::min(nodes.size(), kMaxNodesListed);
    return Text(Quoted(op), nodes.size() == 1 ? " (node " : " (nodes ",
                CommaList(std::span(nodes).first(listed), Quoted),
                listed < nodes.size() ? Text(" and ", nodes.size() - listed, " more)") : ")");
  };
  // Those of one kind go together, before what they have in common.
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& entry : nodes_by_operator) {
    const Refusal refusal = RefusalOf(entry.first);
    by_reason[Text(refusal.kind, ": ", refusal.advice)].push_back(describe(entry));
  }
  return Unsupported("unsupported operators: ", CommaList(by_reason, [](const auto& group) {
                       return Text(CommaList(group.second, std::identity()), " [", group.first,
                                   "]");
                     }));
}

// Annotations are hints, and converters write odd ones: one that cannot be read is left out.
void ReadAnnotations(const SymbolNode& node, Variable& variable) {
  Attributes attributes(node.attributes);
  variable.dtype = DTypeOfCode(attributes.Int("__dtype__", -1)).value_or(variable.dtype);
  Shape shape = attributes.Tuple("__shape__", Shape());
  if (shape.empty() || shape.size() > kMaxRank) return;
  // An unknown size is 0, or -1 in NumPy mode.
  std::ranges::replace_if(shape, [](int64_t size) { return size <= 0; }, kOpen);
  variable.shape = Merge(std::move(variable.shape), shape);
}

// For each node, how many outputs it must have.
std::vector<int> CountUsedOutputs(const Symbol& symbol) {
  std::vector<int> counts(symbol.nodes.size(), 1);
  const auto use = [&](const Entry& entry) {
    counts[entry.node] = std::max(counts[entry.node], std::min(entry.output, kMaxOutputs) + 1);
  };
  for (const SymbolNode& node : symbol.nodes) std::ranges::for_each(node.inputs, use);
  std::ranges::for_each(symbol.heads, use);
  return counts;
}

class NetworkBuilder {
 public:
  enum class BadNodes : uint8_t { kFail, kKeep };

  NetworkBuilder(const Symbol& symbol, BadNodes bad_nodes)
      : symbol_(symbol), placed_(symbol.nodes.size()) {
    if (bad_nodes == BadNodes::kKeep) used_outputs_ = CountUsedOutputs(symbol);
  }

  absl::StatusOr<Network> Build(std::span<const int> needed) && {
    for (const int id : needed) {
      if (symbol_.nodes[id].is_variable()) AddVariable(id);
    }
    for (const int id : needed) {
      const SymbolNode& node = symbol_.nodes[id];
      if (node.is_variable()) continue;
      Step step{.name = node.name, .op = FindOperator(node.op)};
      if (const absl::Status status = Configure(node, step); !status.ok()) {
        if (used_outputs_.empty()) return WithContext(status, step.Describe());
        PD_ASSIGN_OR_RETURN(step, RefusedStep(id, status));
      }
      placed_[id] = {step.first_output, step.layer.output_count};
      network_.steps.push_back(std::move(step));
    }
    for (const Entry& head : symbol_.heads) {
      PD_ASSIGN_OR_RETURN(network_.heads.emplace_back(), Resolve(head));
    }
    return std::move(network_);
  }

 private:
  struct Outputs {
    TensorId first = 0;
    int count = 0;
  };

  void AddVariable(int id) {
    const SymbolNode& node = symbol_.nodes[id];
    const auto [found, is_new] = variable_ids_.try_emplace(node.name, network_.tensor_count());
    if (is_new) network_.variables.push_back({.name = node.name});
    ReadAnnotations(node, network_.variables[found->second]);
    placed_[id] = {found->second, 1};
  }

  absl::StatusOr<TensorId> Resolve(Entry entry) const {
    const Outputs& outputs = placed_[entry.node];
    if (entry.output < outputs.count) return outputs.first + entry.output;
    return Invalid("output ", entry.output, " of node ", Quoted(symbol_.nodes[entry.node].name),
                   " is used, but it has only ", outputs.count);
  }

  absl::StatusOr<Step> RefusedStep(int id, const absl::Status& why) const {
    static constexpr Operator kRefused{"unsupported", "", Category::kMiscellaneous};
    const SymbolNode& node = symbol_.nodes[id];
    Step step{.name = node.name,
              .op = &kRefused,
              .layer = {.lower = [why](const Call& in) { return in.builder().Fail(why); },
                        .output_count = used_outputs_[id]},
              .first_output = network_.tensor_count(),
              .refusal = Text(why.message())};
    for (const Entry& entry : UsedInputs(node)) {
      step.inputs.push_back(Resolve(entry).value_or(placed_[entry.node].first));
    }
    PD_RETURN_IF_ERROR(CheckTensorCount(step));
    return step;
  }

  absl::Status Configure(const SymbolNode& node, Step& step) {
    if (step.op == nullptr) {
      const Refusal refusal = RefusalOf(node.op);
      return Unsupported(refusal.kind, ": ", refusal.advice);
    }
    Attributes attributes(node.attributes, symbol_.numpy_shapes, &node);
    step.layer = step.op->configure(attributes);
    if (!HasNoSettings(*step.op)) PD_RETURN_IF_ERROR(attributes.Finish());
    if (step.layer.output_count > kMaxOutputs) {
      return Invalid("a node may have at most ", kMaxOutputs, " outputs, found ",
                     step.layer.output_count);
    }
    PD_RETURN_IF_ERROR(CheckInputCount(step, node.inputs.size()));
    for (const Entry& entry : UsedInputs(node)) {
      PD_ASSIGN_OR_RETURN(const TensorId input, Resolve(entry));
      if (input < network_.variables.size()) {
        Slot::Role& role = network_.variables[input].role;
        role = std::max(role, step.role(step.inputs.size()));
      }
      if (step.op->name == "_rnn_param_concat") MarkFlattenedWeight(symbol_.nodes[entry.node]);
      step.inputs.push_back(input);
    }
    step.first_output = network_.tensor_count();
    return CheckTensorCount(step);
  }

  static absl::Status CheckTensorCount(const Step& step) {
    if (int64_t{step.first_output} + step.layer.output_count > kMaxTensors) {
      return Invalid("a model may have at most ", kMaxTensors, " tensors");
    }
    return absl::OkStatus();
  }

  // Gluon flattens each of an RNN's weights on its way to the node that joins them.
  void MarkFlattenedWeight(const SymbolNode& flatten) {
    if (flatten.inputs.size() != 1) return;
    const int source = flatten.inputs[0].node;
    if (!symbol_.nodes[source].is_variable()) return;
    Slot::Role& role = network_.variables[placed_[source].first].role;
    role = std::max(role, Slot::kWeight);
  }

  // Deployment scripts often strip a loss head of its label.
  static absl::Status CheckInputCount(const Step& step, size_t found) {
    const size_t expected = step.layer.input_count.value_or(step.op->slots.size());
    if (found == expected || (found < expected && step.op->slot(found).role == Slot::kUnused)) {
      return absl::OkStatus();
    }
    if (expected == 0) return Invalid("expected no inputs, found ", found);
    const std::span<const Slot> named =
        step.op->slots.first(std::min(expected, step.op->slots.size()));
    return Invalid("expected ", expected, expected == 1 ? " input (" : " inputs (",
                   CommaList(named, [](const Slot& slot) { return slot.name; }), "), found ",
                   found);
  }

  const Symbol& symbol_;
  Network network_;
  std::vector<Outputs> placed_;    // For each node of the symbol.
  std::vector<int> used_outputs_;  // Likewise if bad nodes are kept, and else empty.
  absl::flat_hash_map<std::string_view, TensorId> variable_ids_;
};

}  // namespace

std::vector<int> NeededNodes(const Symbol& symbol) {
  std::vector<bool> is_needed(symbol.nodes.size());
  for (const Entry& head : symbol.heads) is_needed[head.node] = true;
  std::vector<int> needed;
  for (int id = static_cast<int>(symbol.nodes.size()) - 1; id >= 0; --id) {
    if (!is_needed[id]) continue;
    needed.push_back(id);
    for (const Entry& input : UsedInputs(symbol.nodes[id])) is_needed[input.node] = true;
  }
  std::ranges::reverse(needed);
  return needed;
}

std::string Step::Describe() const { return Text("node ", Quoted(name), " (", op->name, ")"); }

absl::StatusOr<Network> BuildNetwork(const Symbol& symbol) {
  const std::vector<int> needed = NeededNodes(symbol);
  PD_RETURN_IF_ERROR(CheckOperators(symbol, needed));
  return NetworkBuilder(symbol, NetworkBuilder::BadNodes::kFail).Build(needed);
}

absl::StatusOr<Network> BuildPartialNetwork(const Symbol& symbol) {
  return NetworkBuilder(symbol, NetworkBuilder::BadNodes::kKeep).Build(NeededNodes(symbol));
}

}  // namespace predictd::mxnet
