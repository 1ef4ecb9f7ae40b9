// Operators that look entries up, or write them.
#include "core/graph/indexing.h"

#include "core/flow/sized.h"
#include "core/frontends/onnx/operators/common.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::BinaryKind;
using ops::IndexMode;

Formula LookUp(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", 0);
  return [=](const Call& call) {
    return Detached(call, Gather(call[0], call[1], axis, IndexMode::kFromEnd), call[0]);
  };
}

// Off `axis`, the indices may cover just a corner of the data.
void RequireCorner(const Call& call, Value data, Value indices, int axis) {
  bool fits = indices.rank() == data.rank();
  for (int other = 0; fits && other < data.rank(); ++other) {
    fits = other == axis || indices.dim(other) <= data.dim(other);
  }
  call.Require(fits, "the indices ", indices.shape(), " do not fit ", data.shape(), " off axis ",
               axis);
}

Formula LookUpElements(Attributes& attributes) {
  const int64_t given_axis = attributes.Int("axis", 0);
  return [=](const Call& call) {
    Value data = call[0];
    const Value indices = call[1];
    const int axis = data.Axis(given_axis);
    RequireCorner(call, data, indices, axis);
    for (int other = 0; other < indices.rank(); ++other) {
      if (other != axis && indices.dim(other) < data.dim(other)) {
        data = Slice(data, other, 0, indices.dim(other));
      }
    }
    return GatherElements(data, indices, axis, IndexMode::kFromEnd);
  };
}

Formula LookUpCoordinates(Attributes& attributes) {
  const int64_t batch_axes = attributes.Int("batch_dims", 0);
  attributes.Require(batch_axes >= 0 && batch_axes < kMaxRank,
                     "attribute 'batch_dims' is not a number of axes: ", batch_axes);
  return [=](const Call& call) {
    return GatherNd(call[0], call[1], IndexMode::kFromEnd, static_cast<int>(batch_axes));
  };
}

Combination ReadCombination(Attributes& attributes) {
  const std::string_view name =
      attributes.Choice("reduction", {"none", "add", "mul", "max", "min"}, "none");
  if (name == "none") return std::nullopt;
  if (name == "add") return BinaryKind::kAdd;
  if (name == "mul") return BinaryKind::kMultiply;
  return name == "max" ? BinaryKind::kMaximum : BinaryKind::kMinimum;
}

// `places` are in range along `axis`, and have the shape of `updates`.
Value WriteAlong(Value data, Value places, Value updates, int axis, Combination combination) {
  const Shape strides = RowMajorStrides(data.shape());
  Value flat = places * static_cast<double>(strides[axis]);
  for (int other = 0; other < data.rank(); ++other) {
    if (other != axis) flat = flat + Places(places, other) * static_cast<double>(strides[other]);
  }
  return Reshape(ScatterRows(Flatten(data, 0), flat, updates, IndexMode::kClamp, combination),
                 data.shape());
}

Formula WriteElements(Attributes& attributes) {
  const int64_t given_axis = attributes.Int("axis", 0);
  const Combination combination = ReadCombination(attributes);
  return [=](const Call& call) {
    const Value data = call[0];
    const int axis = data.Axis(given_axis);
    RequireCorner(call, data, call[1], axis);
    RequireShape(call, "updates", call[2], call[1].shape());
    const Value places = CheckedIndices(call[1], data.dim(axis), IndexMode::kFromEnd);
    return WriteAlong(data, places, call[2], axis, combination);
  };
}

Formula WriteCoordinates(Attributes& attributes) {
  return [combination = ReadCombination(attributes)](const Call& call) {
    return ScatterNd(call[0], call[1], call[2], IndexMode::kFromEnd, combination);
  };
}

