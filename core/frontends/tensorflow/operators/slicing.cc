// Operators that cut, pad and reorder the entries of axes.
#include <algorithm>
#include <bit>

#include "core/flow/sized.h"
#include "core/frontends/tensorflow/operators/rows.h"

namespace predictd::tensorflow::operators {
namespace {

// Entry `index` of a vector. Where the vector was packed from scalars this is the scalar itself,
// which stays a constant though its neighbours are data.
Value EntryOfPacked(Value vector, int index) {
  const Node& node = vector.node();
  const auto part = [&](NodeId id) { return Value(vector.builder(), id); };
  const auto is_single = [&](NodeId id) { return part(id).dim(0) == 1; };
  if (node.As<ops::Concat>() == nullptr || !std::ranges::all_of(node.inputs, is_single)) {
    return Entry(vector, 0, index);
  }
  return Reshape(part(node.inputs[index]), {});
}

// A formula that asks for data goes on in another graph, where it cannot see what a vector was
// packed from. It must ask the same there, so it must not look in this one either.
enum class Packing : bool { kHidden, kSeen };

// The entries of a vector of integers. Those that are constants become literals, all at one asking.
std::vector<Value> Bounds(const Call& call, Value vector, int count, std::string_view role,
                          Packing packing) {
  RequireShape(call, vector, {count}, role);
  std::vector<Value> bounds;
  if (vector.node().is_constant()) {
    for (const int64_t bound : call.KnownInts(vector)) {
      bounds.push_back(Integers(call.builder(), {bound}));
    }
    return bounds;
  }
  for (int index = 0; index < count; ++index) {
    bounds.push_back(packing == Packing::kSeen ? EntryOfPacked(vector, index)
                                               : Entry(vector, 0, index));
  }
  return bounds;
}

bool IsData(const std::optional<Value>& bound) { return bound && !bound->node().is_constant(); }

// `count` entries of `axis` from `begin`, which may be data.
Value Window(const Call& call, Value x, int axis, Value begin, int64_t count) {
  if (!begin.node().is_constant()) {
    const Value first = Cast(Reshape(begin, {}), DType::kInt64);
    return Gather(x, Iota(call.builder(), count) + first, axis, IndexMode::kRefuse);
  }
  const int64_t first = call.KnownInt(begin);
  call.Require(first >= 0 && first <= x.dim(axis), "cannot start at ", first, " along axis ", axis,
               " of ", x.shape());
  return Slice(x, axis, first, count);
}

Value SliceOp(const Call& call) {
  Value x = call[0];
  std::vector<Value> begins = Bounds(call, call[1], x.rank(), "'begin'", Packing::kSeen);
  const Shape sizes = KnownVector(call, call[2], "sizes", x.rank());
  const auto needs_data = [&](int64_t axis) { return sizes[axis] == -1 && IsData(begins[axis]); };
  if (std::ranges::any_of(AxisRange(0, x.rank()), needs_data)) {
    begins = Bounds(call, call[1], x.rank(), "'begin'", Packing::kHidden);
  }
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    const int64_t whole = x.dim(axis);
    const int64_t size = sizes[axis] != -1
                             ? sizes[axis]
                             : whole - std::clamp<int64_t>(call.KnownInt(begins[axis]), 0, whole);
    call.Require(size >= 0 && size <= whole, "cannot take ", size, " entries along axis ", axis,
                 " of ", call[0].shape());
    // An axis that is taken whole may be the batch, whose size must not enter the graph.
    if (size == whole && begins[axis].node().is_constant() && call.KnownInt(begins[axis]) == 0) {
      continue;
    }
    x = Window(call, x, axis, begins[axis], size);
  }
  return x;
}

// Python's x[...], as StridedSlice encodes it: bit i of each mask speaks of subscript i.
class Subscripts {
 public:
  explicit Subscripts(Attributes& attributes)
      : open_begin_(attributes.Int("begin_mask", 0)),
        open_end_(attributes.Int("end_mask", 0)),
        ellipsis_(attributes.Int("ellipsis_mask", 0)),
        new_axis_(attributes.Int("new_axis_mask", 0) & ~ellipsis_),
        shrink_(attributes.Int("shrink_axis_mask", 0)) {
    attributes.Require(std::popcount(ellipsis_) <= 1, "expected at most one ellipsis");
  }

