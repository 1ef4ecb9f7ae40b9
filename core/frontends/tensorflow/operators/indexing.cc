// Operators that look up, scatter, choose or search by the values of another tensor.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/flow/sized.h"
#include "core/frontends/tensorflow/operators/rows.h"

namespace predictd::tensorflow::operators {
namespace {

Value AsIndices(Value x) { return Cast(x, DType::kInt64); }

Formula GatherV1(Attributes& attributes) {
  attributes.Ignore("validate_indices");  // They always are.
  return [](const Call& call) { return Gather(call[0], call[1], 0, IndexMode::kRefuse); };
}

Formula GatherV2(Attributes& attributes) {
  return [batch_dims = attributes.Int("batch_dims", 0)](const Call& call) {
    const int rank = call[1].rank();
    call.Require(batch_dims >= -rank && batch_dims <= rank, "the indices ", call[1].shape(),
                 " have no ", batch_dims, " batch axes");
    const auto batch_axes = static_cast<int>(batch_dims < 0 ? batch_dims + rank : batch_dims);
    return GatherInBatches(call[0], call[1], call.KnownInt(call[2]), batch_axes,
                           IndexMode::kRefuse);
  };
}

void RefuseBadIndices(Attributes& attributes) {
  const std::string policy = attributes.String("bad_indices_policy", "");
  if (!policy.empty() && policy != "DEFAULT" && policy != "ERROR") {
    attributes.Fail(Unsupported("a bad index is always an error: 'bad_indices_policy' ",
                                Quoted(policy), " is not supported"));
  }
}

Formula GatherNdOp(Attributes& attributes) {
  RefuseBadIndices(attributes);
  return [](const Call& call) { return GatherNd(call[0], call[1], IndexMode::kRefuse); };
}

// A vector of indices holds one coordinate for each update.
Value Scattered(Value base, Value indices, Value updates, Combination combination) {
  const Value coordinates = indices.rank() == 1 ? InsertAxis(indices, 1) : indices;
  return ScatterNd(base, coordinates, Like(updates, base), IndexMode::kRefuse, combination);
}

Formula ScatterNdOp(Attributes& attributes) {
  RefuseBadIndices(attributes);
  return [](const Call& call) {
    const Value zeros = Full(call.builder(), {call[1].dtype(), KnownShape(call, call[2])}, 0);
    return Scattered(zeros, call[0], call[1], BinaryKind::kAdd);
  };
}

Formula TensorScatterUpdate(Attributes& attributes) {
  RefuseBadIndices(attributes);
  return [](const Call& call) { return Scattered(call[0], call[1], call[2], std::nullopt); };
}

template <BinaryKind kKind>
Formula TensorScatter(Attributes& attributes) {
  RefuseBadIndices(attributes);
  return [](const Call& call) {
    if (kKind != BinaryKind::kSubtract) return Scattered(call[0], call[1], call[2], kKind);
    return Scattered(call[0], call[1], Apply(UnaryKind::kNegate, call[2]), BinaryKind::kAdd);
  };
}

Formula SparseToDense(Attributes& attributes) {
  attributes.Ignore("validate_indices");  // Their order does not matter here.
  return [](const Call& call) {
    const Value filler = Like(ScalarOf(call, call[3], "the default"), call[2]);
    const Value indices = WithRank(call[0], 1);
    return Scattered(Broadcast(filler, KnownShape(call, call[1])), indices,
                     Broadcast(call[2], {indices.dim(0)}), std::nullopt);
  };
}

// The coordinates [count, rank] in `shape` of a vector of row-major places.
Value Unravelled(const Call& call, Value places, const Shape& shape) {
  const Value strides = Integers(call.builder(), RowMajorStrides(shape));
  return Apply(BinaryKind::kRemainder, InsertAxis(places, 1) / strides,
               Integers(call.builder(), shape));
}

Results SparseReshape(const Call& call) {
  const Shape from = KnownShape(call, call[1]);
  Shape to = KnownVector(call, call[2], "sizes");
  if (auto* const open = std::ranges::find(to, -1); open != to.end()) {
    *open = 1;
    if (Validate(to).ok()) *open = from.elements() / std::max<int64_t>(to.elements(), 1);
  }
  call.Require(Validate(to).ok() && to.elements() == from.elements(), "cannot reshape ", from,
               " to ", to);
  RequireShape(call, call[0], {call[0].dim(0), from.rank()}, "indices");
  const Value strides = Integers(call.builder(), RowMajorStrides(from));
  return {Unravelled(call, SumOver(AsIndices(call[0]) * strides, {1}), to),
          Integers(call.builder(), to)};
}

// Each empty row gains an entry in its first column. The entries come row by row.
Results SparseFillEmptyRows(const Call& call) {
  GraphBuilder& builder = call.builder();
  const Shape dense = KnownShape(call, call[2]);
  call.Require(!dense.empty(), "expected a sparse tensor with rows");
  RequireRank(call, call[1], 1, "values");
  const int64_t count = call[1].dim(0);
  RequireShape(call, call[0], {count, dense.rank()}, "indices");
  const Value is_empty = Scatter(Full(builder, {DType::kBool, {dense[0]}}, 1), Entry(call[0], 1, 0),
                                 Full(builder, {DType::kBool, {count}}, 0), 0, IndexMode::kRefuse);
  const Value empty_rows = flow::NonZeroCoordinates(call, is_empty);
  const Value added = PadWith(Number(empty_rows, 0), empty_rows, 1, 0, dense.rank() - 1);
  const Value indices = Concat(std::array{AsIndices(call[0]), added}, 0);
  const Value filler = Like(ScalarOf(call, call[3], "the default"), call[1]);
  const Value values = PadWith(filler, call[1], 0, 0, added.dim(0));
  const Value order = TopIndices(Entry(indices, 1, 0), 0, indices.dim(0), /*descending=*/false);
  const Value new_places = TopIndices(order, 0, order.dim(0), /*descending=*/false);
  return {Gather(indices, order, 0, IndexMode::kClamp), Gather(values, order, 0, IndexMode::kClamp),
          is_empty, Slice(new_places, 0, 0, count)};
}

// `data` with the axes that `indices` has, which must be its first, as one.
Value RowsFor(const Call& call, Value data, Value indices) {
  call.Require(Part(data.shape(), 0, indices.rank()) == indices.shape(),
               "expected data that begins", " with the axes of the indices ", indices.shape(),
               ", found ", data.shape());
  return Reshape(data, Joined({indices.shape().elements()}, Part(data.shape(), indices.rank())));
}

Formula DynamicPartition(Attributes& attributes) {
  return [count = OutputCount(attributes, "num_partitions")](const Call& call) {
    const Value rows = RowsFor(call, call[0], call[1]);
    const Value owners = Flatten(CheckedIndices(call[1], count, IndexMode::kRefuse), 0);
    const Value none = Full(call.builder(), {DType::kInt64, {count}}, 0);
    const Value ones = Full(call.builder(), owners.type(), 1);
    const Shape sizes =
        call.KnownInts(ScatterRows(none, owners, ones, IndexMode::kClamp, BinaryKind::kAdd));
    const Value order = TopIndices(owners, 0, owners.dim(0), /*descending=*/false);
    Results parts;
    int64_t begin = 0;
    for (const int64_t size : sizes) {
      parts.push_back(Gather(rows, Slice(order, 0, begin, size), 0, IndexMode::kClamp));
      begin += size;
    }
    return parts;
  };
}

Value DynamicStitch(const Call& call) {
  const int count = call.size() / 2;
  call.Require(call.size() % 2 == 0, "expected data for each tensor of indices");
  std::vector<Value> indices;
  std::vector<Value> rows;
  for (int slot = 0; slot < count; ++slot) {
    indices.push_back(Flatten(AsIndices(call[slot]), 0));
    rows.push_back(RowsFor(call, call[count + slot], call[slot]));
  }
  const Value places = Concat(indices, 0);
  const Value data = Concat(Alike(std::move(rows)), 0);
  const Value last =
      Reduce(ReduceKind::kMaximum, PadWith(Number(places, -1), places, 0, 1, 0), {0}, false);
  const int64_t size = call.KnownInt(last + 1);
  const Value zeros = Full(call.builder(), {data.dtype(), data.shape().With(0, size)}, 0);
  return Scatter(zeros, places, data, 0, IndexMode::kRefuse);
}

Value Where(const Call& call) { return flow::NonZeroCoordinates(call, call[0]); }

Formula UniqueOp(Attributes& attributes) {
  return [dtype = attributes.Type("out_idx", DType::kInt32)](const Call& call) -> Results {
    const Shape axes = call.Has(1) ? KnownVector(call, call[1], "axes") : Shape();
    call.Require(axes.rank() <= 1, "expected at most one axis, found ", axes);
    if (axes.empty()) RequireRank(call, call[0], 1, "x");
    const flow::UniqueEntries unique =
        flow::Unique(call, call[0], axes.empty() ? 0 : axes[0], flow::UniqueOrder::kFirstSeen);
    return {unique.values, Cast(unique.inverse, dtype), Cast(unique.counts, dtype)};
  };
}

// How many entries of the last axis of `sorted` are below each of `values`, or else not above it.
// A binary search, all of whose steps are taken.
Value CountBelow(Value sorted, Value values, bool counts_equals) {
  const int64_t size = sorted.dim(-1);
  Value count = Full(values.builder(), {DType::kInt64, values.shape()}, 0);
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(size)); step > 0; step /= 2) {
    const Value further = count + static_cast<double>(step);
    const Value entry = sorted.rank() == 1
                            ? Gather(sorted, further - 1, 0, IndexMode::kClamp)
                            : GatherElements(sorted, further - 1, -1, IndexMode::kClamp);
    const Value is_below =
        counts_equals ? Equal(Less(values, entry), Number(values, 0)) : Less(entry, values);
    count = Select(Both(is_below, LessEqual(further, Number(further, size))), further, count);
  }
  return count;
}

