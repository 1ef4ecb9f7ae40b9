// Convolutions in floats, and their inverses.
#include <algorithm>
#include <array>

#include "core/frontends/onnx/operators/windows.h"
#include "core/graph/spatial.h"

namespace predictd::onnx {
namespace {

using namespace arrays;

// Adds input 2, if there is one, to each channel.
Value WithBias(const Call& call, Value y) { return call.Has(2) ? y + PerChannel(call, 2, y) : y; }

Formula Conv(Attributes& attributes) {
  const Sliding sliding = Sliding::ReadForConv(attributes);
  const int64_t groups = ReadCount(attributes, "group", 1);
  return [=](const Call& call) {
    const Value x = AsFloat32(call, call[0]);
    const Value weights = AsFloat32(call, call[1]);
    const Placement placement =
        sliding.Place(call, SpatialAxes(call, x), SpatialAxes(call, weights));
    const Value y = call.builder().Add(ops::Conv{placement.window, groups}, {x, weights});
    return Cast(WithBias(call, y), call[0].dtype());
  };
}

struct Upsampling {
  Sliding sliding;
  Shape extra;  // Entries at the end of each axis.
  Shape sizes;  // Of the result. They decide the pads.

  // A negative `pad_after` adds zeros.
  ops::Window WindowFor(const Call& call, const Shape& extent, const Shape& kernel) const {
    const int count = extent.rank();
    ops::Window window = sliding.WindowFor(call, kernel);
    RequireSizes(call, extra);
    RequireSizes(call, sizes);
    // Some exporters give the whole shape.
    const Shape asked = sizes.rank() == count + 2 ? Part(sizes, 2) : sizes;
    for (const Shape& list : {kernel, extra, asked}) {
      call.Require(list.empty() || list.rank() == count, "expected an entry for each of ", count,
                   " spatial axes, found ", list);
    }
    for (int axis = 0; axis < count; ++axis) {
      RequireSizes(call, {extent[axis], window.stride[axis]});
      const int64_t added = extra.empty() ? 0 : extra[axis];
      window.pad_after[axis] -= added;
      if (asked.empty() && !sliding.pads_itself()) continue;
      const int64_t size = asked.empty() ? extent[axis] * window.stride[axis] : asked[axis];
      const int64_t full =
          (extent[axis] - 1) * window.stride[axis] + SpanOf(kernel[axis], window.dilation[axis]);
      window.pad_before[axis] = sliding.PadBefore(std::max<int64_t>(full + added - size, 0));
      window.pad_after[axis] = full - size - window.pad_before[axis];
    }
    return window;
  }
};

Formula ConvTranspose(Attributes& attributes) {
  const Upsampling upsampling{Sliding::ReadForConv(attributes),
                              attributes.OptionalInts("output_padding").value_or(Shape()),
                              attributes.OptionalInts("output_shape").value_or(Shape())};
  const int64_t groups = ReadCount(attributes, "group", 1);
  return [=](const Call& call) {
    const Value x = AsFloat32(call, call[0]);
    const Value weights = AsFloat32(call, call[1]);
    const ops::Window window =
        upsampling.WindowFor(call, SpatialAxes(call, x), SpatialAxes(call, weights));
    return Cast(WithBias(call, TransposedConv(x, weights, window, groups)), call[0].dtype());
  };
}

Formula CausalConv(Attributes& attributes) {
  const int64_t dilation = ReadCount(attributes, "dilation", 1);
  const bool is_gated =
      attributes.Choice("activation", {"none", "silu", "swish"}, "none") != "none";
  return [=](const Call& call) -> Results {
    const Value x = call[0];
    RequireRank(call, "an input", x, 3);
    const int64_t taps = call[1].dim(-1);
    RequireShape(call, "a weight", call[1], {x.dim(1), 1, std::max<int64_t>(taps, 1)});
    RequireSizes(call, {taps, dilation});
    const Shape history = x.shape().With(2, SpanOf(taps, dilation) - 1);
    const Value past = call.Has(3) ? call[3] : Full(call.builder(), {x.dtype(), history}, 0);
    RequireShape(call, "a past_state", past, history);
    if (x.shape().elements() == 0) return {x, past};
    const Value all = Concat(std::array{past, x}, 2);
    const ops::Conv conv{{{1}, {dilation}, {0}, {0}}, x.dim(1)};
    Value y =
        WithBias(call, call.builder().Add(conv, {AsFloat32(call, all), AsFloat32(call, call[1])}));
    if (is_gated) y = y * Apply(ops::UnaryKind::kSigmoid, y);
    return {Cast(y, x.dtype()), Slice(all, 2, x.dim(2), history[2])};
  };
}

Formula Col2Im(Attributes& attributes) {
  return [sliding = Sliding::ReadSteps(attributes)](const Call& call) {
    GraphBuilder& builder = call.builder();
    const Value columns = Widen(call[0]);
    RequireRank(call, "an input", columns, 3);
    const Shape extent = call.KnownInts(call[1]);
    RequireSizes(call, extent);
    const Placement placement = sliding.Place(call, extent, call.KnownInts(call[2]));
    const int64_t taps = placement.kernel.elements();
    const int64_t places = placement.places.elements();
    call.Require(columns.dim(1) % taps == 0 && columns.dim(2) == places, "expected ", places,
                 " columns of blocks of ", placement.kernel, ", found ", columns.shape());
    const Shape planes = {columns.dim(0), columns.dim(1) / taps};
    const Value zeros =
        Full(builder, {columns.dtype(), Joined(planes, {extent.elements() + 1})}, 0);
    const Value sums =
        Scatter(zeros, placement.Pixels(builder), Reshape(columns, Joined(planes, {taps, places})),
                2, ops::IndexMode::kClamp, ops::ScatterKind::kAdd);
    const Value images = Reshape(Slice(sums, 2, 0, extent.elements()), Joined(planes, extent));
    return Cast(images, call[0].dtype());
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"Conv", kNeuralNetwork, "Convolves over one to three spatial axes.", "X W B?", Conv},
    {"ConvTranspose", kNeuralNetwork, "The transpose of a convolution.", "X W B?", ConvTranspose},
    {"CausalConvWithState", kSequence, "Convolves each channel with its own past.",
     "input weight bias? past_state?", CausalConv, GradientSupport::kFull, "output present_state"},
    {"Col2Im", kRearranging, "Adds columns of blocks back into images.",
     "input image_shape block_shape", Col2Im},
};

}  // namespace

std::span<const Operator> ConvolutionOperators() { return kRows; }

}  // namespace predictd::onnx
