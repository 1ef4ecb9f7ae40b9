// Pools, and their inverse.
#include <algorithm>

#include "core/frontends/onnx/operators/windows.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::BinaryKind;
using ops::PoolKind;
using ops::ReduceKind;

Value Pool(PoolKind kind, Value x, const Placement& placement) {
  return x.builder().Add(ops::Pool{kind, placement.kernel, placement.window, placement.overhang},
                         {x});
}

// The number of each window's first largest element among all the elements of `x`.
Value PlacesOfMaxima(Value x, Value patches, const Placement& placement, bool by_columns) {
  GraphBuilder& builder = x.builder();
  const Shape& extent = placement.extent;
  const Value pixels = placement.Pixels(builder);
  const Value size = ScalarLike(pixels, static_cast<double>(extent.elements()));
  const Value top = Reduce(ReduceKind::kMaximum, patches, {2}, true);
  const Value is_top = Maximum(Equal(patches, top), IsNan(patches));
  Value first = Reduce(ReduceKind::kMinimum, Select(is_top, pixels, size), {2}, false);
  if (by_columns) {
    const Value numbers =
        Reshape(Iota(builder, extent.elements()), Shape(extent.rbegin(), extent.rend()));
    const Shape axes = AxisRange(0, extent.rank());
    const Value renumbered = Flatten(Transpose(numbers, Shape(axes.rbegin(), axes.rend())), 0);
    first = Gather(renumbered, first, 0, ops::IndexMode::kClamp);
  }
  return first + Reshape(Iota(builder, x.dim(0) * x.dim(1)), {x.dim(0), x.dim(1), 1}) * size;
}

Formula MaxPool(Attributes& attributes) {
  const Sliding sliding = Sliding::ReadForPool(attributes);
  const bool by_columns = attributes.Bool("storage_order", false);
  const bool gives_places = attributes.output_count() > 1;
  return [=](const Call& call) -> Results {
    const Value x = call[0];
    const Placement placement = sliding.Place(call, SpatialAxes(call, x), sliding.kernel);
    const Shape shape = Joined(Part(x.shape(), 0, 2), placement.places);
    const auto patches = [&] { return placement.Patches(x, Lowest(call.builder(), x.dtype())); };
    const Value y = Widen(x).dtype() == DType::kFloat32
                        ? Cast(Pool(PoolKind::kMaximum, Widen(x), placement), x.dtype())
                        : Reshape(Reduce(ReduceKind::kMaximum, patches(), {2}, false), shape);
    if (!gives_places) return y;
    return {y, Reshape(PlacesOfMaxima(x, patches(), placement, by_columns), shape)};
  };
}

Formula AveragePool(Attributes& attributes) {
  const Sliding sliding = Sliding::ReadForPool(attributes);
  const PoolKind kind = attributes.Bool("count_include_pad", false) ? PoolKind::kAverage
                                                                    : PoolKind::kAverageOfRealInput;
  return [=](const Call& call) {
    Placement placement = sliding.Place(call, SpatialAxes(call, call[0]), sliding.kernel);
    // The standard counts what a last window overhangs as padding. PyTorch and ONNX Runtime do not,
    // and exported models depend on that, but PyTorch has no dilated averages.
    const auto is_dilated = [](int64_t dilation) { return dilation > 1; };
    if (std::ranges::any_of(sliding.dilations, is_dilated)) placement.overhang.clear();
    return Cast(Pool(kind, AsFloat32(call, call[0]), placement), call[0].dtype());
  };
}

Value Raised(Value x, double power) { return Apply(BinaryKind::kPower, x, ScalarLike(x, power)); }

Formula LpPool(Attributes& attributes) {
  const Sliding sliding = Sliding::ReadForPool(attributes);
  const auto p = static_cast<double>(ReadCount(attributes, "p", 2));
  return [=](const Call& call) {
    const Placement placement = sliding.Place(call, SpatialAxes(call, call[0]), sliding.kernel);
    const Value sums = Pool(PoolKind::kSum, Raised(Abs(AsFloat32(call, call[0])), p), placement);
    return Cast(Raised(sums, 1 / p), call[0].dtype());
  };
}