template <bool kUpper>
Formula SearchSorted(Attributes& attributes) {
  return [dtype = attributes.Type("out_type", DType::kInt32)](const Call& call) {
    RequireRank(call, call[0], 2, "sorted rows");
    RequireShape(call, call[1], {call[0].dim(0), call[1].dim(-1)}, "values");
    const std::vector<Value> both = Alike({call[0], call[1]});
    return Cast(CountBelow(both[0], both[1], kUpper), dtype);
  };
}

Formula Bucketize(Attributes& attributes) {
  const std::vector<double> boundaries = attributes.Floats("boundaries");
  attributes.Require(std::ranges::is_sorted(boundaries), "attribute 'boundaries' is not sorted");
  const absl::StatusOr<Tensor> edges = Tensor::Copy({DType::kFloat64, {std::ssize(boundaries)}},
                                                    std::as_bytes(std::span(boundaries)));
  attributes.Fail(edges.status());
  return [edges](const Call& call) {
    const Value x = Cast(call[0], DType::kFloat64);
    return Cast(CountBelow(call.builder().Literal(*edges), x, true), DType::kInt32);
  };
}

Formula ListDiff(Attributes& attributes) {
  return [dtype = attributes.Type("out_idx", DType::kInt32)](const Call& call) -> Results {
    RequireRank(call, call[0], 1, "x");
    RequireRank(call, call[1], 1, "y");
    const std::vector<Value> both = Alike({call[0], call[1]});
    const Value order = TopIndices(both[1], 0, both[1].dim(0), /*descending=*/false);
    const Value sorted = Gather(both[1], order, 0, IndexMode::kClamp);
    const Value first = CountBelow(sorted, both[0], false);
    const Value is_absent = sorted.dim(0) == 0
                                ? Equal(first, first)
                                : NotEqual(Gather(sorted, first, 0, IndexMode::kClamp), both[0]);
    const Value places = Flatten(flow::NonZeroCoordinates(call, is_absent), 0);
    return {Gather(call[0], places, 0, IndexMode::kClamp), Cast(places, dtype)};
  };
}

