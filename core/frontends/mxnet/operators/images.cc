// The image namespace, whose operators Gluon's transforms leave in an exported model. Each takes
// one image or a batch. Channels come last, except after to_tensor.
#include <algorithm>

#include "core/frontends/mxnet/operators/families.h"
#include "core/frontends/mxnet/operators/opencv_resize.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;

constexpr int64_t kRowAxis = -3;
constexpr int64_t kColumnAxis = -2;

// An input of unknown rank is shown as a batch, whose last three axes are those of `image`.
Layer ImageLayer(const std::function<Value(Value)>& formula, const Shape& image) {
  const auto lower = [=](const Call& in) {
    if (in[0].rank() == 3 || in[0].rank() == 4) return formula(in[0]);
    return in.Fail("expected an image with three axes, or a batch with four");
  };
  const auto input = [=](const PartialShape& wanted, PartialShapes) {
    return FindAxis(wanted, 2) && !FindAxis(wanted, 3) ? image : Joined({kOpen}, image);
  };
  return {.lower = lower, .hints = {.input = input}};
}

// The same for channels that come last and are as many in the result.
Layer PixelLayer(const std::function<Value(Value)>& formula) {
  Layer layer = ImageLayer(formula, {kOpen, kOpen, kOpen});
  layer.hints.input = [open = layer.hints.input](const PartialShape& wanted, PartialShapes inputs) {
    PartialShape shape = open(wanted, inputs);
    if (shape && wanted && wanted->rank() == shape->rank()) shape->back() = wanted->back();
    return shape;
  };
  return layer;
}

Value FloatVector(GraphBuilder& builder, const std::vector<double>& numbers) {
  absl::StatusOr<Tensor> tensor = Tensor::Allocate({DType::kFloat32, {std::ssize(numbers)}});
  if (!tensor.ok()) return builder.Fail(tensor.status());
  std::ranges::transform(numbers, tensor->mutable_values<float>().begin(),
                         [](double number) { return static_cast<float>(number); });
  return builder.Literal(*tensor);
}

Layer ToTensor(Attributes& /*none*/) {
  const auto convert = [](Value x) { return Cast(MoveAxis(x, -1, -3), DType::kFloat32) / 255; };
  Layer layer = ImageLayer(convert, {kOpen, kOpen, kOpen});
  layer.hints.input = [](const PartialShape& wanted, PartialShapes) {
    Shape shape = FindAxis(wanted, 2) ? *wanted : Shape(4, kOpen);
    std::rotate(shape.end() - 3, shape.end() - 2, shape.end());
    return shape;
  };
  layer.dtype = FixedDType(DType::kFloat32);
  return layer;
}

Layer NormalizeLayer(Attributes& attributes) {
  const std::vector<double> mean = attributes.Floats("mean", std::vector<double>{0});
  const std::vector<double> deviation = attributes.Floats("std", std::vector<double>{1});
  const auto normalize = [=](Value x) {
    const auto per_channel = [x](const std::vector<double>& numbers) {
      if (numbers.size() != 1 && numbers.size() != x.dim(-3)) {
        return x.builder().Fail(Invalid("expected one mean and std, or one for each of the ",
                                        x.dim(-3), " channels, found ", numbers.size()));
      }
      return AlongAxis(FloatVector(x.builder(), numbers), x, -3);
    };
    const Value centred = x - per_channel(mean);
    return centred / per_channel(deviation);
  };
  const auto count = static_cast<int64_t>(std::max(mean.size(), deviation.size()));
  Layer layer = ImageLayer([=](Value x) { return InFloats(x, normalize); },
                           {count > 1 ? count : kOpen, kOpen, kOpen});
  layer.hints.input = [own = layer.hints.input](const PartialShape& wanted, PartialShapes inputs) {
    return Merge(own(wanted, inputs), wanted);
  };
  return layer;
}

