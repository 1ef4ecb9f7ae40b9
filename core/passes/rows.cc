#include "core/passes/rows.h"

#include <algorithm>

namespace predictd {
namespace {

using ops::kNoRows;

template <typename... Pieces>
absl::Status Unproven(const Pieces&... pieces) {
  return absl::FailedPreconditionError(Text(pieces...));
}

// The axis that is `rows` times longer in `many`, or kNoRows; nothing if they differ in another
// way.
std::optional<int> FindRowAxis(const TensorType& one, const TensorType& many, int64_t rows) {
  if (one.dtype != many.dtype || one.shape.rank() != many.shape.rank()) return std::nullopt;
  int found = kNoRows;
  for (int axis = 0; axis < one.shape.rank(); ++axis) {
    const int64_t size = many.shape[axis];
    if (size == one.shape[axis]) continue;
    if (found != kNoRows || size % rows != 0 || size / rows != one.shape[axis]) return std::nullopt;
    found = axis;
  }
  return found;
}

// Whether the nodes are alike in all but their result's shape.
bool DoTheSame(const Node& one, const Node& many) {
  if (one.op.index() != many.op.index() || one.inputs != many.inputs) return false;
  if (const auto* input = one.As<ops::Input>()) return input->index == many.As<ops::Input>()->index;
  if (one.As<ops::Reshape>() || one.As<ops::Broadcast>()) return true;
  if (one.is_constant() && one.constant_key == many.constant_key) return true;
  return FingerprintOf(one.op) == FingerprintOf(many.op);
}

// Where a value has the batch. Its axis is [groups, rows, entries of a row]: there are several
// groups once a Reshape has merged [time, batch] into one axis, as attention layers do.
struct RowPlace {
  int axis = kNoRows;
  int64_t groups = 1;
};

// The groups of a Reshape's result, or nothing if it does not leave the rows whole.
std::optional<int64_t> GroupsAfterReshape(const Shape& input, RowPlace from, const Shape& output,
                                          int axis, int64_t rows) {
  const int64_t before = input.Product(0, from.axis) * from.groups;
  const int64_t outer = output.Product(0, axis);
  if (before == 0 || outer == 0 || before % outer != 0) return std::nullopt;
  const int64_t groups = before / outer;
  return output[axis] / rows % groups == 0 ? std::optional(groups) : std::nullopt;
}

// The groups of the node's result, whose rows lie along `axis`, or nothing if it mixes them.
std::optional<int64_t> GroupsOf(const Graph& graph, const Node& node, int axis, int64_t rows,
                                std::span<const RowPlace> places) {
  absl::InlinedVector<int, 4> input_axes;
  for (const NodeId input : node.inputs) input_axes.push_back(places[input].axis);
  const bool keeps_rows =
      axis == kNoRows
          ? std::count(input_axes.begin(), input_axes.end(), kNoRows) == std::ssize(input_axes)
          : node.As<ops::Input>() ||
                KeepsRows(node.op, {InputTypesOf(graph, node.inputs), input_axes, node.type, axis});
  std::optional<int64_t> groups;
  for (const NodeId input : node.inputs) {
    const RowPlace from = places[input];
    if (from.axis == kNoRows || axis == kNoRows) continue;
    const Shape& shape = graph[input].type.shape;
    if (node.As<ops::Reshape>() && (from.groups > 1 || !keeps_rows)) {
      return GroupsAfterReshape(shape, from, node.type.shape, axis, rows);
    }
    // A row rule cannot tell where rows end, so with equal lengths it vouches for each entry alone.
    if (from.groups > 1 && shape[from.axis] != node.type.shape[axis]) return std::nullopt;
    if (groups.value_or(from.groups) != from.groups) return std::nullopt;
    groups = from.groups;
  }
  return keeps_rows ? std::optional(groups.value_or(1)) : std::nullopt;
}

}  // namespace

absl::Status ProveRowsIndependent(const Graph& one, const Graph& many, int64_t rows,
                                  std::span<const std::string> output_names) {
  std::vector<RowPlace> places;
  for (NodeId id = 0; id < std::min(one.size(), many.size()); ++id) {
    const Node& node = many[id];
    if (IsControl(node.op)) return Unproven(Describe(node), " steers the whole batch as one");
    const std::optional<int> axis = FindRowAxis(one[id].type, node.type, rows);
    if (!axis || !DoTheSame(one[id], node)) {
      return Unproven(Describe(node), " depends on the batch size");
    }
    const std::optional<int64_t> groups = GroupsOf(many, node, *axis, rows, places);
    if (!groups) return Unproven(Describe(node), " mixes the rows of a batch");
    places.push_back({*axis, *groups});
  }
  if (one.size() != many.size() || one.outputs != many.outputs) {
    return Unproven("the graph's structure depends on the batch size");
  }
  for (size_t index = 0; index < many.outputs.size(); ++index) {
    const NodeId output = many.outputs[index];
    if (places[output].axis != 0 || many[output].type.shape[0] != rows) {
      return Unproven("axis 0 of output ", Quoted(output_names[index]), " is not the batch");
    }
  }
  return absl::OkStatus();
}

}  // namespace predictd