// As a pool where it can be, which keeps the back end's layout.
template <PoolKind kKind>
Formula GlobalPool(Attributes& /*none*/) {
  return Widened([](Value x) {
    const Shape extent = Part(x.shape(), 2);
    if (x.dtype() == DType::kFloat32 && x.rank() >= 3 && x.rank() <= 5 && extent.elements() > 0) {
      const Shape ones(extent.size(), 1);
      const Shape zeros(extent.size(), 0);
      return x.builder().Add(ops::Pool{kKind, extent, {ones, ones, zeros, zeros}}, {x});
    }
    const Shape axes = AxisRange(2, x.rank());
    return kKind == PoolKind::kAverage ? Mean(x, axes, true)
                                       : Reduce(ReduceKind::kMaximum, x, axes, true);
  });
}

Formula GlobalLpPool(Attributes& attributes) {
  const auto p = static_cast<double>(ReadCount(attributes, "p", 2));
  return Widened([=](Value x) {
    return Raised(SumOver(Raised(Abs(x), p), AxisRange(2, x.rank()), true), 1 / p);
  });
}

Shape UnpooledShape(const Call& call, const Sliding& sliding) {
  if (call.Has(2)) return call.KnownInts(call[2]);
  Shape extent = SpatialAxes(call, call[0]);
  call.Require(sliding.kernel.size() == extent.size(), "the kernel ", sliding.kernel,
               " does not have an entry for each spatial axis of ", extent);
  const ops::Window window = sliding.WindowFor(call, sliding.kernel);
  for (int axis = 0; axis < extent.rank(); ++axis) {
    RequireSizes(call, {extent[axis], window.stride[axis]});
    extent[axis] = (extent[axis] - 1) * window.stride[axis] + sliding.kernel[axis] -
                   window.pad_before[axis] - window.pad_after[axis];
  }
  return Joined(Part(call[0].shape(), 0, 2), extent);
}

Formula MaxUnpool(Attributes& attributes) {
  const Sliding sliding{.kernel = attributes.Ints("kernel_shape"),
                        .strides = attributes.OptionalInts("strides").value_or(Shape()),
                        .pads = attributes.OptionalInts("pads").value_or(Shape())};
  return [=](const Call& call) {
    const Shape shape = UnpooledShape(call, sliding);
    RequireSizes(call, shape);
    RequireShape(call, "indices", call[1], call[0].shape());
    const Value zeros = Full(call.builder(), {call[0].dtype(), {shape.elements()}}, 0);
    return Reshape(Scatter(zeros, call[1], call[0], 0, ops::IndexMode::kRefuse), shape);
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"MaxPool", kNeuralNetwork, "The largest of each window, and where it is.", "X", MaxPool,
     GradientSupport::kFull, "Y Indices?"},
    {"AveragePool", kNeuralNetwork, "The average of each window.", "X", AveragePool},
    {"LpPool", kNeuralNetwork, "The p-norm of each window.", "X", LpPool},
    {"GlobalMaxPool", kNeuralNetwork, "The largest of each channel.", "X",
     GlobalPool<PoolKind::kMaximum>},
    {"GlobalAveragePool", kNeuralNetwork, "The average of each channel.", "X",
     GlobalPool<PoolKind::kAverage>},
    {"GlobalLpPool", kNeuralNetwork, "The p-norm of each channel.", "X", GlobalLpPool},
    {"MaxUnpool", kNeuralNetwork, "Puts maxima back in their places, among zeros.",
     "X I output_shape?", MaxUnpool},
};

}  // namespace

std::span<const Operator> PoolingOperators() { return kRows; }

}  // namespace predictd::onnx
