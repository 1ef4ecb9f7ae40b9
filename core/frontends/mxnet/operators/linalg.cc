// The linalg namespace. Leading axes count matrices.
#include <cmath>
#include <cstdlib>

#include "core/frontends/mxnet/operators/families.h"
#include "core/graph/elimination.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;

Value Scaled(Value x, double factor) { return factor == 1 ? x : x * factor; }

Value Transposed(Value a) { return MoveAxis(a, -1, -2); }

Value Product(Value a, Value b, const ops::MatMul& options) {
  if (Part(a.shape(), 0, a.rank() - 2) != Part(b.shape(), 0, b.rank() - 2)) {
    return a.builder().Fail(Invalid("expected two stacks of matrices with equal batch axes"));
  }
  return MatMul(a, b, options);
}

Value Square(Value matrices) {
  if (matrices.dim(-1) == matrices.dim(-2)) return matrices;
  return matrices.builder().Fail(Invalid("expected square matrices"));
}

// `axis` counts the matrices' rows. The last axis always counts their columns.
template <bool kAddsThird>
Layer Gemm(Attributes& attributes) {
  const ops::MatMul options{attributes.Bool("transpose_a", false),
                            attributes.Bool("transpose_b", false)};
  const double alpha = attributes.Float("alpha", 1);
  const double beta = kAddsThird ? attributes.Float("beta", 1) : 0;
  const int64_t axis = attributes.Int("axis", -2);
  return {.lower = [=](const Call& in) {
    if (in[0].Axis(axis) == in[0].rank() - 1) return in.Fail("'axis' cannot be the last axis");
    const Value a = MoveAxis(in[0], axis, -2);
    const Value b = MoveAxis(in[1], axis, -2);
    const Value y = Scaled(MoveAxis(Product(a, b, options), -2, axis), alpha);
    if (!kAddsThird) return y;
    const Value c = in.Shaped(2, y.shape());
    return beta == 0 ? y : y + Scaled(c, beta);
  }};
}

Layer Syrk(Attributes& attributes) {
  const bool transpose = attributes.Bool("transpose", false);
  const double alpha = attributes.Float("alpha", 1);
  return LayerOf([=](Value a) { return Scaled(MatMul(a, a, {transpose, !transpose}), alpha); });
}

Layer Trmm(Attributes& attributes) {
  const bool transpose = attributes.Bool("transpose", false);
  const bool on_right = attributes.Bool("rightside", false);
  const bool is_lower = attributes.Bool("lower", true);
  const double alpha = attributes.Float("alpha", 1);
  return {.lower = [=](const Call& in) {
    const Value a = Triangle(Square(in[0]), 0, is_lower);
    return Scaled(on_right ? Product(in[1], a, {.transpose_b = transpose})
                           : Product(a, in[1], {.transpose_a = transpose}),
                  alpha);
  }};
}

Layer SumLogDiag(Attributes& /*none*/) {
  return LayerOf([](Value a) {
    return AtLeastVector(SumOver(Apply(ops::UnaryKind::kLog, Diagonal(Square(a), 0)), {-1}));
  });
}

Layer ExtractDiag(Attributes& attributes) {
  return LayerOf([k = attributes.Int("offset", 0)](Value a) { return Diagonal(Square(a), k); });
}

Layer MakeDiag(Attributes& attributes) {
  return LayerOf([k = attributes.Int("offset", 0)](Value a) { return DiagonalMatrices(a, k); });
}

// One triangle of a square matrix, listed row by row if it is the lower, and else column by column.
struct PackedTriangle {
  int64_t offset;
  bool is_lower;

  static PackedTriangle Read(Attributes& attributes) {
    const int64_t offset = attributes.Int("offset", 0);
    const bool is_lower = attributes.Bool("lower", true);
    return {offset, offset == 0 ? is_lower : offset < 0};
  }

