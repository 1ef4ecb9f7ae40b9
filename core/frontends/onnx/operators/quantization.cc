// Operators on quantised tensors. The integer products are exact.
#include <algorithm>
#include <bit>

#include "core/frontends/onnx/operators/windows.h"
#include "core/graph/contractions.h"
#include "core/graph/indexing.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::BinaryKind;
using ops::ReduceKind;
using ops::UnaryKind;

Value Floats(Value x) { return Cast(x, DType::kFloat32); }

// How scales and zero points are shared: by all, along an axis, or by blocks of that axis.
class Granularity {
 public:
  explicit Granularity(Attributes& attributes)
      : axis_(attributes.Int("axis", 1)), block_(attributes.Int("block_size", 0)) {
    attributes.Require(block_ >= 0, "attribute 'block_size' is negative: ", block_);
  }

  // Input `slot`, shaped to broadcast against input 0.
  Value Spread(const Call& call, int slot) const {
    const Value x = call[0];
    const Value given = call[slot];
    if (given.shape().elements() == 1 && given.rank() <= 1) return AsScalar(call, given);
    const auto axis = static_cast<int>(ResolveAxes(call, {axis_}, x.rank())[0]);
    const int64_t size = x.dim(axis);
    const Shape expected = block_ == 0
                               ? Shape{size}
                               : x.shape().With(axis, size / block_ + (size % block_ > 0 ? 1 : 0));
    RequireShape(call, slot == 1 ? "a scale" : "a zero point", given, expected);
    if (block_ == 0) return AlongAxis(given, x, axis);
    const Value blocks = Iota(call.builder(), size) / Integers(call.builder(), {block_});
    return Gather(given, blocks, axis, ops::IndexMode::kClamp);
  }

 private:
  int64_t axis_;
  int64_t block_;
};

void RequireIntegerType(const Call& call, DType dtype) {
  call.Require(!IsFloat(dtype) && dtype != DType::kBool, "expected an integer dtype, found ",
               dtype);
}

// Halves go to even before the zero point is added, as the standard says.
Value Quantized(Value steps, Value zero, DType dtype) {
  return Saturate(Apply(UnaryKind::kRoundToEven, Floats(steps)) + Floats(zero), dtype);
}

Formula Quantize(Attributes& attributes) {
  const Granularity granularity(attributes);
  const std::optional<DType> stated = ReadDType(attributes, "output_dtype");
  const std::optional<DType> precision = ReadDType(attributes, "precision");
  attributes.Ignore("saturate");  // Integers always do.
  return [=](const Call& call) {
    const Value scale = granularity.Spread(call, 1);
    const Value zero = call.Has(2) ? granularity.Spread(call, 2)
                                   : call.builder().Scalar(0, stated.value_or(DType::kUint8));
    RequireIntegerType(call, zero.dtype());
    call.Require(stated.value_or(zero.dtype()) == zero.dtype(),
                 "attribute 'output_dtype' is not the zero point's dtype");
    const DType working =
        precision.value_or(IsFloat(scale.dtype()) ? scale.dtype() : DType::kFloat32);
    return Quantized(Cast(call[0], working) / Cast(scale, working), zero, zero.dtype());
  };
}

Formula Dequantize(Attributes& attributes) {
  const Granularity granularity(attributes);
  const std::optional<DType> stated = ReadDType(attributes, "output_dtype");
  return [=](const Call& call) {
    Value steps = Floats(call[0]);
    if (call.Has(2)) steps = steps - Floats(granularity.Spread(call, 2));
    return Cast(steps * Floats(granularity.Spread(call, 1)), stated.value_or(call[1].dtype()));
  };
}

