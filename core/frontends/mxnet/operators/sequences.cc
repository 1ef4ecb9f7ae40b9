// Operators on a batch of sequences of different lengths, padded to one.
#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;
using ops::IndexMode;

// `lengths` is int64 and has the rank of `x`. Without it every sequence fills the time axis.
using Formula = std::function<Value(Value x, std::optional<Value> lengths, int time_axis)>;

// Time and the batch are the first two axes, in either order.
Layer SequenceLayer(const Formula& formula, Attributes& attributes) {
  const bool has_lengths = attributes.Bool("use_sequence_length", false);
  const int time_axis = attributes.Choice("axis", {"0", "1"}, "0") == "0" ? 0 : 1;
  const auto lower = [=](const Call& in) {
    const Value x = in[0];
    if (x.rank() < 2) return in.Fail("expected data with an axis for time and one for the batch");
    if (!has_lengths) return formula(x, std::nullopt, time_axis);
    const int64_t batch = x.dim(1 - time_axis);
    const Value lengths = Cast(in.Shaped(1, {batch}), DType::kInt64);
    const Shape shape = Shape(x.shape().size(), 1).With(1 - time_axis, batch);
    return formula(x, Reshape(lengths, shape), time_axis);
  };
  return {.lower = lower, .input_count = has_lengths ? 2 : 1};
}

Layer KeepingShape(Layer layer) {
  layer.hints.output = KeepShape().output;
  return layer;
}

Layer SequenceMask(Attributes& attributes) {
  const double filler = attributes.Float("value", 0);
  const auto mask = [=](Value x, std::optional<Value> lengths, int time_axis) {
    return lengths ? Select(Less(Places(x, time_axis), *lengths), x, ScalarLike(x, filler)) : x;
  };
  return KeepingShape(SequenceLayer(mask, attributes));
}

Value Last(Value x, std::optional<Value> lengths, int time_axis) {
  const Value last = lengths ? GatherElements(x, *lengths - 1, time_axis, IndexMode::kRefuse)
                             : Slice(x, time_axis, x.dim(time_axis) - 1, 1);
  return RemoveAxis(last, time_axis);
}

// The padding stays where it is.
Value Backward(Value x, std::optional<Value> lengths, int time_axis) {
  if (!lengths) return Reversed(x, time_axis);
  const Value time = Places(x, time_axis);
  const Value is_inside = Less(time, *lengths);
  const Value source = Select(is_inside, *lengths - 1 - time, time);
  return GatherElements(x, source, time_axis, IndexMode::kRefuse);
}

Layer SequenceLast(Attributes& attributes) { return SequenceLayer(Last, attributes); }

Layer SequenceReverse(Attributes& attributes) {
  return KeepingShape(SequenceLayer(Backward, attributes));
}

constexpr Slot kDataLengths[] = {{"data"}, {"sequence_length"}};

using enum Category;

constexpr Operator kRows[] = {
    {"SequenceMask", "_npx_sequence_mask", kSequence, "Overwrites each sequence's padding.",
     kDataLengths, SequenceMask},
    {"SequenceLast", "", kSequence, "Each sequence's last step.", kDataLengths, SequenceLast},
    {"SequenceReverse", "", kSequence, "Reverses each sequence.", kDataLengths, SequenceReverse},
};

}  // namespace

std::span<const Operator> SequenceOperators() { return kRows; }

}  // namespace predictd::mxnet
