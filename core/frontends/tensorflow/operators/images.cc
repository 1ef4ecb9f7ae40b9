// Operators that resize, crop and warp images [N, H, W, C]. Places are worked out in float32, step
// for step as TensorFlow does, since a last digit can decide which pixel is read.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/frontends/tensorflow/operators/rows.h"

namespace predictd::tensorflow::operators {
namespace {

Value Floor(Value x) { return Apply(UnaryKind::kFloor, x); }
Value Floats(Value x) { return Cast(x, DType::kFloat32); }
Value Counting(GraphBuilder& builder, int64_t count) { return Floats(Iota(builder, count)); }

// Whether each place lies in [0, last]. NaN does not.
Value IsWithin(Value places, int64_t last) {
  return Both(LessEqual(Number(places, 0), places), LessEqual(places, Number(places, last)));
}

Shape KnownExtent(const Call& call, Value sizes) {
  RequireRank(call, call[0], 4, "images");
  Shape extent = KnownVector(call, sizes, "sizes", 2);
  call.Require(Validate(extent).ok() && extent.elements() > 0 && call[0].shape().Product(1, 3) > 0,
               "cannot make images of ", extent, " from ", call[0].shape());
  return extent;
}

// One axis of a resize.
struct Stretch {
  // Where each new entry lies on the old axis, as a column.
  Value Places(Value x) const {
    const Value entries = InsertAxis(Counting(x.builder(), size), 1);
    return half_pixel ? (entries + 0.5) * scale - 0.5 : entries * scale;
  }

  int axis;
  int64_t size;
  double scale;
  bool align_corners;
  bool half_pixel;
};

Value Nearest(Value x, const Stretch& stretch) {
  const Value entries = Counting(x.builder(), stretch.size);
  const Value places = (stretch.half_pixel ? entries + 0.5 : entries) * stretch.scale;
  const UnaryKind rounding = stretch.align_corners ? UnaryKind::kRound : UnaryKind::kFloor;
  return Gather(x, Apply(rounding, places), stretch.axis, IndexMode::kClamp);
}

Value Linear(Value x, const Stretch& stretch) {
  const Value places = stretch.Places(x);
  const Value fraction = places - Floor(places);
  const Value weights = Concat(std::array{Number(fraction, 1) - fraction, fraction}, 1);
  return Resample(Floats(x), Floor(places) + Counting(x.builder(), 2), weights, stretch.axis);
}

// Keys's cubic at distances of 0 or more, with the slope `a` at 1.
Value Cubic(Value distance, double a) {
  const Value near = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  const Value far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
  return Select(Less(distance, Number(distance, 1)), near,
                far * Less(distance, Number(distance, 2)));
}

// Drops the taps that lie outside `axis`, and scales the others so that they sum to one.
Value WeighInside(Value x, int axis, Value taps, Value weights) {
  weights = Select(IsWithin(taps, x.dim(axis) - 1), weights, Number(weights, 0));
  const Value total = SumOver(weights, {1}, true);
  return Resample(Floats(x), taps, weights / Select(total, total, Number(total, 1)), axis);
}

Value Bicubic(Value x, const Stretch& stretch) {
  constexpr double kTableSize = 1024;  // TensorFlow looks the weights up.
  const Value places = stretch.Places(x);
  const Value fraction =
      Apply(UnaryKind::kRoundToEven, (places - Floor(places)) * kTableSize) / kTableSize;
  const Value offsets = Counting(x.builder(), 4) - 1;
  const Value taps = Floor(places) + offsets;
  const Value distances = Abs(offsets - fraction);
  if (stretch.half_pixel) return WeighInside(x, stretch.axis, taps, Cubic(distances, -0.5));
  return Resample(Floats(x), taps, Cubic(distances, -0.75), stretch.axis);
}

Value Area(Value x, const Stretch& stretch) {
  const Value begin = stretch.Places(x);
  const Value end = (InsertAxis(Counting(x.builder(), stretch.size), 1) + 1) * stretch.scale;
  const Value taps =
      Floor(begin) + Counting(x.builder(), std::llround(std::ceil(stretch.scale)) + 1);
  const Value covered = Apply(UnaryKind::kRelu, Minimum(taps + 1, end) - Maximum(taps, begin));
  return Resample(Floats(x), taps, covered / stretch.scale, stretch.axis);
}

template <Value (*kAlongAxis)(Value, const Stretch&), bool kHasCentres = true>
Formula Resize(Attributes& attributes) {
  const bool align_corners = attributes.Bool("align_corners", false);
  const bool half_pixel = kHasCentres && attributes.Bool("half_pixel_centers", false);
  attributes.Require(!align_corners || !half_pixel,
                     "'align_corners' and 'half_pixel_centers' exclude each other");
  return [=](const Call& call) {
    const Shape extent = KnownExtent(call, call[1]);
    Value x = Layout().ToCore(call[0]);
    // The width first: it is the slower axis to resample, and images more often grow than shrink.
    for (const int axis : {3, 2}) {
      const int64_t size = extent[axis - 2];
      const int64_t lost = align_corners && size > 1 ? 1 : 0;
      const float scale = static_cast<float>(x.dim(axis) - lost) / static_cast<float>(size - lost);
      x = kAlongAxis(x, {axis, size, scale, align_corners, half_pixel});
    }
    return Layout().FromCore(x);
  };
}

// The weight that ScaleAndTranslate gives a pixel, by its distance.
struct Filter {
  double Radius() const {
    if (name == "lanczos5") return 5;
    if (name == "lanczos3") return 3;
    if (name == "gaussian") return 1.5;
    return name.ends_with("cubic") ? 2 : 1;
  }

