// Operators that move blocks of pixels into the channels or the batch, and back.
#include "core/frontends/tensorflow/operators/rows.h"

namespace predictd::tensorflow::operators {
namespace {

template <bool kToSpace>
Formula MoveDepth(Attributes& attributes) {
  const int64_t side = attributes.Int("block_size");
  attributes.Require(side >= 2, "attribute 'block_size': expected 2 or more, found ", side);
  return [side, layout = Layout::Read(attributes)](const Call& call) {
    RequireRank(call, call[0], 4, "images");
    const Value x = layout.ToCore(call[0]);
    return layout.FromCore(kToSpace ? DepthToSpace(x, side, DepthOrder::kBlockFirst)
                                    : SpaceToDepth(x, side));
  };
}

void RequireBlocks(const Call& call, const Shape& block) {
  call.Require(Validate(block).ok() && block.elements() > 0 && block.rank() < call[0].rank(),
               "cannot cut ", call[0].shape(), " into blocks of ", block);
}

// The place within its block becomes the outer part of a pixel's number in the batch.
Value SpaceToBatch(const Call& call, const Shape& block, Value paddings) {
  RequireBlocks(call, block);
  const int count = block.rank();
  const Value x =
      Padded(call[0], Number(call[0], 0), 1, KnownWidths(call, paddings, count, "paddings"));
  Shape split = {x.dim(0)};
  Shape inner_axes;
  Shape outer_axes = {0};
  for (int axis = 0; axis < count; ++axis) {
    call.Require(x.dim(1 + axis) % block[axis] == 0, "blocks of ", block, " do not divide ",
                 x.shape(), ", the input with its padding");
    split.insert(split.end(), {x.dim(1 + axis) / block[axis], block[axis]});
    outer_axes.push_back(1 + 2 * axis);
    inner_axes.push_back(2 + 2 * axis);
  }
  const Shape rest = AxisRange(split.rank(), x.rank() + count);
  const Value y = Transpose(Reshape(x, Joined(split, Part(x.shape(), 1 + count))),
                            Joined(Joined(inner_axes, outer_axes), rest));
  call.Require(call.builder().ok());
  return Reshape(y, Joined({y.shape().Product(0, count + 1)}, Part(y.shape(), count + 1)));
}

Value InputOf(Value x, int slot) { return {x.builder(), x.node().inputs[slot]}; }

// Whether `x` does the same to each entry of axis 0 of its first input, whatever their order.
bool TreatsEntriesAlike(Value x) {
  const Node& node = x.node();
  if (node.inputs.empty() || InputOf(x, 0).rank() == 0 || InputOf(x, 0).dim(0) != x.dim(0)) {
    return false;
  }
  if (const auto* transpose = node.As<ops::Transpose>()) return transpose->order[0] == 0;
  if (node.As<ops::Binary>() != nullptr) {
    const Value other = InputOf(x, 1);
    return InputOf(x, 0).rank() == x.rank() && (other.rank() < x.rank() || other.dim(0) == 1);
  }
  return node.As<ops::Reshape>() || node.As<ops::Conv>() || node.As<ops::Pool>() ||
         node.As<ops::Unary>() || node.As<ops::Cast>();
}

// Whether `x` is the last step of a SpaceToBatch, which merges [block..., images] into axis 0.
bool MergesBlocks(Value x, const Shape& block) {
  if (x.node().As<ops::Reshape>() == nullptr) return false;
  const Value dealt = InputOf(x, 0);
  const auto* transpose = dealt.node().As<ops::Transpose>();
  const int count = block.rank();
  return transpose != nullptr && dealt.rank() > count && transpose->order[count] == 0 &&
         Part(dealt.shape(), 0, count + 1) == Joined(block, {x.dim(0) / block.elements()});
}

// From [block * images, ...] to [images, block..., ...].
//
// TensorFlow writes a dilated convolution between SpaceToBatch and BatchToSpace. In its order an
// image's entries lie scattered over axis 0, so requests could not be joined. Where the steps
// between the two allow it, they are therefore taken again with each image's entries together.
Value SplitBatch(Value x, const Shape& block) {
  constexpr size_t kMaxSteps = 32;
  GraphBuilder& builder = x.builder();
  const Shape images = {x.dim(0) / block.elements()};
  const Shape entry = Part(x.shape(), 1);
  std::vector<Value> steps;
  Value first = x;
  for (; !MergesBlocks(first, block); first = InputOf(first, 0)) {
    if (!TreatsEntriesAlike(first) || steps.size() == kMaxSteps) {
      return MoveAxis(Reshape(x, Joined(Joined(block, images), entry)), block.rank(), 0);
    }
    steps.push_back(first);
  }
  const std::string_view origin = builder.origin();
  Value y = Reshape(MoveAxis(InputOf(first, 0), block.rank(), 0), first.shape());
  for (; !steps.empty(); steps.pop_back()) {
    const Value step = steps.back();
    std::vector<Value> inputs = {y};
    for (int slot = 1; slot < step.node().inputs.size(); ++slot)
      inputs.push_back(InputOf(step, slot));
    builder.set_origin(step.node().origin);
    y = builder.Add(step.node().op, inputs);
  }
  builder.set_origin(origin);
  return Reshape(y, Joined(Joined(images, block), entry));
}

Value BatchToSpace(const Call& call, const Shape& block, Value crops) {
  RequireBlocks(call, block);
  const int count = block.rank();
  const Shape widths = KnownWidths(call, crops, count, "crops");
  const Shape& from = call[0].shape();
  call.Require(from[0] % block.elements() == 0, "blocks of ", block, " do not divide the batch of ",
               from);
  Shape joined = from.With(0, from[0] / block.elements());
  const Value split = SplitBatch(call[0], block);
  call.Require(call.builder().ok());
  Shape order = {0};
  for (int axis = 0; axis < count; ++axis) {
    order.insert(order.end(), {count + 1 + axis, 1 + axis});
    joined[1 + axis] *= block[axis];
  }
  Value y = Reshape(Transpose(split, Joined(order, AxisRange(order.rank(), split.rank()))), joined);
  for (int at = 0; at < widths.rank(); at += 2) {
    const int axis = 1 + at / 2;
    const int64_t kept = joined[axis] - widths[at] - widths[at + 1];
    call.Require(kept >= 0, "cannot crop ", widths, " from ", joined);
    y = Slice(y, axis, widths[at], kept);
  }
  return y;
}

using BlockMove = Value (*)(const Call&, const Shape& block, Value widths);

template <BlockMove kMove>
Value InBlocks(const Call& call) {
  return kMove(call, KnownVector(call, call[1], "block sizes"), call[2]);
}

template <BlockMove kMove>
Formula InSquares(Attributes& attributes) {
  return [side = attributes.Int("block_size")](const Call& call) {
    RequireRank(call, call[0], 4, "images");
    return kMove(call, {side, side}, call[1]);
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"DepthToSpace", kRearranging, "Makes channels blocks of pixels.", "input", MoveDepth<true>},
    {"SpaceToDepth", kRearranging, "Makes blocks of pixels channels.", "input", MoveDepth<false>},
    {"SpaceToBatchND", kRearranging, "Deals the entries of blocks out to the batch.",
     "input block_shape paddings", Plain<InBlocks<SpaceToBatch>>},
    {"BatchToSpaceND", kRearranging, "The inverse of SpaceToBatchND.", "input block_shape crops",
     Plain<InBlocks<BatchToSpace>>},
    {"SpaceToBatch", kRearranging, "SpaceToBatchND for square blocks.", "input paddings",
     InSquares<SpaceToBatch>},
    {"BatchToSpace", kRearranging, "BatchToSpaceND for square blocks.", "input crops",
     InSquares<BatchToSpace>},
};

}  // namespace

std::span<const Operator> BlockRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
