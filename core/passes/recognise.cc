#include <cmath>
#include <numbers>

#include "core/graph/formulas.h"
#include "core/passes/passes.h"
#include "core/passes/rewrite.h"

namespace predictd {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

// Each of these takes a value apart, and gives nothing if it was not made that way or is itself
// nothing. So they nest, as the formula does from the outside in.
using Match = std::optional<Value>;

bool AreSame(Match a, Match b) { return a && b && a->id() == b->id(); }

Match ArgumentOf(Match value, UnaryKind kind) {
  const auto* unary = value ? value->node().As<ops::Unary>() : nullptr;
  return unary != nullptr && unary->kind == kind ? Match(InputsOf(*value)[0]) : std::nullopt;
}

std::pair<Match, Match> OperandsOf(Match value, BinaryKind kind) {
  const auto* binary = value ? value->node().As<ops::Binary>() : nullptr;
  if (binary == nullptr || binary->kind != kind) return {};
  return {InputsOf(*value)[0], InputsOf(*value)[1]};
}

// To within a float's rounding.
bool IsNumber(Match value, double number) {
  const std::optional<float> found = value ? ScalarValue(value->node()) : std::nullopt;
  return found && std::abs(*found - number) <= 2e-7 * number;
}

// x, of `x KIND number` in either order.
Match Beside(Match value, BinaryKind kind, double number) {
  const auto [a, b] = OperandsOf(value, kind);
  return IsNumber(b, number) ? a : IsNumber(a, number) ? b : std::nullopt;
}

// x, of x / divisor or of the same as a product.
Match DividendOf(Match value, double divisor) {
  const auto [a, b] = OperandsOf(value, BinaryKind::kDivide);
  return IsNumber(b, divisor) ? a : Beside(value, BinaryKind::kMultiply, 1 / divisor);
}

Match SquaredIn(Match value) {
  const auto [a, b] = OperandsOf(value, BinaryKind::kMultiply);
  return AreSame(a, b) ? a : ArgumentOf(value, UnaryKind::kSquare);
}

// x, of its mean along `axis`.
Match AveragedIn(Match value, const Shape& shape, int axis) {
  const Match sum = DividendOf(value, static_cast<double>(shape[axis]));
  const auto* reduce = sum ? sum->node().As<ops::Reduce>() : nullptr;
  if (reduce == nullptr || reduce->kind != ops::ReduceKind::kSum || reduce->axis != axis) {
    return std::nullopt;
  }
  const Value x = InputsOf(*sum)[0];
  return x.shape() == shape ? Match(x) : std::nullopt;
}

// x, of 1 + erf(x / sqrt(2)).
Match GatedIn(Match value) {
  return DividendOf(ArgumentOf(Beside(value, BinaryKind::kAdd, 1), UnaryKind::kErf),
                    std::numbers::sqrt2);
}

// x * (1 + erf(x / sqrt(2))) / 2, with the half on either factor or on their product.
Match Gelu(Value a, Value b, BinaryKind kind) {
  const auto gelu = [](Match x, Match gate) {
    return AreSame(x, GatedIn(gate)) ? Match(Apply(UnaryKind::kGelu, *x)) : std::nullopt;
  };
  if (IsNumber(b, kind == BinaryKind::kMultiply ? 0.5 : 2)) {
    const auto [first, second] = OperandsOf(a, BinaryKind::kMultiply);
    const Match found = gelu(first, second);
    return found ? found : gelu(second, first);
  }
  if (kind != BinaryKind::kMultiply) return std::nullopt;
  const Match found = gelu(DividendOf(a, 2), b);
  return found ? found : gelu(a, DividendOf(b, 2));
}

// d / sqrt(mean(d * d) + epsilon), where d is x - mean(x).
Match Normalization(Value deviation, Value scale, BinaryKind kind) {
  const auto [x, mean] = OperandsOf(deviation, BinaryKind::kSubtract);
  const auto [variance, epsilon] = OperandsOf(
      ArgumentOf(scale, kind == BinaryKind::kDivide ? UnaryKind::kSqrt : UnaryKind::kRsqrt),
      BinaryKind::kAdd);
  const std::optional<float> small = epsilon ? ScalarValue(epsilon->node()) : std::nullopt;
  if (!x || !small || !(*small >= 0)) return std::nullopt;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (AreSame(x, AveragedIn(mean, x->shape(), axis)) &&
        AreSame(deviation, SquaredIn(AveragedIn(variance, x->shape(), axis)))) {
      return Normalize(*x, axis, *small);
    }
  }
  return std::nullopt;
}

Match Recognise(const Site& site) {
  const auto* binary = site.node.As<ops::Binary>();
  if (binary == nullptr || site.node.type.dtype != DType::kFloat32 || site.node.type.bytes() == 0 ||
      (binary->kind != BinaryKind::kMultiply && binary->kind != BinaryKind::kDivide)) {
    return std::nullopt;
  }
  for (int first = 0; first < (binary->kind == BinaryKind::kMultiply ? 2 : 1); ++first) {
    for (const auto formula : {Gelu, Normalization}) {
      const Match found = formula(site.inputs[first], site.inputs[1 - first], binary->kind);
      // A scalar with more axes than x would have added them.
      if (found && found->type() == site.node.type) return found;
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Graph> RecogniseFormulas(Graph graph) {
  return Rewrite(std::move(graph), Recognise);
}

}  // namespace predictd
