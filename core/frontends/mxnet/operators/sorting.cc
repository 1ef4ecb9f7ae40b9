// Operators that sort, and that search for the largest entries or for each entry's bin.
#include <bit>

#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;
using ops::IndexMode;

// The place of the first extreme, or of the first NaN. Without an axis, it is a flat index.
Value PlaceOfExtreme(Value x, std::optional<int64_t> axis, bool largest, bool keep_dims) {
  const Value line = axis ? x : Flatten(x, 0);
  // NaN sorts as the largest, so the smallest float is sought as the largest negation.
  const bool negates = !largest && IsFloat(x.dtype());
  const Value keys = negates ? Apply(ops::UnaryKind::kNegate, line) : line;
  const Value place = TopIndices(keys, axis.value_or(0), 1, largest || negates);
  if (!keep_dims) return RemoveAxis(place, axis.value_or(0));
  return axis ? place : Reshape(place, Shape(x.shape().size(), 1));
}

Layer ClassicArgLayer(std::optional<int64_t> axis, bool largest, bool keep_dims) {
  return LayerOf([=](Value x) {
    return Cast(AtLeastVector(PlaceOfExtreme(x, axis, largest, keep_dims)), x.dtype());
  });
}

template <bool kLargest>
Layer ClassicArg(Attributes& attributes) {
  const bool keep_dims = attributes.Bool("keepdims", false);
  return ClassicArgLayer(attributes.OptionalInt("axis"), kLargest, keep_dims);
}

Layer ArgmaxChannel(Attributes& /*none*/) { return ClassicArgLayer(1, true, false); }

template <bool kLargest>
Layer NumpyArg(Attributes& attributes) {
  const std::optional<int64_t> axis = attributes.OptionalInt("axis");
  const bool keep_dims = attributes.Bool("keepdims", false);
  Layer layer = LayerOf([=](Value x) { return PlaceOfExtreme(x, axis, kLargest, keep_dims); });
  layer.dtype = FixedDType(DType::kInt64);
  return layer;
}

// The first entries of a stable sort.
struct Ranking {
  std::optional<int64_t> axis;  // All the entries together if left out.
  bool descending = false;
  int64_t count = 0;  // All unless positive.

  Value Line(Value x) const { return axis ? x : Flatten(x, 0); }
  int64_t Count(Value line) const { return count > 0 ? count : line.dim(axis.value_or(0)); }

  Value Indices(Value line) const {
    return TopIndices(line, axis.value_or(0), Count(line), descending);
  }

  Value Values(Value line, Value indices) const {
    return GatherElements(line, indices, axis.value_or(0), IndexMode::kClamp);
  }

  // 1 for the entries that are chosen, and 0 for the rest.
  Value Mask(Value x) const {
    const Value line = Line(x);
    const int64_t along = axis.value_or(0);
    const int64_t size = line.dim(along);
    if (count > size) return Indices(line);  // Which fails.
    const Value ranks = TopIndices(TopIndices(line, along, size, descending), along, size, false);
    const Value is_chosen = Less(ranks, ScalarLike(ranks, static_cast<double>(Count(line))));
    return Reshape(Cast(is_chosen, x.dtype()), x.shape());
  }
};

Ranking ReadRanking(Attributes& attributes, bool usually_ascending) {
  return {attributes.IntOrNone("axis", -1), !attributes.Bool("is_ascend", usually_ascending)};
}

DType ReadIndexDType(Attributes& attributes) {
  return attributes.OptionalDType("dtype").value_or(DType::kFloat32);
}

// Gives the values, and then the indices if it has room for them.
Layer ValuesLayer(const Ranking& ranking, DType index_dtype, int output_count) {
  const auto lower = [=](const Call& in) {
    const Value line = ranking.Line(in[0]);
    const Value indices = ranking.Indices(line);
    return Results{ranking.Values(line, indices), RoundTo(indices, index_dtype)};
  };
  const auto dtypes = [=](std::span<const DType> inputs) {
    return output_count == 1 ? std::vector{inputs[0]} : std::vector{inputs[0], index_dtype};
  };
  return {.lower = lower,
          .output_count = output_count,
          .all_dtypes = dtypes,
          .output_names = {"output0"}};
}

Layer IndicesLayer(const Ranking& ranking, DType dtype) {
  Layer layer = LayerOf([=](Value x) { return RoundTo(ranking.Indices(ranking.Line(x)), dtype); });
  layer.dtype = FixedDType(dtype);
  return layer;
}

Layer Sort(Attributes& attributes) {
  return ValuesLayer(ReadRanking(attributes, true), DType::kInt64, 1);
}

Layer Argsort(Attributes& attributes) {
  const Ranking ranking = ReadRanking(attributes, true);
  return IndicesLayer(ranking, ReadIndexDType(attributes));
}

