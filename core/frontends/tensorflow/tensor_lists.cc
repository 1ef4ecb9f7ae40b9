// A TensorList is a value: a step that changes one gives a new list, and the old one stays as it
// was.
#include <algorithm>
#include <numeric>

#include "core/frontends/tensorflow/builtins.h"
#include "core/frontends/tensorflow/entries.h"
#include "core/tensor/convert.h"

namespace predictd::tensorflow {
namespace {

using flow::Attributes;
using flow::HostCall;
using flow::HostStep;
using Result = absl::StatusOr<std::vector<flow::Datum>>;

constexpr std::string_view kKind = "a TensorList";
constexpr int64_t kUnstated = -1;

struct TensorList final : flow::Object {
  TensorList(DType dtype, PartialShape shape) : entries(dtype, std::move(shape)) {}

  std::string kind() const override { return std::string(kKind); }
  size_t bytes() const override { return entries.bytes(); }

  Entries entries;
  int64_t max_size = kUnstated;
};
using List = std::shared_ptr<TensorList>;

absl::StatusOr<List> ListToRead(const HostCall& call) { return call.Take<TensorList>(0, kKind); }

absl::StatusOr<List> ListToChange(const HostCall& call) {
  PD_ASSIGN_OR_RETURN(List list, ListToRead(call));
  if (list.use_count() > 1) list = std::make_shared<TensorList>(*list);
  return list;
}

// The scalar -1 stands for an unknown rank.
absl::StatusOr<PartialShape> ShapeAt(const HostCall& call, int slot) {
  PD_ASSIGN_OR_RETURN(const Tensor tensor, call.TensorAt(slot));
  PD_ASSIGN_OR_RETURN(Shape sizes, call.IntsAt(slot));
  if (tensor.shape().empty() && sizes[0] == kUnstated) return PartialShape();
  if (tensor.shape().rank() != 1 || sizes.size() > kMaxRank ||
      std::ranges::any_of(sizes, [](int64_t size) { return size < kUnstated; })) {
    return Invalid("input ", slot, ": expected a shape or the scalar -1, found ", tensor.type());
  }
  return sizes;
}

absl::StatusOr<List> NewList(const HostCall& call, DType dtype, int shape_slot, int64_t size) {
  PD_ASSIGN_OR_RETURN(PartialShape shape, ShapeAt(call, shape_slot));
  List list = std::make_shared<TensorList>(dtype, std::move(shape));
  PD_RETURN_IF_ERROR(list->entries.Resize(call, size));
  return list;
}

absl::Status GrowToHold(const HostCall& call, Entries& entries, int64_t index) {
  const bool must_grow = index >= entries.size() && index < INT32_MAX;
  return must_grow ? entries.Resize(call, index + 1) : absl::OkStatus();
}

Result Append(const HostCall& call, List list, std::vector<Tensor> values) {
  Entries& entries = list->entries;
  int64_t index = entries.size();
  PD_RETURN_IF_ERROR(entries.Resize(call, index + std::ssize(values)));
  for (Tensor& value : values) PD_RETURN_IF_ERROR(entries.Put(call, index++, std::move(value)));
  return {{std::move(list)}};
}

// Writes the rows of input `slot` at the indices that the next input gives.
Result ScatterInto(const HostCall& call, List list, int slot, bool grows) {
  PD_ASSIGN_OR_RETURN(const Tensor stack, call.TensorAt(slot));
  PD_ASSIGN_OR_RETURN(const Shape indices, call.IntsAt(slot + 1));
  PD_ASSIGN_OR_RETURN(std::vector<Tensor> values, Unstack(call, stack, indices.size()));
  for (size_t place = 0; place < values.size(); ++place) {
    if (grows) PD_RETURN_IF_ERROR(GrowToHold(call, list->entries, indices[place]));
    PD_RETURN_IF_ERROR(list->entries.Put(call, indices[place], std::move(values[place])));
  }
  return {{std::move(list)}};
}

// Where no shape is declared, TensorFlow gives an unwritten entry that of the written ones.
absl::StatusOr<Tensor> ReadEntry(const HostCall& call, const Entries& entries, int64_t index,
                                 int shape_slot) {
  PD_RETURN_IF_ERROR(entries.CheckIndex(index));
  if (const Tensor* entry = entries.Find(index)) return *entry;
  PD_ASSIGN_OR_RETURN(PartialShape shape, ShapeAt(call, shape_slot));
  PD_ASSIGN_OR_RETURN(shape, MergeShapes(entries.shape(), shape));
  const int64_t candidates = IsComplete(shape) ? 0 : entries.Length(ListRules::kTfjs);
  for (int64_t other = 0; other < candidates; ++other) {
    if (const Tensor* entry = entries.Find(other)) {
      PD_ASSIGN_OR_RETURN(shape, MergeShapes(shape, entry->shape()));
    }
  }
  return entries.Read(call, index, shape);
}

// TensorFlow, but not TF.js, takes the shape of an unwritten entry from a gathered one.
Result GatherEntries(const HostCall& call, const Entries& entries, Shape indices, int shape_slot,
                     ListRules rules) {
  PD_ASSIGN_OR_RETURN(indices, entries.IndicesToGather(std::move(indices), rules));
  PD_ASSIGN_OR_RETURN(PartialShape shape, ShapeAt(call, shape_slot));
  const auto* const written =
      std::ranges::find_if(indices, [&](int64_t index) { return entries.Find(index) != nullptr; });
  if (rules == ListRules::kTensorFlow && written != indices.end()) {
    PD_ASSIGN_OR_RETURN(shape, MergeShapes(shape, entries.Find(*written)->shape()));
  }
  PD_ASSIGN_OR_RETURN(Tensor stack, entries.Gather(call, indices, shape, rules));
  return {{std::move(stack)}};
}

HostStep Empty(Attributes& attributes, ListRules /*rules*/) {
  return [dtype = attributes.Type("element_dtype")](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(List list, NewList(call, dtype, 0, 0));
    PD_ASSIGN_OR_RETURN(list->max_size, call.IntAt(1));
    return {{std::move(list)}};
  };
}

HostStep Reserve(Attributes& attributes, ListRules /*rules*/) {
  return [dtype = attributes.Type("element_dtype")](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const int64_t size, call.IntAt(1));
    PD_ASSIGN_OR_RETURN(List list, NewList(call, dtype, 0, size));
    return {{std::move(list)}};
  };
}

HostStep FromTensor(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const Tensor stack, call.TensorAt(0));
    PD_ASSIGN_OR_RETURN(std::vector<Tensor> values, Unstack(call, stack));
    PD_ASSIGN_OR_RETURN(List list, NewList(call, stack.dtype(), 1, 0));
    return Append(call, std::move(list), std::move(values));
  };
}

