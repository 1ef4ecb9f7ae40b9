// Normalisation layers.
#include <algorithm>

#include "core/frontends/onnx/operators/common.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::UnaryKind;

constexpr double kEpsilon = 1e-5;

Value MeanOfLast(Value x) { return Mean(x, {-1}, /*keep_dims=*/true); }

Value InverseDeviation(Value centred, double epsilon) {
  return Apply(UnaryKind::kRsqrt, MeanOfLast(Square(centred)) + epsilon);
}

// Along the last axis.
Value Standardize(Value x, double epsilon) {
  if (x.dtype() != DType::kFloat64) return Normalize(x, -1, epsilon);
  const Value centred = x - MeanOfLast(x);
  return centred * InverseDeviation(centred, epsilon);
}

// One scale and one shift, both constant, so that they fold into a convolution.
Formula BatchNorm(Attributes& attributes) {
  const double epsilon = attributes.Float("epsilon", kEpsilon);
  attributes.Ignore("momentum");
  const bool is_per_element = attributes.version() < 9 && !attributes.Bool("spatial", true);
  if (attributes.Bool("training_mode", false) || attributes.output_count() > 1) {
    attributes.Fail(Unsupported("training mode is not supported"));
  }
  return [=](const Call& call) {
    const Value x = Widen(call[0].rank() == 1 ? InsertAxis(call[0], 1) : call[0]);
    const auto weight = [&](int slot) {
      if (!is_per_element) return PerChannel(call, slot, x);
      return Reshape(Cast(call[slot], x.dtype()), Part(x.shape(), 1));
    };
    const Value scale = weight(1) * Apply(UnaryKind::kRsqrt, weight(4) + epsilon);
    const Value y = Cast(x * scale + (weight(2) - weight(3) * scale), call[0].dtype());
    return call[0].rank() == 1 ? RemoveAxis(y, 1) : y;
  };
}

Formula InstanceNorm(Attributes& attributes) {
  const double epsilon = attributes.Float("epsilon", kEpsilon);
  return [=](const Call& call) {
    const Value x = Widen(call[0]);
    const Value y = Reshape(Standardize(Flatten(x, 2), epsilon), x.shape());
    return Cast(y * PerChannel(call, 1, x) + PerChannel(call, 2, x), call[0].dtype());
  };
}

Formula GroupNorm(Attributes& attributes) {
  const int64_t groups = ReadCount(attributes, "num_groups");
  const double epsilon = attributes.Float("epsilon", kEpsilon);
  attributes.Ignore("stash_type");
  const bool scales_groups = attributes.version() < 21;
  return [=](const Call& call) {
    const Shape& shape = call[0].shape();
    call.Require(call[0].dim(1) % groups == 0, "expected channels in ", groups, " equal groups");
    const Shape grouped = {shape[0], groups, shape.Product(1, shape.rank()) / groups};
    Value y = Standardize(Reshape(Widen(call[0]), grouped), epsilon);
    if (!scales_groups) y = Reshape(y, shape);
    y = y * PerChannel(call, 1, y) + PerChannel(call, 2, y);
    return Cast(Reshape(y, shape), call[0].dtype());
  };
}

// Input `slot`, which may not make `x` larger.
Value Broadcasting(const Call& call, int slot, Value x) {
  const absl::StatusOr<Shape> joint = ops::BroadcastShapes(x.shape(), call[slot].shape());
  call.Require(joint.ok() && *joint == x.shape(), "input ", slot, " does not broadcast to ",
               x.shape());
  return Cast(call[slot], x.dtype());
}

Formula LayerNorm(Attributes& attributes) {
  const int64_t given_axis = attributes.Int("axis", -1);
  const double epsilon = attributes.Float("epsilon", kEpsilon);
  const DType stash = ReadDType(attributes, "stash_type").value_or(DType::kFloat32);
  return [=](const Call& call) -> Results {
    const Value x = Widen(call[0]);
    const int axis = x.Axis(given_axis);
    const Value rows = Flatten(x, axis);
    Value y = Reshape(Standardize(rows, epsilon), x.shape()) * Broadcasting(call, 1, x);
    if (call.Has(2)) y = y + Broadcasting(call, 2, x);
    // The statistics cost nothing unless they are read.
    const Value mean = MeanOfLast(rows);
    const Shape reduced = Joined(Part(x.shape(), 0, axis), Shape(x.rank() - axis, 1));
    return {Cast(y, call[0].dtype()), Cast(Reshape(mean, reduced), stash),
            Cast(Reshape(InverseDeviation(rows - mean, epsilon), reduced), stash)};
  };
}

