// Rules for products, pooling and sampling.
#include <array>
#include <limits>
#include <numeric>

#include "core/graph/spatial.h"
#include "core/passes/gradient/rules.h"

namespace predictd::gradient {
namespace {

using ops::BinaryKind;
using ops::IndexMode;
using ops::ReduceKind;
using ops::UnaryKind;

bool IsEmpty(Value x) { return x.shape().elements() == 0; }
bool IsBare(const ops::Epilogue& epilogue) {
  return !epilogue.has_bias && !epilogue.has_residual && !epilogue.activation;
}

Value Less(Value x, int64_t bound) {
  return Apply(BinaryKind::kLess, x, ScalarLike(x, static_cast<double>(bound)));
}

Value IsWithin(Value x, int64_t size) {
  return Apply(BinaryKind::kLess, ScalarLike(x, -1), x) * Less(x, size);
}

Value SumOver(Value x, const Shape& axes) {
  return Reduce(ReduceKind::kSum, x, axes, /*keep_dims=*/false);
}

Value InsertAxis(Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return Reshape(x, shape);
}

// `x` with sizes of 1 after its own, up to `rank`.
Value Widened(Value x, int rank) {
  Shape shape = x.shape();
  shape.resize(rank, 1);
  return Reshape(x, shape);
}

Value SwapAxes(Value x, int a, int b) {
  Shape order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[a], order[b]);
  return Transpose(x, order);
}

Value ConvImagesGradient(const ops::Conv& op, const Use& use) {
  const Value weights = use.inputs[1];
  ops::Window window = op.window;
  for (int axis = 0; axis < window.stride.rank(); ++axis) {
    const int64_t reach = (use.y.dim(2 + axis) - 1) * window.stride[axis] +
                          (weights.dim(2 + axis) - 1) * window.dilation[axis] + 1;
    window.pad_after[axis] = reach - window.pad_before[axis] - use.x().dim(2 + axis);
  }
  return TransposedConv(use.dy, weights, window, op.groups);
}

// A convolution in which the batch and the channels change places, as do the stride and the
// dilation, and `dy` is the kernel.
Value ConvWeightsGradient(const ops::Conv& op, const Use& use) {
  const Shape& weights = use.inputs[1].shape();
  const Shape& images = use.x().shape();
  const Value grouped =
      Reshape(use.x(), {images[0], op.groups, weights[1], images.Product(2, images.rank())});
  const Value x =
      Reshape(SwapAxes(grouped, 0, 2), images.With(0, weights[1]).With(1, op.groups * images[0]));
  ops::Conv conv{op.window, op.groups};
  std::swap(conv.window.stride, conv.window.dilation);
  Value sums = use.builder().Add(conv, {x, SwapAxes(use.dy, 0, 1)});
  if (!use.builder().ok()) return sums;
  for (int axis = 2; axis < weights.rank(); ++axis) sums = Slice(sums, axis, 0, weights[axis]);
  return SwapAxes(sums, 0, 1);
}

// The windows of a Pool along one axis. Every kind can be taken an axis at a time.
class PoolAxis {
 public:
  PoolAxis(const ops::Pool& op, const Use& use, int spatial)
      : op_(op),
        spatial_(spatial),
        axis_(2 + spatial),
        size_(use.x().dim(axis_)),
        taps_(
            WindowIndices(use.builder(), op.window, spatial, op.kernel[spatial], use.y.dim(axis_)) -
            static_cast<double>(op.window.pad_before[spatial])),
        entries_(
            Select(IsWithin(taps_, size_), taps_, ScalarLike(taps_, static_cast<double>(size_)))) {}

  // Replaces the axis by [taps, places].
  Value Windows(Value x) const {
    const Padding never{.after = 1, .value = -std::numeric_limits<double>::infinity()};
    return Gather(Pad(x, axis_, never), entries_, axis_, IndexMode::kClamp);
  }

  Value Maxima(Value windows) const {
    return Reduce(ReduceKind::kMaximum, windows, {axis_}, /*keep_dims=*/false);
  }

  Value BackwardOfMaxima(Value windows, Value dy) const {
    const Value tap = AlongAxis(Iota(dy.builder(), windows.dim(axis_)), windows, axis_);
    const Value winner = TopIndices(windows, axis_, 1, /*descending=*/true);
    return Spread(Masked(Apply(BinaryKind::kEqual, tap, winner), InsertAxis(dy, axis_)));
  }

  Value BackwardOfSums(Value dy) const {
    if (op_.kind != ops::PoolKind::kSum) {
      const int64_t overhang = op_.overhang.empty() ? 0 : op_.overhang[spatial_];
      const Value is_counted = op_.kind == ops::PoolKind::kAverage
                                   ? Less(taps_, size_ + op_.window.pad_after[spatial_] - overhang)
                                   : IsWithin(taps_, size_);
      dy = dy / AlongAxis(Cast(SumOver(is_counted, {0}), dy.dtype()), dy, axis_);
    }
    dy = InsertAxis(dy, axis_);
    return Spread(Broadcast(dy, dy.shape().With(axis_, op_.kernel[spatial_])));
  }

 private:
  // The gradient of `Windows`.
  Value Spread(Value windows) const {
    if (!windows.builder().ok()) return windows;
    Shape shape = windows.shape().With(axis_, size_ + 1);
    shape.erase(shape.begin() + axis_ + 1);
    return Slice(ScatterSums(windows, entries_, shape, axis_), axis_, 0, size_);
  }

