// Operators that combine the elements along axes.
#include <algorithm>
#include <cmath>

#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;
using ops::ReduceKind;
using Formula = Value (*)(Value x, const Shape& axes, bool keep_dims);

template <ReduceKind kKind>
Value Core(Value x, const Shape& axes, bool keep_dims) {
  return Reduce(kKind, x, axes, keep_dims);
}

Value SumOfMagnitudes(Value x, const Shape& axes, bool keep_dims) {
  return SumOver(Abs(x), axes, keep_dims);
}

Value SumOfSquares(Value x, const Shape& axes, bool keep_dims) {
  return SumOver(Apply(ops::UnaryKind::kSquare, x), axes, keep_dims);
}

Value SquareRoot(Value x) {
  return InFloats(x, [](Value y) { return Apply(ops::UnaryKind::kSqrt, y); });
}

Value EuclideanNorm(Value x, const Shape& axes, bool keep_dims) {
  return SquareRoot(SumOfSquares(x, axes, keep_dims));
}

Value SumOfNumbers(Value x, const Shape& axes, bool keep_dims) {
  return SumOver(Select(IsNan(x), ScalarLike(x, 0), x), axes, keep_dims);
}

Value ProductOfNumbers(Value x, const Shape& axes, bool keep_dims) {
  return Reduce(ReduceKind::kProduct, Select(IsNan(x), ScalarLike(x, 1), x), axes, keep_dims);
}

Value CountNonZero(Value x, const Shape& axes, bool keep_dims) {
  return SumOver(Cast(Cast(x, DType::kBool), DType::kInt64), axes, keep_dims);
}

Value Any(Value x, const Shape& axes, bool keep_dims) {
  return Cast(CountNonZero(x, axes, keep_dims), DType::kBool);
}

Value All(Value x, const Shape& axes, bool keep_dims) {
  const Value any_zero = Any(Equal(x, ScalarLike(x, 0)), axes, keep_dims);
  return Equal(any_zero, ScalarLike(any_zero, 0));
}

double CountAlong(Value x, const Shape& axes) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x.dim(axis));
  return count;
}

// Divides by the count less `correction`.
Value Variance(Value x, const Shape& axes, bool keep_dims, double correction) {
  return SumOfSquares(x - Mean(x, axes, true), axes, keep_dims) /
         (CountAlong(x, axes) - correction);
}

struct Reduction {
  std::function<Value(Value x, const Shape& axes, bool keep_dims)> formula;
  std::optional<Shape> axes;  // All if left out.
  bool keep_dims = false;
  bool exclude = false;  // Reduces the axes that are not listed.

  Value operator()(Value x) const {
    Shape reduced = AxisRange(0, x.rank());
    if (axes && exclude) {
      for (const int64_t axis : *axes) {
        reduced.erase(std::remove(reduced.begin(), reduced.end(), x.Axis(axis)), reduced.end());
      }
    } else if (axes) {
      reduced = *axes;
    }
    return formula(x, reduced, keep_dims);
  }

  // Nothing if the result is a scalar, which only NumPy mode has.
  PartialShape OutputHint(const PartialShape& input) const {
    if (!input) return std::nullopt;
    Shape shape;
    for (int axis = 0; axis < input->rank(); ++axis) {
      const auto is_this = [&](int64_t listed) { return FindAxis(input, listed) == axis; };
      const bool is_reduced = !axes || std::ranges::any_of(*axes, is_this) != exclude;
      if (!is_reduced || keep_dims) shape.push_back(is_reduced ? 1 : (*input)[axis]);
    }
    return shape.empty() ? std::nullopt : PartialShape(shape);
  }

  ShapeHints hints() const {
    return {.output = [*this](PartialShapes inputs) { return OutputHint(inputs[0]); }};
  }
};

// Outside NumPy mode an empty tuple also means all axes.
Reduction ReadReduction(Formula formula, Attributes& attributes) {
  const Shape axes = attributes.Tuple("axis", Shape());
  return {formula, axes.empty() ? std::nullopt : std::optional(axes),
          attributes.Bool("keepdims", false)};
}

Layer ClassicLayer(Formula formula, Attributes& attributes) {
  Reduction reduction = ReadReduction(formula, attributes);
  reduction.exclude = attributes.Bool("exclude", false);
  return {.lower = [=](const Call& in) { return AtLeastVector(reduction(in[0])); },
          .hints = reduction.hints()};
}

