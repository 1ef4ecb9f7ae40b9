// Operators that make a tensor from their attributes, or from another's shape alone.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;

// A layer without inputs, whose result has the dtype that the attributes name.
Layer Source(Attributes& attributes, const std::function<Value(GraphBuilder&, DType)>& make,
             DType usual = DType::kFloat32) {
  attributes.Ignore({"ctx"});
  const DType dtype = attributes.OptionalDType("dtype").value_or(usual);
  return {.lower = [=](const Call& in) { return RoundTo(make(in.builder(), dtype), dtype); },
          .dtype = FixedDType(dtype)};
}

Value Filled(GraphBuilder& builder, const TensorType& type, double value) {
  return Broadcast(RoundTo(builder.Scalar(value, type.dtype), type.dtype), type.shape);
}

Layer FillLayer(double value, DType dtype, Attributes& attributes) {
  attributes.Ignore({"ctx"});
  Shape known = attributes.Tuple("shape", Shape());
  if (!attributes.numpy_shapes()) {
    if (known.empty()) attributes.Fail(Invalid("attribute 'shape' must give at least the rank"));
    std::ranges::replace(known, 0, kOpen);
  }
  Shape shape = known;
  std::ranges::replace(shape, kOpen, 1);
  attributes.Fail(Validate(shape));
  return {.lower = [=](const Call& in) { return Filled(in.builder(), {dtype, shape}, value); },
          .hints = {.output = [=](PartialShapes) { return known; }},
          .dtype = FixedDType(dtype),
          .is_stretchable = shape != known};
}

Layer FillWith(double value, Attributes& attributes) {
  return FillLayer(value, attributes.OptionalDType("dtype").value_or(DType::kFloat32), attributes);
}

Layer Zeros(Attributes& attributes) { return FillWith(0, attributes); }
Layer Ones(Attributes& attributes) { return FillWith(1, attributes); }
Layer FullLayer(Attributes& attributes) { return FillWith(attributes.Float("value"), attributes); }

Layer ZerosOfCodedDType(Attributes& attributes) {
  const DType dtype = DTypeOfCode(attributes.Int("dtype", -1)).value_or(DType::kFloat32);
  return FillLayer(0, dtype, attributes);
}

Layer FillLike(double value, std::optional<DType> dtype) {
  Layer layer = Elementwise(
      [=](Value x) { return Filled(x.builder(), {dtype.value_or(x.dtype()), x.shape()}, value); });
  layer.dtype = FixedDType(dtype);
  return layer;
}

Layer ZerosLike(Attributes& /*none*/) { return FillLike(0, std::nullopt); }
Layer OnesLike(Attributes& /*none*/) { return FillLike(1, std::nullopt); }

Layer FullLike(Attributes& attributes) {
  attributes.Ignore({"ctx"});
  const double value = attributes.Float("fill_value");
  return FillLike(value, attributes.OptionalDType("dtype"));
}

// Each number comes `repeat` times. For integers, the start and the step are truncated first.
Layer Arange(Attributes& attributes) {
  const double first = attributes.Float("start");
  const std::optional<double> stop = attributes.OptionalFloat("stop");
  if (attributes.Bool("infer_range", false) && !stop) {
    attributes.Fail(
        Unsupported("infer_range needs an element-wise operator as the first to read it: ",
                    "give 'stop', or use arange_like"));
  }
  const double start = stop ? first : 0;
  const double step = attributes.Float("step", 1);
  const auto repeat = static_cast<double>(attributes.Count("repeat", 1));
  const double steps = std::ceil((stop.value_or(first) - start) / step);
  const double count = std::max(steps, 0.0) * repeat;
  constexpr double kMaxCount = 0x1p62;
  if (!std::isfinite(steps) || count > kMaxCount) {
    attributes.Fail(
        Invalid("cannot count from ", start, " to ", stop.value_or(first), " in steps of ", step));
    return {};
  }
  return Source(attributes, [=](GraphBuilder& builder, DType dtype) {
    const Value numbers = Iota(builder, static_cast<int64_t>(count)) / repeat;
    return Cast(numbers, WorkingType(dtype)) * step + start;
  });
}