Formula TopKV2(Attributes& attributes) {
  attributes.Ignore("sorted");  // They always are.
  return [dtype = attributes.Type("index_type", DType::kInt32)](const Call& call) -> Results {
    const Value places = TopIndices(call[0], -1, call.KnownInt(call[1]), /*descending=*/true);
    return {GatherElements(call[0], places, -1, IndexMode::kClamp), Cast(places, dtype)};
  };
}

Formula NthElement(Attributes& attributes) {
  return [descending = attributes.Bool("reverse", false)](const Call& call) {
    const int64_t n = call.KnownInt(call[1]);
    call.Require(n >= 0 && n < call[0].dim(-1), "the rows of ", call[0].shape(), " have no entry ",
                 n);
    const Value place = Slice(TopIndices(call[0], -1, n + 1, descending), -1, n, 1);
    return RemoveAxis(GatherElements(call[0], place, -1, IndexMode::kClamp), -1);
  };
}

// Ties count in the target's favour. One that does not exist, or whose row is not finite, is not
// in.
Value IsInTop(const Call& call, Value count) {
  const Value scores = call[0];
  RequireRank(call, scores, 2, "predictions");
  RequireShape(call, call[1], {scores.dim(0)}, "targets");
  const Value target = InsertAxis(AsIndices(call[1]), 1);
  const Value own = GatherElements(scores, target, 1, IndexMode::kClamp);
  const Value better = SumOver(AsIndices(Less(own, scores)), {1}, true);
  const Value exists = Equal(target, Clamped(target, 0, static_cast<double>(scores.dim(1) - 1)));
  const Value is_finite =
      Reduce(ReduceKind::kMinimum, Less(Abs(scores), ScalarLike(scores, INFINITY)), {1}, true);
  return RemoveAxis(Both(Both(Less(better, count), exists), is_finite), 1);
}