HostStep Split(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const Tensor whole, call.TensorAt(0));
    PD_ASSIGN_OR_RETURN(PartialShape shape, ShapeAt(call, 1));
    if (shape && !shape->empty()) shape->front() = kUnstated;
    PD_ASSIGN_OR_RETURN(const Shape lengths, call.IntsAt(2));
    PD_ASSIGN_OR_RETURN(std::vector<Tensor> values, SplitRows(call, whole, lengths));
    return Append(call, std::make_shared<TensorList>(whole.dtype(), shape), std::move(values));
  };
}

template <bool kHasSize>
HostStep Scatter(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const Tensor stack, call.TensorAt(0));
    PD_ASSIGN_OR_RETURN(const int64_t size, kHasSize ? call.IntAt(3) : kUnstated);
    PD_ASSIGN_OR_RETURN(List list, NewList(call, stack.dtype(), 2, size == kUnstated ? 0 : size));
    return ScatterInto(call, std::move(list), 0, /*grows=*/size == kUnstated);
  };
}

HostStep ScatterIntoExisting(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(List list, ListToChange(call));
    return ScatterInto(call, std::move(list), 1, /*grows=*/true);
  };
}

HostStep SetItem(Attributes& attributes, ListRules /*rules*/) {
  const bool grows = attributes.Bool("resize_if_index_out_of_bounds", false);
  return [grows](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(List list, ListToChange(call));
    PD_ASSIGN_OR_RETURN(const int64_t index, call.IntAt(1));
    PD_ASSIGN_OR_RETURN(Tensor value, call.TensorAt(2));
    if (grows) PD_RETURN_IF_ERROR(GrowToHold(call, list->entries, index));
    PD_RETURN_IF_ERROR(list->entries.Put(call, index, std::move(value)));
    return {{std::move(list)}};
  };
}

HostStep GetItem(Attributes& attributes, ListRules /*rules*/) {
  attributes.Type("element_dtype");
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const List list, ListToRead(call));
    PD_ASSIGN_OR_RETURN(const int64_t index, call.IntAt(1));
    PD_ASSIGN_OR_RETURN(Tensor value, ReadEntry(call, list->entries, index, 2));
    return {{std::move(value)}};
  };
}

HostStep PushBack(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(List list, ListToChange(call));
    PD_ASSIGN_OR_RETURN(Tensor value, call.TensorAt(1));
    if (list->max_size != kUnstated && list->entries.size() >= list->max_size) {
      return Invalid("the list is full: it was made for at most ", list->max_size, " entries");
    }
    return Append(call, std::move(list), {std::move(value)});
  };
}

HostStep PopBack(Attributes& attributes, ListRules /*rules*/) {
  attributes.Type("element_dtype");
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(List list, ListToChange(call));
    const int64_t last = list->entries.size() - 1;
    if (last < 0) return Invalid("the list is empty");
    PD_ASSIGN_OR_RETURN(const PartialShape shape, ShapeAt(call, 1));
    PD_ASSIGN_OR_RETURN(Tensor value, list->entries.Read(call, last, shape));
    PD_RETURN_IF_ERROR(list->entries.Resize(call, last));
    return {{std::move(list), std::move(value)}};
  };
}