// In float64, so that whole numbers survive truncation. These are constants, worked out once.
Value EvenlySpaced(GraphBuilder& builder, double start, double stop, int64_t count, bool endpoint) {
  const auto gaps = static_cast<double>(std::max<int64_t>(endpoint ? count - 1 : count, 1));
  return Cast(Iota(builder, count), DType::kFloat64) * (stop - start) / gaps + start;
}

// The numbers are the exponents of `base`, if there is one.
Layer SpacedLayer(std::optional<double> base, Attributes& attributes) {
  const double start = attributes.Float("start");
  const double stop = attributes.Float("stop");
  const int64_t count = attributes.Int("num");
  const bool endpoint = attributes.Bool("endpoint", true);
  return Source(attributes, [=](GraphBuilder& builder, DType /*dtype*/) {
    const Value x = EvenlySpaced(builder, start, stop, count, endpoint);
    return base ? Apply(ops::BinaryKind::kPower, ScalarLike(x, *base), x) : x;
  });
}

Layer Linspace(Attributes& attributes) { return SpacedLayer(std::nullopt, attributes); }
Layer Logspace(Attributes& attributes) {
  return SpacedLayer(attributes.Float("base", 10), attributes);
}

// terms[0] + terms[1] cos(t) + terms[2] cos(2 t), as t makes one turn.
Layer CosineWindow(std::array<double, 3> terms, Attributes& attributes) {
  const int64_t count = std::max<int64_t>(attributes.Int("M"), 0);
  return Source(attributes, [=](GraphBuilder& builder, DType /*dtype*/) {
    if (count == 1) return Full(builder, {DType::kFloat32, {1}}, 1);
    const Value turn = EvenlySpaced(builder, 0, 2 * std::numbers::pi, count, true);
    const Value slow = Apply(ops::UnaryKind::kCos, turn) * terms[1];
    return slow + Apply(ops::UnaryKind::kCos, turn * 2) * terms[2] + terms[0];
  });
}

Layer Hanning(Attributes& attributes) { return CosineWindow({0.5, -0.5, 0}, attributes); }
Layer Hamming(Attributes& attributes) { return CosineWindow({0.54, -0.46, 0}, attributes); }
Layer Blackman(Attributes& attributes) { return CosineWindow({0.42, -0.5, 0.08}, attributes); }

Layer EyeLayer(int64_t rows, int64_t columns, int64_t offset, Attributes& attributes) {
  return Source(attributes, [=](GraphBuilder& builder, DType /*dtype*/) {
    const Value numbers = DiagonalNumbers(builder, rows, columns);
    return Equal(numbers, ScalarLike(numbers, static_cast<double>(offset)));
  });
}

Layer Eye(Attributes& attributes) {
  const int64_t rows = attributes.Int("N");
  const int64_t columns = attributes.Int("M", 0);
  return EyeLayer(rows, columns == 0 ? rows : columns, attributes.Int("k", 0), attributes);
}

Layer NumpyEye(Attributes& attributes) {
  const int64_t rows = attributes.Int("N");
  const int64_t columns = attributes.Int("M", rows);
  return EyeLayer(rows, columns, attributes.Int("k", 0), attributes);
}

Layer Identity(Attributes& attributes) {
  const Shape shape = attributes.PerAxis("shape", 2, 0);
  return EyeLayer(shape[0], shape[1], 0, attributes);
}

// For each entry of `shape` its positions along `axes`, which a new axis at `place` counts.
Value Coordinates(GraphBuilder& builder, const Shape& shape, const Shape& axes, int64_t place) {
  if (axes.empty()) return builder.Fail(Invalid("expected at least one axis"));
  const Value like = Full(builder, {DType::kInt64, shape}, 0);
  std::vector<Value> parts;
  for (const int64_t axis : axes) {
    parts.push_back(InsertAxis(Broadcast(Places(like, axis), shape), place));
  }
  return Concat(parts, place);
}

Layer Indices(Attributes& attributes) {
  const Shape shape = attributes.Tuple("dimensions");
  const auto make = [=](GraphBuilder& builder, DType /*dtype*/) {
    return Coordinates(builder, shape, AxisRange(0, shape.rank()), 0);
  };
  return Source(attributes, make, DType::kInt32);
}

Layer IntegersFromShape(std::function<Value(Value)> formula) {
  Layer layer = LayerOf(std::move(formula));
  layer.dtype = FixedDType(DType::kInt64);
  return layer;
}

