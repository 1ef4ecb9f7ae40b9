// Operators that tell or change a shape, make tensors from nothing, and join or split them.
#include <algorithm>
#include <array>

#include "core/flow/sized.h"
#include "core/frontends/tensorflow/operators/rows.h"
#include "core/tensor/convert.h"

namespace predictd::tensorflow::operators {
namespace {

// A literal of `shape` that holds `sizes`.
Value SizesAs(const Call& call, const Shape& sizes, const Shape& shape, DType dtype) {
  call.Require(dtype != DType::kInt32 ||
                   std::ranges::all_of(sizes, [](int64_t size) { return size <= INT32_MAX; }),
               "the sizes ", sizes, " do not fit int32");
  absl::StatusOr<Tensor> tensor = Tensor::Allocate({dtype, shape});
  if (!tensor.ok()) call.Fail(tensor.status());
  ConvertElements(DType::kInt64, sizes.data(), dtype, tensor->mutable_bytes().data(), sizes.rank());
  return call.builder().Literal(*tensor);
}

Formula ShapeOp(Attributes& attributes) {
  return [dtype = attributes.Type("out_type", DType::kInt32)](const Call& call) {
    Results shapes;
    for (const Value x : call.From(0))
      shapes.push_back(SizesAs(call, x.shape(), {x.rank()}, dtype));
    return shapes;
  };
}

Formula ShapeN(Attributes& attributes) {
  const int64_t count = OutputCount(attributes, "N");
  return [count, shapes = ShapeOp(attributes)](const Call& call) {
    call.Require(call.size() == count, "expected ", count, " inputs, found ", call.size());
    return shapes(call);
  };
}

Formula Size(Attributes& attributes) {
  return [dtype = attributes.Type("out_type", DType::kInt32)](const Call& call) {
    return SizesAs(call, {call[0].shape().elements()}, {}, dtype);
  };
}

Value Rank(const Call& call) { return call.builder().Scalar(call[0].rank(), DType::kInt32); }

Value BroadcastArgs(const Call& call) {
  const Shape first = KnownShape(call, call[0]);
  const absl::StatusOr<Shape> shape = ops::BroadcastShapes(first, KnownShape(call, call[1]));
  if (!shape.ok()) call.Fail(shape.status());
  return SizesAs(call, *shape, {shape->rank()}, call[0].dtype());
}

Value ReshapeOp(const Call& call) {
  const Shape& from = call[0].shape();
  const Shape wanted = KnownVector(call, call[1], "sizes");
  const int open = static_cast<int>(std::ranges::find(wanted, -1) - wanted.begin());
  if (open == wanted.rank()) return Reshape(call[0], wanted);
  const Shape others = wanted.With(open, 1);
  call.Require(Validate(others).ok(), "cannot reshape ", from, " to ", wanted);
  // Where the others are empty, empty axes are left out of the count on both sides.
  const bool is_empty = others.elements() == 0;
  const auto count = [&](const Shape& sizes) {
    int64_t product = 1;
    for (const int64_t size : sizes) product *= size == 0 && is_empty ? 1 : size;
    return product;
  };
  call.Require(count(from) % count(others) == 0 || is_empty, "cannot reshape ", from, " to ",
               wanted);
  return Reshape(call[0], wanted.With(open, count(from) / count(others)));
}

Formula Squeeze(Attributes& attributes) {
  return [axes = attributes.Ints("squeeze_dims", Shape())](const Call& call) {
    const Value x = call[0];
    std::vector<bool> is_dropped(x.rank());
    for (const int64_t axis : axes) {
      call.Require(x.dim(axis) == 1, "cannot squeeze axis ", axis, " of ", x.shape());
      is_dropped[x.Axis(axis)] = true;
    }
    Shape shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axes.empty() ? x.dim(axis) != 1 : !is_dropped[axis]) shape.push_back(x.dim(axis));
    }
    return Reshape(x, shape);
  };
}

Value ExpandDims(const Call& call) { return InsertAxis(call[0], call.KnownInt(call[1])); }
Value BroadcastTo(const Call& call) { return Broadcast(call[0], KnownShape(call, call[1])); }

Value TileOp(const Call& call) {
  return Tile(call[0], KnownVector(call, call[1], "multiples", call[0].rank()));
}

Value TransposeOp(const Call& call) {
  return Transpose(call[0], KnownVector(call, call[1], "axes", call[0].rank()));
}

Value InvertPermutation(const Call& call) {
  RequireRank(call, call[0], 1, "a permutation");
  const Value places = Cast(Iota(call.builder(), call[0].dim(0)), call[0].dtype());
  const Value inverse =
      Scatter(Full(call.builder(), places.type(), -1), call[0], places, 0, IndexMode::kRefuse);
  // A repeated entry leaves a place unwritten.
  return Gather(places, inverse, 0, IndexMode::kRefuse);
}