Formula TensorScatter(Attributes& attributes) {
  const int64_t given_axis = attributes.Int("axis", -2);
  const bool wraps = attributes.Choice("mode", {"linear", "circular"}, "linear") == "circular";
  return [=](const Call& call) {
    const Value cache = call[0];
    const Value update = call[1];
    const int axis = cache.Axis(given_axis);
    call.Require(axis != 0, "axis 0 is the batch, and cannot be the sequence");
    RequireShape(call, "an update", update, cache.shape().With(axis, update.dim(axis)));
    Value places = Places(update, axis);
    if (call.Has(2)) {
      RequireShape(call, "write_indices", call[2], {cache.dim(0)});
      places = places + AlongAxis(Cast(call[2], DType::kInt64), update, 0);
    }
    places = CheckedIndices(places, cache.dim(axis), wraps ? IndexMode::kWrap : IndexMode::kRefuse);
    // Whole runs of the axes that follow are written at once.
    const Shape leading = Part(update.shape(), 0, axis);
    const Value lines = Reshape(Iota(call.builder(), leading.elements()),
                                Joined(leading, Shape(cache.rank() - axis, 1)));
    const Value rows = Reshape(lines * static_cast<double>(cache.dim(axis)) + places,
                               Part(update.shape(), 0, axis + 1));
    const Shape merged =
        Joined({cache.shape().Product(0, axis + 1)}, Part(cache.shape(), axis + 1));
    return Reshape(ScatterRows(Reshape(cache, merged), rows, update, IndexMode::kClamp),
                   cache.shape());
  };
}

Formula MarkClasses(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", -1);
  return [=](const Call& call) {
    const int64_t depth = call.KnownInt(call[1]);
    RequireSizes(call, {depth});
    RequireShape(call, "values", call[2], {2});
    const Value indices = Cast(call[0], DType::kInt64);
    const Value counted = Select(Less(indices, ScalarLike(indices, 0)),
                                 indices + static_cast<double>(depth), indices);
    return OneHot(counted, depth, axis, Entry(call[2], 0, 1), Entry(call[2], 0, 0));
  };
}

Formula NonZero(Attributes& /*none*/) {
  return
      [](const Call& call) { return Transpose(flow::NonZeroCoordinates(call, call[0]), {1, 0}); };
}

Formula Compress(Attributes& attributes) {
  return [axis = attributes.OptionalInt("axis")](const Call& call) {
    return flow::Compress(call, axis ? call[0] : Flatten(call[0], 0), call[1], axis.value_or(0));
  };
}

Formula Trilu(Attributes& attributes) {
  const bool is_upper = attributes.Bool("upper", true);
  return [=](const Call& call) {
    GraphBuilder& builder = call.builder();
    const Value x = call[0];
    const Value numbers = DiagonalNumbers(builder, x.dim(-2), x.dim(-1));
    const Value edge =
        call.Has(1) ? Cast(AsScalar(call, call[1]), DType::kInt64) : ScalarLike(numbers, 0);
    return Select(is_upper ? LessEqual(edge, numbers) : LessEqual(numbers, edge), x,
                  ScalarLike(x, 0));
  };
}

Formula ReverseSequence(Attributes& attributes) {
  const int64_t batch_axis = attributes.Int("batch_axis", 1);
  const int64_t time_axis = attributes.Int("time_axis", 0);
  return
      [=](const Call& call) { return ReverseSequences(call[0], call[1], time_axis, batch_axis); };
}

using enum Category;

constexpr std::string_view kWriting = "data indices updates";

constexpr Operator kRows[] = {
    {"Gather", kIndexing, "Looks up entries of an axis.", "data indices", LookUp},
    {"GatherElements", kIndexing, "Looks up one element for each index, along an axis.",
     "data indices", LookUpElements},
    {"GatherND", kIndexing, "Looks up by coordinates.", "data indices", LookUpCoordinates},
    {"Scatter", kIndexing, "The old name of ScatterElements.", kWriting, WriteElements},
    {"ScatterElements", kIndexing, "Writes or combines one element for each index, along an axis.",
     kWriting, WriteElements},
    {"ScatterND", kIndexing, "Writes or combines by coordinates.", kWriting, WriteCoordinates},
    {"TensorScatter", kTransformer, "Writes a run of each sequence into a cache.",
     "past_cache update write_indices?", TensorScatter},
    {"OneHot", kIndexing, "Marks each index along a new axis.", "indices depth values",
     MarkClasses},
    {"NonZero", kIndexing, "The coordinates of what is not zero.", "X", NonZero,
     GradientSupport::kZero},
    {"Compress", kIndexing, "The entries that a mask marks.", "input condition", Compress},
    {"Trilu", kLinearAlgebra, "Zeros one side of a diagonal.", "input k?", Trilu},
    {"ReverseSequence", kSequence, "Reverses the start of each sequence.", "input sequence_lens",
     ReverseSequence},
};

}  // namespace

std::span<const Operator> IndexingOperators() { return kRows; }

}  // namespace predictd::onnx