  // The bounds and steps are inputs 1 to 3.
  Value Of(const Call& call, Value x) const {
    Indexed indexed = Index(call, x, Packing::kSeen);
    const auto needs_data = [](const flow::AxisSlice& range) {
      return IsData(range.begin) || IsData(range.end);
    };
    if (std::ranges::any_of(indexed.ranges, needs_data)) indexed = Index(call, x, Packing::kHidden);
    return flow::StridedSlice(call, indexed.x, indexed.ranges);
  }

 private:
  // After the single indices and the new axes, with the ranges that are still to be taken.
  struct Indexed {
    Value x;
    std::vector<flow::AxisSlice> ranges;
  };

  Indexed Index(const Call& call, Value x, Packing packing) const {
    const Shape steps = KnownVector(call, call[3], "strides");
    const int count = steps.rank();
    call.Require(count <= kMaxRank, "expected at most ", kMaxRank, " subscripts, found ", count);
    const std::vector<Value> begins = Bounds(call, call[1], count, "'begin'", packing);
    const std::vector<Value> ends = Bounds(call, call[2], count, "'end'", packing);
    const int named = count - std::popcount((ellipsis_ | new_axis_) & ((uint64_t{1} << count) - 1));
    const int unnamed = x.rank() - named;
    call.Require(unnamed >= 0, "found ", named, " subscripts for ", x.shape());

    std::vector<flow::AxisSlice> ranges;
    for (int i = 0, axis = 0; i < count; ++i) {
      if (Has(ellipsis_, i)) {
        axis += unnamed;
      } else if (Has(new_axis_, i)) {
        x = InsertAxis(x, axis++);
      } else if (Has(shrink_, i)) {
        call.Require(steps[i] > 0, "expected a positive stride at an index, found ", steps[i]);
        x = Pick(call, x, axis, begins[i]);
      } else {
        call.Require(steps[i] != 0, "stride ", i, " is zero");
        flow::AxisSlice range{.axis = axis++, .step = steps[i]};
        if (!Has(open_begin_, i)) range.begin = begins[i];
        if (!Has(open_end_, i)) range.end = ends[i];
        if (range.begin || range.end || range.step != 1) ranges.push_back(range);
      }
    }
    return {x, std::move(ranges)};
  }

  static bool Has(uint64_t mask, int bit) { return (mask >> bit & 1) != 0; }

  static Value Pick(const Call& call, Value x, int axis, Value index) {
    if (!index.node().is_constant()) return Gather(x, index, axis, IndexMode::kFromEnd);
    const int64_t place = call.KnownInt(index);
    const int64_t size = x.dim(axis);
    call.Require(place >= -size && place < size, "index ", place, " is outside an axis of ", size);
    return Entry(x, axis, place < 0 ? place + size : place);
  }