  // Where its entries lie in the flattened matrix. A stable sort lists the marked ones in order.
  Value Places(GraphBuilder& builder, int64_t side) const {
    const Value marks =
        Triangle(Full(builder, {DType::kInt32, {side, side}}, 1), -std::abs(offset), true);
    if (!builder.ok()) return marks;
    const int64_t rows = std::max<int64_t>(side - std::abs(offset), 0);
    const Value lower =
        TopIndices(Flatten(marks, 0), 0, rows * (rows + 1) / 2, /*descending=*/true);
    if (is_lower) return lower;
    const Value places = Reshape(Iota(builder, side * side), {side, side});
    return Gather(Flatten(Transposed(places), 0), lower, 0, ops::IndexMode::kClamp);
  }
};

Layer ExtractTriangle(Attributes& attributes) {
  return LayerOf([triangle = PackedTriangle::Read(attributes)](Value a) {
    const Value entries = Flatten(Square(a), -2);
    return Gather(entries, triangle.Places(a.builder(), a.dim(-1)), -1, ops::IndexMode::kClamp);
  });
}

Layer MakeTriangle(Attributes& attributes) {
  return LayerOf([triangle = PackedTriangle::Read(attributes)](Value a) {
    GraphBuilder& builder = a.builder();
    const auto rows = static_cast<int64_t>(std::sqrt(2 * static_cast<double>(a.dim(-1))));
    if (rows * (rows + 1) / 2 != a.dim(-1)) {
      return builder.Fail(Invalid(a.dim(-1), " entries do not fill a triangle"));
    }
    const int64_t side = rows + std::abs(triangle.offset);
    const Shape shape = Joined(Part(a.shape(), 0, a.rank() - 1), {side, side});
    const Value zeros = Flatten(Full(builder, {a.dtype(), shape}, 0), -2);
    const Value places = triangle.Places(builder, side);
    return Reshape(Scatter(zeros, places, a, -1, ops::IndexMode::kClamp), shape);
  });
}

Layer CholeskyFactor(Attributes& attributes) {
  const bool is_lower = attributes.Bool("lower", true);
  return Elementwise(
      [=](Value a) { return is_lower ? Cholesky(a) : Transposed(Cholesky(Transposed(a))); });
}

Layer InverseFromCholesky(Attributes& attributes) {
  return Elementwise([is_lower = attributes.Bool("lower", true)](Value factor) {
    const Value inverse = Inverse(Triangle(factor, 0, is_lower));
    return MatMul(inverse, inverse, {is_lower, !is_lower});
  });
}

// Only NumPy mode gives one matrix a scalar.
Value ForEachMatrix(Value y, bool has_scalars) { return has_scalars ? y : AtLeastVector(y); }

Layer Determinant(Attributes& attributes) {
  return LayerOf([has_scalars = attributes.numpy_shapes()](Value a) {
    return ForEachMatrix(Reduce(ops::ReduceKind::kProduct, Pivots(a), {-1}, false), has_scalars);
  });
}

Layer SignAndLogDeterminant(Attributes& attributes) {
  const auto lower = [has_scalars = attributes.numpy_shapes()](const Call& in) {
    const Value pivots = Pivots(in[0]);
    const Value sign =
        Reduce(ops::ReduceKind::kProduct, Apply(ops::UnaryKind::kSign, pivots), {-1}, false);
    const Value size = SumOver(Apply(ops::UnaryKind::kLog, Abs(pivots)), {-1});
    return Results{ForEachMatrix(sign, has_scalars), ForEachMatrix(size, has_scalars)};
  };
  return {.lower = lower, .output_count = 2};
}

Layer SolveTriangular(Attributes& attributes) {
  const bool transpose = attributes.Bool("transpose", false);
  const bool on_right = attributes.Bool("rightside", false);
  const bool is_lower = attributes.Bool("lower", true);
  const double alpha = attributes.Float("alpha", 1);
  return {.lower = [=](const Call& in) {
    Value a = Triangle(in[0], 0, is_lower);
    if (transpose != on_right) a = Transposed(a);
    const Value x = Solve(a, on_right ? Transposed(in[1]) : in[1]) * alpha;
    return on_right ? Transposed(x) : x;
  }};
}