  Value Shaped(Value d) const {
    if (name == "triangle") return Number(d, 1) - d;
    if (name == "keyscubic") return Cubic(d, -0.5);
    if (name == "gaussian") return Apply(UnaryKind::kExp, d * d * -2);
    if (name == "box") return (Less(d, ScalarLike(d, 0.5)) + LessEqual(d, ScalarLike(d, 0.5))) / 2;
    if (name == "mitchellcubic") {
      const Value near = (d * (7.0 / 6) - 2) * d * d + 8.0 / 9;
      const Value far = ((d * (-7.0 / 18) + 2) * d - 10.0 / 3) * d + 16.0 / 9;
      return Select(Less(d, Number(d, 1)), near, far);
    }
    const Value angle = d * std::numbers::pi;
    const Value waves = Apply(UnaryKind::kSin, angle) * Apply(UnaryKind::kSin, angle / Radius());
    return Select(Less(ScalarLike(d, 1e-3), d), waves * Radius() / (angle * angle), Number(d, 1));
  }

  Value operator()(Value distance) const {
    return Shaped(distance) * Less(distance, ScalarLike(distance, Radius()));
  }

  std::string_view name;
};

Formula ScaleAndTranslate(Attributes& attributes) {
  const Filter filter{attributes.Choice("kernel_type",
                                        {"lanczos1", "lanczos3", "lanczos5", "gaussian", "box",
                                         "triangle", "keyscubic", "mitchellcubic"},
                                        "lanczos3")};
  return [filter, antialias = attributes.Bool("antialias", true)](const Call& call) {
    const Shape extent = KnownExtent(call, call[1]);
    RequireShape(call, call[2], {2}, "a scale");
    RequireShape(call, call[3], {2}, "a translation");
    const std::vector<double> scales = call.KnownFloats(call[2]);
    Value x = Layout().ToCore(call[0]);
    for (const int axis : {2, 3}) {
      call.Require(scales[axis - 2] > 0, "expected a positive scale, found ", scales[axis - 2]);
      const double step = 1 / static_cast<float>(scales[axis - 2]);
      const double spread = antialias ? std::max(step, 1.0) : 1;
      const double reach = filter.Radius() * spread;
      const Value shift = StopGradient(Floats(Entry(call[3], 0, axis - 2))) * step;
      const Value centres =
          (InsertAxis(Counting(call.builder(), extent[axis - 2]), 1) + 0.5) * step - shift;
      const Value first = Apply(UnaryKind::kRelu, Apply(UnaryKind::kCeil, centres - reach - 0.5));
      const double count = std::min(2 * std::ceil(reach) + 1, static_cast<double>(x.dim(axis)));
      const Value taps = first + Counting(call.builder(), std::llround(count));
      const Value weights = filter(Abs((taps + 0.5 - centres) * (1 / spread)));
      x = WeighInside(x, axis, taps,
                      Select(IsWithin(centres, x.dim(axis)), weights, Number(weights, 0)));
    }
    return Layout().FromCore(x);
  };
}

// Reads whole pixels, at coordinates that broadcast. Any outside the image read its edge.
Value PixelsAt(Value images, Value image, Value y, Value x) {
  const auto inside = [&](Value place, int axis) {
    return Clamped(Cast(place, DType::kInt64), 0, static_cast<double>(images.dim(axis) - 1));
  };
  const Value row = image * static_cast<double>(images.dim(1)) + inside(y, 1);
  const Value places = row * static_cast<double>(images.dim(2)) + inside(x, 2);
  const Value pixels = Reshape(images, {images.shape().Product(0, 3), images.dim(3)});
  return Floats(Gather(pixels, places, 0, IndexMode::kClamp));
}

// `read` gives the pixels at whole coordinates.
Value Interpolate(const std::function<Value(Value y, Value x)>& read, Value y, Value x,
                  bool is_linear) {
  if (!is_linear) return read(Apply(UnaryKind::kRound, y), Apply(UnaryKind::kRound, x));
  const auto between = [](Value place, const std::function<Value(Value)>& at) {
    const Value low = at(Floor(place));
    const Value high = at(Apply(UnaryKind::kCeil, place));
    return low + (high - low) * InsertAxis(place - Floor(place), -1);
  };
  return between(
      y, [&](Value row) { return between(x, [&](Value column) { return read(row, column); }); });
}

Formula CropAndResize(Attributes& attributes) {
  const bool is_linear =
      attributes.Choice("method", {"bilinear", "nearest"}, "bilinear") == "bilinear";
  return [is_linear, outside = attributes.Float("extrapolation_value", 0)](const Call& call) {
    const Value images = call[0];
    const Shape extent = KnownExtent(call, call[3]);
    RequireRank(call, call[2], 1, "image numbers");
    RequireShape(call, call[1], {call[2].dim(0), 4}, "boxes");
    // [boxes, samples]
    const auto samples = [&](int axis) {
      const Value begin = Floats(Slice(call[1], 1, axis, 1));
      const Value end = Floats(Slice(call[1], 1, axis + 2, 1));
      const auto last = static_cast<double>(images.dim(1 + axis) - 1);
      if (extent[axis] == 1) return (begin + end) * 0.5 * last;
      const Value step = (end - begin) * last / static_cast<double>(extent[axis] - 1);
      return begin * last + Counting(call.builder(), extent[axis]) * step;
    };
    const Value y = InsertAxis(samples(0), 2);
    const Value x = InsertAxis(samples(1), 1);
    const Value image = AlongAxis(CheckedIndices(call[2], images.dim(0), IndexMode::kRefuse), y, 0);
    const Value crops =
        Interpolate([&](Value row, Value column) { return PixelsAt(images, image, row, column); },
                    y, x, is_linear);
    const Value is_inside = Both(IsWithin(y, images.dim(1) - 1), IsWithin(x, images.dim(2) - 1));
    return Select(InsertAxis(is_inside, -1), crops, ScalarLike(crops, outside));
  };
}

// Brings places outside an axis of `size` back, as a 'fill_mode' says.
Value BroughtInside(Value places, int64_t size, std::string_view mode) {
  if (mode == "CONSTANT") return places;
  const auto length = static_cast<double>(size);
  Value moved = places;
  if (mode == "REFLECT") {
    const Value phase = Apply(BinaryKind::kModulo, places, Number(places, 2 * size));
    moved = Select(Less(phase, Number(phase, size)), phase, Number(phase, 2 * size - 1) - phase);
  } else if (mode == "WRAP" && size > 1) {
    const Value laps =
        Apply(UnaryKind::kTrunc, places / (length - 1)) - Less(places, Number(places, 0));
    moved = Select(IsWithin(places, size - 1), places, places - laps * length);
  }
  return Clamped(moved, 0, length - 1);
}

// Eight numbers map each new pixel to its place in the old image. One set may serve all images.
Formula ProjectiveTransform(Attributes& attributes) {
  const bool is_linear = attributes.Choice("interpolation", {"BILINEAR", "NEAREST"}) == "BILINEAR";
  const std::string_view mode =
      attributes.Choice("fill_mode", {"CONSTANT", "NEAREST", "REFLECT", "WRAP"}, "CONSTANT");
  return [=](const Call& call) {
    const Value images = call[0];
    const Shape extent = KnownExtent(call, call[2]);
    RequireShape(call, call[1], {call[1].dim(0) == 1 ? 1 : images.dim(0), 8}, "transforms");
    const auto number = [&](int place) {
      return InsertAxis(Slice(Floats(call[1]), 1, place, 1), 1);
    };
    const Value columns = Counting(call.builder(), extent[1]);
    const Value rows = InsertAxis(Counting(call.builder(), extent[0]), 1);
    const auto linear = [&](int first) {
      return number(first) * columns + number(first + 1) * rows;
    };
    const Value depth = linear(6) + 1;
    const Value x = BroughtInside((linear(0) + number(2)) / depth, images.dim(2), mode);
    const Value y = BroughtInside((linear(3) + number(5)) / depth, images.dim(1), mode);
    const Value filler = call.Has(3) ? Floats(ScalarOf(call, call[3], "the filler")) : Number(x, 0);
    const Value image = AlongAxis(Iota(call.builder(), images.dim(0)), y, 0);
    const auto read = [&](Value row, Value column) {
      const Value is_inside =
          Both(IsWithin(row, images.dim(1) - 1), IsWithin(column, images.dim(2) - 1));
      return Select(InsertAxis(is_inside, -1), PixelsAt(images, image, row, column), filler);
    };
    const Value warped = Interpolate(read, y, x, is_linear);
    return Cast(Select(InsertAxis(depth, -1), warped, filler), images.dtype());
  };
}

using enum Category;

constexpr std::string_view kResized = "resized_images:float32";

constexpr Operator kRows[] = {
    {"ResizeBilinear", kImage, "Resizes between the nearest four pixels.", "images size",
     Resize<Linear>, GradientSupport::kFull, kResized},
    {"ResizeNearestNeighbor", kImage, "Resizes by the nearest pixel.", "images size",
     Resize<Nearest>, GradientSupport::kFull, "resized_images"},
    {"ResizeBicubic", kImage, "Resizes between the nearest sixteen pixels.", "images size",
     Resize<Bicubic>, GradientSupport::kFull, kResized},
    {"ResizeArea", kImage, "Resizes by averaging what each pixel covers.", "images size",
     Resize<Area, false>, GradientSupport::kFull, kResized},
    {"ScaleAndTranslate", kImage, "Resizes and moves with a chosen filter.",
     "images size scale translation", ScaleAndTranslate, GradientSupport::kFull, kResized},
    {"CropAndResize", kImage, "Samples boxes of images on a grid.", "image boxes box_ind crop_size",
     CropAndResize, GradientSupport::kFull, "crops:float32"},
    {"ImageProjectiveTransformV3", kImage, "Warps images in perspective.",
     "images transforms output_shape fill_value", ProjectiveTransform, GradientSupport::kFull,
     "transformed_images:dtype"},
    {"ImageProjectiveTransformV2", kImage, "Warps images in perspective, filling with zeros.",
     "images transforms output_shape", ProjectiveTransform, GradientSupport::kFull,
     "transformed_images:dtype"},
};

}  // namespace

std::span<const Operator> ImageRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