HostStep Resize(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(List list, ListToChange(call));
    PD_ASSIGN_OR_RETURN(const int64_t size, call.IntAt(1));
    PD_RETURN_IF_ERROR(list->entries.Resize(call, size));
    return {{std::move(list)}};
  };
}

HostStep Length(Attributes& /*attributes*/, ListRules rules) {
  return [rules](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const List list, ListToRead(call));
    return {{flow::IntScalar(list->entries.Length(rules), DType::kInt32)}};
  };
}

HostStep ElementShape(Attributes& attributes, ListRules /*rules*/) {
  return [dtype = attributes.Type("shape_type")](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const List list, ListToRead(call));
    const PartialShape& shape = list->entries.shape();
    if (!shape) return {{flow::IntScalar(kUnstated, dtype)}};
    PD_ASSIGN_OR_RETURN(Tensor sizes, call.Zeros({dtype, {shape->rank()}}));
    ConvertElements(DType::kInt64, shape->data(), dtype, sizes.mutable_bytes().data(),
                    shape->rank());
    return {{std::move(sizes)}};
  };
}

HostStep Gather(Attributes& attributes, ListRules rules) {
  attributes.Type("element_dtype");
  return [rules](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const List list, ListToRead(call));
    PD_ASSIGN_OR_RETURN(Shape indices, call.IntsAt(1));
    return GatherEntries(call, list->entries, std::move(indices), 2, rules);
  };
}

HostStep Stack(Attributes& attributes, ListRules rules) {
  attributes.Type("element_dtype");
  return [rules, size = attributes.Int("num_elements", kUnstated)](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const List list, ListToRead(call));
    if (size != kUnstated && size != list->entries.size()) {
      return Invalid("expected a list of ", size, " entries, found ", list->entries.size());
    }
    Shape indices(list->entries.Length(rules));
    std::iota(indices.begin(), indices.end(), 0);
    return GatherEntries(call, list->entries, std::move(indices), 1, rules);
  };
}

HostStep Concat(Attributes& attributes, ListRules rules) {
  attributes.Type("element_dtype");
  return [rules, shape = attributes.OptionalInts("element_shape")](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const List list, ListToRead(call));
    return list->entries.Concat(call, shape, {}, rules);
  };
}

HostStep ConcatV2(Attributes& attributes, ListRules rules) {
  attributes.Type("element_dtype");
  return [rules](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const List list, ListToRead(call));
    PD_ASSIGN_OR_RETURN(const PartialShape shape, ShapeAt(call, 1));
    PD_ASSIGN_OR_RETURN(const Shape lengths, call.IntsAt(2));
    return list->entries.Concat(call, shape, lengths, rules);
  };
}

constexpr Builtin kRows[] = {
    {"EmptyTensorList", "Makes a list without entries.", "element_shape max_num_elements", "list",
     Empty},
    {"TensorListReserve", "Makes a list of unwritten entries.", "element_shape num_elements",
     "list", Reserve},
    {"TensorListFromTensor", "Makes a list of a tensor's rows.", "tensor element_shape", "list",
     FromTensor},
    {"TensorListSplit", "Makes a list of the pieces of a tensor's first axis.",
     "tensor element_shape lengths", "list", Split},
    {"TensorListScatter", "Makes a list with each row of a tensor at its index.",
     "tensor indices element_shape", "list", Scatter<false>},
    {"TensorListScatterV2", "Makes a list of a given size, with each row of a tensor at its index.",
     "tensor indices element_shape num_elements", "list", Scatter<true>},
    {"TensorListScatterIntoExistingList", "Puts each row of a tensor at its index in a list.",
     "list tensor indices", "list", ScatterIntoExisting},
    {"TensorListSetItem", "Replaces an entry.", "list index item", "list", SetItem},
    {"TensorListGetItem", "Reads an entry.", "list index element_shape", "item:element_dtype",
     GetItem},
    {"TensorListPushBack", "Adds an entry at the end.", "list tensor", "list", PushBack},
    {"TensorListPopBack", "Takes the last entry off.", "list element_shape",
     "output_handle tensor:element_dtype", PopBack},
    {"TensorListResize", "Drops entries from the end, or adds unwritten ones.", "list size", "list",
     Resize},
    {"TensorListLength", "The number of entries.", "list", "length:int32", Length},
    {"TensorListElementShape", "The declared shape of an entry.", "list",
     "element_shape:shape_type", ElementShape},
    {"TensorListGather", "Stacks the entries that the indices pick.", "list indices element_shape",
     "values:element_dtype", Gather},
    {"TensorListStack", "Stacks all the entries.", "list element_shape", "tensor:element_dtype",
     Stack},
    {"TensorListConcat", "Joins the entries along their first axis.", "list",
     "tensor:element_dtype lengths:int64", Concat},
    {"TensorListConcatV2",
     "Joins the entries along their first axis, given unwritten ones' lengths.",
     "list element_shape leading_dims", "tensor:element_dtype lengths:int64", ConcatV2},
};

}  // namespace

std::span<const Builtin> TensorListOperators() { return kRows; }

}  // namespace predictd::tensorflow