Formula EnsureShape(Attributes& attributes) {
  return [expected = attributes.OptionalInts("shape")](const Call& call) {
    const auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
    if (expected) {
      call.Require(std::ranges::equal(*expected, call[0].shape(), fits), "expected the shape ",
                   *expected, ", found ", call[0].shape());
    }
    return call[0];
  };
}

Value Unchanged(Value x) { return x; }

template <Value (*kMark)(Value)>
Formula Marker(Attributes& attributes) {
  attributes.Ignore("message");
  return [](const Call& call) { return kMark(call[0]); };
}

Value Fill(const Call& call) {
  return Broadcast(ScalarOf(call, call[1], "the value"), KnownShape(call, call[0]));
}

template <int kNumber>
Value FullLike(const Call& call) {
  return Full(call.builder(), call[0].type(), kNumber);
}

Formula Empty(Attributes& attributes) {
  attributes.Ignore("init");
  return [dtype = attributes.Type("dtype")](const Call& call) {
    return Full(call.builder(), {dtype, KnownShape(call, call[0])}, 0);
  };
}

Value RangeOp(const Call& call) {
  const std::vector<Value> numbers =
      Alike({ScalarOf(call, call[0], "the start"), ScalarOf(call, call[1], "the limit"),
             ScalarOf(call, call[2], "the step")});
  return flow::Range(call, numbers[0], numbers[1], numbers[2]);
}

Value LinSpace(const Call& call) {
  const Value start = ScalarOf(call, call[0], "the start");
  const Value stop = Like(ScalarOf(call, call[1], "the stop"), start);
  const int64_t count = call.KnownInt(call[2]);
  call.Require(count > 0, "expected a positive count, found ", count);
  if (count == 1) return Reshape(start, {1});
  const Value step = (stop - start) / static_cast<double>(count - 1);
  const Value before = Cast(Iota(call.builder(), count - 1), start.dtype()) * step + start;
  return Concat(std::array{before, Reshape(stop, {1})}, 0);
}

Formula OneHotOp(Attributes& attributes) {
  return [axis = attributes.Int("axis", -1)](const Call& call) {
    const int64_t depth = call.KnownInt(call[1]);
    call.Require(depth >= 0, "expected a depth of 0 or more, found ", depth);
    const Value on = ScalarOf(call, call[2], "on_value");
    return OneHot(call[0], depth, axis, on, Like(ScalarOf(call, call[3], "off_value"), on));
  };
}

Value Join(const Call& call, std::vector<Value> parts, Value axis) {
  call.Require(!parts.empty(), "expected something to join");
  return Concat(Alike(std::move(parts)), call.KnownInt(axis));
}

Value ConcatV1(const Call& call) { return Join(call, call.From(1), call[0]); }

Value ConcatV2(const Call& call) {
  std::vector<Value> parts = call.From(0);
  parts.pop_back();
  return Join(call, std::move(parts), call[call.size() - 1]);
}

Formula Pack(Attributes& attributes) {
  return [axis = attributes.Int("axis", 0)](const Call& call) {
    return Stack(Alike(call.From(0)), axis);
  };
}

Formula Unpack(Attributes& attributes) {
  const int64_t count = OutputCount(attributes, "num");
  return [count, axis = attributes.Int("axis", 0)](const Call& call) {
    call.Require(call[0].dim(axis) == count, "expected ", count, " entries along axis ", axis,
                 ", found ", call[0].shape());
    Results entries;
    for (int64_t index = 0; index < count; ++index) entries.push_back(Entry(call[0], axis, index));
    return entries;
  };
}

Results Pieces(Value x, int64_t axis, const Shape& sizes) {
  Results pieces;
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    pieces.push_back(Slice(x, axis, begin, size));
    begin += size;
  }
  return pieces;
}

Formula Split(Attributes& attributes) {
  return [count = OutputCount(attributes, "num_split")](const Call& call) {
    const int64_t axis = call.KnownInt(call[0]);
    const int64_t size = call[1].dim(axis);
    call.Require(count > 0 && size % count == 0, "cannot split axis ", axis, " of ",
                 call[1].shape(), " into ", count, " equal parts");
    return Pieces(call[1], axis, Shape(count, size / count));
  };
}