Layer IndexArray(Attributes& attributes) {
  const std::optional<Shape> axes = attributes.OptionalTuple("axes");
  return IntegersFromShape([=](Value x) {
    return Coordinates(x.builder(), x.shape(), axes.value_or(AxisRange(0, x.rank())), -1);
  });
}

Layer DiagonalIndices(Attributes& /*none*/) {
  return IntegersFromShape([](Value x) {
    if (x.rank() < 2 || std::ranges::count(x.shape(), x.dim(0)) != x.rank()) {
      return x.builder().Fail(Invalid("expected two or more axes of one size"));
    }
    return Broadcast(Iota(x.builder(), x.dim(0)), {x.rank(), x.dim(0)});
  });
}

Layer ShapeArray(Attributes& /*none*/) {
  return IntegersFromShape([](Value x) { return Integers(x.builder(), x.shape()); });
}

Layer SizeArray(Attributes& /*none*/) {
  return IntegersFromShape([](Value x) { return Integers(x.builder(), {x.shape().elements()}); });
}

constexpr std::span<const Slot> kNoInputs;

using enum Category;

constexpr Operator kRows[] = {
    {"_zeros", "_npi_zeros", kCreation, "Zeros.", kNoInputs, Zeros, kPlainNames, kZeroGradient},
    {"_zeros_without_dtype", "", kCreation, "Zeros, float32 unless told.", kNoInputs,
     ZerosOfCodedDType, kPlainNames, kZeroGradient},
    {"_ones", "_npi_ones", kCreation, "Ones.", kNoInputs, Ones, kPlainNames, kZeroGradient},
    {"_full", "_npi_full", kCreation, "One value throughout.", kNoInputs, FullLayer, kPlainNames,
     kZeroGradient},
    {"zeros_like", "", kCreation, "Zeros in the data's shape.", kData, ZerosLike, kPlainNames,
     kZeroGradient},
    {"ones_like", "", kCreation, "Ones in the data's shape.", kData, OnesLike, kPlainNames,
     kZeroGradient},
    {"_npi_full_like", "", kCreation, "One value in the data's shape.", kData, FullLike,
     kPlainNames, kZeroGradient},
    {"_arange", "_npi_arange", kCreation, "Counts from start up to stop.", kNoInputs, Arange,
     kPlainNames, kZeroGradient},
    {"_linspace", "_npi_linspace", kCreation, "Evenly spaced numbers.", kNoInputs, Linspace,
     kPlainNames, kZeroGradient},
    {"_npi_logspace", "", kCreation, "Evenly spaced powers of a base.", kNoInputs, Logspace,
     kPlainNames, kZeroGradient},
    {"_npi_hanning", "", kCreation, "The Hann window.", kNoInputs, Hanning, kPlainNames,
     kZeroGradient},
    {"_npi_hamming", "", kCreation, "The Hamming window.", kNoInputs, Hamming, kPlainNames,
     kZeroGradient},
    {"_npi_blackman", "", kCreation, "The Blackman window.", kNoInputs, Blackman, kPlainNames,
     kZeroGradient},
    {"_eye", "", kCreation, "Ones on a diagonal.", kNoInputs, Eye, kPlainNames, kZeroGradient},
    {"_npi_eye", "", kCreation, "Ones on a diagonal, as NumPy.", kNoInputs, NumpyEye, kPlainNames,
     kZeroGradient},
    {"_npi_identity", "", kCreation, "The identity matrix.", kNoInputs, Identity, kPlainNames,
     kZeroGradient},
    {"_npi_indices", "", kCreation, "The coordinates of a grid.", kNoInputs, Indices, kPlainNames,
     kZeroGradient},

    {"_contrib_index_array", "", kIndexing, "Each entry's coordinates.", kData, IndexArray,
     kPlainNames, kZeroGradient},
    {"_npi_diag_indices_from", "", kIndexing, "The main diagonal's coordinates.", kData,
     DiagonalIndices, kPlainNames, kZeroGradient},
    {"shape_array", "_npx_shape_array", kShapeAndType, "The data's shape.", kData, ShapeArray,
     kPlainNames, kZeroGradient},
    {"size_array", "", kShapeAndType, "The number of the data's entries.", kData, SizeArray,
     kPlainNames, kZeroGradient},
};

}  // namespace

std::span<const Operator> CreationOperators() { return kRows; }

}  // namespace predictd::mxnet
