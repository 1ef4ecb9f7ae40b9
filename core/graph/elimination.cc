#include "core/graph/elimination.h"

#include "core/graph/arrays.h"

namespace predictd {
namespace {

using namespace arrays;
using ops::ReduceKind;
using ops::UnaryKind;

// Bounds the size of the graph.
constexpr int64_t kMaxSide = 256;

// 0 once the builder has failed.
int64_t SideOf(Value a) {
  const int64_t side = a.dim(-1);
  if (a.dim(-2) != side || side < 1 || side > kMaxSide || !IsFloat(a.dtype())) {
    a.builder().Fail(Invalid("expected square matrices of floats with 1 to ", kMaxSide, " rows"));
  }
  return a.builder().ok() ? side : 0;
}

struct Eliminated {
  Value solution;
  Value pivots;
};

// Solves a x = b by Gauss-Jordan elimination with partial pivoting.
Eliminated Eliminate(Value a, Value b) {
  const int64_t side = SideOf(a);
  Value both = Concat(std::vector{a, b}, -1);
  if (!a.builder().ok()) return {both, both};
  const Value rows = Places(a, -2);
  std::vector<Value> pivots;
  for (int64_t k = 0; k < side; ++k) {
    // The columns before k are done with, and have been dropped.
    const Value here = ScalarLike(rows, static_cast<double>(k));
    const Value candidates = Slice(Slice(both, -1, 0, 1), -2, k, side - k);
    const Value best = TopIndices(Abs(candidates), -2, 1, /*descending=*/true) + here;
    const Value is_here = Equal(rows, here);
    const Value others = Select(Equal(rows, best), here, rows);
    both = GatherElements(both, Select(is_here, best, others), -2, ops::IndexMode::kClamp);

    const Value column = Slice(both, -1, 0, 1);
    const Value rest = Slice(both, -1, 1, both.dim(-1) - 1);
    const Value pivot = Slice(column, -2, k, 1);
    const Value scaled = Slice(rest, -2, k, 1) / Select(pivot, pivot, ScalarLike(pivot, 1));
    both = Select(is_here, scaled, rest - column * scaled);
    pivots.push_back(Select(Equal(best, here), pivot, pivot * -1));
  }
  const Value all = Concat(pivots, -1);
  const Value is_regular =
      Reduce(ReduceKind::kMinimum, NotEqual(all, ScalarLike(all, 0)), {-1}, true);
  return {both / is_regular, RemoveAxis(all, -2)};
}

}  // namespace

Value Solve(Value a, Value b) { return Eliminate(a, b).solution; }

Value Inverse(Value a) {
  const Value numbers = DiagonalNumbers(a.builder(), SideOf(a), a.dim(-1));
  const Value identity = Cast(Equal(numbers, ScalarLike(numbers, 0)), a.dtype());
  return Eliminate(a, Broadcast(identity, a.shape())).solution;
}

Value Pivots(Value a) { return Eliminate(a, Slice(a, -1, 0, 1)).pivots; }

Value Cholesky(Value a) {
  const int64_t side = SideOf(a);
  if (side == 0) return a;
  const Value rows = Places(a, -2);
  std::vector<Value> columns;
  for (int64_t k = 0; k < side; ++k) {
    const Value column = Slice(a, -1, k, 1);
    const Value scaled = column / Apply(UnaryKind::kSqrt, Slice(column, -2, k, 1));
    const Value is_above = Less(rows, ScalarLike(rows, static_cast<double>(k)));
    columns.push_back(Select(is_above, ScalarLike(a, 0), scaled));
    a = a - columns.back() * MoveAxis(columns.back(), -1, -2);
  }
  return Concat(columns, -1);
}

}  // namespace predictd
