#include "core/frontends/mxnet/operators/families.h"

#include "core/frontends/mxnet/dtypes.h"

namespace predictd::mxnet {

Layer Elementwise(std::function<Value(Value)> formula) {
  return {.lower = [formula = std::move(formula)](const Call& in) { return formula(in[0]); },
          .hints = KeepShape()};
}

Value InFloats(Value x, const std::function<Value(Value)>& formula) {
  return Cast(formula(Cast(x, DType::kFloat32)), x.dtype());
}

Layer LayerOf(std::function<Value(Value)> formula) {
  return {.lower = [formula = std::move(formula)](const Call& in) { return formula(in[0]); }};
}

Value RoundTo(Value x, DType dtype) {
  // Going through float64 would change nothing.
  return Cast(dtype == DType::kFloat64 ? x : Cast(x, dtype), WorkingType(dtype));
}

Value WithSlope(Value y, Value x, double slope) {
  if (!IsFloat(x.dtype())) return y;
  // 0 for every finite number, and NaN for the rest.
  const Value change = StopGradient(x) * slope - x * slope;
  return StopGradient(y) - Select(change, ScalarLike(x, 0), change);
}

Value AtLeastVector(Value x) { return x.rank() == 0 ? Reshape(x, {1}) : x; }

Value CubeRoot(Value x) { return Apply(ops::UnaryKind::kCbrt, x); }

}  // namespace predictd::mxnet