// `size` is (width, height), or one side: the shorter with `keep_ratio`, and otherwise both.
Layer Resize(Attributes& attributes) {
  const Shape size = attributes.Tuple("size");
  const bool keeps_ratio = attributes.Bool("keep_ratio", false) && size.size() == 1;
  const auto method = static_cast<Interpolation>(
      attributes.Choice("interp", {"0", "1", "2", "3", "4"}, "1").front() - '0');
  if (size.empty() || size.size() > 2 || std::ranges::min(size) < 1) {
    attributes.Fail(Invalid("attribute 'size': expected one or two positive sizes, found ", size));
  }
  return PixelLayer([=](Value x) {
    if (!keeps_ratio) return ResizeAsOpenCv(x, size.back(), size.front(), method);
    const int64_t shorter = std::max<int64_t>(std::min(x.dim(kRowAxis), x.dim(kColumnAxis)), 1);
    const auto scaled = [&](int64_t axis) {
      return std::min<int64_t>(x.dim(axis), INT32_MAX) * size[0] / shorter;
    };
    return ResizeAsOpenCv(x, scaled(kRowAxis), scaled(kColumnAxis), method);
  });
}

Layer Crop(Attributes& attributes) {
  const int64_t left = attributes.Int("x");
  const int64_t top = attributes.Int("y");
  const int64_t width = attributes.Count("width");
  const int64_t height = attributes.Count("height");
  return PixelLayer(
      [=](Value x) { return Slice(Slice(x, kRowAxis, top, height), kColumnAxis, left, width); });
}

template <int64_t kAxis>
Layer Flip(Attributes& /*none*/) {
  return PixelLayer([](Value x) { return Reversed(x, kAxis); });
}

// Adds `alpha` times each of the three principal components of ImageNet's colours.
Layer AdjustLighting(Attributes& attributes) {
  constexpr double kEigenvalues[] = {55.46, 4.794, 1.148};
  constexpr double kEigenvectors[3][3] = {
      {-0.5675, -0.5808, -0.5836}, {0.7192, -0.0045, -0.6948}, {0.4009, -0.8140, 0.4203}};
  const std::vector<double> alpha = attributes.Floats("alpha");
  if (alpha.size() != 3) {
    attributes.Fail(Invalid("attribute 'alpha': expected 3 numbers, found ", alpha.size()));
    return {};
  }
  std::vector<double> shift(3);
  for (int component = 0; component < 3; ++component) {
    for (int channel = 0; channel < 3; ++channel) {
      shift[channel] +=
          alpha[component] * kEigenvalues[component] * kEigenvectors[component][channel];
    }
  }
  return PixelLayer([=](Value x) {
    if (x.dim(-1) == 1) return x;  // Grey has no colours.
    return InFloats(x, [&](Value pixels) {
      const Value y = pixels + FloatVector(x.builder(), shift);
      return x.dtype() == DType::kUint8 ? Apply(ops::Unary{ops::UnaryKind::kClip, 0, 255}, y) : y;
    });
  });
}

using enum Category;

constexpr Operator kRows[] = {
    {"_image_to_tensor", "_npx__image_to_tensor", kImage,
     "Puts channels first, and scales 255 to 1.", kData, ToTensor},
    {"_image_normalize", "_npx__image_normalize", kImage,
     "Subtracts each channel's mean, and divides by its deviation.", kData, NormalizeLayer},
    {"_image_resize", "_npx__image_resize", kImage, "Resizes, as OpenCV does.", kData, Resize},
    {"_image_crop", "_npx__image_crop", kImage, "Cuts out a rectangle.", kData, Crop},
    {"_image_flip_left_right", "_npx__image_flip_left_right", kImage, "Mirrors left and right.",
     kData, Flip<kColumnAxis>},
    {"_image_flip_top_bottom", "_npx__image_flip_top_bottom", kImage, "Mirrors top and bottom.",
     kData, Flip<kRowAxis>},
    {"_image_adjust_lighting", "_npx__image_adjust_lighting", kImage,
     "Shifts the colours along their principal components.", kData, AdjustLighting},
};

}  // namespace

std::span<const Operator> ImageOperators() { return kRows; }

}  // namespace predictd::mxnet