template <Formula kFormula>
Layer Classic(Attributes& attributes) {
  return ClassicLayer(kFormula, attributes);
}

Layer Norm(Attributes& attributes) {
  const bool is_euclidean = attributes.Choice("ord", {"1", "2"}, "2") == "2";
  const Reduction reduction =
      ReadReduction(is_euclidean ? EuclideanNorm : SumOfMagnitudes, attributes);
  const std::optional<DType> dtype = attributes.OptionalDType("out_dtype");
  const auto lower = [=](const Call& in) {
    const Value norm = AtLeastVector(reduction(Cast(in[0], DType::kFloat32)));
    return RoundTo(norm, dtype.value_or(in[0].dtype()));
  };
  return {.lower = lower, .hints = reduction.hints(), .dtype = FixedDType(dtype)};
}

Layer NumpyLayer(Formula formula, Attributes& attributes) {
  const Reduction reduction{formula, attributes.OptionalTuple("axis"),
                            attributes.Bool("keepdims", false)};
  const std::optional<DType> dtype = attributes.OptionalDType("dtype");
  if (attributes.OptionalFloat("initial")) {
    attributes.Fail(Unsupported("attribute 'initial' is not supported, as in MXNet"));
  }
  const auto result_type = [=](DType x) {
    if (dtype) return *dtype;
    if (formula == Mean && !IsFloat(x)) return DType::kFloat32;
    const bool counts = formula == Core<ReduceKind::kSum> || formula == Core<ReduceKind::kProduct>;
    return counts && x == DType::kBool ? DType::kInt64 : x;
  };
  const auto lower = [=](const Call& in) {
    const DType result = result_type(in[0].dtype());
    return RoundTo(reduction(Cast(in[0], WorkingType(result))), result);
  };
  return {.lower = lower, .hints = reduction.hints(), .dtype = [=](std::span<const DType> inputs) {
            return result_type(inputs[0]);
          }};
}

template <Formula kFormula>
Layer Numpy(Attributes& attributes) {
  return NumpyLayer(kFormula, attributes);
}

template <Formula kFormula>
Layer Truth(Attributes& attributes) {
  const Reduction reduction{kFormula, attributes.OptionalTuple("axis"),
                            attributes.Bool("keepdims", false)};
  Layer layer = LayerOf(reduction);
  layer.dtype = FixedDType(DType::kBool);
  return layer;
}

Layer Moments(Attributes& attributes) {
  const Shape listed = attributes.Tuple("axes", Shape());
  const bool keep_dims = attributes.Bool("keepdims", false);
  const auto lower = [=](const Call& in) {
    const Shape axes = listed.empty() ? AxisRange(0, in[0].rank()) : listed;
    return Results{AtLeastVector(Mean(in[0], axes, keep_dims)),
                   AtLeastVector(Variance(in[0], axes, keep_dims, 0))};
  };
  return {.lower = lower, .output_count = 2};
}

template <bool kTakesRoot>
Layer Spread(Attributes& attributes) {
  const auto correction = static_cast<double>(attributes.Int("ddof", 0));
  const std::optional<DType> dtype = attributes.OptionalDType("dtype");
  const auto formula = [=](Value x, const Shape& axes, bool keep_dims) {
    const Value variance =
        Variance(Cast(x, WorkingType(dtype.value_or(x.dtype()))), axes, keep_dims, correction);
    return kTakesRoot ? SquareRoot(variance) : variance;
  };
  Layer layer = LayerOf(
      Reduction{formula, attributes.OptionalTuple("axis"), attributes.Bool("keepdims", false)});
  layer.dtype = FixedDType(dtype);
  return layer;
}

// The weights have the data's shape, or else run along the one axis. Their sum comes second.
Layer Average(Attributes& attributes) {
  const std::optional<Shape> listed = attributes.OptionalTuple("axis");
  const bool has_weights = attributes.Bool("weighted", true);
  const auto lower = [=](const Call& in) {
    const Value x = in[0];
    const Shape axes = listed.value_or(AxisRange(0, x.rank()));
    if (!has_weights) return Results{Mean(x, axes, false), ScalarLike(x, CountAlong(x, axes))};
    const bool is_vector = in[1].rank() != x.rank() && axes.size() == 1;
    const Value weights = in.Shaped(1, is_vector ? Shape{x.dim(axes[0])} : x.shape());
    const Value total = SumOver(weights, is_vector ? Shape{0} : axes);
    const Value weighted = x * (is_vector ? AlongAxis(weights, x, axes[0]) : weights);
    return Results{SumOver(weighted, axes) / total, total};
  };
  return {.lower = lower,
          .input_count = has_weights ? 2 : 1,
          .output_count = attributes.Bool("returned", false) ? 2 : 1};
}

