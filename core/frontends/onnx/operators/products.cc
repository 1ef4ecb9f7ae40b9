// Matrix products and determinants.
#include "core/frontends/onnx/operators/common.h"
#include "core/graph/contractions.h"
#include "core/graph/elimination.h"

namespace predictd::onnx {
namespace {

using namespace arrays;

Formula Multiply(Attributes& /*none*/) {
  return [](const Call& call) {
    return Cast(MatrixProduct(Widen(call[0]), Widen(call[1])), call[0].dtype());
  };
}

Value TransposedProduct(Value a, Value b, const ops::MatMul& op) {
  if (a.dtype() == DType::kFloat32 && a.rank() > 1) return MatMul(a, b, op);
  return MatrixProduct(op.transpose_a && a.rank() > 1 ? MoveAxis(a, -1, -2) : a,
                       op.transpose_b ? MoveAxis(b, -1, -2) : b);
}

Formula Gemm(Attributes& attributes) {
  const double alpha = attributes.Float("alpha", 1);
  const double beta = attributes.Float("beta", 1);
  const ops::MatMul op{.transpose_a = attributes.Bool("transA", false),
                       .transpose_b = attributes.Bool("transB", false)};
  return [=](const Call& call) {
    RequireRank(call, "B", call[1], 2);
    const DType dtype = call[0].dtype();
    const auto term = [&](Value x, double factor) {
      if (!IsFloat(dtype) && (alpha != 1 || beta != 1)) x = Cast(x, DType::kFloat64);
      return factor == 1 ? x : x * factor;
    };
    const Value product = term(TransposedProduct(Widen(call[0]), Widen(call[1]), op), alpha);
    if (!call.Has(2) || beta == 0) return Cast(product, dtype);
    const Value sum = product + term(Widen(call[2]), beta);
    call.Require(sum.shape() == product.shape(), "C does not broadcast to ", product.shape());
    return Cast(sum, dtype);
  };
}

Formula GroupedMatMul(Attributes& attributes) {
  const ops::MatMul op{.transpose_b = attributes.Bool("transB", false)};
  return [=](const Call& call) {
    constexpr ops::IndexMode kMode = ops::IndexMode::kRefuse;
    const Value rows = Widen(call[0]);
    const Value weights = Widen(call[1]);
    const Value groups = call[2];
    RequireRank(call, "an input", rows, 2);
    RequireRank(call, "weights", weights, 3);
    RequireShape(call, "group_indices", groups, {rows.dim(0), groups.dim(-1)});
    // Every group's product is far smaller than a copy of the weights for each choice.
    const Value all = MoveAxis(TransposedProduct(rows, weights, op), 0, 1);
    Value y = GatherElements(all, InsertAxis(groups, 2), 1, kMode);
    if (call.Has(3)) {
      RequireShape(call, "a bias", call[3], {weights.dim(0), y.dim(2)});
      y = y + Gather(Widen(call[3]), groups, 0, kMode);
    }
    return Cast(y, call[0].dtype());
  };
}

Formula Contract(Attributes& attributes) {
  const std::string text = attributes.String("equation");
  const std::optional<Einsum> equation = Einsum::Parse(text);
  attributes.Require(equation.has_value(), "attribute 'equation' is malformed: ", Quoted(text));
  return [=](const Call& call) {
    std::vector<Value> operands = call.From(0);
    call.Require(equation->operand_count() == call.size(), "the equation has ",
                 equation->operand_count(), " operands, found ", call.size());
    for (Value& operand : operands) operand = Widen(operand);
    return Cast((*equation)(operands), call[0].dtype());
  };
}

Formula Det(Attributes& /*none*/) {
  return Widened([](Value x) { return Reduce(ops::ReduceKind::kProduct, Pivots(x), {-1}, false); });
}

using enum Category;

constexpr Operator kRows[] = {
    {"MatMul", kLinearAlgebra, "Multiplies stacks of matrices.", "A B", Multiply},
    {"Gemm", kNeuralNetwork, "alpha * A B + beta * C.", "A B C?", Gemm},
    {"GroupedMatMul", kTransformer, "Multiplies each row by the matrices that it chooses.",
     "input weights group_indices bias?", GroupedMatMul},
    {"Einsum", kLinearAlgebra, "Sums products as an equation says.", "Inputs...", Contract},
    {"Det", kLinearAlgebra, "The determinants of square matrices.", "X", Det},
};

}  // namespace

std::span<const Operator> ProductOperators() { return kRows; }

}  // namespace predictd::onnx