Formula DynamicQuantize(Attributes& /*none*/) {
  return [](const Call& call) -> Results {
    const Value x = AsFloat32(call, call[0]);
    const Value with_zero = PadWith(ScalarLike(x, 0), Flatten(x, 0), 0, 0, 1);
    const Value low = Reduce(ReduceKind::kMinimum, with_zero, {0}, false);
    const Value range = Reduce(ReduceKind::kMaximum, with_zero, {0}, false) - low;
    const Value scale = Select(range, range / 255, ScalarLike(x, 1));
    const Value zero = Saturate(low / scale * -1, DType::kUint8);
    return {Quantized(x / scale, zero, DType::kUint8), scale, zero};
  };
}

// The int32 product of two stacks of matrices that hold whole numbers up to 255 in size. Sums of
// 256 such products stay below 2^24, so float32 has them exactly.
Value ExactProduct(const Call& call, Value a, Value b) {
  constexpr int64_t kRun = 256;
  constexpr int64_t kMaxDepth = int64_t{1} << 20;
  const int64_t depth = a.dim(-1);
  const int b_axis = b.rank() == 1 ? 0 : -2;
  call.Require(depth == b.dim(b_axis), "cannot multiply ", a.shape(), " by ", b.shape());
  call.Require(depth <= kMaxDepth, "a sum of ", depth, " products is above the limit of ",
               kMaxDepth);
  const auto part = [&](int64_t first) {
    const int64_t count = std::min(kRun, depth - first);
    return Cast(MatrixProduct(Slice(a, -1, first, count), Slice(b, b_axis, first, count)),
                DType::kInt32);
  };
  Value sum = part(0);
  for (int64_t first = kRun; first < depth; first += kRun) sum = sum + part(first);
  return sum;
}

// A scale or a zero point of `x`. A vector runs along `axis`.
Value Along(const Call& call, int slot, Value x, int64_t axis) {
  const Value given = Floats(call[slot]);
  if (given.shape().elements() == 1) return AsScalar(call, given);
  if (given.rank() != 1) return given;
  call.Require(given.dim(0) == x.dim(axis), "expected input ", slot, " to have 1 or ", x.dim(axis),
               " entries, found ", given.shape());
  return AlongAxis(given, x, axis);
}

// The inputs that hold a quantised tensor, and its zero point.
struct Slots {
  int values;
  int zero;
};

// The tensor less its zero point, in float32.
Value Centred(const Call& call, Slots slots, int64_t axis) {
  const Value x = call[slots.values];
  call.Require(x.dtype() == DType::kUint8 || x.dtype() == DType::kInt8,
               "expected uint8 or int8, found ", x.type());
  if (!call.Has(slots.zero)) return Floats(x);
  call.Require(call[slots.zero].dtype() == x.dtype(), "expected a zero point of ", x.dtype(),
               ", found ", call[slots.zero].type());
  const Value centred = Floats(x) - Along(call, slots.zero, x, axis);
  call.Require(centred.shape() == x.shape(), "the zero point does not broadcast to ", x.shape());
  return centred;
}

Value IntegerMatMul(const Call& call, Slots a, Slots b) {
  return ExactProduct(call, Centred(call, a, -2), Centred(call, b, -1));
}

Formula MatMulInteger(Attributes& /*none*/) {
  return [](const Call& call) { return IntegerMatMul(call, {0, 2}, {1, 3}); };
}

// From int32 sums in units of `scale` to the scale and zero point of inputs 6 and 7.
Value Requantized(const Call& call, Value sums, Value scale) {
  RequireIntegerType(call, call[7].dtype());
  const Value factor = scale / Along(call, 6, sums, -2);
  return Quantized(Floats(sums) * factor, Along(call, 7, sums, -2), call[7].dtype());
}

Formula QLinearMatMul(Attributes& /*none*/) {
  return [](const Call& call) {
    const Value sums = IntegerMatMul(call, {0, 2}, {3, 5});
    return Requantized(call, sums, Along(call, 1, sums, -2) * Along(call, 4, sums, -1));
  };
}

