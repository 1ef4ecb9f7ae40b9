// Resize and Upsample. Each axis is resampled in turn, through a table of taps.
#include <algorithm>
#include <cmath>
#include <vector>

#include "core/frontends/onnx/operators/common.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::IndexMode;

// The tables are made while lowering, outside a run's memory limit.
constexpr int64_t kMaxTaps = int64_t{1} << 22;

// One axis, before and after. Places are float32, as in ONNX Runtime, since that decides the ties.
struct Stretch {
  int64_t from = 0;
  int64_t to = 0;
  float scale = 1;
  float crop_start = 0;
  float crop_end = 1;

  bool changes() const { return from != to || scale != 1 || crop_start != 0 || crop_end != 1; }
};

struct Resizing {
  std::string_view mode;
  std::string_view mapping = "asymmetric";
  std::string_view rounding;  // Empty before operator set 11.
  std::string_view aspect = "stretch";
  std::optional<Shape> axes;
  double cubic_a = 0;
  double extrapolation = 0;
  bool smooths = false;
  bool excludes_outside = false;

  bool crops() const { return mapping == "tf_crop_and_resize"; }
};

// Where entry `index` of the result lies on the original.
float SourceOf(std::string_view mapping, const Stretch& axis, int64_t index) {
  const auto at = static_cast<float>(index);
  const auto from = static_cast<float>(axis.from);
  const auto to = static_cast<float>(axis.to);
  if (mapping == "asymmetric") return at / axis.scale;
  if (mapping == "tf_half_pixel_for_nn") return (at + 0.5F) / axis.scale;
  if (mapping == "align_corners") return axis.to == 1 ? 0 : at * (from - 1) / (to - 1);
  if (mapping == "tf_crop_and_resize") {
    if (axis.to == 1) return 0.5F * (axis.crop_start + axis.crop_end) * (from - 1);
    return axis.crop_start * (from - 1) +
           at * (axis.crop_end - axis.crop_start) * (from - 1) / (to - 1);
  }
  if (mapping == "pytorch_half_pixel" && axis.to == 1) return 0;
  const bool recentres = mapping == "half_pixel_symmetric";
  const float offset = recentres ? from / 2 * (1 - to / (axis.scale * from)) : 0;
  return offset + (at + 0.5F) / axis.scale - 0.5F;
}

// Near enough to the axis to be converted to an integer. NaN is outside it.
double BoundedSource(std::string_view mapping, const Stretch& axis, int64_t index) {
  const float source = SourceOf(mapping, axis, index);
  return source >= -1 ? std::min<double>(source, static_cast<double>(axis.from)) : -1;
}

double Rounded(std::string_view rounding, double source, float scale) {
  if (rounding == "round_prefer_floor") return std::ceil(source - 0.5);
  if (rounding == "round_prefer_ceil") return std::floor(source + 0.5);
  const bool goes_up = rounding.empty() ? scale < 1 : rounding == "ceil";
  return goes_up ? std::ceil(source) : std::floor(source);
}

Value NearestAlong(const Resizing& resizing, Value x, int axis, const Stretch& stretch) {
  Shape places(stretch.to);
  for (int64_t index = 0; index < stretch.to; ++index) {
    const double source = BoundedSource(resizing.mapping, stretch, index);
    places[index] = static_cast<int64_t>(Rounded(resizing.rounding, source, stretch.scale));
  }
  return Gather(x, Integers(x.builder(), places), axis, IndexMode::kClamp);
}

