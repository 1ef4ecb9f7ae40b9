// Matrix products, and operators on the diagonals of matrices.
#include <algorithm>
#include <cstdlib>

#include "core/frontends/tensorflow/operators/rows.h"
#include "core/graph/contractions.h"

namespace predictd::tensorflow::operators {
namespace {

Value Multiply(const Call& call, Value a, Value b, bool transpose_a, bool transpose_b) {
  call.Require(a.rank() >= 2 && b.rank() >= 2, "expected matrices, found ", a.type(), " and ",
               b.type());
  b = Like(b, a);
  if (a.dtype() == DType::kFloat32) return MatMul(a, b, {transpose_a, transpose_b});
  return MatrixProduct(transpose_a ? MoveAxis(a, -1, -2) : a,
                       transpose_b ? MoveAxis(b, -1, -2) : b);
}

Formula MatMulOp(Attributes& attributes) {
  const bool transpose_a = attributes.Bool("transpose_a", false);
  const bool transpose_b = attributes.Bool("transpose_b", false);
  attributes.Ignore("grad_a");
  attributes.Ignore("grad_b");
  return [=](const Call& call) {
    RequireRank(call, call[0], 2, "a");
    RequireRank(call, call[1], 2, "b");
    return Multiply(call, call[0], call[1], transpose_a, transpose_b);
  };
}

Formula FusedMatMul(Attributes& attributes) {
  const Formula product = MatMulOp(attributes);
  return [product, steps = ReadFusedSteps(attributes, {})](const Call& call) {
    return steps(call, product(call)[0]);
  };
}

template <bool kConverts>
Formula BatchMatMul(Attributes& attributes) {
  const bool transpose_x = attributes.Bool("adj_x", false);
  const bool transpose_y = attributes.Bool("adj_y", false);
  const std::optional<DType> dtype =
      kConverts ? std::optional(attributes.Type("Tout")) : std::nullopt;
  attributes.Ignore("grad_x");
  attributes.Ignore("grad_y");
  return [=](const Call& call) {
    const auto factor = [&](int slot) {
      return Cast(call[slot], dtype.value_or(call[slot].dtype()));
    };
    const Value x = factor(0);
    return Multiply(call, x, factor(1), transpose_x, transpose_y);
  };
}

Formula EinsumOp(Attributes& attributes) {
  const std::string text = attributes.String("equation");
  const std::optional<Einsum> equation = Einsum::Parse(text);
  if (!equation) {
    attributes.Fail(Invalid("expected an equation such as 'ij,jk->ik', found ", Quoted(text)));
    return {};
  }
  return [sum = *equation](const Call& call) { return sum(Alike(call.From(0))); };
}

Value Cross(const Call& call) {
  const Value a = call[0];
  const Value b = Like(call[1], a);
  call.Require(a.dim(-1) == 3, "expected vectors of 3 entries, found ", a.type());
  RequireShape(call, b, a.shape(), "b");
  return Rolled(a * Rolled(b, -1, -1) - Rolled(a, -1, -1) * b, -1, -1);
}

// A negative count keeps the whole triangle.
Value MatrixBandPart(const Call& call) {
  const Value x = call[0];
  const Value numbers = DiagonalNumbers(call.builder(), x.dim(-2), x.dim(-1));
  const auto is_within = [&](Value distance, Value count) {
    count = Cast(ScalarOf(call, count, "a count of diagonals"), DType::kInt64);
    return Maximum(LessEqual(distance, count), Less(count, Number(count, 0)));
  };
  const Value is_low_enough = is_within(numbers, call[2]);
  const Value is_kept = Both(is_within(Apply(UnaryKind::kNegate, numbers), call[1]), is_low_enough);
  return Select(is_kept, x, Number(x, 0));
}

Value Diag(const Call& call) {
  const Shape& shape = call[0].shape();
  return Reshape(DiagonalMatrices(Flatten(call[0], 0), 0), Joined(shape, shape));
}

Value DiagPart(const Call& call) {
  const Shape half = Part(call[0].shape(), 0, call[0].rank() / 2);
  RequireShape(call, call[0], Joined(half, half), "an input");
  return Reshape(Diagonal(Reshape(call[0], {half.elements(), half.elements()}), 0), half);
}

// The number of the one diagonal that input `slot` names, or else 0.
int64_t KnownDiagonal(const Call& call, int slot) {
  if (!call.Has(slot)) return 0;
  const Shape band = KnownVector(call, call[slot], "diagonals");
  call.Require(band.rank() == 1 || band.rank() == 2, "expected 1 or 2 numbers in k, found ", band);
  if (band.front() != band.back()) {
    call.Fail(Unsupported("a band of several diagonals, ", band, ", is not supported"));
  }
  call.Require(band[0] > INT32_MIN && band[0] <= INT32_MAX, "there is no diagonal ", band[0]);
  return band[0];
}

// `matrices` with the last axis of `entries` on diagonal number `offset`.
Value WithDiagonal(const Call& call, Value matrices, Value entries, int64_t offset) {
  RequireShape(call, entries, Diagonal(matrices, offset).shape(), "a diagonal");
  const int64_t columns = matrices.dim(-1);
  const Value all_places =
      Reshape(Iota(call.builder(), matrices.dim(-2) * columns), {matrices.dim(-2), columns});
  const Value flat = Scatter(Flatten(matrices, matrices.rank() - 2), Diagonal(all_places, offset),
                             Like(entries, matrices), -1, IndexMode::kClamp);
  return Reshape(flat, matrices.shape());
}

// A size of -1 is the least that holds the diagonal. If both are, the matrices are square.
Value MatrixDiag(const Call& call) {
  const Value entries = call[0];
  if (!call.Has(1)) return DiagonalMatrices(entries, 0);
  const int64_t offset = KnownDiagonal(call, 1);
  int64_t rows = call.KnownInt(call[2]);
  int64_t columns = call.KnownInt(call[3]);
  if (rows == -1 && columns == -1) rows = columns = entries.dim(-1) + std::abs(offset);
  if (rows == -1) rows = entries.dim(-1) + std::max<int64_t>(-offset, 0);
  if (columns == -1) columns = entries.dim(-1) + std::max<int64_t>(offset, 0);
  const Value filler = Like(ScalarOf(call, call[4], "the padding"), entries);
  const Shape shape = Joined(Part(entries.shape(), 0, entries.rank() - 1), {rows, columns});
  return WithDiagonal(call, Broadcast(filler, shape), entries, offset);
}

Value MatrixDiagPart(const Call& call) { return Diagonal(call[0], KnownDiagonal(call, 1)); }

Value MatrixSetDiag(const Call& call) {
  return WithDiagonal(call, call[0], call[1], KnownDiagonal(call, 2));
}

template <auto kLower>
Formula OfOneDiagonal(Attributes& attributes) {
  attributes.Ignore("align");  // It places the shorter diagonals of a band.
  return kLower;
}

using enum Category;

constexpr Operator kRows[] = {
    {"MatMul", kLinearAlgebra, "Multiplies two matrices.", "a b", MatMulOp, GradientSupport::kFull,
     "product"},
    {"_FusedMatMul", kLinearAlgebra, "MatMul, then a bias and an activation.", "a b args...?",
     FusedMatMul, GradientSupport::kFull, "product"},
    {"BatchMatMulV2", kLinearAlgebra, "Multiplies stacks of matrices, broadcast.", "x y",
     BatchMatMul<false>, GradientSupport::kFull, "output", "BatchMatMul"},
    {"BatchMatMulV3", kLinearAlgebra, "BatchMatMulV2 in a chosen dtype.", "x y", BatchMatMul<true>,
     GradientSupport::kFull, "output:Tout"},
    {"Einsum", kLinearAlgebra, "Sums products as Einstein's notation says.", "inputs...", EinsumOp},
    {"Cross", kLinearAlgebra, "The cross products of vectors.", "a b", Plain<Cross>,
     GradientSupport::kFull, "product"},
    {"MatrixBandPart", kLinearAlgebra, "Zeros all but a band of diagonals.",
     "input num_lower num_upper", Plain<MatrixBandPart>, GradientSupport::kFull, "band"},
    {"Diag", kLinearAlgebra, "Makes the input a diagonal.", "diagonal", Plain<Diag>},
    {"DiagPart", kLinearAlgebra, "The inverse of Diag.", "input", Plain<DiagPart>,
     GradientSupport::kFull, "diagonal"},
    {"MatrixDiag", kLinearAlgebra, "Makes the last axis a diagonal.", "diagonal",
     Plain<MatrixDiag>},
    {"MatrixDiagV3", kLinearAlgebra, "Makes the last axis diagonal k.",
     "diagonal k num_rows num_cols padding_value", OfOneDiagonal<MatrixDiag>,
     GradientSupport::kFull, "output", "MatrixDiagV2"},
    {"MatrixDiagPart", kLinearAlgebra, "Each matrix's diagonal.", "input", Plain<MatrixDiagPart>,
     GradientSupport::kFull, "diagonal"},
    {"MatrixDiagPartV3", kLinearAlgebra, "Each matrix's diagonal k.", "input k padding_value",
     OfOneDiagonal<MatrixDiagPart>, GradientSupport::kFull, "diagonal", "MatrixDiagPartV2"},
    {"MatrixSetDiag", kLinearAlgebra, "Replaces each matrix's diagonal.", "input diagonal",
     Plain<MatrixSetDiag>},
    {"MatrixSetDiagV3", kLinearAlgebra, "Replaces each matrix's diagonal k.", "input diagonal k",
     OfOneDiagonal<MatrixSetDiag>, GradientSupport::kFull, "output", "MatrixSetDiagV2"},
};

}  // namespace

std::span<const Operator> ProductRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
