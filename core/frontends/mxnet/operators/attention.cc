// The fused products of multi-head attention. Their data is [time, batch, heads * parts * width],
// where each head holds its query, key and value, or those of them that the operator takes, in
// turn.
#include <cmath>

#include "core/frontends/mxnet/operators/geometry.h"

namespace predictd::mxnet {
namespace {

// One of the `parts` of each head, as [batch * heads, time, width].
Value Part(Value x, int64_t heads, int64_t part, int64_t parts) {
  if (x.rank() != 3 || x.dim(2) % (heads * parts) != 0) {
    return x.builder().Fail(Invalid("expected [time, batch, a multiple of ", heads * parts,
                                    "] for ", heads, " heads, found ", x.shape()));
  }
  // An empty axis is a multiple of any number.
  if (absl::Status fits = Validate({x.dim(1), heads}); !fits.ok()) {
    return x.builder().Fail(std::move(fits));
  }
  const int64_t width = x.dim(2) / (heads * parts);
  const Value by_head = Reshape(x, {x.dim(0), x.dim(1) * heads, parts * width});
  return Transpose(Slice(by_head, 2, part * width, width), {1, 0, 2});
}

Value Scores(Value queries, Value keys) {
  keys = Fitted(keys, "each head's keys", {queries.dim(0), kOpen, queries.dim(2)});
  const double scale = 1 / std::sqrt(static_cast<double>(queries.dim(2)));
  return MatMul(queries * scale, keys, {.transpose_b = true});
}

// The values are the last of the `parts`.
Value Attend(const Call& in, int64_t heads, int64_t parts) {
  const Value values = Part(in[0], heads, parts - 1, parts);
  const Value weights = Fitted(in[1], "attention", {values.dim(0), kOpen, values.dim(1)});
  return Reshape(Transpose(MatMul(weights, values), {1, 0, 2}),
                 {weights.dim(1), in[0].dim(1), heads * values.dim(2)});
}

Value SelfScores(const Call& in, int64_t heads) {
  return Scores(Part(in[0], heads, 0, 3), Part(in[0], heads, 1, 3));
}
Value CrossScores(const Call& in, int64_t heads) {
  return Scores(Part(in[0], heads, 0, 1), Part(in[1], heads, 0, 2));
}
Value SelfAttend(const Call& in, int64_t heads) { return Attend(in, heads, 3); }
Value CrossAttend(const Call& in, int64_t heads) { return Attend(in, heads, 2); }

template <Value (*kFormula)(const Call&, int64_t)>
Layer WithHeads(Attributes& attributes) {
  const int64_t heads = attributes.Count("heads");
  return {.lower = [heads](const Call& in) { return kFormula(in, heads); },
          .hints = FixedHints(Shape(3, kOpen), {Shape(3, kOpen)})};
}

Layer ArangeLike(Attributes& attributes) {
  const double start = attributes.Float("start", 0);
  const double step = attributes.Float("step", 1);
  const int64_t repeat = attributes.Count("repeat", 1);
  const std::optional<int64_t> axis = attributes.OptionalInt("axis");
  attributes.Ignore({"ctx"});

  const auto lower = [=](const Call& in) {
    const Shape shape = axis ? Shape{in[0].dim(*axis)} : in[0].shape();
    const Value counts = Iota(in.builder(), shape.elements()) / static_cast<double>(repeat);
    return Reshape(Cast(counts, in[0].dtype()) * step + start, shape);
  };
  const auto output = [axis](PartialShapes inputs) {
    return axis ? Shape{SizeOrOpen(inputs[0], *axis)} : inputs[0];
  };
  return {.lower = lower, .hints = {.output = output}};
}

constexpr Slot kSelf[] = {{"queries_keys_values"}};
constexpr Slot kSelfAttention[] = {{"queries_keys_values"}, {"attention"}};
constexpr Slot kCross[] = {{"queries"}, {"keys_values"}};
constexpr Slot kCrossAttention[] = {{"keys_values"}, {"attention"}};

using enum Category;

constexpr Operator kRows[] = {
    {"_contrib_interleaved_matmul_selfatt_qk", "", kTransformer,
     "Each head's scaled products of queries and keys, in self-attention.", kSelf,
     WithHeads<SelfScores>},
    {"_contrib_interleaved_matmul_selfatt_valatt", "", kTransformer,
     "Each head's values weighted by its attention, in self-attention.", kSelfAttention,
     WithHeads<SelfAttend>},
    {"_contrib_interleaved_matmul_encdec_qk", "", kTransformer,
     "Each head's scaled products of a decoder's queries and an encoder's keys.", kCross,
     WithHeads<CrossScores>},
    {"_contrib_interleaved_matmul_encdec_valatt", "", kTransformer,
     "Each head's values from an encoder, weighted by a decoder's attention.", kCrossAttention,
     WithHeads<CrossAttend>},
    {"_contrib_arange_like", "_npx_arange_like", kTransformer,
     "Evenly spaced numbers in the shape of the data, or of one of its axes.", kData, ArangeLike,
     kPlainNames, kZeroGradient},
};

}  // namespace

std::span<const Operator> AttentionOperators() { return kRows; }

}  // namespace predictd::mxnet
