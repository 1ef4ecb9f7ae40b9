#include "core/frontends/onnx/operators/windows.h"

#include <algorithm>

#include "core/graph/indexing.h"
#include "core/graph/spatial.h"

namespace predictd::onnx {
namespace {

using namespace arrays;

// As in ops::Window, and low enough that two settings can be multiplied.
constexpr int64_t kMaxSetting = int64_t{1} << 28;

// `least` is also the default.
Shape Setting(const Call& call, std::string_view name, const Shape& given, size_t count,
              int64_t least) {
  if (given.empty()) return Shape(count, least);
  const auto fits = [&](int64_t value) { return value >= least && value <= kMaxSetting; };
  call.Require(given.size() == count && std::ranges::all_of(given, fits), "expected ", name, " of ",
               count, " numbers from ", least, " to ", kMaxSetting, ", found ", given);
  return given;
}

Sliding::AutoPad ReadAutoPad(Attributes& attributes) {
  const std::string name = attributes.String("auto_pad", "NOTSET");
  if (name == "SAME_UPPER") return Sliding::kSameUpper;
  if (name == "SAME_LOWER") return Sliding::kSameLower;
  if (name == "VALID") return Sliding::kValid;
  // Some exporters leave it empty.
  attributes.Require(name == "NOTSET" || name.empty(),
                     "attribute 'auto_pad': expected NOTSET | SAME_UPPER | SAME_LOWER | VALID, "
                     "found ",
                     Quoted(name));
  return Sliding::kExplicit;
}

// Admits a last, partial window along `axis`, unless it would start past the image.
void RoundUp(Placement& placement, int axis) {
  const int64_t stride = placement.window.stride[axis];
  const int64_t span = SpanOf(placement.kernel[axis], placement.window.dilation[axis]);
  const int64_t image_end = placement.window.pad_before[axis] + placement.extent[axis];
  int64_t& after = placement.window.pad_after[axis];
  const int64_t slack = image_end + after - span + stride - 1;
  if (slack < 0) return;
  int64_t last_start = slack / stride * stride;
  if (last_start >= image_end && last_start > 0) last_start -= stride;
  const int64_t needed = std::max<int64_t>(last_start + span - image_end, 0);
  placement.overhang[axis] = std::max<int64_t>(needed - after, 0);
  after = needed;
}

}  // namespace

Value Placement::Pixels(GraphBuilder& builder) const {
  const int count = extent.rank();
  Value pixels = builder.Scalar(0, DType::kInt64);
  Value is_inside = builder.Scalar(1, DType::kInt64);
  for (int axis = 0; axis < count; ++axis) {
    const Shape lined_up =
        Shape(2 * extent.size(), 1).With(axis, kernel[axis]).With(count + axis, places[axis]);
    const Value at =
        Reshape(WindowIndices(builder, window, axis, kernel[axis], places[axis]), lined_up) -
        static_cast<double>(window.pad_before[axis]);
    const auto size = static_cast<double>(extent[axis]);
    pixels = pixels * size + at;
    is_inside = is_inside * (LessEqual(ScalarLike(at, 0), at) * Less(at, ScalarLike(at, size)));
  }
  const Value padding = ScalarLike(pixels, static_cast<double>(extent.elements()));
  pixels = Select(is_inside, pixels, padding);
  return builder.ok() ? Reshape(pixels, {kernel.elements(), places.elements()}) : pixels;
}

Value Placement::Patches(Value images, Value padding) const {
  return Gather(PadWith(padding, Flatten(images, 2), 2, 0, 1), Pixels(images.builder()), 2,
                ops::IndexMode::kClamp);
}

Sliding Sliding::ReadSteps(Attributes& attributes) {
  return {.strides = attributes.OptionalInts("strides").value_or(Shape()),
          .dilations = attributes.OptionalInts("dilations").value_or(Shape()),
          .pads = attributes.OptionalInts("pads").value_or(Shape())};
}

Sliding Sliding::ReadForConv(Attributes& attributes) {
  Sliding sliding = ReadSteps(attributes);
  sliding.kernel = attributes.OptionalInts("kernel_shape").value_or(Shape());
  sliding.auto_pad = ReadAutoPad(attributes);
  return sliding;
}

Sliding Sliding::ReadForPool(Attributes& attributes) {
  Sliding sliding = ReadSteps(attributes);
  sliding.kernel = attributes.Ints("kernel_shape");
  sliding.auto_pad = ReadAutoPad(attributes);
  sliding.rounds_up = attributes.Bool("ceil_mode", false);
  return sliding;
}

ops::Window Sliding::WindowFor(const Call& call, const Shape& taps) const {
  call.Require(kernel.empty() || kernel == taps, "attribute 'kernel_shape' is ", kernel,
               ", but the weights have a kernel of ", taps);
  RequireSizes(call, Setting(call, "a kernel", taps, taps.size(), 1));
  const Shape both =
      Setting(call, "pads", auto_pad == kExplicit ? pads : Shape(), 2 * taps.size(), 0);
  return {.stride = Setting(call, "strides", strides, taps.size(), 1),
          .dilation = Setting(call, "dilations", dilations, taps.size(), 1),
          .pad_before = Shape(both.begin(), both.begin() + taps.rank()),
          .pad_after = Shape(both.begin() + taps.rank(), both.end())};
}

Placement Sliding::Place(const Call& call, const Shape& extent, const Shape& taps) const {
  call.Require(taps.size() == extent.size(), "the kernel ", taps,
               " does not have an entry for each spatial axis of ", extent);
  Placement placement{extent, taps, WindowFor(call, taps), Shape(taps.size(), 0)};
  ops::Window& window = placement.window;
  for (int axis = 0; axis < extent.rank(); ++axis) {
    if (pads_itself()) {
      const int64_t last_start = (extent[axis] - 1) / window.stride[axis] * window.stride[axis];
      const int64_t end = last_start + SpanOf(taps[axis], window.dilation[axis]);
      const int64_t total = std::max<int64_t>(end - extent[axis], 0);
      window.pad_before[axis] = PadBefore(total);
      window.pad_after[axis] = total - PadBefore(total);
    } else if (rounds_up) {
      RoundUp(placement, axis);
    }
  }
  absl::StatusOr<Shape> places = window.Places(extent, taps);
  if (!places.ok()) call.Fail(places.status());
  RequireSizes(call, *places);
  placement.places = *std::move(places);
  return placement;
}

Shape SpatialAxes(const Call& call, Value x) {
  call.Require(x.rank() >= 3, "expected at least 3 axes, found ", x.shape());
  return Part(x.shape(), 2);
}

}  // namespace predictd::onnx
