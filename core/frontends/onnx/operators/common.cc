#include "core/frontends/onnx/operators/common.h"

#include <cmath>
#include <limits>
#include <vector>

#include "core/frontends/onnx/operators/families.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::UnaryKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool IsSignedInteger(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kInt64; }

// How many values an integer dtype has.
double SpanOf(DType dtype) { return std::ldexp(1, 8 * static_cast<int>(SizeOf(dtype))); }

double LowestInteger(DType dtype) { return IsSignedInteger(dtype) ? -SpanOf(dtype) / 2 : 0; }

DType DTypeOfAttribute(Attributes& attributes, std::string_view name, int64_t number) {
  const absl::StatusOr<DType> dtype = DTypeFromNumber(number);
  attributes.Fail(WithContext(dtype.status(), Text("attribute ", Quoted(name))));
  return dtype.value_or(DType::kFloat32);
}

Value BelowMaximum(Value x, int64_t axis) {
  return x.dim(axis) == 0 ? x : x - Reduce(ops::ReduceKind::kMaximum, x, {axis}, true);
}

}  // namespace

std::optional<DType> ReadDType(Attributes& attributes, std::string_view name) {
  const int64_t number = attributes.OptionalInt(name).value_or(0);
  if (number == 0) return std::nullopt;
  return DTypeOfAttribute(attributes, name, number);
}

DType ReadRequiredDType(Attributes& attributes, std::string_view name) {
  return DTypeOfAttribute(attributes, name, attributes.Int(name));
}

int64_t ReadCount(Attributes& attributes, std::string_view name, std::optional<int64_t> fallback) {
  constexpr int64_t kMaxCount = int64_t{1} << 28;
  const int64_t count = attributes.Int(name, fallback);
  const bool fits = count >= 1 && count <= kMaxCount;
  attributes.Require(fits, "attribute ", Quoted(name), ": expected 1 to ", kMaxCount, ", found ",
                     count);
  return fits ? count : 1;
}

MovedInts::MovedInts(Attributes& attributes, std::string_view name, int since, int slot)
    : name_(name), slot_(slot) {
  if (attributes.version() < since) attribute_ = attributes.OptionalInts(name);
}

std::optional<Shape> MovedInts::Find(const Call& call) const {
  return call.Has(slot_) ? call.KnownInts(call[slot_]) : attribute_;
}

Shape MovedInts::Get(const Call& call) const {
  std::optional<Shape> found = Find(call);
  call.Require(found.has_value(), Quoted(name_), " is missing");
  return *std::move(found);
}

void RequireSizes(const Call& call, const Shape& sizes) {
  if (absl::Status status = Validate(sizes); !status.ok()) call.Fail(std::move(status));
}

void RequireShape(const Call& call, std::string_view role, Value found, const Shape& expected) {
  call.Require(found.shape() == expected, "expected ", role, " of ", expected, ", found ",
               found.shape());
}

void RequireRank(const Call& call, std::string_view role, Value found, int expected) {
  call.Require(found.rank() == expected, "expected ", role, " with ", expected, " axes, found ",
               found.shape());
}

Shape ResolveAxes(const Call& call, const Shape& axes, int rank) {
  Shape resolved;
  std::vector<bool> is_taken(rank);
  for (const int64_t axis : axes) {
    call.Require(axis >= -rank && axis < rank, "no axis ", axis, " among ", rank, " axes");
    resolved.push_back(axis < 0 ? axis + rank : axis);
    call.Require(!is_taken[resolved.back()], "axis ", resolved.back(), " is repeated in ", axes);
    is_taken[resolved.back()] = true;
  }
  return resolved;
}

Value AsScalar(const Call& call, Value x) {
  call.Require(x.shape().elements() == 1, "expected one number, found ", x.type());
  return x.rank() == 0 ? x : Reshape(x, {});
}