Formula RmsNorm(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", -1);
  const double epsilon = attributes.Float("epsilon", kEpsilon);
  attributes.Ignore("stash_type");
  return [=](const Call& call) {
    const Value x = Widen(call[0]);
    const Value rows = Flatten(x, x.Axis(axis));
    const Value y = Reshape(rows * InverseDeviation(rows, epsilon), x.shape());
    return Cast(y * Broadcasting(call, 1, x), call[1].dtype());
  };
}

Formula MeanVarianceNorm(Attributes& attributes) {
  const Shape named = attributes.Ints("axes", Shape{0, 2, 3});
  const double epsilon = attributes.Float("epsilon", 1e-9);
  return Widened([=](Value x) {
    const Shape axes = named.empty() ? AxisRange(0, x.rank()) : named;
    const Value centred = x - Mean(x, axes, true);
    return centred / (Apply(UnaryKind::kSqrt, Mean(Square(centred), axes, true)) + epsilon);
  });
}

Formula LpNorm(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", -1);
  const int64_t p = attributes.Int("p", 2);
  attributes.Require(p == 1 || p == 2, "attribute 'p': expected 1 or 2, found ", p);
  return Widened([=](Value x) {
    if (x.dim(axis) == 0) return x;
    // With the largest at 1, the powers neither overflow nor all vanish.
    const Value top = Reduce(ops::ReduceKind::kMaximum, Abs(x), {axis}, true);
    const Value one = ScalarLike(x, 1);
    x = x / Select(Equal(top / top, one), top, one);
    const Value sum = SumOver(p == 1 ? Abs(x) : Square(x), {axis}, true);
    const Value safe = Select(sum, sum, one);
    return x / (p == 1 ? safe : Apply(UnaryKind::kSqrt, safe));
  });
}

Formula LocalResponseNorm(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 1e-4);
  const double beta = attributes.Float("beta", 0.75);
  const double bias = attributes.Float("bias", 1);
  const int64_t size = ReadCount(attributes, "size");
  return [=](const Call& call) {
    const Value x = AsFloat32(call, call[0]);
    const int64_t before = std::min((size - 1) / 2, x.dim(1));
    const int64_t after = std::min(size / 2, x.dim(1));
    // Pooling slides along the channels once they are the height of a one-channel image.
    const ops::Pool across{
        ops::PoolKind::kSum, {before + 1 + after, 1}, {{1, 1}, {1, 1}, {before, 0}, {after, 0}}};
    const Value sums = call.builder().Add(across, {InsertAxis(Flatten(Square(x), 2), 1)});
    const Value base = Reshape(sums, x.shape()) * (alpha / static_cast<double>(size)) + bias;
    return Cast(x * Apply(ops::BinaryKind::kPower, base, ScalarLike(x, -beta)), call[0].dtype());
  };
}

using enum Category;

constexpr Operator kRows[] = {
    {"BatchNormalization", kNeuralNetwork, "Normalises each channel by stored statistics.",
     "X scale B input_mean input_var", BatchNorm, GradientSupport::kFull,
     "Y running_mean? running_var? saved_mean? saved_var?"},
    {"InstanceNormalization", kNeuralNetwork, "Normalises each channel of each image.",
     "input scale B", InstanceNorm},
    {"GroupNormalization", kNeuralNetwork, "Normalises groups of each image's channels.",
     "X scale bias", GroupNorm},
    {"LayerNormalization", kNeuralNetwork, "Normalises the last axes.", "X Scale B?", LayerNorm,
     GradientSupport::kFull, "Y Mean? InvStdDev?"},
    {"RMSNormalization", kNeuralNetwork, "Divides the last axes by their root mean square.",
     "X scale", RmsNorm},
    {"MeanVarianceNormalization", kNeuralNetwork, "Gives some axes mean 0 and variance 1.", "X",
     MeanVarianceNorm},
    {"LpNormalization", kNeuralNetwork, "Scales an axis to length 1.", "input", LpNorm},
    {"LRN", kNeuralNetwork, "Divides by the strength of nearby channels.", "X", LocalResponseNorm},
};

}  // namespace

std::span<const Operator> NormalizationOperators() { return kRows; }

}  // namespace predictd::onnx
