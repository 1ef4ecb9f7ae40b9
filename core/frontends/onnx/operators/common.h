// The families of the operator table, and what they share.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/flow/operator.h"
#include "core/graph/arrays.h"
#include "core/graph/control.h"

namespace predictd::onnx {

using flow::Attributes;
using flow::Call;
using flow::Formula;
using flow::Operator;

std::span<const Operator> ActivationOperators();
std::span<const Operator> AttentionOperators();
std::span<const Operator> ConvolutionOperators();
std::span<const Operator> DetectionOperators();
std::span<const Operator> ElementwiseOperators();
std::span<const Operator> IndexingOperators();
std::span<const Operator> NormalizationOperators();
std::span<const Operator> PoolingOperators();
std::span<const Operator> ProductOperators();
std::span<const Operator> QuantizationOperators();
std::span<const Operator> RecurrentOperators();
std::span<const Operator> ReductionOperators();
std::span<const Operator> ResizingOperators();
std::span<const Operator> SamplingOperators();
std::span<const Operator> ShapeOperators();
std::span<const Operator> SignalOperators();
std::span<const Operator> SlicingOperators();

// A dtype given by its number. Nothing if the attribute is absent or 0.
std::optional<DType> ReadDType(Attributes& attributes, std::string_view name);
DType ReadRequiredDType(Attributes& attributes, std::string_view name);

// An integer from 1 to 2^28, so that two of them can be multiplied.
int64_t ReadCount(Attributes& attributes, std::string_view name,
                  std::optional<int64_t> fallback = std::nullopt);

// A list that was an attribute until operator set `since` made it input `slot`.
class MovedInts {
 public:
  MovedInts(Attributes& attributes, std::string_view name, int since, int slot);

  // Nothing if the node has neither.
  std::optional<Shape> Find(const Call& call) const;
  Shape Get(const Call& call) const;

 private:
  std::string_view name_;
  std::optional<Shape> attribute_;
  int slot_;
};

// These abandon the formula.
void RequireSizes(const Call& call, const Shape& sizes);
void RequireShape(const Call& call, std::string_view role, Value found, const Shape& expected);
void RequireRank(const Call& call, std::string_view role, Value found, int expected);

// `axes` counted from the front of `rank` axes. None may repeat.
Shape ResolveAxes(const Call& call, const Shape& axes, int rank);
// `x` must have one element.
Value AsScalar(const Call& call, Value x);
// Input `slot`, which must be a vector with an entry for each channel, shaped to match `images`.
Value PerChannel(const Call& call, int slot, Value images);

// Half precision as float32, so that a formula of several steps rounds only once.
Value Widen(Value x);
// The same for the core ops that have no float64 form. Refuses anything but the narrower floats.
Value AsFloat32(const Call& call, Value x);

// A formula of the first input alone. It is widened, and the result gets its dtype.
Formula Widened(std::function<Value(Value)> formula);

// The extremes of a dtype as scalars. Those of floats are infinite.
Value Lowest(GraphBuilder& builder, DType dtype);
Value Highest(GraphBuilder& builder, DType dtype);
// Rounds floats to the nearest integer that `dtype` holds, halves to even.
Value Saturate(Value x, DType dtype);

Value Clip(Value x, double low, double high);
Value Square(Value x);
// log(sum(powers)), keeping `axis`. Where a power is 1 the others count, however small they are.
Value LogOfTotal(Value powers, int64_t axis);
// Along one axis, for every float dtype.
Value AnySoftmax(Value x, int64_t axis);
Value AnyLogSoftmax(Value x, int64_t axis);

// The results of a loop with no condition. A short one is unrolled, and so can be batched.
std::vector<Value> RunSteps(const Call& call, const LoopDefinition& loop);

// `part` was picked from `whole`. If that is a constant as small as a shape, the part becomes a
// literal of its own, so that a size taken from a shape does not seem to depend on the batch's.
Value Detached(const Call& call, Value part, Value whole);

}  // namespace predictd::onnx