Value PerChannel(const Call& call, int slot, Value images) {
  call.Require(call[slot].shape() == Shape{images.dim(1)}, "expected input ", slot,
               " to have one entry for each of ", images.dim(1), " channels, found ",
               call[slot].shape());
  return AlongAxis(Cast(call[slot], images.dtype()), images, 1);
}

Value Widen(Value x) {
  const bool is_half = x.dtype() == DType::kFloat16 || x.dtype() == DType::kBfloat16;
  return is_half ? Cast(x, DType::kFloat32) : x;
}

Value AsFloat32(const Call& call, Value x) {
  const Value wide = Widen(x);
  if (wide.dtype() != DType::kFloat32) {
    call.Fail(Unsupported("expected float32, float16 or bfloat16, found ", x.type()));
  }
  return wide;
}

Formula Widened(std::function<Value(Value)> formula) {
  return [formula = std::move(formula)](const Call& call) {
    return Cast(formula(Widen(call[0])), call[0].dtype());
  };
}

Value Lowest(GraphBuilder& builder, DType dtype) {
  return builder.Scalar(IsFloat(dtype) ? -kInfinity : LowestInteger(dtype), dtype);
}

Value Highest(GraphBuilder& builder, DType dtype) {
  if (IsFloat(dtype) || dtype == DType::kBool) return builder.Scalar(kInfinity, dtype);
  return Lowest(builder, dtype) - 1;  // It wraps.
}

Value Saturate(Value x, DType dtype) {
  const double low = LowestInteger(dtype);
  return Cast(Clip(Apply(UnaryKind::kRoundToEven, x), low, low + SpanOf(dtype) - 1), dtype);
}

Value Clip(Value x, double low, double high) { return Apply({UnaryKind::kClip, low, high}, x); }

Value Square(Value x) { return Apply(UnaryKind::kSquare, x); }

Value LogOfTotal(Value powers, int64_t axis) {
  const Value ones = Equal(powers, ScalarLike(powers, 1));
  const Value count = SumOver(ones, {axis}, /*keep_dims=*/true);
  const Value rest = SumOver(powers - ones, {axis}, /*keep_dims=*/true);
  return Select(count, Apply(UnaryKind::kLog1p, rest + Apply(UnaryKind::kRelu, count - 1)),
                Apply(UnaryKind::kLog, rest + count));
}

Value AnySoftmax(Value x, int64_t axis) {
  // The standard's results have float16 rounded at each step, which is safe while the sum fits.
  constexpr int64_t kLargestFloat16 = 65504;
  const bool goes_by_steps = x.dtype() == DType::kFloat64 ||
                             (x.dtype() == DType::kFloat16 && x.dim(axis) <= kLargestFloat16);
  if (!goes_by_steps) return Cast(Softmax(Widen(x), axis), x.dtype());
  const Value powers = Apply(UnaryKind::kExp, BelowMaximum(x, axis));
  return powers / SumOver(powers, {axis}, /*keep_dims=*/true);
}

Value AnyLogSoftmax(Value x, int64_t axis) {
  if (x.dtype() != DType::kFloat64) return Cast(LogSoftmax(Widen(x), axis), x.dtype());
  const Value shifted = BelowMaximum(x, axis);
  return shifted - LogOfTotal(Apply(UnaryKind::kExp, shifted), axis);
}

std::vector<Value> RunSteps(const Call& call, const LoopDefinition& loop) {
  constexpr int64_t kMaxUnrolled = 64;
  const bool unrolls = loop.max_iterations > 0 && loop.max_iterations <= kMaxUnrolled;
  std::vector<Value> results =
      unrolls ? UnrolledLoop(call.builder(), loop) : Loop(call.builder(), loop);
  call.Require(!results.empty(), "the loop has no results");
  return results;
}

Value Detached(const Call& call, Value part, Value whole) {
  const bool is_small = whole.shape().elements() <= kMaxRank && part.shape().elements() <= kMaxRank;
  if (!is_small || whole.rank() != 1 || !part.node().is_constant()) return part;
  return call.builder().Literal(call.Known(part));
}

}  // namespace predictd::onnx