  const ops::Pool& op_;
  int spatial_;
  int axis_;
  int64_t size_;
  Value taps_;     // [taps, places]: where each reads,
  Value entries_;  // and the same with all the padding as one entry after the last.
};

// The two pixels between which each of `points` [N, P, 2] lies along one axis, in `shape`.
struct Neighbours {
  Neighbours(Value points, int axis, int64_t size, const Shape& shape)
      : side(Reshape(Cast(Iota(points.builder(), 2), DType::kFloat32), shape)),
        at(Widened(Slice(points, 2, axis, 1), 4)),
        pixel(Apply(UnaryKind::kFloor, at) + side),
        is_inside(IsWithin(pixel, size) * IsWithin(at, size)) {}

  Value Slope() const { return side * 2 - 1; }
  Value Weight() const { return Masked(is_inside, (pixel - at) * Slope() * -1 + 1); }
  Value Index() const { return Cast(Masked(is_inside, pixel), DType::kInt64); }

  Value side;  // 0 and 1.
  Value at;
  Value pixel;
  Value is_inside;
};

}  // namespace

Partials Backward(const ops::MatMul& op, const Use& use) {
  if (!IsBare(op.epilogue)) return NotDifferentiable(use);
  Value a = use.inputs[0];
  const Value b = use.inputs[1];
  Value dy = use.dy;
  const Value da = op.transpose_a ? MatMul(b, dy, {op.transpose_b, true})
                                  : MatMul(dy, b, {false, !op.transpose_b});
  // One product then sums over the whole stack, with no matrix for each of its members.
  if (b.rank() == 2 && !op.transpose_a) {
    a = AsMatrix(a);
    dy = AsMatrix(dy);
  }
  return {da, op.transpose_b ? MatMul(dy, a, {true, op.transpose_a})
                             : MatMul(a, dy, {!op.transpose_a, false})};
}

Partials Backward(const ops::Conv& op, const Use& use) {
  if (!IsBare(op.epilogue) || op.input_block != ops::kPlain || op.output_block != ops::kPlain) {
    return NotDifferentiable(use);
  }
  if (IsEmpty(use.x())) return {};
  return {ConvImagesGradient(op, use), ConvWeightsGradient(op, use)};
}

// Of equal maxima the first, row by row, takes all, as in MXNet. So the last axis is pooled first.
Partials Backward(const ops::Pool& op, const Use& use) {
  if (op.block != ops::kPlain) return NotDifferentiable(use);
  std::vector<PoolAxis> axes;
  axes.reserve(op.kernel.size());
  for (int axis = op.kernel.rank(); axis-- > 0;) axes.emplace_back(op, use, axis);
  Value dy = use.dy;
  if (op.kind != ops::PoolKind::kMaximum) {
    for (size_t i = axes.size(); i-- > 0 && use.builder().ok();) dy = axes[i].BackwardOfSums(dy);
    return {dy};
  }
  std::vector<Value> windows;
  Value x = use.x();
  for (const PoolAxis& axis : axes) x = axis.Maxima(windows.emplace_back(axis.Windows(x)));
  for (size_t i = axes.size(); i-- > 0 && use.builder().ok();) {
    dy = axes[i].BackwardOfMaxima(windows[i], dy);
  }
  return {dy};
}

Partials Backward(const ops::Resample& op, const Use& use) {
  const Value x = Cast(use.x(), DType::kFloat32);
  const Value indices = use.inputs[1];
  if (IsEmpty(indices)) return {};
  const Value dy = InsertAxis(Cast(use.dy, DType::kFloat32), op.axis + 1);
  const Value weights = Widened(use.inputs[2], dy.rank() - op.axis);
  const Value dx = ScatterSums(Masked(weights, dy * weights), indices, x.shape(), op.axis);
  Shape others(dy.rank());
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + op.axis, others.begin() + op.axis + 2);
  return {Cast(dx, use.y.dtype()), std::nullopt,
          SumOver(Gather(x, indices, op.axis, IndexMode::kClamp) * dy, others)};
}

// Works on [N, P, 2, 2] corners, and on pixels as the rows of a matrix.
Partials Backward(const ops::SampleBilinear& /*op*/, const Use& use) {
  if (IsEmpty(use.x())) return {};
  const Shape& images = use.x().shape();
  const Neighbours y(use.inputs[1], 0, images[2], {2, 1});
  const Neighbours x(use.inputs[1], 1, images[3], {2});
  const Value image = Widened(Iota(use.builder(), images[0]), 4);
  const Value rows = image * static_cast<double>(images[2]) + y.Index();
  const Value corners = rows * static_cast<double>(images[3]) + x.Index();
  const Value is_inside = y.is_inside * x.is_inside;

  const Value channels_last = Transpose(use.x(), {0, 2, 3, 1});
  const Value pixels = AsMatrix(channels_last);
  const Value dy = InsertAxis(InsertAxis(SwapAxes(use.dy, 1, 2), 2), 2);
  const Value shares = Masked(Widened(is_inside, 5), dy * Widened(y.Weight() * x.Weight(), 5));
  const Value sums = ScatterSums(shares, corners, pixels.shape(), 0);
  const Value pulls =
      Masked(is_inside, SumOver(Gather(pixels, corners, 0, IndexMode::kClamp) * dy, {4}));
  const std::array along = {Widened(SumOver(pulls * y.Slope() * x.Weight(), {2, 3}), 3),
                            Widened(SumOver(pulls * y.Weight() * x.Slope(), {2, 3}), 3)};
  return {Transpose(Reshape(sums, channels_last.shape()), {0, 3, 1, 2}), Concat(along, 2)};
}

// The regions count as indices, as they do in MXNet.
Partials Backward(const ops::PoolRegions& op, const Use& use) {
  return {use.builder().Add(ops::SpreadRegions{op}, {use.x(), use.inputs[1], use.dy})};
}

}  // namespace predictd::gradient