Layer TopK(Attributes& attributes) {
  Ranking ranking = ReadRanking(attributes, false);
  ranking.count = attributes.Int("k", 1);
  const DType dtype = ReadIndexDType(attributes);
  const std::string_view result =
      attributes.Choice("ret_typ", {"indices", "value", "both", "mask"}, "indices");
  if (result == "indices") return IndicesLayer(ranking, dtype);
  if (result == "mask") return Elementwise([=](Value x) { return ranking.Mask(x); });
  return ValuesLayer(ranking, dtype, result == "both" ? 2 : 1);
}

// How many entries lie between each edge and the next. Only the last bin includes its upper edge.
Value CountInBins(Value x, Value edges) {
  GraphBuilder& builder = x.builder();
  if (edges.rank() != 1 || edges.dim(0) < 2) {
    return builder.Fail(Invalid("expected a vector of two or more bin edges"));
  }
  const int64_t bins = edges.dim(0) - 1;
  const Value entries = Flatten(x, 0);
  const Value lower_edges = Slice(edges, 0, 0, bins);
  // A binary search, of all the entries at once.
  Value bin = Full(builder, {DType::kInt64, entries.shape()}, 0);
  for (auto stride = std::bit_floor(static_cast<uint64_t>(bins)); stride > 0; stride /= 2) {
    const Value further = bin + static_cast<double>(stride);
    const Value edge = Gather(lower_edges, further, 0, IndexMode::kClamp);
    bin = Select(LessEqual(edge, entries), further, bin);
  }
  const Value is_not_below = LessEqual(Slice(edges, 0, 0, 1), entries);
  const Value is_inside = is_not_below * LessEqual(entries, Slice(edges, 0, bins, 1));
  return Scatter(Full(builder, {DType::kInt64, {bins}}, 0), bin, Cast(is_inside, DType::kInt64), 0,
                 IndexMode::kClamp, ops::ScatterKind::kAdd);
}

Layer Histogram(Attributes& attributes) {
  const std::optional<int64_t> bins = attributes.OptionalInt("bin_cnt");
  std::vector<double> range = attributes.Floats("range", std::vector<double>());
  if (bins && (*bins < 1 || range.size() != 2 || !(range[0] <= range[1]))) {
    attributes.Fail(Invalid("expected a positive 'bin_cnt' and a 'range' of (lowest, highest)"));
    return {.input_count = 1};
  }
  if (bins && range[0] == range[1]) range = {range[0] - 0.5, range[1] + 0.5};
  const auto lower = [=](const Call& in) {
    if (!bins) return Results{CountInBins(in[0], in[1]), in[1]};
    const Value steps = Cast(Iota(in.builder(), *bins + 1), DType::kFloat64);
    const Value exact = steps * (range[1] - range[0]) / static_cast<double>(*bins) + range[0];
    const Value edges = Cast(exact, in[0].dtype());
    return Results{CountInBins(in[0], edges), edges};
  };
  return {.lower = lower,
          .input_count = bins ? 1 : 2,
          .output_count = 2,
          .all_dtypes = [](std::span<const DType> inputs) {
            return std::vector{DType::kInt64, inputs[0]};
          }};
}

constexpr Slot kDataBins[] = {{"data"}, {"bins"}};

using enum Category;

constexpr Operator kRows[] = {
    {"argmax", "", kSorting, "Where the maximum lies.", kData, ClassicArg<true>, kPlainNames,
     kNoGradient},
    {"argmin", "", kSorting, "Where the minimum lies.", kData, ClassicArg<false>, kPlainNames,
     kNoGradient},
    {"argmax_channel", "", kSorting, "Where the maximum lies along axis 1.", kData, ArgmaxChannel,
     kPlainNames, kNoGradient},
    {"_npi_argmax", "", kSorting, "Where the maximum lies, as NumPy.", kData, NumpyArg<true>,
     kPlainNames, kNoGradient},
    {"_npi_argmin", "", kSorting, "Where the minimum lies, as NumPy.", kData, NumpyArg<false>,
     kPlainNames, kNoGradient},
    {"sort", "_npi_sort", kSorting, "Sorts along an axis.", kData, Sort},
    {"argsort", "_npi_argsort", kSorting, "The order that sorts an axis.", kData, Argsort,
     kPlainNames, kNoGradient},
    {"topk", "_npx_topk", kSorting, "The k largest or smallest along an axis.", kData, TopK},
    {"_histogram", "_npi_histogram", kMiscellaneous, "Counts the entries in each bin.", kDataBins,
     Histogram},
};

}  // namespace

std::span<const Operator> SortingOperators() { return kRows; }

}  // namespace predictd::mxnet
