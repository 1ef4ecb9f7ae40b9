// Operators that slide a window over images: convolutions, pools and patches.
#include <algorithm>
#include <cmath>

#include "core/frontends/tensorflow/operators/families.h"
#include "core/frontends/tensorflow/operators/rows.h"
#include "core/graph/spatial.h"

namespace predictd::tensorflow::operators {
namespace {

// Keeps spans within int64_t.
constexpr int64_t kMaxSetting = int64_t{1} << 28;

// The spatial entries of a list that has one for each axis of the images, and 1 for the others.
absl::StatusOr<Shape> SpatialPart(const Shape& list, int axes, Layout layout,
                                  std::string_view name) {
  const auto is_sound = [](int64_t setting) { return setting >= 1 && setting <= kMaxSetting; };
  if (list.rank() != axes + 2 || !std::ranges::all_of(list, is_sound)) {
    return Invalid("expected ", axes + 2, " numbers from 1 to ", kMaxSetting, " in ", Quoted(name),
                   ", found ", list);
  }
  const Shape ordered = layout.ToCore(list);
  if (ordered[0] != 1 || ordered[1] != 1) {
    return Unsupported("expected 1 for the batch and the channels in ", Quoted(name), ", found ",
                       list);
  }
  return Part(ordered, 2);
}

// How a window slides, until the sizes of the images and the kernel settle its padding.
struct Sliding {
  Sliding(Attributes& attributes, int spatial_axes, Layout images)
      : axes(spatial_axes),
        layout(images),
        stride(axes, 1),
        dilation(axes, 1),
        before(axes, 0),
        after(axes, 0) {
    const std::string_view padding = attributes.Choice("padding", {"VALID", "SAME", "EXPLICIT"});
    is_same = padding == "SAME";
    is_explicit = padding == "EXPLICIT";
  }

  Shape Read(Attributes& attributes, std::string_view name,
             const std::optional<Shape>& fallback = std::nullopt) const {
    const absl::StatusOr<Shape> part =
        SpatialPart(attributes.Ints(name, fallback), axes, layout, name);
    attributes.Fail(part.status());
    return part.value_or(Shape(axes, 1));
  }

  void ReadExplicitPadding(Attributes& attributes) {
    const Shape pairs = attributes.Ints("explicit_paddings", Shape());
    if (!is_explicit) return;
    const int first = layout.channels_last ? 2 : 4;
    const Shape others = Joined(Part(pairs, 0, first), Part(pairs, first + 2 * axes));
    attributes.Require(pairs.rank() == 2 * axes + 4 && others == Shape(4, 0),
                       "expected a pair for each axis in 'explicit_paddings', with zeros for the "
                       "batch and the channels, found ",
                       pairs);
    if (!attributes.status().ok()) return;
    for (int axis = 0; axis < axes; ++axis) {
      before[axis] = pairs[first + 2 * axis];
      after[axis] = pairs[first + 2 * axis + 1];
    }
    is_explicit = false;
  }

  // `extent` and `kernel` have an entry for each spatial axis. The result has been checked.
  ops::Window Over(const Call& call, const Shape& extent, const Shape& kernel) const {
    call.Require(!is_explicit, "this operator takes no explicit padding");
    ops::Window window{stride, dilation, before, after};
    for (int axis = 0; is_same && axis < axes; ++axis) {
      const int64_t span = (std::min(kernel[axis], kMaxSetting) - 1) * dilation[axis] + 1;
      const int64_t places = (extent[axis] + stride[axis] - 1) / stride[axis];
      const int64_t both = std::max<int64_t>((places - 1) * stride[axis] + span - extent[axis], 0);
      window.pad_before[axis] = both / 2;
      window.pad_after[axis] = both - both / 2;
    }
    if (const auto places = window.Places(extent, kernel); !places.ok()) call.Fail(places.status());
    return window;
  }

  // Input `slot` as the core's images.
  Value Images(const Call& call, int slot) const {
    RequireRank(call, call[slot], axes + 2, "images");
    return layout.ToCore(AsFloat32(call[slot]));
  }

  int axes;
  Layout layout;
  bool is_same = false;
  bool is_explicit = false;  // And not yet read.
  Shape stride;
  Shape dilation;
  Shape before;
  Shape after;
};

enum class Filters : uint8_t {
  kDense,      // [kernel..., C / groups, F]
  kDepthwise,  // [kernel..., C, F / C]
};

class Convolution {
 public:
  Convolution(Attributes& attributes, int axes, Filters filters)
      : sliding_(attributes, axes, Layout::Read(attributes, axes)), filters_(filters) {
    sliding_.stride = sliding_.Read(attributes, "strides");
    sliding_.dilation = sliding_.Read(attributes, "dilations", Shape(axes + 2, 1));
    if (axes == 2) sliding_.ReadExplicitPadding(attributes);
    attributes.Ignore("use_cudnn_on_gpu");
  }

