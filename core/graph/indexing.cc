#include "core/graph/indexing.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/graph/arrays.h"

namespace predictd {
namespace {

using namespace arrays;
using ops::BinaryKind;
using ops::IndexMode;

// Whether the builder is still sound, having failed it if the sizes' product could overflow.
bool AreSizes(GraphBuilder& builder, const Shape& sizes) {
  if (absl::Status status = Validate(sizes); !status.ok()) builder.Fail(std::move(status));
  return builder.ok();
}

// `data` with the axes that coordinates address merged into one, and the places along that axis.
struct FlatLookup {
  Value data;
  Value places;
};

FlatLookup FlattenLookup(Value data, Value coordinates, IndexMode mode, int first_axis) {
  GraphBuilder& builder = data.builder();
  if (first_axis < 0 || coordinates.rank() <= first_axis ||
      coordinates.dim(-1) > data.rank() - first_axis) {
    return {data, builder.Fail(Invalid("the last axis of the indices ", coordinates.shape(),
                                       " does not count coordinates in ", data.shape(),
                                       " from axis ", first_axis, " on"))};
  }
  const int end = first_axis + static_cast<int>(coordinates.dim(-1));
  Value places =
      Full(builder, {DType::kInt64, Part(coordinates.shape(), 0, coordinates.rank() - 1)}, 0);
  for (int axis = first_axis; axis < end; ++axis) {
    const Value coordinate =
        CheckedIndices(Entry(coordinates, -1, axis - first_axis), data.dim(axis), mode);
    places =
        axis == first_axis ? coordinate : places * static_cast<double>(data.dim(axis)) + coordinate;
  }
  const Shape& shape = data.shape();
  const Shape merged = Joined(Part(shape, 0, first_axis), {shape.Product(first_axis, end)});
  return {Reshape(data, Joined(merged, Part(shape, end))), places};
}

// Combines each row with the earlier ones that have its place. `places` are sorted.
Value AccumulateRuns(BinaryKind kind, Value rows, Value places) {
  const int64_t count = places.dim(0);
  for (int64_t reach = 1; reach < count; reach *= 2) {
    const auto earlier = [&](Value x) { return Slice(x, 0, 0, count - reach); };
    const auto later = [&](Value x) { return Slice(x, 0, reach, count - reach); };
    const Value in_one_run = AlongAxis(Equal(earlier(places), later(places)), rows, 0);
    const Value combined = Select(in_one_run, Apply(kind, earlier(rows), later(rows)), later(rows));
    rows = Concat(std::array{Slice(rows, 0, 0, reach), combined}, 0);
  }
  return rows;
}

bool AreBlocksOfImages(Value x, int64_t side) {
  if (x.rank() != 4) x.builder().Fail(Invalid("expected images with four axes"));
  if (side < 1) x.builder().Fail(Invalid("expected a positive block size, found ", side));
  return AreSizes(x.builder(), {side, side});
}

}  // namespace

Value CheckedIndices(Value indices, int64_t size, IndexMode mode) {
  return Gather(Iota(indices.builder(), size), indices, 0, mode);
}

Value GatherInBatches(Value data, Value indices, int64_t axis, int batch_axes, IndexMode mode) {
  if (batch_axes == 0) return Gather(data, indices, axis, mode);
  const int along = data.Axis(axis);
  const Shape batch = Part(data.shape(), 0, batch_axes);
  if (batch_axes < 0 || batch_axes > along || Part(indices.shape(), 0, batch_axes) != batch) {
    return data.builder().Fail(Invalid("expected ", data.shape(), " and the indices ",
                                       indices.shape(), " to share ", batch_axes,
                                       " batch axes before axis ", along));
  }
  const Shape picks = Part(indices.shape(), batch_axes);
  const Shape lined_up = Joined(batch, Shape(data.rank() - batch_axes, 1));
  const Value flat = Reshape(indices, lined_up.With(along, picks.elements()));
  return Reshape(
      GatherElements(data, flat, along, mode),
      Joined(Joined(Part(data.shape(), 0, along), picks), Part(data.shape(), along + 1)));
}

Value GatherNd(Value data, Value coordinates, IndexMode mode, int batch_axes) {
  const FlatLookup lookup = FlattenLookup(data, coordinates, mode, batch_axes);
  return GatherInBatches(lookup.data, lookup.places, batch_axes, batch_axes, IndexMode::kClamp);
}

Value ScatterRows(Value base, Value indices, Value updates, IndexMode mode,
                  Combination combination) {
  if (!combination) return Scatter(base, indices, updates, 0, mode);
  if (*combination == BinaryKind::kAdd) {
    return Scatter(base, indices, updates, 0, mode, ops::ScatterKind::kAdd);
  }
  const Shape row = Part(base.shape(), 1);
  if (const Shape expected = Joined(indices.shape(), row); updates.shape() != expected) {
    return base.builder().Fail(
        Invalid("expected updates of ", expected, ", found ", updates.type()));
  }
  // Once sorted, the last update to an entry holds what they all come to, and the last one wins.
  const Value unsorted = Flatten(CheckedIndices(indices, base.dim(0), mode), 0);
  const Value order = TopIndices(unsorted, 0, unsorted.dim(0), /*descending=*/false);
  const Value places = Gather(unsorted, order, 0, IndexMode::kClamp);
  const Value rows =
      Gather(Reshape(updates, Joined(places.shape(), row)), order, 0, IndexMode::kClamp);
  const Value totals = Apply(*combination, Gather(base, places, 0, IndexMode::kClamp),
                             AccumulateRuns(*combination, rows, places));
  return Scatter(base, places, totals, 0, IndexMode::kClamp);
}

Value ScatterNd(Value base, Value coordinates, Value updates, IndexMode mode,
                Combination combination) {
  const FlatLookup lookup = FlattenLookup(base, coordinates, mode, 0);
  return Reshape(ScatterRows(lookup.data, lookup.places, updates, IndexMode::kClamp, combination),
                 base.shape());
}

Value Accumulate(BinaryKind kind, Value x, int64_t axis) {
  if (kind == BinaryKind::kAdd) return CumulativeSum(x, axis);
  return Accumulate([kind](Value a, Value b) { return Apply(kind, a, b); }, x, axis);
}

Value Accumulate(absl::FunctionRef<Value(Value, Value)> combine, Value x, int64_t axis) {
  const int64_t count = x.dim(axis);
  for (int64_t reach = 1; reach < count; reach *= 2) {
    const Value combined =
        combine(Slice(x, axis, 0, count - reach), Slice(x, axis, reach, count - reach));
    x = Concat(std::array{Slice(x, axis, 0, reach), combined}, axis);
  }
  return x;
}

Value OneHot(Value indices, int64_t depth, int64_t axis, Value on, Value off) {
  const Value chosen = InsertAxis(Cast(indices, DType::kInt64), axis);
  return Select(Equal(chosen, AlongAxis(Iota(indices.builder(), depth), chosen, axis)), on, off);
}

Value Tile(Value x, const Shape& repeats) {
  if (repeats.rank() != x.rank() || std::ranges::any_of(repeats, [](int64_t n) { return n < 0; })) {
    return x.builder().Fail(
        Invalid("expected a count of 0 or more for each axis of ", x.shape(), ", found ", repeats));
  }
  // From the last axis, so that the larger copies move long runs. Axis 0 may count a batch, and so
  // is never skipped.
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1 && axis > 0) continue;
    const Value single = InsertAxis(x, axis);
    if (!x.builder().ok()) break;
    const Value copies = Broadcast(single, single.shape().With(axis, repeats[axis]));
    if (!x.builder().ok()) break;
    x = Reshape(copies, x.shape().With(axis, copies.shape().Product(axis, axis + 2)));
  }
  return x;
}

