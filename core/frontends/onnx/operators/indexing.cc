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

// Writes `updates` into `base`, at places that it knows.
using Writer = std::function<Value(Value base, Value updates, Combination combination)>;

// Of each element and its updates. Integers round down. They are added in two halves, each of which
// has room for its sum.
Value WriteMeans(const Writer& write, Value data, Value updates) {
  const DType dtype = data.dtype();
  const DType whole = dtype == DType::kUint64 ? dtype : DType::kInt64;
  const DType wide = IsFloat(dtype) ? DType::kFloat64 : whole;
  const auto total = [&](const std::function<Value(Value)>& term) {
    return write(term(Cast(data, wide)), term(Cast(updates, wide)), BinaryKind::kAdd);
  };
  const Value count = total([](Value x) { return Full(x.builder(), x.type(), 1); });
  if (IsFloat(dtype)) return Cast(total([](Value x) { return x; }) / count, dtype);
  const Value unit = ScalarLike(count, 0x1p32);
  const auto low = [&](Value x) { return Apply(BinaryKind::kModulo, x, unit); };
  const Value high = total([&](Value x) { return (x - low(x)) / unit; });
  const Value carried = Apply(BinaryKind::kModulo, high, count);
  return Cast((high - carried) / count * unit + (carried * unit + total(low)) / count, dtype);
}

std::string_view ReadReduction(Attributes& attributes) {
  return attributes.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"}, "none");
}

// Writes input 2 into input 0.
Value Write(const Call& call, std::string_view reduction, const Writer& write) {
  if (reduction == "mean") return WriteMeans(write, call[0], call[2]);
  Combination combination;
  if (reduction == "add") combination = BinaryKind::kAdd;
  if (reduction == "mul") combination = BinaryKind::kMultiply;
  if (reduction == "max") combination = BinaryKind::kMaximum;
  if (reduction == "min") combination = BinaryKind::kMinimum;
  return write(call[0], call[2], combination);
}

// Where in the flattened `shape` each of `places`, which are along `axis`, points.
Value FlatPlaces(const Shape& shape, Value places, int axis) {
  const Shape strides = RowMajorStrides(shape);
  Value flat = places * static_cast<double>(strides[axis]);
  for (int other = 0; other < shape.rank(); ++other) {
    if (other != axis) flat = flat + Places(places, other) * static_cast<double>(strides[other]);
  }
  return flat;
}

Formula WriteElements(Attributes& attributes) {
  const int64_t given_axis = attributes.Int("axis", 0);
  const std::string_view reduction = ReadReduction(attributes);
  return [=](const Call& call) {
    const Value data = call[0];
    const int axis = data.Axis(given_axis);
    RequireCorner(call, data, call[1], axis);
    RequireShape(call, "updates", call[2], call[1].shape());
    const Value places = CheckedIndices(call[1], data.dim(axis), IndexMode::kFromEnd);
    const Value flat = FlatPlaces(data.shape(), places, axis);
    return Write(call, reduction, [&](Value base, Value updates, Combination combination) {
      return Reshape(ScatterRows(Flatten(base, 0), flat, updates, IndexMode::kClamp, combination),
                     base.shape());
    });
  };
}

Formula WriteCoordinates(Attributes& attributes) {
  return [reduction = ReadReduction(attributes)](const Call& call) {
    return Write(call, reduction, [&](Value base, Value updates, Combination combination) {
      return ScatterNd(base, call[1], updates, IndexMode::kFromEnd, combination);
    });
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