Formula SplitV(Attributes& attributes) {
  return [count = static_cast<int>(OutputCount(attributes, "num_split"))](const Call& call) {
    const int64_t axis = call.KnownInt(call[2]);
    const int64_t whole = call[0].dim(axis);
    Shape sizes = KnownVector(call, call[1], "sizes", count);
    auto* const open = std::ranges::find(sizes, -1);
    int64_t rest = whole;
    for (const int64_t& size : sizes) {
      if (&size != open) rest = size < 0 || size > rest ? -1 : rest - size;
    }
    call.Require(open == sizes.end() ? rest == 0 : rest >= 0, "cannot split axis ", axis, " of ",
                 call[0].shape(), " into parts of ", sizes);
    if (open != sizes.end()) *open = rest;
    return Pieces(call[0], axis, sizes);
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"Shape", kShapeAndType, "The size of each axis.", "input", ShapeOp, GradientSupport::kZero,
     "output:out_type=int32"},
    {"ShapeN", kShapeAndType, "The shape of each input.", "input...", ShapeN,
     GradientSupport::kZero, "output[N]:out_type=int32"},
    {"Size", kShapeAndType, "The number of elements.", "input", Size, GradientSupport::kZero,
     "output:out_type=int32"},
    {"Rank", kShapeAndType, "The number of axes.", "input", Plain<Rank>, GradientSupport::kZero,
     "output:int32"},
    {"BroadcastArgs", kShapeAndType, "The shape that two shapes broadcast to.", "s0 s1",
     Plain<BroadcastArgs>, GradientSupport::kZero, "r0:T=int32"},
    {"Reshape", kShapeAndType, "Gives the elements another shape; one size may be -1.",
     "tensor shape", Plain<ReshapeOp>},
    {"Squeeze", kShapeAndType, "Drops axes of size 1.", "input", Squeeze},
    {"ExpandDims", kShapeAndType, "Adds an axis of size 1.", "input dim", Plain<ExpandDims>},
    {"EnsureShape", kShapeAndType, "The input, whose shape must fit.", "input", EnsureShape},
    {"BroadcastTo", kExpanding, "Stretches to a shape.", "input shape", Plain<BroadcastTo>},
    {"Tile", kExpanding, "Repeats the whole of each axis.", "input multiples", Plain<TileOp>},
    {"Transpose", kRearranging, "Reorders the axes.", "x perm", Plain<TransposeOp>,
     GradientSupport::kFull, "y"},
    {"ConjugateTranspose", kRearranging, "Reorders the axes, and conjugates.", "x perm",
     Plain<TransposeOp>, GradientSupport::kFull, "y"},
    {"InvertPermutation", kRearranging, "The order that undoes an order.", "x",
     Plain<InvertPermutation>, GradientSupport::kZero, "y:T=int32"},

    {"StopGradient", kMiscellaneous, "The input, which no gradient passes.", "input",
     Marker<StopGradient>, GradientSupport::kZero},
    {"PreventGradient", kMiscellaneous, "The input, which no gradient may reach.", "input",
     Marker<RefuseGradient>, GradientSupport::kNone},
    {"CheckNumerics", kMiscellaneous, "The input, unchecked.", "tensor", Marker<Unchanged>},

    {"Fill", kCreation, "One value in a shape.", "dims value", Plain<Fill>},
    {"ZerosLike", kCreation, "Zeros of the input's type.", "x", Plain<FullLike<0>>,
     GradientSupport::kZero, "y"},
    {"OnesLike", kCreation, "Ones of the input's type.", "x", Plain<FullLike<1>>,
     GradientSupport::kZero, "y"},
    {"Empty", kCreation, "Zeros in a shape.", "shape", Empty, GradientSupport::kZero,
     "output:dtype"},
    {"Range", kCreation, "Counts up to a limit in steps.", "start limit delta", Plain<RangeOp>,
     GradientSupport::kFull, "output:Tidx=int32"},
    {"LinSpace", kCreation, "Evenly spaced numbers, with both ends.", "start stop num",
     Plain<LinSpace>},
    {"OneHot", kIndexing, "Marks each index along a new axis.", "indices depth on_value off_value",
     OneHotOp},

    {"ConcatV2", kJoiningAndSplitting, "Joins along an axis.", "values... axis", Plain<ConcatV2>},
    {"Concat", kJoiningAndSplitting, "Joins along an axis, given first.", "concat_dim values...",
     Plain<ConcatV1>},
    {"Pack", kJoiningAndSplitting, "Joins along a new axis.", "values...", Pack},
    {"Unpack", kJoiningAndSplitting, "Each entry of an axis.", "value", Unpack,
     GradientSupport::kFull, "output[num]"},
    {"Split", kJoiningAndSplitting, "Cuts an axis into equal parts.", "split_dim value", Split,
     GradientSupport::kFull, "output[num_split]"},
    {"SplitV", kJoiningAndSplitting, "Cuts an axis into parts of given sizes.",
     "value size_splits split_dim", SplitV, GradientSupport::kFull, "output[num_split]"},
};

}  // namespace

std::span<const Operator> ShapeRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