Value VectorNorm(Value x, double order, const Shape& axes, bool keep_dims) {
  if (order == 0) return Cast(CountNonZero(x, axes, keep_dims), x.dtype());
  if (order == 1) return SumOfMagnitudes(x, axes, keep_dims);
  if (order == 2) return EuclideanNorm(x, axes, keep_dims);
  if (std::isinf(order)) {
    return Reduce(order > 0 ? ReduceKind::kMaximum : ReduceKind::kMinimum, Abs(x), axes, keep_dims);
  }
  const Value powers = Apply(ops::BinaryKind::kPower, Abs(x), ScalarLike(x, order));
  const Value sum = SumOver(powers, axes, keep_dims);
  return Apply(ops::BinaryKind::kPower, sum, ScalarLike(x, 1 / order));
}

// The largest or smallest sum of a column's magnitudes, for an order of 1 or -1, or else a row's.
Value MatrixNorm(Value x, double order, const Shape& axes, bool keep_dims) {
  const Value sums = SumOfMagnitudes(x, {axes[std::isinf(order) ? 1 : 0]}, true);
  return Reduce(order > 0 ? ReduceKind::kMaximum : ReduceKind::kMinimum, sums, axes, keep_dims);
}

Layer NumpyNorm(Attributes& attributes) {
  const double order = attributes.Float("ord", 2);
  // MXNet's Python passes 1 or -2 to ask for the root of the sum of squares, 2 for the nuclear
  // norm.
  const int64_t flag = attributes.Int("flag", -1);
  const auto formula = [=](Value x, const Shape& axes, bool keep_dims) {
    if (flag == 1 || flag == -2) return EuclideanNorm(x, axes, keep_dims);
    if (axes.size() == 1) return VectorNorm(x, order, axes, keep_dims);
    if (axes.size() == 2 && (std::abs(order) == 1 || std::isinf(order))) {
      return MatrixNorm(x, order, axes, keep_dims);
    }
    return x.builder().Fail(Invalid("expected one axis, or two with an 'ord' of 'fro', 1, -1, inf ",
                                    "or -inf: the other norms need a matrix factorisation"));
  };
  return LayerOf(
      Reduction{formula, attributes.OptionalTuple("axis"), attributes.Bool("keepdims", false)});
}

Layer RunningSum(Attributes& attributes) {
  const std::optional<int64_t> axis = attributes.OptionalInt("axis");
  const auto result_type = [dtype = attributes.OptionalDType("dtype")](DType x) {
    return dtype.value_or(x == DType::kBool ? DType::kInt64 : x);
  };
  Layer layer = LayerOf([=](Value x) {
    const Value terms = RoundTo(axis ? x : Flatten(x, 0), result_type(x.dtype()));
    return CumulativeSum(terms, axis.value_or(0));
  });
  if (axis) layer.hints = KeepShape();
  layer.dtype = [=](std::span<const DType> inputs) { return result_type(inputs[0]); };
  return layer;
}

Value Differences(Value x, int64_t axis) {
  const int64_t count = std::max<int64_t>(x.dim(axis) - 1, 0);
  const Value later = Slice(x, axis, 1, count);
  return later - Slice(x, axis, 0, count);
}

Layer Diff(Attributes& attributes) {
  constexpr int64_t kMaxOrder = 64;
  const int64_t order = attributes.Int("n", 1);
  if (order < 0 || order > kMaxOrder) {
    attributes.Fail(Invalid("attribute 'n': expected 0 to ", kMaxOrder, ", found ", order));
  }
  return LayerOf([order, axis = attributes.Int("axis", -1)](Value x) {
    for (int64_t i = 0; i < order; ++i) x = Differences(x, axis);
    return x;
  });
}

