// Formulas that look up, replace and rearrange entries. Axes may be negative, indices may have any
// dtype, and errors collect in the builder.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "core/graph/builder.h"

namespace predictd {

// `indices` as int64 places in [0, size), as `mode` makes them or refuses to.
Value CheckedIndices(Value indices, int64_t size, ops::IndexMode mode);

// A Gather in which the first `batch_axes` axes of `data` and `indices` go together. They all come
// before `axis`.
Value GatherInBatches(Value data, Value indices, int64_t axis, int batch_axes, ops::IndexMode mode);

// The last axis of `coordinates` addresses the axes of `data` that follow the `batch_axes` which
// the two share. Each coordinate is held to its own axis by `mode`.
Value GatherNd(Value data, Value coordinates, ops::IndexMode mode, int batch_axes = 0);

// How an update meets its entry: an associative kind, or nothing if the last update wins.
using Combination = std::optional<ops::BinaryKind>;

// The inverses of a Gather along axis 0, and of a GatherNd with no batch axes.
Value ScatterRows(Value base, Value indices, Value updates, ops::IndexMode mode,
                  Combination combination = std::nullopt);
Value ScatterNd(Value base, Value coordinates, Value updates, ops::IndexMode mode,
                Combination combination = std::nullopt);

// Each entry of `axis` combined with all before it, by an associative kind or formula.
Value Accumulate(ops::BinaryKind kind, Value x, int64_t axis);
Value Accumulate(absl::FunctionRef<Value(Value, Value)> combine, Value x, int64_t axis);

// Adds `axis`, of size `depth`, which holds `on` at each index and `off` elsewhere. An index
// outside [0, depth) marks nothing.
Value OneHot(Value indices, int64_t depth, int64_t axis, Value on, Value off);

// Repeats the whole of each axis as often as `repeats` says.
Value Tile(Value x, const Shape& repeats);

// Moves the entries of `axis` on by `shift`. Those that fall off come round.
Value Rolled(Value x, int64_t axis, int64_t shift);

// Reverses the first `lengths[i]` entries along `time_axis` of entry i of `batch_axis`. A length
// outside the axis fails the run.
Value ReverseSequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis);

// Whether a pixel's place in its block is the outer part of its channel's number, or the inner.
enum class DepthOrder : uint8_t { kBlockFirst, kChannelFirst };

// Between images [N, C * side * side, H, W] and [N, C, H * side, W * side].
Value DepthToSpace(Value x, int64_t side, DepthOrder order);
Value SpaceToDepth(Value x, int64_t side);  // Block first.

// How an axis goes on past its ends.
enum class Continuation : uint8_t {
  kEdge,       // a a | a b c | c c
  kReflect,    // c b | a b c | b a
  kSymmetric,  // b a | a b c | c b
  kWrap,       // b c | a b c | a b
};

// Both take widths of 0 or more, however wide. `filler` broadcasts.
Value PadWithEntries(Value x, int64_t axis, int64_t before, int64_t after, Continuation how);
Value PadWith(Value filler, Value x, int64_t axis, int64_t before, int64_t after);

}  // namespace predictd