// As a product of patches, since a back end's fast convolutions round on the way.
class IntegerConv {
 public:
  explicit IntegerConv(Attributes& attributes)
      : sliding_(Sliding::ReadForConv(attributes)), groups_(ReadCount(attributes, "group", 1)) {}

  Value Sums(const Call& call, Slots images, Slots filters) const {
    const Value x = Centred(call, images, 1);
    const Value weights = Centred(call, filters, 0);
    const Placement placement =
        sliding_.Place(call, SpatialAxes(call, x), SpatialAxes(call, weights));
    const int64_t count = weights.dim(0);
    call.Require(
        x.dim(1) % groups_ == 0 && x.dim(1) / groups_ == weights.dim(1) && count % groups_ == 0,
        "the channels do not suit ", groups_, " groups");
    const int64_t depth = weights.shape().Product(1, weights.rank());
    const Value columns = Reshape(placement.Patches(x, ScalarLike(x, 0)),
                                  {x.dim(0), groups_, depth, placement.places.elements()});
    const Value rows = Reshape(weights, {groups_, count / groups_, depth});
    return Reshape(ExactProduct(call, rows, columns), Joined({x.dim(0), count}, placement.places));
  }

 private:
  Sliding sliding_;
  int64_t groups_;
};

Formula ConvInteger(Attributes& attributes) {
  return [conv = IntegerConv(attributes)](const Call& call) {
    return conv.Sums(call, {0, 2}, {1, 3});
  };
}

Formula QLinearConv(Attributes& attributes) {
  return [conv = IntegerConv(attributes)](const Call& call) {
    Value sums = conv.Sums(call, {0, 2}, {3, 5});
    if (call.Has(8)) sums = sums + PerChannel(call, 8, sums);
    return Requantized(call, sums, Floats(AsScalar(call, call[1])) * Along(call, 4, sums, 1));
  };
}

// Codes below `radix` form numbers of `group` digits, whose bits follow on from word to word.
class Packing {
 public:
  explicit Packing(Attributes& attributes) : axis_(attributes.Int("axis", -1)) {
    const std::optional<int64_t> bits = attributes.OptionalInt("bits");
    const std::optional<int64_t> radix = attributes.OptionalInt("radix");
    const std::optional<int64_t> group = attributes.OptionalInt("group_size");
    const bool is_spelled = bits ? !radix && !group && *bits >= 1 && *bits <= 8
                                 : radix && group && *radix >= 2 && *radix <= 256 && *group >= 1;
    attributes.Require(
        is_spelled, "expected 'bits' from 1 to 8, or else 'radix' from 2 to 256 and 'group_size'");
    if (!is_spelled) return;
    radix_ = bits ? int64_t{1} << *bits : *radix;
    group_ = group.value_or(1);
    int64_t numbers = 1;
    bool fits = true;
    for (int64_t digit = 0; fits && digit < group_; ++digit) {
      fits = !__builtin_mul_overflow(numbers, radix_, &numbers);
    }
    attributes.Require(fits, "a group of ", group_, " codes does not fit in 63 bits");
    width_ = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(numbers) - 1));
  }

  Value Pack(Value codes, DType word) const {
    const Value numbers =
        FromDigits(Cast(MoveAxis(codes, axis_, -1), DType::kInt64), radix_, group_);
    return MoveAxis(Cast(FromDigits(ToDigits(numbers, 2, width_), 2, BitsOf(word)), word), -1,
                    axis_);
  }

  Value Unpack(const Call& call, Value words, int64_t count) const {
    const int64_t bits = (count + group_ - 1) / group_ * width_;
    const int64_t each = BitsOf(words.dtype());
    call.Require(words.dim(axis_) == (bits + each - 1) / each, "expected ",
                 (bits + each - 1) / each, " words for ", count, " codes, found ",
                 words.dim(axis_));
    const Value stream = ToDigits(Cast(MoveAxis(words, axis_, -1), DType::kInt64), 2, each);
    const Value codes = ToDigits(FromDigits(Slice(stream, -1, 0, bits), 2, width_), radix_, group_);
    return MoveAxis(Cast(Slice(codes, -1, 0, count), DType::kUint8), -1, axis_);
  }

 private:
  static int64_t BitsOf(DType dtype) { return 8 * static_cast<int64_t>(SizeOf(dtype)); }

  static Value Powers(Value like, int64_t base, int64_t count) {
    return Apply(BinaryKind::kPower, ScalarLike(like, static_cast<double>(base)),
                 Iota(like.builder(), count));
  }

  // Both work along the last axis, with the lowest digit first.
  static Value ToDigits(Value numbers, int64_t base, int64_t count) {
    const Value shifted = InsertAxis(numbers, -1) / Powers(numbers, base, count);
    return Flatten(
        Apply(BinaryKind::kRemainder, shifted, ScalarLike(numbers, static_cast<double>(base))), -2);
  }
  static Value FromDigits(Value digits, int64_t base, int64_t count) {
    const int64_t numbers = (digits.dim(-1) + count - 1) / count;
    const Value padded =
        PadWith(ScalarLike(digits, 0), digits, -1, 0, numbers * count - digits.dim(-1));
    const Shape split = Joined(Part(digits.shape(), 0, digits.rank() - 1), {numbers, count});
    return SumOver(Reshape(padded, split) * Powers(digits, base, count), {-1});
  }

  int64_t axis_;
  int64_t radix_ = 2;
  int64_t group_ = 1;
  int64_t width_ = 1;  // The bits of one group.
};

