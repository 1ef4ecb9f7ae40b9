// Formulas whose results have sizes that depend on values. Each asks its Call for those sizes and
// for nothing else, so what follows is planned once for each size. Axes may be negative.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "core/flow/call.h"

namespace predictd::flow {

// The int64 coordinates [count, rank] of the elements that are not zero, in row-major order.
Value NonZeroCoordinates(const Call& call, Value x);

// The entries of `axis` at which the vector `mask` is not zero. The run fails if it marks one past
// the end of the axis.
Value Compress(const Call& call, Value x, Value mask, int64_t axis);

// All but `values` are int64 vectors.
struct UniqueEntries {
  Value values;
  Value first_places;  // Where each of `values` first occurs.
  Value inverse;       // Which of `values` each of the original entries is.
  Value counts;
};

enum class UniqueOrder : uint8_t { kAscending, kFirstSeen };

// The distinct entries of `axis`, which are compared element by element. No NaN equals another.
UniqueEntries Unique(const Call& call, Value x, int64_t axis, UniqueOrder order);

// start, start + delta, ... short of `limit`, and empty if that lies the other way. The three have
// one element each and one dtype, in which floats are also counted.
Value Range(const Call& call, Value start, Value limit, Value delta);

// Python's begin:end:step. A bound is an integer with one element. A negative one counts from the
// end, and one outside the axis moves to its edge.
struct AxisSlice {
  int64_t axis = 0;
  std::optional<Value> begin;
  std::optional<Value> end;
  int64_t step = 1;
};

// No axis may repeat. Constant bounds give a plain Slice. Others stay data, so `x[i:i+1]` is one
// plan for every i.
Value StridedSlice(const Call& call, Value x, std::span<const AxisSlice> slices);

struct Suppression {
  double overlap = 0;  // A box goes if its intersection over union with a survivor is above this.
  int64_t max_kept = std::numeric_limits<int64_t>::max();  // For each image and class.
  std::optional<Value> score_threshold;  // One element. Only scores above it are candidates.
};

// Both are [images, classes, boxes], from the best score to the worst.
struct RankedBoxes {
  Value order;  // The boxes' int64 numbers.
  Value is_kept;
};

// Greedy non-maximum suppression, for each image and class. `boxes` [images, boxes, 4] holds any
// two opposite corners of each, and `scores` is [images, classes, boxes]. Its sizes are fixed.
RankedBoxes RankBoxes(const Call& call, Value boxes, Value scores, const Suppression& options);

// The survivors of the same, as int64 rows of image, class and box.
Value SurvivingBoxes(const Call& call, Value boxes, Value scores, const Suppression& options);

}  // namespace predictd::flow
