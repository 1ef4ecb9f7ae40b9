#include <gtest/gtest.h>

#include "core/backends/cpu/cpu_device.h"
#include "core/runtime/predictor.h"
#include "tests/core/support/sketch.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using Formula = std::function<Value(Value)>;
constexpr auto kSum = ops::ReduceKind::kSum;
constexpr auto kWrap = ops::IndexMode::kWrap;

// The input is [rows, 4, 6].
Predictor PredictorOf(const Formula& formula, int64_t rows) {
  return Must(
      Predictor::Create(FormulaModel(formula), cpu::NewDevice(), SignatureOfX({rows, 4, 6})));
}

Value Table(Value like, const Shape& shape) {
  return like.builder().Literal(RandomTensor(shape, 7));
}

Value TimeMajor(Value x) { return Transpose(x, {1, 0, 2}); }

// Time and the batch on one axis, with the batch varying fastest.
Value Interleaved(Value x) { return Reshape(TimeMajor(x), {4 * x.dim(0), 6}); }

Value Images(Value x) { return Reshape(x, {x.dim(0), 1, 4, 6}); }

Value Regions(Value x) { return Slice(Flatten(x, 1), 1, 0, 5); }

// Along axis 0 of `gates`, whose last axis is 6.
Value Gru(Value gates) {
  return Recurrence({ops::CellKind::kGru}, gates, Table(gates, {6, 2}), Table(gates, {6}),
                    Full(gates.builder(), {DType::kFloat32, {gates.dim(1), 2}}, 0));
}

void ExpectIndependent(const std::vector<Formula>& formulas) {
  for (size_t i = 0; i < formulas.size(); ++i) {
    SCOPED_TRACE(i);
    const Predictor one = PredictorOf(formulas[i], 1);
    const Predictor four = PredictorOf(formulas[i], 4);
    EXPECT_TRUE(IsOk(one.row_independence()));
    EXPECT_TRUE(IsOk(four.row_independence()));
    const Tensor batch = RandomTensor({4, 4, 6}, 1);
    const Tensor together = Must(four.Run({&batch, 1}))[0];
    for (int row = 0; row < 4; ++row) {
      const Tensor alone = batch.Rows(row, 1);
      EXPECT_TRUE(TensorsAgree(together.Rows(row, 1), Must(one.Run({&alone, 1}))[0], 1e-5));
    }
  }
}

void ExpectMixed(const std::vector<std::pair<Formula, std::string_view>>& cases) {
  for (const auto& [formula, reason] : cases) {
    for (const int rows : {1, 4}) {
      EXPECT_TRUE(FailsWith(PredictorOf(formula, rows).row_independence(),
                            absl::StatusCode::kFailedPrecondition, {reason}));
    }
  }
}

TEST(RowIndependence, IsProvenAndTrueForRowWiseModels) {
  const std::vector<Formula> formulas = {
      [](Value x) { return x; },
      [](Value x) { return Softmax(x * Table(x, {4, 1}), 1) - Mean(x, {1, 2}, true); },
      [](Value x) { return TimeMajor(Softmax(TimeMajor(x), 0)); },
      [](Value x) {
        return Reshape(MatMul(Reshape(x, {x.dim(0) * 4, 6}), Table(x, {6, 2})), {x.dim(0), 8});
      },
      [](Value x) {
        const Value product = MatMul(Interleaved(x), Table(x, {6, 2})) + Table(x, {2});
        return TimeMajor(Reshape(Softmax(product, 1), {4, x.dim(0), 2}));
      },
      [](Value x) { return MatMul(x, x, {.transpose_b = true}); },
      [](Value x) {
        return Transpose(MatMul(Table(x, {3, 24}), Flatten(x, 1), {.transpose_b = true}), {1, 0});
      },
      [](Value x) { return Gather(Table(x, {5, 3}), x * 5, 0, ops::IndexMode::kWrap); },
      [](Value x) { return Gather(x, Table(x, {2, 2}) * 9, 1, ops::IndexMode::kClamp); },
      [](Value x) {
        return Concat(std::vector{Slice(x, 1, 1, 2), Broadcast(Table(x, {6}), x.shape())}, 1);
      },
      [](Value x) {
        return x.builder().Add(ops::Conv{SquareWindow(1, 1, 1)}, {x, Table(x, {2, 4, 3})});
      },
      [](Value x) {
        return x.builder().Add(ops::Pool{.kernel = {2}, .window = SquareWindow(2, 0, 1)}, {x});
      },
  };
  ExpectIndependent(formulas);
}

