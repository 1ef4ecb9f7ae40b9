// Attention of both kinds, and rotary embeddings.
#include <array>
#include <cmath>
#include <vector>

#include "core/frontends/onnx/operators/common.h"
#include "core/graph/contractions.h"
#include "core/graph/indexing.h"
#include "core/graph/spatial.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::UnaryKind;

// From [B, T, heads * size] to [B, T, heads, size].
Value SplitHeads(const Call& call, Value x, int64_t heads) {
  call.Require(x.rank() == 3 && heads > 0 && x.dim(2) % heads == 0, "cannot split ", x.shape(),
               " into ", heads, " heads");
  return Reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

// Repeats each head until there are `heads`.
Value ShareHeads(const Call& call, Value x, int axis, int64_t heads) {
  const int64_t own = x.dim(axis);
  if (own == heads) return x;
  call.Require(own > 0 && heads % own == 0, own, " heads cannot be shared evenly by ", heads);
  return RepeatEntries(x, axis, heads / own);
}

// Half precision is rounded after each step, as the standard's own function has it.
class Attention {
 public:
  explicit Attention(Attributes& attributes)
      : query_heads_(attributes.OptionalInt("q_num_heads").value_or(0)),
        key_heads_(attributes.OptionalInt("kv_num_heads").value_or(0)),
        scale_(attributes.OptionalFloat("scale")),
        cap_(attributes.Float("softcap", 0)),
        precision_(ReadDType(attributes, "softmax_precision")),
        stage_shown_(attributes.Int("qk_matmul_output_mode", 0)),
        left_(attributes.Int("left_window_size", -1)),
        right_(attributes.Int("right_window_size", -1)) {
    attributes.Require(stage_shown_ >= 0 && stage_shown_ <= 3,
                       "attribute 'qk_matmul_output_mode': expected 0 to 3, found ", stage_shown_);
    attributes.Require(left_ >= -1 && right_ >= -1, "a window's size must be -1 or more");
    if (attributes.Bool("is_causal", false)) right_ = 0;
  }

  Results operator()(const Call& call) const {
    call.Require(
        call.Has(kPastKey) == call.Has(kPastValue) && !(call.Has(kPastKey) && call.Has(kLengths)),
        "expected past_key and past_value together, and then no nonpad_kv_seqlen");
    const Value queries = ByHeads(call, 0, query_heads_);
    const Value keys = WithPast(call, 1, kPastKey);
    const Value values = WithPast(call, 2, kPastValue);
    RequireShape(call, "keys", keys, {queries.dim(0), keys.dim(1), keys.dim(2), queries.dim(3)});
    RequireShape(call, "values", values, keys.shape().With(3, values.dim(3)));
    const int64_t heads = queries.dim(1);
    const DType dtype = queries.dtype();

    const Value raw = Scores(queries, ShareHeads(call, keys, 1, heads));
    const Value capped = cap_ > 0 ? Apply(UnaryKind::kTanh, raw / cap_) * cap_ : raw;
    const std::optional<Value> bias = Bias(call, raw);
    const Value biased = bias ? capped + *bias : capped;
    RequireShape(call, "masked scores", biased, raw.shape());
    const Value shares = Cast(Shares(capped, bias), dtype);
    Value y = MatrixProduct(Widen(shares), Widen(Cast(ShareHeads(call, values, 1, heads), dtype)));
    if (call[0].rank() == 3) y = Flatten(MoveAxis(y, 1, 2), 2);
    return {Cast(y, dtype), keys, values, std::array{raw, capped, biased, shares}[stage_shown_]};
  }

 private:
  enum Input : uint8_t { kMask = 3, kPastKey, kPastValue, kLengths };

  // As [B, heads, T, size].
  static Value ByHeads(const Call& call, int slot, int64_t heads) {
    if (call[0].rank() == 3) return MoveAxis(SplitHeads(call, call[slot], heads), 2, 1);
    RequireRank(call, "an input", call[slot], 4);
    return call[slot];
  }

  Value WithPast(const Call& call, int slot, int past) const {
    const Value fresh = ByHeads(call, slot, key_heads_);
    return call.Has(past) ? Concat(std::array{call[past], fresh}, 2) : fresh;
  }

  Value Scores(Value queries, Value keys) const {
    const double scale = scale_.value_or(1 / std::sqrt(static_cast<double>(queries.dim(3))));
    const DType dtype = queries.dtype();
    if (dtype == DType::kFloat32) return MatMul(queries * scale, keys, {.transpose_b = true});
    // With half the scale on each side, neither overflows.
    const double root = std::sqrt(std::abs(scale));
    return Cast(MatrixProduct(Widen(queries * std::copysign(root, scale)),
                              Widen(MoveAxis(keys, 2, 3) * root)),
                dtype);
  }

  // For each query and key, whether the window and the sequence's length admit it.
  std::optional<Value> Visible(const Call& call, Value scores) const {
    if (left_ < 0 && right_ < 0 && !call.Has(kLengths)) return std::nullopt;
    GraphBuilder& builder = call.builder();
    const Value key = Places(scores, 3);
    Value visible = ScalarLike(key, 1);
    Value query = Places(scores, 2);
    if (call.Has(kPastKey)) query = query + static_cast<double>(call[kPastKey].dim(2));
    if (call.Has(kLengths)) {
      RequireShape(call, "nonpad_kv_seqlen", call[kLengths], {scores.dim(0)});
      const Value lengths = AlongAxis(Cast(call[kLengths], DType::kInt64), scores, 0);
      visible = Less(key, lengths);
      query = query + (lengths - static_cast<double>(scores.dim(2)));
    }
    if (left_ >= 0) visible = visible * LessEqual(query - key, Integers(builder, {left_}));
    if (right_ >= 0) visible = visible * LessEqual(key - query, Integers(builder, {right_}));
    return visible;
  }

  std::optional<Value> Bias(const Call& call, Value scores) const {
    const Value zero = ScalarLike(scores, 0);
    const Value never = Lowest(call.builder(), scores.dtype());
    std::optional<Value> bias;
    if (call.Has(kMask)) {
      const Value mask = call[kMask];
      bias = mask.dtype() == DType::kBool ? Select(mask, zero, never) : Cast(mask, scores.dtype());
      const int64_t missing = scores.dim(3) - mask.dim(-1);
      if (missing > 0) bias = PadWith(never, *bias, -1, 0, missing);
    }
    const std::optional<Value> visible = Visible(call, scores);
    return visible ? Select(*visible, bias.value_or(zero), never) : bias;
  }

  // A query that may see no key gets zeros. Its bias is left out, so that no gradient meets a NaN.
  Value Shares(Value scores, const std::optional<Value>& bias) const {
    const DType dtype = precision_.value_or(scores.dtype());
    if (!bias || scores.dim(3) == 0) return AnySoftmax(Cast(scores, dtype), 3);
    const Value best = Reduce(ops::ReduceKind::kMaximum, *bias, {-1}, true);
    const Value is_blind = Equal(best, Lowest(best.builder(), best.dtype()));
    const Value biased = scores + Select(is_blind, ScalarLike(scores, 0), *bias);
    const Value shares = AnySoftmax(Cast(biased, dtype), 3);
    return Select(is_blind, ScalarLike(shares, 0), shares);
  }

  int64_t query_heads_;
  int64_t key_heads_;
  std::optional<double> scale_;
  double cap_;
  std::optional<DType> precision_;
  int64_t stage_shown_;
  int64_t left_;  // How far back a query sees, and how far ahead. -1 is no limit.
  int64_t right_;
};

class LinearAttention {
 public:
  explicit LinearAttention(Attributes& attributes)
      : query_heads_(ReadCount(attributes, "q_num_heads")),
        key_heads_(ReadCount(attributes, "kv_num_heads")),
        value_heads_(attributes.Int("v_num_heads", 0)),
        scale_(attributes.Float("scale", 0)),
        rule_(attributes.Choice("update_rule", {"linear", "gated", "delta", "gated_delta"},
                                "gated_delta")),
        keeps_states_(attributes.output_count() > 2) {
    attributes.Ignore("chunk_size");
    attributes.Require(value_heads_ == 0 || (value_heads_ > 0 && query_heads_ == key_heads_),
                       "attribute 'v_num_heads' must be 0, or positive with as many query heads as "
                       "key heads");
    if (value_heads_ == 0) value_heads_ = key_heads_;
  }

  Results operator()(const Call& call) const {
    call.Require(call.Has(kDecay) == rule_.starts_with("gated") &&
                     call.Has(kRate) == rule_.ends_with("delta"),
                 "the inputs decay and beta do not suit the update rule ", rule_);
    std::vector<Value> sequences = Sequences(call);
    const Value keys = sequences[1];
    const Shape shape = {keys.dim(0), value_heads_, keys.dim(3), sequences[2].dim(4)};
    const Value first = call.Has(kPast) ? AsFloat32(call, call[kPast])
                                        : Full(call.builder(), {DType::kFloat32, shape}, 0);
    RequireShape(call, "a past_state", first, shape);
    for (Value& sequence : sequences) sequence = MoveAxis(sequence, 1, 0);
    const std::vector<Value> ends = RunSteps(
        call,
        {.states = {first},
         .sequences = sequences,
         .max_iterations = keys.dim(1),
         .body = [&](GraphBuilder& /*builder*/, std::span<const Value> in) { return Step(in); }});

    const double scale = scale_ == 0 ? 1 / std::sqrt(static_cast<double>(keys.dim(3))) : scale_;
    const DType state_type = call[call.Has(kPast) ? kPast : 0].dtype();
    Results results = {Cast(Flatten(MoveAxis(ends[1], 0, 1), 2) * scale, call[0].dtype()),
                       Cast(ends[0], state_type)};
    if (keeps_states_) results.push_back(Cast(MoveAxis(ends[2], 0, 1), state_type));
    return results;
  }

 private:
  enum Input : uint8_t { kPast = 3, kDecay, kRate };

  // Each is [B, T, value heads, rows, columns], shaped to meet a state [key size, value size]: the
  // queries as rows, the key as a column, the value as a row, and then any decay and rate.
  std::vector<Value> Sequences(const Call& call) const {
    const auto heads = [&](int slot, int64_t count) {
      RequireShape(call, "a sequence", call[slot],
                   {call[0].dim(0), call[0].dim(1), call[slot].dim(-1)});
      return SplitHeads(call, AsFloat32(call, call[slot]), count);
    };
    const Value keys = ShareHeads(call, heads(1, key_heads_), 2, value_heads_);
    const Value queries =
        ShareHeads(call, heads(0, query_heads_), 2, std::max(query_heads_, value_heads_));
    call.Require(queries.dim(2) % value_heads_ == 0 && queries.dim(3) == keys.dim(3),
                 "the queries' heads do not suit the keys'");
    const Shape grouped =
        Joined(Part(keys.shape(), 0, 3), {queries.dim(2) / value_heads_, keys.dim(3)});
    std::vector<Value> sequences = {Reshape(queries, grouped), InsertAxis(keys, 4),
                                    InsertAxis(heads(2, value_heads_), 3)};
    if (call.Has(kDecay)) {
      const Value decay = heads(kDecay, value_heads_);
      call.Require(decay.dim(3) == 1 || decay.dim(3) == keys.dim(3),
                   "expected a decay for each head, or for each entry of its key");
      sequences.push_back(InsertAxis(Apply(UnaryKind::kExp, decay), 4));
    }
    if (call.Has(kRate)) {
      const Value rate = heads(kRate, call[kRate].dim(-1) == 1 ? 1 : value_heads_);
      call.Require(rate.dim(3) == 1, "expected one beta, or one for each head");
      sequences.push_back(InsertAxis(rate, 4));
    }
    return sequences;
  }

  // `in` is the state, and then an entry of each sequence.
  std::vector<Value> Step(std::span<const Value> in) const {
    Value state = rule_.starts_with("gated") ? in[0] * in[4] : in[0];
    const Value key = in[2];
    Value news = in[3];
    if (rule_.ends_with("delta")) {
      news = in.back() * (news - MatMul(key, state, {.transpose_a = true}));
    }
    state = state + key * news;
    std::vector<Value> outputs = {state, MatMul(in[1], state)};
    if (keeps_states_) outputs.push_back(state);
    return outputs;
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t value_heads_;
  double scale_;
  std::string_view rule_;
  bool keeps_states_;
};

Formula SoftmaxAttention(Attributes& attributes) { return Attention(attributes); }
Formula RecurrentAttention(Attributes& attributes) { return LinearAttention(attributes); }

// The cosines or the sines of each token, as [B, T, half].
Value TurnsOf(const Call& call, int slot, int64_t half) {
  Value turns = Widen(call[slot]);
  if (call.Has(3)) turns = Gather(turns, call[3], 0, ops::IndexMode::kRefuse);
  call.Require(turns.rank() == 3 && turns.dim(2) == half, "expected ", half,
               " angles for each token of each sequence, found ", turns.shape());
  return turns;
}

Formula RotaryEmbedding(Attributes& attributes) {
  const int64_t heads = attributes.OptionalInt("num_heads").value_or(0);
  const int64_t stated = attributes.Int("rotary_embedding_dim", 0);
  const bool interleaves = attributes.Bool("interleaved", false);
  return [=](const Call& call) {
    const bool has_heads = call[0].rank() == 4;
    const Value x = Widen(has_heads ? call[0] : SplitHeads(call, call[0], heads));
    const int64_t turned = stated == 0 ? x.dim(3) : stated;
    call.Require(turned >= 0 && turned <= x.dim(3) && turned % 2 == 0, "cannot rotate ", turned,
                 " entries of a head of ", x.dim(3), " in pairs");
    const int64_t half = turned / 2;
    const Value cosines = InsertAxis(TurnsOf(call, 1, half), has_heads ? 1 : 2);
    const Value sines = InsertAxis(TurnsOf(call, 2, half), has_heads ? 1 : 2);
    const Value a = Slice(x, 3, 0, half, interleaves ? 2 : 1);
    const Value b = interleaves ? Slice(x, 3, 1, half, 2) : Slice(x, 3, half, half);
    const std::array pair = {cosines * a - sines * b, sines * a + cosines * b};
    Value y = interleaves ? Flatten(Stack(pair, 4), 3) : Concat(pair, 3);
    if (turned < x.dim(3)) y = Concat(std::array{y, Slice(x, 3, turned, x.dim(3) - turned)}, 3);
    return Cast(Reshape(y, call[0].shape()), call[0].dtype());
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"Attention", kTransformer, "Scaled dot-product attention, with masks and a cache.",
     "Q K V attn_mask? past_key? past_value? nonpad_kv_seqlen?", SoftmaxAttention,
     GradientSupport::kFull, "Y present_key? present_value? qk_matmul_output?"},
    {"LinearAttention", kTransformer, "Attention through a state that each token updates.",
     "query key value past_state? decay? beta?", RecurrentAttention, GradientSupport::kFull,
     "output present_state states?"},
    {"RotaryEmbedding", kTransformer, "Turns pairs of entries by angles that follow the position.",
     "X cos_cache sin_cache position_ids?", RotaryEmbedding},
};

}  // namespace

std::span<const Operator> AttentionOperators() { return kRows; }

}  // namespace predictd::onnx