  Layout layout() const { return sliding_.layout; }

  // Gives the core's images.
  Value Forward(const Call& call) const {
    const Value x = sliding_.Images(call, 0);
    const Value weights = Weights(call, x.dim(1));
    const ops::Conv op{sliding_.Over(call, Part(x.shape(), 2), Part(weights.shape(), 2)),
                       x.dim(1) / weights.dim(1)};
    return call.builder().Add(op, {x, weights});
  }

  // From the results of a convolution to images of the shape that input 0 gives.
  Value Backward(const Call& call) const {
    const Value y = sliding_.Images(call, 2);
    const Shape shape = ShapeOfImages(call, y);
    const Value weights = Weights(call, shape[1]);
    const Shape extent = Part(shape, 2);
    const Shape kernel = Part(weights.shape(), 2);
    ops::Window window = sliding_.Over(call, extent, kernel);
    const Shape places = *window.Places(extent, kernel);
    call.Require(y.shape() == Joined({shape[0], weights.dim(0)}, places), "with channels first, ",
                 "convolving ", shape, " gives ", weights.dim(0), " channels of ", places,
                 ", but found ", y.shape());
    for (int axis = 0; axis < sliding_.axes; ++axis) {
      const int64_t span = (kernel[axis] - 1) * window.dilation[axis] + 1;
      window.pad_after[axis] =
          (places[axis] - 1) * window.stride[axis] + span - window.pad_before[axis] - extent[axis];
    }
    return TransposedConv(y, weights, window, shape[1] / weights.dim(1));
  }

 private:
  // Input 1 as the core's [F, C / groups, kernel...].
  Value Weights(const Call& call, int64_t channels) const {
    const int axes = sliding_.axes;
    RequireRank(call, call[1], axes + 2, "a filter");
    Value filter = AsFloat32(call[1]);
    const int64_t depth = filter.dim(axes);
    const bool is_depthwise = filters_ == Filters::kDepthwise;
    call.Require(
        depth > 0 && channels > 0 && (is_depthwise ? channels == depth : channels % depth == 0),
        "expected images with ", depth, " channels, as the filter ", filter.shape(), " has, found ",
        channels);
    if (is_depthwise) filter = InsertAxis(Flatten(filter, axes), axes);
    const Value weights = Transpose(filter, Joined({axes + 1, axes}, AxisRange(0, axes)));
    call.Require(call.builder().ok());
    return weights;
  }

  // With the channels first. The sizes may be only the spatial ones.
  Shape ShapeOfImages(const Call& call, Value y) const {
    const Shape sizes = KnownShape(call, call[0]);
    if (sizes.rank() == sliding_.axes) return Joined({y.dim(0), call[1].dim(-2)}, sizes);
    call.Require(sizes.rank() == y.rank(), "expected ", y.rank(), " input sizes, found ", sizes);
    return layout().ToCore(sizes);
  }

  Sliding sliding_;
  Filters filters_;
};

template <int kAxes, Filters kFilters>
Formula Conv(Attributes& attributes) {
  return [conv = Convolution(attributes, kAxes, kFilters)](const Call& call) {
    return Like(conv.layout().FromCore(conv.Forward(call)), call[0]);
  };
}

template <Filters kFilters>
Formula FusedConv(Attributes& attributes) {
  const Convolution conv(attributes, 2, kFilters);
  if (kFilters == Filters::kDense) attributes.Choice("filter_format", {"HWIO"}, "HWIO");
  return [conv, steps = ReadFusedSteps(attributes, conv.layout())](const Call& call) {
    return Like(conv.layout().FromCore(steps(call, conv.Forward(call))), call[0]);
  };
}

// Another operator, as a step within a formula.
class Step {
 public:
  // A fault in `settings` counts as one of `attributes`.
  Step(Attributes& attributes, std::string_view op, const flow::AttributeMap& settings) {
    const absl::StatusOr<Formula> formula = Configure(*FindOperator(op), settings, 2);
    attributes.Fail(formula.status());
    formula_ = formula.value_or(Formula());
  }

  Value operator()(const Call& call, Value first, Value second) const {
    const std::optional<Value> inputs[] = {first, second};
    ElementsOf elements(call);
    return formula_(Call(call.builder(), inputs, elements))[0];
  }

 private:
  struct ElementsOf final : flow::Elements {
    explicit ElementsOf(const Call& outer) : call(outer) {}
    std::optional<Tensor> Find(Value value) override { return call.Known(value); }
    Value Keep(Value value) override { return call.Keep(value); }

    const Call& call;
  };