bool IsWord(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kUint32; }

Formula Pack(Attributes& attributes) {
  const Packing packing(attributes);
  const DType word = ReadDType(attributes, "output_type").value_or(DType::kUint8);
  attributes.Require(IsWord(word), "attribute 'output_type': expected uint8 or uint32, found ",
                     word);
  return [=](const Call& call) { return packing.Pack(call[0], word); };
}

Formula Unpack(Attributes& attributes) {
  return [packing = Packing(attributes)](const Call& call) {
    call.Require(IsWord(call[0].dtype()), "expected uint8 or uint32, found ", call[0].type());
    const int64_t count = call.KnownInt(call[1]);
    RequireSizes(call, {count});
    return packing.Unpack(call, call[0], count);
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"QuantizeLinear", kQuantisation, "Rounds to integer steps of a scale.",
     "x y_scale y_zero_point?", Quantize, GradientSupport::kZero},
    {"DequantizeLinear", kQuantisation, "Turns integer steps back into floats.",
     "x x_scale x_zero_point?", Dequantize},
    {"DynamicQuantizeLinear", kQuantisation, "Quantises to uint8 over the input's own range.", "x",
     DynamicQuantize, GradientSupport::kZero, "y y_scale y_zero_point"},
    {"MatMulInteger", kQuantisation, "Multiplies 8-bit matrices, giving int32.",
     "A B a_zero_point? b_zero_point?", MatMulInteger, GradientSupport::kZero},
    {"QLinearMatMul", kQuantisation, "Multiplies quantised matrices.",
     "a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point", QLinearMatMul,
     GradientSupport::kZero},
    {"ConvInteger", kQuantisation, "Convolves 8-bit images, giving int32.",
     "x w x_zero_point? w_zero_point?", ConvInteger, GradientSupport::kZero},
    {"QLinearConv", kQuantisation, "Convolves quantised images.",
     "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B?", QLinearConv,
     GradientSupport::kZero},
    {"Pack", kQuantisation, "Packs small codes into words.", "X", Pack, GradientSupport::kZero},
    {"Unpack", kQuantisation, "Takes small codes out of words.", "X count", Unpack,
     GradientSupport::kZero},
};

}  // namespace

std::span<const Operator> QuantizationOperators() { return kRows; }

}  // namespace predictd::onnx