Formula InTopK(Attributes& attributes) {
  return [count = static_cast<double>(attributes.Int("k"))](const Call& call) {
    return IsInTop(call, call.builder().Scalar(count, DType::kInt64));
  };
}

Value InTopKV2(const Call& call) { return IsInTop(call, AsIndices(ScalarOf(call, call[2], "k"))); }

// Takes the best class of each step of scores [time, N, classes]. Those that remain without blanks
// and repeats are a sparse matrix, with a row for each sequence.
Formula CtcGreedyDecoder(Attributes& attributes) {
  const bool merges = attributes.Bool("merge_repeated", false);
  return [merges, blank = attributes.Int("blank_index", -1)](const Call& call) -> Results {
    RequireRank(call, call[0], 3, "scores");
    const Value scores = MoveAxis(call[0], 0, 1);
    const int64_t rows = scores.dim(0);
    const int64_t steps = scores.dim(1);
    const int64_t classes = scores.dim(2);
    RequireShape(call, call[1], {rows}, "sequence lengths");
    call.Require(steps > 0 && blank >= -classes && blank < classes,
                 "expected a step or more, and a class ", blank, " for the blank, found ",
                 call[0].type());
    const Value lengths =
        CheckedIndices(Apply(UnaryKind::kRelu, call[1]), steps + 1, IndexMode::kRefuse);
    const Value best = RemoveAxis(TopIndices(scores, 2, 1, /*descending=*/true), 2);
    const Value is_inside = Less(Places(best, 1), InsertAxis(lengths, 1));
    Value is_kept = is_inside * NotEqual(best, Number(best, blank < 0 ? blank + classes : blank));
    if (merges) {
      is_kept =
          is_kept * NotEqual(best, Slice(PadWith(Number(best, -1), best, 1, 1, 0), 1, 0, steps));
    }
    const Value counts = CumulativeSum(is_kept, 1);
    const Value all_counts = PadWith(Number(counts, 0), Flatten(counts, 0), 0, 1, 0);
    const Value longest = Reduce(ReduceKind::kMaximum, all_counts, {0}, true);
    const Value top = Reduce(ReduceKind::kMaximum, scores, {2}, false);
    const Value places = flow::NonZeroCoordinates(call, is_kept);
    const Value columns = GatherNd(counts, places, IndexMode::kClamp) - 1;
    return {Stack(std::array{Entry(places, 1, 0), columns}, 1),
            GatherNd(best, places, IndexMode::kClamp),
            Concat(std::array{Integers(call.builder(), {rows}), longest}, 0),
            SumOver(Select(is_inside, top, Number(top, 0)), {1}, true) * -1};
  };
}

using enum Category;

constexpr std::string_view kScatterInputs = "tensor indices updates";
constexpr std::string_view kUniqueOutputs = "y idx:out_idx=int32";
constexpr std::string_view kCountedOutputs = "y idx:out_idx=int32 count:out_idx=int32";

