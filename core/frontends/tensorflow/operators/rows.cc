#include "core/frontends/tensorflow/operators/rows.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace predictd::tensorflow::operators {
namespace {

bool IsUnsigned(DType dtype) { return dtype < DType::kInt8; }

double LargestFloat(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1.FFCp15;
  if (dtype == DType::kBfloat16) return 0x1.FEp127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max()
                                  : std::numeric_limits<double>::max();
}

Value GeluByTanh(Value x) {
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value inner = (Apply(UnaryKind::kSquare, x) * 0.044715 + 1) * x * slope;
  return (Apply(UnaryKind::kTanh, inner) + 1) * x * 0.5;
}

// One entry of 'fused_ops'.
struct FusedStep {
  std::string name;
  double epsilon = 0;
  double leak = 0;
  Layout layout;

  std::optional<ops::Unary> Activation() const {
    if (name == "Relu") return ops::Unary{UnaryKind::kRelu};
    if (name == "Relu6") return ops::Unary{UnaryKind::kClip, 0, 6};
    if (name == "Elu") return ops::Unary{UnaryKind::kElu, 1};
    if (name == "LeakyRelu") return ops::Unary{UnaryKind::kLeakyRelu, leak};
    if (name == "Sigmoid") return ops::Unary{UnaryKind::kSigmoid};
    if (name == "Tanh") return ops::Unary{UnaryKind::kTanh};
    if (name == "GeluExact") return ops::Unary{UnaryKind::kGelu};
    return std::nullopt;
  }

  // Nothing if there is no such step.
  std::optional<int> ArgumentCount() const {
    if (name == "FusedBatchNorm") return 4;
    if (name == "BiasAdd" || name == "Prelu" || name == "Add") return 1;
    if (name == "NoOp" || name == "GeluApproximate" || Activation()) return 0;
    return std::nullopt;
  }

  Value Take(const Call& call, Value x, int slot) const {
    if (const std::optional<ops::Unary> activation = Activation()) return Apply(*activation, x);
    if (name == "NoOp") return x;
    if (name == "GeluApproximate") return GeluByTanh(x);
    if (name == "FusedBatchNorm") return NormalizeWithStatistics(call, x, 1, slot, epsilon);
    if (name == "BiasAdd") return x + PerChannel(call, call[slot], x, 1, "a bias");
    call.Require(call[slot].rank() <= x.rank(), "the argument of ", name, " has too many axes");
    const Value operand = layout.ToCore(WithRank(Like(call[slot], x), x.rank()));
    return Apply(name == "Add" ? BinaryKind::kAdd : BinaryKind::kPrelu, x, operand);
  }
};

}  // namespace

int64_t OutputCount(Attributes& attributes, std::string_view name) {
  const int64_t count = attributes.Int(name);
  attributes.Require(count >= 0 && count <= kMaxOutputs, "attribute ", Quoted(name),
                     ": expected 0 to ", kMaxOutputs, " outputs, found ", count);
  return std::clamp<int64_t>(count, 0, kMaxOutputs);
}

bool AreOfOneKind(DType a, DType b) {
  return IsFloat(a) == IsFloat(b) && (a == DType::kBool) == (b == DType::kBool);
}

Value Like(Value x, Value like) {
  return AreOfOneKind(x.dtype(), like.dtype()) ? Cast(x, like.dtype()) : x;
}

std::vector<Value> Alike(std::vector<Value> values) {
  if (values.empty()) return values;
  const Value widest =
      *std::ranges::max_element(values, {}, [](Value value) { return SizeOf(value.dtype()); });
  for (Value& value : values) value = Like(value, widest);
  return values;
}

Value AsFloat32(Value x) {
  return IsFloat(x.dtype()) || SizeOf(x.dtype()) <= 2 ? Cast(x, DType::kFloat32) : x;
}

Value Number(Value like, int64_t number) { return ScalarLike(like, static_cast<double>(number)); }

Value Lowest(Value like) {
  const DType dtype = like.dtype();
  if (IsFloat(dtype)) return ScalarLike(like, -LargestFloat(dtype));
  const int bits = 8 * static_cast<int>(SizeOf(dtype));
  return ScalarLike(like, IsUnsigned(dtype) ? 0 : std::ldexp(-1, bits - 1));
}

Value Highest(Value like) {
  if (IsFloat(like.dtype())) return ScalarLike(like, LargestFloat(like.dtype()));
  // Integers wrap, and a double could not hold the largest.
  return Cast(Cast(Lowest(like), DType::kInt64) - 1, like.dtype());
}

Value ZerosLike(Value x) { return Full(x.builder(), x.type(), 0); }

Value Clamped(Value x, double low, double high) {
  return Apply(ops::Unary{UnaryKind::kClip, low, high}, x);
}