Value Rolled(Value x, int64_t axis, int64_t shift) {
  const int64_t size = x.dim(axis);
  const Value sources = Iota(x.builder(), size) - static_cast<double>(size == 0 ? 0 : shift % size);
  return Gather(x, sources, axis, IndexMode::kWrap);
}

Value ReverseSequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis) {
  if (x.Axis(time_axis) == x.Axis(batch_axis) || lengths.shape() != Shape{x.dim(batch_axis)}) {
    return x.builder().Fail(Invalid("the lengths ", lengths.shape(), " are not one for each entry ",
                                    "of axis ", batch_axis, " of ", x.shape(),
                                    ", with time along another axis than that, ", time_axis));
  }
  const Value length =
      AlongAxis(CheckedIndices(lengths, x.dim(time_axis) + 1, IndexMode::kRefuse), x, batch_axis);
  const Value step = Places(x, time_axis);
  const Value sources = Select(Less(step, length), length - step - 1, step);
  return GatherElements(x, WithRank(sources, x.rank()), time_axis, IndexMode::kClamp);
}

Value DepthToSpace(Value x, int64_t side, DepthOrder order) {
  if (!AreBlocksOfImages(x, side)) return x;
  const auto [n, c, h, w] = std::array{x.dim(0), x.dim(1), x.dim(2), x.dim(3)};
  if (c % (side * side) != 0) {
    return x.builder().Fail(Invalid("blocks of ", side, "x", side, " do not divide the channels"));
  }
  const int64_t depth = c / (side * side);
  const Value pixels =
      order == DepthOrder::kBlockFirst
          ? Transpose(Reshape(x, {n, side, side, depth, h, w}), {0, 3, 4, 1, 5, 2})
          : Transpose(Reshape(x, {n, depth, side, side, h, w}), {0, 1, 4, 2, 5, 3});
  return x.builder().ok() ? Reshape(pixels, {n, depth, h * side, w * side}) : pixels;
}