  uint64_t open_begin_;
  uint64_t open_end_;
  uint64_t ellipsis_;
  uint64_t new_axis_;
  uint64_t shrink_;
};

Formula StridedSlice(Attributes& attributes) {
  return [subscripts = Subscripts(attributes)](const Call& call) {
    return subscripts.Of(call, call[0]);
  };
}

Formula StridedSliceUpdate(Attributes& attributes) {
  return [subscripts = Subscripts(attributes)](const Call& call) {
    const Value x = call[0];
    const Value all_places = Reshape(Iota(call.builder(), x.shape().elements()), x.shape());
    const Value places = subscripts.Of(call, all_places);
    const Value updates = Broadcast(Like(call[4], x), places.shape());
    return Reshape(Scatter(Flatten(x, 0), places, updates, 0, IndexMode::kClamp), x.shape());
  };
}

Value PadOp(const Call& call) {
  const Value x = call[0];
  const Value filler = call.Has(2) ? Like(ScalarOf(call, call[2], "the filler"), x) : Number(x, 0);
  return Padded(x, filler, 0, KnownWidths(call, call[1], x.rank(), "paddings"));
}

Formula MirrorPad(Attributes& attributes) {
  const bool reflects = attributes.Choice("mode", {"REFLECT", "SYMMETRIC"}) == "REFLECT";
  return [reflects](const Call& call) {
    Value x = call[0];
    const Shape widths = KnownWidths(call, call[1], x.rank(), "paddings");
    for (int at = 0; at < widths.rank(); at += 2) {
      const int64_t widest = std::max(widths[at], widths[at + 1]);
      if (widest == 0) continue;
      call.Require(widest <= x.dim(at / 2) - (reflects ? 1 : 0), "axis ", at / 2, " of ",
                   call[0].shape(), " is too short to mirror ", widest, " entries");
      x = PadWithEntries(x, at / 2, widths[at], widths[at + 1],
                         reflects ? Continuation::kReflect : Continuation::kSymmetric);
    }
    return x;
  };
}

Value ReverseV2(const Call& call) {
  Value x = call[0];
  std::vector<bool> is_reversed(x.rank());
  for (const int64_t axis : KnownVector(call, call[1], "axes")) {
    x = Reversed(x, axis);
    call.Require(!call.builder().ok() || !is_reversed[x.Axis(axis)], "axis ", axis, " is repeated");
    is_reversed[x.Axis(axis)] = true;
  }
  return x;
}

Value ReverseV1(const Call& call) {
  Value x = call[0];
  const Shape marks = KnownVector(call, call[1], "marks", x.rank());
  for (int axis = 0; axis < marks.rank(); ++axis) {
    if (marks[axis] != 0) x = Reversed(x, axis);
  }
  return x;
}

Formula ReverseSequence(Attributes& attributes) {
  const int64_t time_axis = attributes.Int("seq_dim");
  const int64_t batch_axis = attributes.Int("batch_dim", 0);
  return
      [=](const Call& call) { return ReverseSequences(call[0], call[1], time_axis, batch_axis); };
}

Value Roll(const Call& call) {
  Value x = call[0];
  const Shape axes = KnownVector(call, call[2], "axes");
  RequireShape(call, call[1], call[2].shape(), "shifts");
  const Value shifts = Flatten(Cast(call[1], DType::kInt64), 0);
  for (int i = 0; i < axes.rank(); ++i) {
    const Value sources = Iota(call.builder(), x.dim(axes[i])) - Entry(shifts, 0, i);
    x = Gather(x, sources, axes[i], IndexMode::kWrap);
  }
  return x;
}

using enum Category;

constexpr Operator kRows[] = {
    {"Slice", kIndexing, "A box, by its corner and sizes.", "input begin size", Plain<SliceOp>},
    {"StridedSlice", kIndexing, "Python's subscripts.", "input begin end strides", StridedSlice},
    {"TensorStridedSliceUpdate", kIndexing, "Replaces what Python's subscripts pick.",
     "input begin end strides value", StridedSliceUpdate},
    {"Pad", kExpanding, "Pads with zeros.", "input paddings", Plain<PadOp>},
    {"PadV2", kExpanding, "Pads with a value.", "input paddings constant_values", Plain<PadOp>},
    {"MirrorPad", kExpanding, "Pads with mirror images.", "input paddings", MirrorPad},
    {"ReverseV2", kRearranging, "Reverses the listed axes.", "tensor axis", Plain<ReverseV2>},
    {"Reverse", kRearranging, "Reverses the marked axes.", "tensor dims", Plain<ReverseV1>},
    {"ReverseSequence", kSequence, "Reverses each sequence, but not its padding.",
     "input seq_lengths", ReverseSequence},
    {"Roll", kRearranging, "Shifts entries around along axes.", "input shift axis", Plain<Roll>},
};

}  // namespace

std::span<const Operator> SlicingRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
