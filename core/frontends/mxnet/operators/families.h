// The rows of the operator table, one family to a file, and what the families share.
#pragma once

#include <span>

#include "core/frontends/mxnet/operator.h"
#include "core/graph/arrays.h"
#include "core/graph/formulas.h"

namespace predictd::mxnet {

std::span<const Operator> WindowOperators();
std::span<const Operator> ResizingOperators();
std::span<const Operator> SamplingOperators();
std::span<const Operator> PatchOperators();
std::span<const Operator> RecurrentOperators();
std::span<const Operator> AttentionOperators();
std::span<const Operator> BoxOperators();
std::span<const Operator> MultiBoxOperators();
std::span<const Operator> ProposalOperators();
std::span<const Operator> RegionOperators();
std::span<const Operator> LossOperators();
std::span<const Operator> ProductOperators();
std::span<const Operator> NormalizationOperators();
std::span<const Operator> ActivationOperators();
std::span<const Operator> CreationOperators();
std::span<const Operator> UnaryOperators();
std::span<const Operator> BinaryOperators();
std::span<const Operator> ReductionOperators();
std::span<const Operator> ShapeOperators();
std::span<const Operator> SlicingOperators();
std::span<const Operator> JoiningOperators();
std::span<const Operator> RearrangingOperators();
std::span<const Operator> IndexingOperators();
std::span<const Operator> SortingOperators();
std::span<const Operator> SequenceOperators();
std::span<const Operator> LinalgOperators();
std::span<const Operator> ContractionOperators();
std::span<const Operator> ImageOperators();
std::span<const Operator> ControlFlowOperators();

// For the last fields of a row.
inline constexpr std::span<const std::string_view> kPlainNames;
inline constexpr GradientSupport kZeroGradient = GradientSupport::kZero;
inline constexpr GradientSupport kNoGradient = GradientSupport::kNone;

inline constexpr Slot kData[] = {{"data"}};
inline constexpr Slot kLhsRhs[] = {{"lhs"}, {"rhs"}};
inline constexpr Slot kDataWeightBias[] = {
    {"data"}, {"weight", Slot::kWeight}, {"bias", Slot::kWeight}};

// A layer that applies `formula` to its one input and keeps the shape.
Layer Elementwise(std::function<Value(Value)> formula);

// The same for an operator without attributes.
template <Value (*kFormula)(Value)>
Layer Map(Attributes& /*none*/) {
  return Elementwise(kFormula);
}

inline Value Unchanged(Value x) { return x; }

using arrays::AxisRange;
using arrays::InsertAxis;
using arrays::RemoveAxis;

// Applies a real function as MXNet does: integers go through float32, and are truncated.
Value InFloats(Value x, const std::function<Value(Value)>& formula);

// A layer that applies `formula` to its one input, and may change the shape.
Layer LayerOf(std::function<Value(Value)> formula);

// `x` with the values that it would have as a `dtype`, in that dtype's working type.
Value RoundTo(Value x, DType dtype);

// `y`, but with `slope` for its gradient with respect to `x`, which has its type.
Value WithSlope(Value y, Value x, double slope);

// Outside NumPy mode MXNet has no scalars, and gives shape (1,) in their place.
Value AtLeastVector(Value x);

Value CubeRoot(Value x);

}  // namespace predictd::mxnet