// What goes before and after the differences is an input, a number or nothing.
Layer FlatDiff(Attributes& attributes) {
  const bool has_first = attributes.Bool("to_begin_arr_given", false);
  const bool has_last = attributes.Bool("to_end_arr_given", false);
  const std::optional<double> first = attributes.OptionalFloat("to_begin_scalar");
  const std::optional<double> last = attributes.OptionalFloat("to_end_scalar");
  const auto lower = [=](const Call& in) {
    std::vector<Value> parts;
    if (has_first || first) parts.push_back(has_first ? in[1] : ScalarLike(in[0], *first));
    parts.push_back(Differences(Flatten(in[0], 0), 0));
    if (has_last || last) parts.push_back(has_last ? in.inputs().back() : ScalarLike(in[0], *last));
    for (Value& part : parts) part = Flatten(part, 0);
    return Concat(parts, 0);
  };
  return {.lower = lower, .input_count = 1 + (has_first ? 1 : 0) + (has_last ? 1 : 0)};
}

constexpr Slot kDataWeights[] = {{"a"}, {"weights"}};
constexpr std::string_view kFirstOfMany[] = {"output0"};
constexpr std::string_view kStd[] = {"std"};
constexpr std::string_view kVar[] = {"var"};

constexpr Formula kSum = Core<ReduceKind::kSum>;
constexpr Formula kProduct = Core<ReduceKind::kProduct>;
constexpr Formula kMaximum = Core<ReduceKind::kMaximum>;
constexpr Formula kMinimum = Core<ReduceKind::kMinimum>;

using enum Category;

constexpr Operator kRows[] = {
    {"sum", "sum_axis", kReduce, "The sum along axes.", kData, Classic<kSum>},
    {"mean", "", kReduce, "The mean along axes.", kData, Classic<Mean>},
    {"prod", "", kReduce, "The product along axes.", kData, Classic<kProduct>},
    {"max", "max_axis", kReduce, "The maximum along axes.", kData, Classic<kMaximum>},
    {"min", "min_axis", kReduce, "The minimum along axes.", kData, Classic<kMinimum>},
    {"norm", "", kReduce, "The L1 or L2 norm along axes.", kData, Norm},
    {"_np_sum", "", kReduce, "The sum along axes, as NumPy.", kData, Numpy<kSum>},
    {"_npi_mean", "", kReduce, "The mean along axes, as NumPy.", kData, Numpy<Mean>},
    {"_np_prod", "_np_product", kReduce, "The product along axes, as NumPy.", kData,
     Numpy<kProduct>},
    {"_np_max", "_np_amax", kReduce, "The maximum along axes, as NumPy.", kData, Numpy<kMaximum>},
    {"_np_min", "_np_amin", kReduce, "The minimum along axes, as NumPy.", kData, Numpy<kMinimum>},
    {"nansum", "", kReduce, "The sum along axes, of all but NaN.", kData, Classic<SumOfNumbers>},
    {"nanprod", "", kReduce, "The product along axes, of all but NaN.", kData,
     Classic<ProductOfNumbers>},
    {"_square_sum", "", kReduce, "The sum of squares along axes.", kData, Classic<SumOfSquares>},
    {"moments", "", kReduce, "The mean and the variance along axes.", kData, Moments},
    {"_np_all", "", kReduce, "Whether none is 0 along axes.", kData, Truth<All>, kPlainNames,
     kZeroGradient},
    {"_np_any", "_np_sometrue", kReduce, "Whether any is not 0 along axes.", kData, Truth<Any>,
     kPlainNames, kZeroGradient},
    {"_npi_std", "", kReduce, "The standard deviation along axes.", kData, Spread<true>, kStd},
    {"_npi_var", "", kReduce, "The variance along axes.", kData, Spread<false>, kVar},
    {"_npi_average", "", kReduce, "The weighted mean along axes.", kDataWeights, Average,
     kFirstOfMany},
    {"_npi_norm", "", kReduce, "A norm of vectors or matrices.", kData, NumpyNorm, kFirstOfMany},
    {"_np_cumsum", "cumsum", kReduce, "The running sum along an axis.", kData, RunningSum},
    {"_npi_diff", "", kArithmetic, "The differences of neighbours along an axis.", kData, Diff},
    {"_npi_ediff1d", "", kArithmetic, "The differences of all entries in turn.", kData, FlatDiff},
};

}  // namespace

std::span<const Operator> ReductionOperators() { return kRows; }

}  // namespace predictd::mxnet