  Formula formula_;
};

// What TensorFlow's optimize_for_inference makes of a convolution after a MirrorPad or a resize.
template <bool kResizes>
Formula FusedPadConv(Attributes& attributes) {
  const bool aligns = kResizes && attributes.Bool("resize_align_corners", false);
  const std::string mode(attributes.Choice("mode", {"REFLECT", "SYMMETRIC"}));
  const std::string padding(attributes.Choice("padding", {"VALID", "SAME"}));
  const Step resize(attributes, "ResizeBilinear", {{"align_corners", int64_t{aligns}}});
  const Step pad(attributes, "MirrorPad", {{"mode", mode}});
  const Step conv(attributes, "Conv2D",
                  {{"strides", attributes.Ints("strides")}, {"padding", padding}});
  return [=](const Call& call) {
    const Value x = kResizes ? resize(call, call[0], call[1]) : call[0];
    const int last = call.size() - 1;
    return conv(call, pad(call, x, call[last - 1]), call[last]);
  };
}

template <int kAxes, Filters kFilters>
Formula ConvBackprop(Attributes& attributes) {
  return [conv = Convolution(attributes, kAxes, kFilters)](const Call& call) {
    return Like(conv.layout().FromCore(conv.Backward(call)), call[2]);
  };
}

Value Pooled(const Call& call, ops::PoolKind kind, const Shape& kernel, const Sliding& sliding) {
  const Value x = sliding.Images(call, 0);
  const ops::Pool op{kind, kernel, sliding.Over(call, Part(x.shape(), 2), kernel)};
  return Cast(sliding.layout.FromCore(call.builder().Add(op, {x})), call[0].dtype());
}

template <ops::PoolKind kKind, int kAxes>
Formula Pool(Attributes& attributes) {
  Sliding sliding(attributes, kAxes, Layout::Read(attributes, kAxes));
  const Shape kernel = sliding.Read(attributes, "ksize");
  sliding.stride = sliding.Read(attributes, "strides");
  if (kKind == ops::PoolKind::kMaximum && kAxes == 2) sliding.ReadExplicitPadding(attributes);
  return [=](const Call& call) { return Pooled(call, kKind, kernel, sliding); };
}

Formula MaxPoolV2(Attributes& attributes) {
  return [unset = Sliding(attributes, 2, Layout::Read(attributes))](const Call& call) {
    const auto known = [&](int slot, std::string_view name) {
      absl::StatusOr<Shape> part =
          SpatialPart(KnownVector(call, call[slot], name), 2, unset.layout, name);
      if (!part.ok()) call.Fail(part.status());
      return *std::move(part);
    };
    Sliding sliding = unset;
    sliding.stride = known(2, "strides");
    return Pooled(call, ops::PoolKind::kMaximum, known(1, "ksize"), sliding);
  };
}

// The pixels under each window of images [N, H, W, C], as [N, rows, columns, pixels, C].
Value Patches(const Call& call, Value x, const Shape& kernel, const Sliding& sliding,
              Value filler) {
  RequireRank(call, x, 4, "images");
  const Shape extent = Part(x.shape(), 1, 3);
  const ops::Window window = sliding.Over(call, extent, kernel);
  const Shape places = *window.Places(extent, kernel);
  const Shape shape = {x.dim(0), places[0], places[1], kernel.elements(), x.dim(3)};
  for (const int axis : {1, 0}) {
    x = PadWith(filler, x, 1 + axis, window.pad_before[axis], window.pad_after[axis]);
    const Value indices = WindowIndices(call.builder(), window, axis, kernel[axis], places[axis]);
    x = Gather(x, indices, 1 + axis, IndexMode::kClamp);
  }
  return Reshape(Transpose(x, {0, 2, 4, 1, 3, 5}), shape);
}

Sliding ReadPatchSliding(Attributes& attributes) {
  Sliding sliding(attributes, 2, {});
  sliding.stride = sliding.Read(attributes, "strides");
  sliding.dilation = sliding.Read(attributes, "rates");
  return sliding;
}

Formula ExtractImagePatches(Attributes& attributes) {
  const Sliding sliding = ReadPatchSliding(attributes);
  return [sliding, kernel = sliding.Read(attributes, "ksizes")](const Call& call) {
    return Flatten(Patches(call, call[0], kernel, sliding, Number(call[0], 0)), 3);
  };
}

Formula Dilation2D(Attributes& attributes) {
  return [sliding = ReadPatchSliding(attributes)](const Call& call) {
    const Value x = call[0];
    RequireRank(call, x, 4, "images");
    RequireRank(call, call[1], 3, "a filter");
    const Shape kernel = Part(call[1].shape(), 0, 2);
    RequireShape(call, call[1], Joined(kernel, {x.dim(3)}), "a filter");
    const Value pixels = Patches(call, x, kernel, sliding, Number(x, 0));
    const Value ones = Full(call.builder(), {DType::kBool, {1, x.dim(1), x.dim(2), 1}}, 1);
    const Value is_inside = Patches(call, ones, kernel, sliding, Number(ones, 0));
    const Value sums = pixels + Reshape(Like(call[1], x), {kernel.elements(), x.dim(3)});
    return Reduce(ReduceKind::kMaximum, Select(is_inside, sums, Lowest(x)), {3}, false);
  };
}

Formula MaxPoolWithArgmax(Attributes& attributes) {
  Sliding sliding(attributes, 2, {});
  const Shape kernel = sliding.Read(attributes, "ksize");
  sliding.stride = sliding.Read(attributes, "strides");
  const DType dtype = attributes.Type("Targmax", DType::kInt64);
  const bool counts_batch = attributes.Bool("include_batch_in_index", false);
  return [=](const Call& call) -> Results {
    const Value x = call[0];
    const Value pixels = Patches(call, x, kernel, sliding,
                                 IsFloat(x.dtype()) ? ScalarLike(x, -INFINITY) : Lowest(x));
    const Value best = TopIndices(pixels, 3, 1, /*descending=*/true);
    const Shape numbered = counts_batch ? x.shape() : x.shape().With(0, 1);
    const Value numbers = Reshape(Iota(call.builder(), numbered.elements()), numbered);
    const Value places =
        Broadcast(Patches(call, numbers, kernel, sliding, Number(numbers, 0)), pixels.shape());
    const auto pick = [&](Value all) {
      return RemoveAxis(GatherElements(all, best, 3, IndexMode::kClamp), 3);
    };
    return {pick(pixels), Cast(pick(places), dtype)};
  };
}

using enum Category;
using enum Filters;

constexpr auto kMax = ops::PoolKind::kMaximum;
constexpr auto kAverage = ops::PoolKind::kAverageOfRealInput;
constexpr std::string_view kBackpropInputs = "input_sizes filter out_backprop";

constexpr Operator kRows[] = {
    {"Conv2D", kNeuralNetwork, "Convolves images.", "input filter", Conv<2, kDense>},
    {"Conv3D", kNeuralNetwork, "Convolves volumes.", "input filter", Conv<3, kDense>},
    {"DepthwiseConv2dNative", kNeuralNetwork, "Convolves each channel by itself.", "input filter",
     Conv<2, kDepthwise>},
    {"_FusedConv2D", kNeuralNetwork, "Conv2D, then a bias and an activation.",
     "input filter args...?", FusedConv<kDense>},
    {"_FusedDepthwiseConv2dNative", kNeuralNetwork,
     "DepthwiseConv2dNative, then a bias and an activation.", "input filter args...?",
     FusedConv<kDepthwise>, GradientSupport::kFull, "output", "FusedDepthwiseConv2dNative"},
    {"FusedPadConv2D", kNeuralNetwork, "MirrorPad, then Conv2D.", "input paddings filter",
     FusedPadConv<false>},
    {"FusedResizeAndPadConv2D", kNeuralNetwork, "ResizeBilinear, then MirrorPad and Conv2D.",
     "input size paddings filter", FusedPadConv<true>},
    {"Conv2DBackpropInput", kNeuralNetwork, "The transpose of Conv2D.", kBackpropInputs,
     ConvBackprop<2, kDense>},
    {"Conv3DBackpropInputV2", kNeuralNetwork, "The transpose of Conv3D.", kBackpropInputs,
     ConvBackprop<3, kDense>},
    {"DepthwiseConv2dNativeBackpropInput", kNeuralNetwork,
     "The transpose of DepthwiseConv2dNative.", kBackpropInputs, ConvBackprop<2, kDepthwise>},
    {"MaxPool", kNeuralNetwork, "The largest pixel of each window.", "input", Pool<kMax, 2>,
     GradientSupport::kFull, "output:T=float32"},
    {"MaxPoolV2", kNeuralNetwork, "MaxPool, with its window as inputs.", "input ksize strides",
     MaxPoolV2, GradientSupport::kFull, "output:T=float32"},
    {"MaxPool3D", kNeuralNetwork, "MaxPool for volumes.", "input", Pool<kMax, 3>},
    {"MaxPoolWithArgmax", kNeuralNetwork, "MaxPool, and where each pixel was.", "input",
     MaxPoolWithArgmax, GradientSupport::kFull, "output argmax:Targmax=int64"},
    {"AvgPool", kNeuralNetwork, "The mean of each window, without its padding.", "value",
     Pool<kAverage, 2>},
    {"AvgPool3D", kNeuralNetwork, "AvgPool for volumes.", "input", Pool<kAverage, 3>},
    {"Dilation2D", kImage, "The largest sum of a pixel and a weight in each window.",
     "input filter", Dilation2D},
    {"ExtractImagePatches", kImage, "Makes each window's pixels channels.", "images",
     ExtractImagePatches, GradientSupport::kFull, "patches"},
};

}  // namespace

std::span<const Operator> WindowRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