double WeightAt(const Resizing& resizing, double distance) {
  if (resizing.mode == "linear") return std::max(1 - distance, 0.0);
  const double a = resizing.cubic_a;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

Value Weigh(Value x, Value places, Value weights, int axis) {
  if (x.dtype() == DType::kFloat32) return Resample(x, places, Cast(weights, x.dtype()), axis);
  const Shape lined_up = Joined(weights.shape(), Shape(x.rank() - axis - 1, 1));
  return SumOver(Gather(x, places, axis, IndexMode::kClamp) * Reshape(weights, lined_up),
                 {axis + 1});
}

Value InterpolateAlong(const Call& call, const Resizing& resizing, Value x, int axis,
                       const Stretch& stretch) {
  const double narrowing = resizing.smooths ? std::min(stretch.scale, 1.0F) : 1;
  const double reach = std::ceil((resizing.mode == "linear" ? 1 : 2) / narrowing);
  call.Require(2 * reach * static_cast<double>(stretch.to) <= kMaxTaps, "resizing axis ", axis,
               " to ", stretch.to, " takes more than the limit of ", kMaxTaps, " weights");
  const auto taps = static_cast<int64_t>(2 * reach);
  absl::StatusOr<Tensor> table = Tensor::Allocate({DType::kFloat64, {stretch.to, taps}});
  if (!table.ok()) call.Fail(table.status());
  Shape places;
  for (int64_t index = 0; index < stretch.to; ++index) {
    const double source = BoundedSource(resizing.mapping, stretch, index);
    const std::span weights = table->mutable_values<double>().subspan(index * taps, taps);
    auto place = static_cast<int64_t>(std::floor(source) + 1 - reach);
    double total = 0;
    for (double& weight : weights) {
      const bool counts = !resizing.excludes_outside || (place >= 0 && place < stretch.from);
      const double distance = std::abs(static_cast<double>(place) - source) * narrowing;
      weight = counts ? WeightAt(resizing, distance) : 0;
      total += weight;
      places.push_back(place++);
    }
    for (double& weight : weights) weight = total == 0 ? 0 : weight / total;
  }
  GraphBuilder& builder = call.builder();
  return Weigh(x, Reshape(Integers(builder, places), table->shape()), builder.Literal(*table),
               axis);
}

Value Extrapolate(const Resizing& resizing, Value y, int axis, const Stretch& stretch) {
  Shape is_inside(stretch.to);
  for (int64_t index = 0; index < stretch.to; ++index) {
    const double source = BoundedSource(resizing.mapping, stretch, index);
    is_inside[index] = source >= 0 && source <= static_cast<double>(stretch.from - 1) ? 1 : 0;
  }
  return Select(AlongAxis(Integers(y.builder(), is_inside), y, axis), y,
                ScalarLike(y, resizing.extrapolation));
}

Value Resized(const Call& call, const Resizing& resizing, std::span<const Stretch> stretches) {
  // ONNX Runtime and PyTorch copy when the scales are too near 1 to change any size.
  const auto keeps_size = [](const Stretch& stretch) { return stretch.from == stretch.to; };
  if (!resizing.crops() && std::ranges::all_of(stretches, keeps_size)) return call[0];
  const DType dtype = call[0].dtype();
  const bool interpolates = resizing.mode != "nearest";
  Value x = call[0];
  if (interpolates) {
    x = Cast(x, SizeOf(dtype) <= 2 || dtype == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64);
  }
  for (int axis = 0; axis < std::ssize(stretches); ++axis) {
    const Stretch& stretch = stretches[axis];
    if (!stretch.changes()) continue;
    call.Require(stretch.to <= kMaxTaps && (stretch.from > 0 || stretch.to == 0),
                 "cannot resize axis ", axis, " from ", stretch.from, " to ", stretch.to,
                 " entries", stretch.from > 0 ? Text(", above the limit of ", kMaxTaps) : "");
    if (stretch.to == 0) {
      x = Slice(x, axis, 0, 0);
      continue;
    }
    x = interpolates ? InterpolateAlong(call, resizing, x, axis, stretch)
                     : NearestAlong(resizing, x, axis, stretch);
    if (resizing.crops()) x = Extrapolate(resizing, x, axis, stretch);
  }
  return interpolates && !IsFloat(dtype) ? Saturate(x, dtype) : Cast(x, dtype);
}

// Every axis as it is.
std::vector<Stretch> Unstretched(Value x) {
  std::vector<Stretch> stretches;
  for (const int64_t size : x.shape()) stretches.push_back({size, size});
  return stretches;
}

void RequireCount(const Call& call, std::string_view name, size_t found, size_t expected) {
  call.Require(found == expected, "expected ", expected, " entries in ", name, ", found ", found);
}

// Beyond any size that is allowed, and still an integer.
int64_t SizeFrom(float size) { return static_cast<int64_t>(std::min(size, 1e15F)); }

void ApplyScales(const Call& call, const Shape& axes, std::span<const double> scales,
                 std::span<Stretch> stretches) {
  RequireCount(call, "scales", scales.size(), axes.size());
  for (int i = 0; i < axes.rank(); ++i) {
    call.Require(scales[i] > 0 && scales[i] <= kMaxTaps, "cannot resize by a scale of ", scales[i]);
    Stretch& stretch = stretches[axes[i]];
    stretch.scale = static_cast<float>(scales[i]);
    if (stretch.scale != 1) stretch.to = SizeFrom(stretch.scale * static_cast<float>(stretch.from));
  }
}

void ApplySizes(const Call& call, std::string_view aspect, const Shape& axes, const Shape& sizes,
                std::span<Stretch> stretches) {
  RequireCount(call, "sizes", sizes.size(), axes.size());
  RequireSizes(call, sizes);
  std::vector<float> scales;
  for (int i = 0; i < axes.rank(); ++i) {
    Stretch& stretch = stretches[axes[i]];
    stretch.to = sizes[i];
    if (stretch.from > 0) {
      stretch.scale = static_cast<float>(stretch.to) / static_cast<float>(stretch.from);
    }
    scales.push_back(stretch.scale);
  }
  if (aspect == "stretch" || axes.empty()) return;
  const float scale = aspect == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (const int64_t axis : axes) {
    stretches[axis].scale = scale;
    stretches[axis].to = SizeFrom(std::round(scale * static_cast<float>(stretches[axis].from)));
  }
}

void ApplyCrop(const Call& call, const Shape& axes, std::span<Stretch> stretches) {
  const std::vector<double> crop = call.KnownFloats(call[1]);
  RequireCount(call, "roi", crop.size(), 2 * axes.size());
  for (int i = 0; i < axes.rank(); ++i) {
    stretches[axes[i]].crop_start = static_cast<float>(crop[i]);
    stretches[axes[i]].crop_end = static_cast<float>(crop[axes.rank() + i]);
  }
}

// Also Resize in operator set 10.
Formula Upsample(Attributes& attributes) {
  Resizing resizing{.mode =
                        attributes.Choice("mode", {"nearest", "linear", "bilinear"}, "nearest")};
  if (resizing.mode == "bilinear") resizing.mode = "linear";
  const std::vector<double> fixed =
      attributes.version() < 9 ? attributes.Floats("scales") : std::vector<double>();
  return [=](const Call& call) {
    std::vector<Stretch> stretches = Unstretched(call[0]);
    ApplyScales(call, AxisRange(0, call[0].rank()), call.Has(1) ? call.KnownFloats(call[1]) : fixed,
                stretches);
    return Resized(call, resizing, stretches);
  };
}

Resizing ReadResizing(Attributes& attributes) {
  return {
      .mode = attributes.Choice("mode", {"nearest", "linear", "cubic"}, "nearest"),
      .mapping = attributes.Choice(
          "coordinate_transformation_mode",
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"},
          "half_pixel"),
      .rounding = attributes.Choice("nearest_mode",
                                    {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"},
                                    "round_prefer_floor"),
      .aspect = attributes.Choice("keep_aspect_ratio_policy",
                                  {"stretch", "not_larger", "not_smaller"}, "stretch"),
      .axes = attributes.OptionalInts("axes"),
      .cubic_a = attributes.Float("cubic_coeff_a", -0.75),
      .extrapolation = attributes.Float("extrapolation_value", 0),
      .smooths = attributes.Bool("antialias", false),
      .excludes_outside = attributes.Bool("exclude_outside", false),
  };
}

Formula Resize(Attributes& attributes) {
  if (attributes.version() < 11) return Upsample(attributes);
  return [resizing = ReadResizing(attributes)](const Call& call) {
    // Operator set 11 spells an absent input as an empty one.
    const auto has = [&](int slot) { return call.Has(slot) && call[slot].shape().elements() > 0; };
    const int rank = call[0].rank();
    const Shape axes = ResolveAxes(call, resizing.axes.value_or(AxisRange(0, rank)), rank);
    std::vector<Stretch> stretches = Unstretched(call[0]);
    call.Require(has(2) != has(3), "expected either scales or sizes");
    if (has(2)) ApplyScales(call, axes, call.KnownFloats(call[2]), stretches);
    if (has(3)) ApplySizes(call, resizing.aspect, axes, call.KnownInts(call[3]), stretches);
    if (resizing.crops() && has(1)) ApplyCrop(call, axes, stretches);
    return Resized(call, resizing, stretches);
  };
}

constexpr Operator kRows[] = {
    {"Resize", Category::kImage, "Resamples axes: nearest, linear or cubic.",
     "X roi? scales? sizes?", Resize},
    {"Upsample", Category::kImage, "The old form of Resize.", "X scales?", Upsample},
};

}  // namespace

std::span<const Operator> ResizingOperators() { return kRows; }

}  // namespace predictd::onnx