constexpr Operator kRows[] = {
    {"GatherV2", kIndexing, "Looks up entries along an axis.", "params indices axis", GatherV2,
     GradientSupport::kFull, "output:Tparams"},
    {"Gather", kIndexing, "Looks up rows.", "params indices", GatherV1, GradientSupport::kFull,
     "output:Tparams"},
    {"GatherNd", kIndexing, "Looks up entries by coordinates.", "params indices", GatherNdOp,
     GradientSupport::kFull, "output:Tparams"},
    {"ScatterNd", kIndexing, "Adds entries into zeros by coordinates.", "indices updates shape",
     ScatterNdOp},
    {"TensorScatterUpdate", kIndexing, "Replaces entries by coordinates.", kScatterInputs,
     TensorScatterUpdate},
    {"TensorScatterAdd", kIndexing, "Adds to entries.", kScatterInputs,
     TensorScatter<BinaryKind::kAdd>},
    {"TensorScatterSub", kIndexing, "Subtracts from entries.", kScatterInputs,
     TensorScatter<BinaryKind::kSubtract>},
    {"TensorScatterMax", kIndexing, "Raises entries.", kScatterInputs,
     TensorScatter<BinaryKind::kMaximum>},
    {"TensorScatterMin", kIndexing, "Lowers entries.", kScatterInputs,
     TensorScatter<BinaryKind::kMinimum>},
    {"SparseToDense", kIndexing, "Writes values into a filled tensor.",
     "sparse_indices output_shape sparse_values default_value", SparseToDense,
     GradientSupport::kFull, "dense"},
    {"SparseReshape", kIndexing, "Gives coordinates in another shape.",
     "input_indices input_shape new_shape", Plain<SparseReshape>, GradientSupport::kZero,
     "output_indices:int64 output_shape:int64"},
    {"SparseFillEmptyRows", kIndexing, "Gives each empty row of a sparse tensor an entry.",
     "indices values dense_shape default_value", Plain<SparseFillEmptyRows>, GradientSupport::kNone,
     "output_indices:int64 output_values empty_row_indicator:bool reverse_index_map:int64"},
    {"DynamicPartition", kJoiningAndSplitting, "Deals entries out by their numbers.",
     "data partitions", DynamicPartition, GradientSupport::kNone, "outputs[num_partitions]"},
    {"DynamicStitch", kJoiningAndSplitting, "Merges entries by their places.", "indices... data...",
     Plain<DynamicStitch>, GradientSupport::kNone, "merged", "ParallelDynamicStitch"},

    {"CTCGreedyDecoder", kSequence, "The best class of each step, without the blanks.",
     "inputs sequence_length", CtcGreedyDecoder, GradientSupport::kNone,
     "decoded_indices:int64 decoded_values:int64 decoded_shape:int64 log_probability:T=float32"},

    {"Where", kSorting, "The coordinates of all but zeros.", "input", Plain<Where>,
     GradientSupport::kNone, "index:int64"},
    {"Unique", kSorting, "The distinct elements, as first seen.", "x", UniqueOp,
     GradientSupport::kNone, kUniqueOutputs},
    {"UniqueV2", kSorting, "The distinct entries of an axis.", "x axis", UniqueOp,
     GradientSupport::kNone, kUniqueOutputs},
    {"UniqueWithCounts", kSorting, "Unique, with counts.", "x", UniqueOp, GradientSupport::kNone,
     kCountedOutputs},
    {"UniqueWithCountsV2", kSorting, "UniqueV2, with counts.", "x axis", UniqueOp,
     GradientSupport::kNone, kCountedOutputs},
    {"ListDiff", kSorting, "The elements of x that y lacks.", "x y", ListDiff,
     GradientSupport::kNone, "out idx:out_idx=int32"},
    {"LowerBound", kSorting, "The first places that keep rows sorted.", "sorted_inputs values",
     SearchSorted<false>, GradientSupport::kZero, "output:out_type=int32"},
    {"UpperBound", kSorting, "The last places that keep rows sorted.", "sorted_inputs values",
     SearchSorted<true>, GradientSupport::kZero, "output:out_type=int32"},
    {"Bucketize", kSorting, "Counts the boundaries not above each element.", "input", Bucketize,
     GradientSupport::kZero, "output:int32"},
    {"TopKV2", kSorting, "The largest entries of the last axis.", "input k", TopKV2,
     GradientSupport::kFull, "values indices:index_type=int32"},
    {"NthElement", kSorting, "Entry n of the last axis, once sorted.", "input n", NthElement,
     GradientSupport::kFull, "values"},
    {"InTopKV2", kSorting, "Whether each target is among the k best.", "predictions targets k",
     Plain<InTopKV2>, GradientSupport::kZero, "precision:bool"},
    {"InTopK", kSorting, "InTopKV2 with a fixed k.", "predictions targets", InTopK,
     GradientSupport::kZero, "precision:bool"},
};

}  // namespace

std::span<const Operator> IndexingRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