// B holds vectors if it has one axis fewer than A.
Layer NumpySolve(Attributes& /*none*/) {
  return {.lower = [](const Call& in) {
    if (in[1].rank() + 1 != in[0].rank()) return Solve(in[0], in[1]);
    return RemoveAxis(Solve(in[0], InsertAxis(in[1], -1)), -1);
  }};
}

// The Kronecker product of the matrices' columns, column by column.
Layer KhatriRao(Attributes& attributes) {
  const auto lower = [](const Call& in) {
    Value y = in[0];
    for (int slot = 0; slot < in.inputs().size(); ++slot) {
      const Value next = in.Shaped(slot, {in[slot].dim(0), in[0].dim(-1)});
      if (slot == 0) continue;
      const Value pairs = InsertAxis(y, 1) * next;
      y = Reshape(pairs, {pairs.dim(0) * pairs.dim(1), pairs.dim(2)});
    }
    return y;
  };
  return {.lower = lower, .input_count = attributes.Count("num_args")};
}

constexpr Slot kA[] = {{"A"}};
constexpr Slot kAB[] = {{"A"}, {"B"}};
constexpr Slot kABC[] = {{"A"}, {"B"}, {"C"}};
constexpr std::string_view kFirstOfMany[] = {"output0"};

using enum Category;

constexpr Operator kRows[] = {
    {"_linalg_gemm", "linalg_gemm", kLinearAlgebra, "alpha A B + beta C.", kABC, Gemm<true>},
    {"_linalg_gemm2", "linalg_gemm2", kLinearAlgebra, "alpha A B.", kAB, Gemm<false>},
    {"_linalg_syrk", "linalg_syrk", kLinearAlgebra, "A times its transpose.", kA, Syrk},
    {"_linalg_trmm", "linalg_trmm", kLinearAlgebra, "A triangle of A, times B.", kAB, Trmm},
    {"_linalg_sumlogdiag", "linalg_sumlogdiag", kLinearAlgebra,
     "The sum of the diagonal's logarithms.", kA, SumLogDiag},
    {"_linalg_extractdiag", "linalg_extractdiag", kLinearAlgebra, "Takes a diagonal.", kA,
     ExtractDiag},
    {"_linalg_makediag", "linalg_makediag", kLinearAlgebra, "Makes vectors diagonals.", kA,
     MakeDiag},
    {"_linalg_extracttrian", "linalg_extracttrian", kLinearAlgebra, "Lists a triangle's entries.",
     kA, ExtractTriangle},
    {"_linalg_maketrian", "linalg_maketrian", kLinearAlgebra, "Makes vectors triangles.", kA,
     MakeTriangle},
    {"_linalg_inverse", "linalg_inverse _npi_inv", kLinearAlgebra, "The inverse.", kA,
     Map<Inverse>},
    {"_linalg_det", "linalg_det _npi_det", kLinearAlgebra, "The determinant.", kA, Determinant,
     kFirstOfMany},
    {"_linalg_slogdet", "linalg_slogdet _npi_slogdet", kLinearAlgebra,
     "The determinant's sign, and the logarithm of its size.", kA, SignAndLogDeterminant},
    {"_linalg_potrf", "linalg_potrf _npi_cholesky", kLinearAlgebra, "The Cholesky factor.", kA,
     CholeskyFactor},
    {"_linalg_potri", "linalg_potri", kLinearAlgebra, "The inverse, from the Cholesky factor.", kA,
     InverseFromCholesky},
    {"_linalg_trsm", "linalg_trsm", kLinearAlgebra, "Solves a triangular system.", kAB,
     SolveTriangular},
    {"_npi_solve", "", kLinearAlgebra, "Solves A X = B.", kAB, NumpySolve},
    {"khatri_rao", "", kLinearAlgebra, "The Kronecker product of each column.", kData, KhatriRao},
};

}  // namespace

std::span<const Operator> LinalgOperators() { return kRows; }

}  // namespace predictd::mxnet