Value Both(Value a, Value b) {
  return Apply(BinaryKind::kBitAnd, Cast(a, DType::kBool), Cast(b, DType::kBool));
}

Shape KnownVector(const Call& call, Value vector, std::string_view role, int count) {
  const int64_t found = vector.shape().elements();
  call.Require(vector.rank() <= 1, "expected a vector of ", role, ", found ", vector.type());
  call.Require(count < 0 || found == count, "expected ", count, " ", role, ", found ", found);
  call.Require(found <= kMaxOutputs, "expected at most ", kMaxOutputs, " ", role, ", found ",
               found);
  return call.KnownInts(vector);
}

Shape KnownShape(const Call& call, Value vector) {
  Shape shape = KnownVector(call, vector, "sizes");
  if (absl::Status status = Validate(shape); !status.ok()) call.Fail(std::move(status));
  return shape;
}

Shape KnownWidths(const Call& call, Value matrix, int count, std::string_view role) {
  RequireShape(call, matrix, {count, 2}, role);
  Shape widths = call.KnownInts(matrix);
  call.Require(std::ranges::all_of(widths, [](int64_t width) { return Validate({width}).ok(); }),
               "expected ", role, " that are neither negative nor huge, found ", widths);
  return widths;
}

Value Padded(Value x, Value filler, int first_axis, const Shape& widths) {
  for (int at = 0; at < widths.rank(); at += 2) {
    x = PadWith(filler, x, first_axis + at / 2, widths[at], widths[at + 1]);
  }
  return x;
}

void RequireRank(const Call& call, Value x, int rank, std::string_view role) {
  call.Require(x.rank() == rank, "expected ", role, " with ", rank, " axes, found ", x.type());
}

void RequireShape(const Call& call, Value x, const Shape& shape, std::string_view role) {
  call.Require(x.shape() == shape, "expected ", role, " of shape ", shape, ", found ", x.type());
}

Value ScalarOf(const Call& call, Value x, std::string_view role) {
  call.Require(x.shape().elements() == 1, "expected one number as ", role, ", found ", x.type());
  return Reshape(x, {});
}

Layout Layout::Read(Attributes& attributes, int spatial_axes) {
  const std::string_view format =
      spatial_axes == 3 ? attributes.Choice("data_format", {"NDHWC", "NCDHW"}, "NDHWC")
                        : attributes.Choice("data_format", {"NHWC", "NCHW"}, "NHWC");
  return {.channels_last = format.ends_with('C')};
}

Shape Layout::ToCore(Shape list) const {
  if (channels_last) std::rotate(list.begin() + 1, list.end() - 1, list.end());
  return list;
}

Value PerChannel(const Call& call, Value vector, Value x, int axis, std::string_view role) {
  RequireShape(call, vector, {x.dim(axis)}, role);
  return AlongAxis(Like(vector, x), x, axis);
}

Value NormalizeWithStatistics(const Call& call, Value x, int axis, int first_slot, double epsilon) {
  const Value scale = PerChannel(call, call[first_slot], x, axis, "a scale");
  const Value offset = PerChannel(call, call[first_slot + 1], x, axis, "an offset");
  const Value mean = PerChannel(call, call[first_slot + 2], x, axis, "a mean");
  const Value variance = PerChannel(call, call[first_slot + 3], x, axis, "a variance");
  const Value factor = scale * Apply(UnaryKind::kRsqrt, variance + epsilon);
  const Value shift = offset - mean * factor;
  return x * factor + shift;
}

FusedSteps ReadFusedSteps(Attributes& attributes, Layout layout) {
  const double epsilon = attributes.Float("epsilon", 1e-4);
  const double leak = attributes.Float("leakyrelu_alpha", 0.2);
  // They describe the inputs, which speak for themselves.
  for (const char* name : {"num_args", "num_host_args", "TArgs"}) attributes.Ignore(name);
  std::vector<FusedStep> steps;
  int64_t input_count = 2;
  for (std::string& name : attributes.Strings("fused_ops")) {
    const FusedStep& step = steps.emplace_back(std::move(name), epsilon, leak, layout);
    if (!step.ArgumentCount()) {
      attributes.Fail(Unsupported("the fused step ", Quoted(step.name), " is not supported"));
    }
    input_count += step.ArgumentCount().value_or(0);
  }
  return [steps, input_count](const Call& call, Value x) {
    call.Require(call.size() == input_count, "expected ", input_count,
                 " inputs for the steps in 'fused_ops', found ", call.size());
    int slot = 2;
    for (const FusedStep& step : steps) {
      x = step.Take(call, x, slot);
      slot += step.ArgumentCount().value_or(0);
    }
    return x;
  };
}

}  // namespace predictd::tensorflow::operators