TEST(RowIndependence, IsProvenAndTrueForIndexingSamplingAndRecurrence) {
  ExpectIndependent({
      [](Value x) { return Select(Table(x, {6}) * 0.0, Full(x.builder(), x.type(), 2), x); },
      [](Value x) { return GatherElements(x, TopIndices(x, 2, 3, true), 2, kWrap); },
      [](Value x) { return GatherElements(x, Table(x, {1, 2, 1}) * 9, 1, kWrap); },
      [](Value x) { return GatherElements(Table(x, {9, 4, 6}), x * 9, 0, kWrap); },
      [](Value x) { return Scatter(x, Table(x, {}) * 9, Mean(x, {1}, false), 1, kWrap); },
      [](Value x) {
        return TimeMajor(Scatter(TimeMajor(x), Table(x, {}), Mean(x, {1}, false), 0, kWrap));
      },
      [](Value x) { return Normalize(CumulativeSum(x, 1), -1, 1e-5); },
      [](Value x) { return Resample(x, Table(x, {3, 2}) * 5, Table(x, {3, 2}), 2); },
      [](Value x) { return SampleBilinear(Images(x), Slice(x, 2, 0, 2) * 3); },
      [](Value x) { return PoolRegions(Table(x, {1, 2, 3, 3}), Regions(x), {}); },
      [](Value x) {
        return SuppressOverlaps(Slice(x, 2, 0, 4), Mean(x, {2}, false), Mean(x, {2}, false), {});
      },
      [](Value x) { return TimeMajor(Gru(TimeMajor(x))); },
  });
}

TEST(RowIndependence, IsRefusedWithAReasonOtherwise) {
  const std::vector<std::pair<Formula, std::string_view>> cases = {
      {[](Value x) { return Softmax(x, 0); }, "'layer' (Softmax) mixes the rows"},
      {[](Value x) { return x - Reduce(kSum, x, {0}, true); }, "(Reduce) mixes the rows"},
      {[](Value x) { return x * static_cast<double>(x.dim(0)); }, "depends on the batch size"},
      {[](Value x) { return Slice(x, 0, x.dim(0) - 1, x.dim(0), -1); }, "(Slice) depends on"},
      {[](Value x) { return Concat(std::vector{x, x}, 0); }, "(Concat) mixes the rows"},
      {[](Value x) { return Reshape(TimeMajor(x), x.shape()); }, "(Reshape) mixes the rows"},
      {[](Value x) { return Reshape(Interleaved(x), x.shape()); }, "(Reshape) mixes the rows"},
      {[](Value x) { return Interleaved(x) + Reshape(x, {x.dim(0) * 4, 6}); }, "mixes the rows"},
      {[](Value x) { return MatMul(Flatten(x, 1), Flatten(x, 1), {.transpose_b = true}); },
       "(MatMul)"},
      {[](Value x) { return Gather(x, x, 0, ops::IndexMode::kClamp); }, "(Gather) mixes the rows"},
      {[](Value x) { return TimeMajor(x); }, "axis 0 of output 'y' is not the batch"},
      {[](Value x) { return Reshape(x, {x.dim(0) * 4, 6}); }, "axis 0 of output 'y'"},
      {[](Value x) { return Table(x, {4}); }, "axis 0 of output 'y'"},
  };
  ExpectMixed(cases);
}

TEST(RowIndependence, IsRefusedWhereIndexingSamplingOrRecurrenceCrossRows) {
  ExpectMixed({
      {[](Value x) { return TopIndices(x, 0, 1, false); }, "(TopIndices) mixes"},
      {[](Value x) { return CumulativeSum(x, 0); }, "(CumulativeSum) mixes"},
      {[](Value x) { return Normalize(x, 0, 1); }, "(Normalize) mixes"},
      {[](Value x) { return Iota(x.builder(), x.dim(0)); }, "(Iota) depends on the batch size"},
      {[](Value x) { return GatherElements(x, x, 0, kWrap); }, "(GatherElements) mixes"},
      {[](Value x) { return Scatter(x, Table(x, {}), Table(x, {4, 6}), 0, kWrap); },
       "(Scatter) mixes"},
      {[](Value x) { return Resample(x, Table(x, {3, 2}), Table(x, {3, 2}), 0); },
       "(Resample) mixes"},
      {[](Value x) { return PoolRegions(Images(x), Regions(x), {}); }, "(PoolRegions) mixes"},
      {[](Value x) { return Gru(x); }, "(Recurrence) mixes"},
  });
}

TEST(RowIndependence, IsDecidedForEachBatchSize) {
  const Formula at_most_three = [](Value x) { return x.dim(0) > 3 ? Slice(x, 0, 0, 3) : x; };
  EXPECT_TRUE(IsOk(PredictorOf(at_most_three, 3).row_independence()));
  EXPECT_FALSE(PredictorOf(at_most_three, 4).row_independence().ok());

  const Formula fixed = [](Value x) { return Reshape(x, {4, 24}); };
  EXPECT_TRUE(FailsWith(PredictorOf(fixed, 4).row_independence(),
                        absl::StatusCode::kFailedPrecondition, {"does not take a batch of 1"}));
}

}  // namespace
}  // namespace predictd::test