Value SpaceToDepth(Value x, int64_t side) {
  if (!AreBlocksOfImages(x, side)) return x;
  const auto [n, c, h, w] = std::array{x.dim(0), x.dim(1), x.dim(2), x.dim(3)};
  if (h % side != 0 || w % side != 0) {
    return x.builder().Fail(
        Invalid("blocks of ", side, "x", side, " do not divide the height and width"));
  }
  const Value blocks =
      Transpose(Reshape(x, {n, c, h / side, side, w / side, side}), {0, 3, 5, 1, 2, 4});
  return x.builder().ok() ? Reshape(blocks, {n, c * side * side, h / side, w / side}) : blocks;
}

Value PadWithEntries(Value x, int64_t axis, int64_t before, int64_t after, Continuation how) {
  GraphBuilder& builder = x.builder();
  const int64_t size = x.dim(axis);
  if (!AreSizes(builder, {before}) || !AreSizes(builder, {after})) return x;
  const Value places = Iota(builder, before + size + after) - static_cast<double>(before);
  if (how == Continuation::kEdge) return Gather(x, places, axis, IndexMode::kClamp);
  if (how == Continuation::kWrap) return Gather(x, places, axis, IndexMode::kWrap);
  const bool reflects = how == Continuation::kReflect;
  const auto period = static_cast<double>(reflects ? 2 * size - 2 : 2 * size);
  const Value phase = Apply(BinaryKind::kModulo, places, ScalarLike(places, period));
  const Value mirrored = ScalarLike(places, reflects ? period : period - 1) - phase;
  return Gather(x, Minimum(phase, mirrored), axis, IndexMode::kClamp);
}

Value PadWith(Value filler, Value x, int64_t axis, int64_t before, int64_t after) {
  const int along = x.Axis(axis);
  if (!x.builder().ok() || (before == 0 && after == 0)) return x;
  std::vector<Value> parts;
  if (before != 0) parts.push_back(Broadcast(filler, x.shape().With(along, before)));
  parts.push_back(x);
  if (after != 0) parts.push_back(Broadcast(filler, x.shape().With(along, after)));
  return Concat(parts, along);
}

}  // namespace predictd
