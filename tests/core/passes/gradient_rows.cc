#include "tests/core/passes/gradient_rows.h"

#include <cmath>

#include "core/ops/scalar_math.h"
#include "tests/core/support/sketch.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using ops::BinaryKind;
using ops::IndexMode;
using Rows = std::vector<OpRow>;

Tensor Random(const Shape& shape, double low = -1, double high = 1) {
  static uint32_t seed = 0;
  return RandomTensor(shape, ++seed, low, high);
}

Tensor Integers(const Shape& shape, double low, double high, DType dtype = DType::kInt64) {
  std::vector<double> values = ValuesOf(Random(shape, low, high));
  for (double& value : values) value = std::floor(value);
  return MakeTensor(shape, values, dtype);
}

void AddElementwise(Rows& rows) {
  for (int kind = 0; kind < ops::kUnaryKindCount; ++kind) {
    const ops::Unary op{static_cast<ops::UnaryKind>(kind), 0.25, 2};
    std::vector<double> domain;
    for (const double x : {-3.7, -2.4, -1.3, -0.8, -0.3, 0.1, 0.4, 0.7, 1.2, 1.9, 2.6, 4.3}) {
      if (std::isfinite(ops::ApplyToScalar(op, x))) domain.push_back(x);
    }
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      rows.push_back({op, {MakeTensor({std::ssize(domain)}, domain, dtype)}});
    }
  }
  for (int kind = 0; kind < static_cast<int>(BinaryKind::kBitAnd); ++kind) {
    const ops::Binary op{static_cast<BinaryKind>(kind)};
    const double low = op.kind == BinaryKind::kPower ? 0.5 : -3;
    rows.push_back({op, {Random({2, 1, 5}, low, 3), MakeTensor({4, 1}, {-1.7, -0.6, 0.8, 2.1})}});
    rows.push_back({op, {Random({}, 1, 3), Random({3}, 0.5, 2)}});
  }
  rows.push_back(
      {ops::Select{}, {Integers({3, 1, 4}, 0, 2, DType::kBool), Random({2, 1}), Random({4})}});
  rows.push_back({ops::Cast{DType::kFloat64}, {Random({2, 3})}});
  rows.push_back({ops::Cast{DType::kFloat32}, {MakeTensor({2}, {0.5, -3}, DType::kFloat64)}});
}

void AddAlongAxis(Rows& rows, int axis) {
  const Shape shape = {3, 4, 5};
  for (int kind = 0; kind <= static_cast<int>(ops::ReduceKind::kMinimum); ++kind) {
    rows.push_back({ops::Reduce{static_cast<ops::ReduceKind>(kind), axis}, {Random(shape)}});
  }
  rows.push_back({ops::Reduce{ops::ReduceKind::kProduct, axis},
                  {MakeTensor({2, 2, 3}, {0, 2, 3, 0, 0, 5, 6, 7, 0, 8, 9, 1})}});
  rows.push_back({ops::Softmax{axis}, {Random(shape)}});
  rows.push_back({ops::Softmax{axis, true}, {Random(shape)}});
  rows.push_back({ops::CumulativeSum{axis}, {Random(shape)}});
  rows.push_back({ops::Normalize{axis, 1e-2}, {Random(shape)}});
  for (const ops::Slice& slice : {ops::Slice{axis, 1, 1, 7},
                                  {axis, 0, 2, 1},
                                  {axis, 0, 2, 2},
                                  {axis, 2, 2, -1},
                                  {axis, 2, 2, -2},
                                  {axis, 0, 0, 1}}) {
    rows.push_back({slice, {Random(shape)}});
  }
  rows.push_back({ops::Concat{axis},
                  {Random(shape), Random(shape.With(axis, 0)), Random(shape.With(axis, 1))}});
  rows.push_back({ops::Resample{axis}, {Random(shape), Integers({4, 3}, -2, 7), Random({4, 3})}});
}

// There are more indices than entries, so some repeat.
void AddIndexing(Rows& rows, int axis) {
  const Shape shape = {3, 3, 3};
  Shape updates = shape.With(axis, 4);
  updates.insert(updates.begin() + axis, 2);
  for (const auto& [mode, low, high] : {std::tuple(IndexMode::kClamp, -9, 9),
                                        {IndexMode::kWrap, -9, 9},
                                        {IndexMode::kRefuse, 0, 3},
                                        {IndexMode::kFromEnd, -3, 3}}) {
    rows.push_back({ops::Gather{axis, mode}, {Random(shape), Integers({2, 4}, low, high)}});
    rows.push_back({ops::Gather{axis, mode}, {Random(shape), Integers({}, low, high)}});
    for (const Shape& indices : {shape.With(axis, 5), Shape{1, 3, 1}}) {
      rows.push_back(
          {ops::GatherElements{axis, mode}, {Random(shape), Integers(indices, low, high)}});
    }
    for (const ops::ScatterKind combine : {ops::ScatterKind::kReplace, ops::ScatterKind::kAdd}) {
      const ops::Scatter op{axis, mode, combine};
      rows.push_back({op, {Random(shape), Integers({2, 4}, low, high), Random(updates)}});
      rows.push_back({op, {Random(shape), Integers({}, low, high), Random({3, 3})}});
    }
  }
}

void AddMatMuls(Rows& rows) {
  for (const bool transpose_a : {false, true}) {
    for (const bool transpose_b : {false, true}) {
      for (auto [a, b] : {std::pair(Shape{}, Shape{}), {{3}, {}}, {{}, {3}}, {{2, 1}, {3}}}) {
        a.insert(a.end(), {transpose_a ? 4 : 2, transpose_a ? 2 : 4});
        b.insert(b.end(), {transpose_b ? 3 : 4, transpose_b ? 4 : 3});
        rows.push_back({ops::MatMul{transpose_a, transpose_b}, {Random(a), Random(b)}});
      }
    }
  }
  rows.push_back({ops::MatMul{}, {Random({2, 0}), Random({0, 3})}});
}

void AddConvs(Rows& rows) {
  const auto add = [&](const Shape& images, const Shape& weights, const ops::Window& window) {
    rows.push_back({ops::Conv{window, images[1] / weights[1]}, {Random(images), Random(weights)}});
  };
  add({2, 2, 4, 4}, {2, 2, 3, 3}, SquareWindow(1, 1));
  add({1, 2, 6, 5}, {2, 2, 3, 3}, SquareWindow(2, 1));
  add({2, 3, 4, 4}, {2, 3, 1, 1}, SquareWindow(2, 0));
  add({2, 3, 4, 3}, {3, 1, 3, 3}, SquareWindow(2, 1));
  add({2, 4, 3, 4}, {6, 2, 2, 2}, {{1, 2}, {1, 1}, {0, 1}, {1, 0}});
  add({1, 1, 7, 8}, {2, 1, 2, 3}, {{2, 3}, {3, 2}, {1, 0}, {0, 2}});
  add({1, 2, 2, 2}, {2, 2, 1, 1}, SquareWindow(1, 3));
  add({1, 2, 2, 2}, {2, 2, 1, 1}, SquareWindow(3, 4));
  add({2, 2, 12}, {3, 2, 3}, SquareWindow(5, 1, 1));
  add({1, 2, 11}, {3, 2, 3}, SquareWindow(2, 2, 1, 2));
  add({1, 2, 3, 3, 4}, {2, 1, 2, 2, 3}, SquareWindow(2, 1, 3));
  add({1, 17, 3}, {18, 17, 2}, SquareWindow(1, 0, 1));
  add({1, 2, 0, 3}, {3, 2, 1, 1}, SquareWindow(1, 1));
}

void AddPools(Rows& rows) {
  for (int kind = 0; kind <= static_cast<int>(ops::PoolKind::kAverageOfRealInput); ++kind) {
    const auto add = [&](const Shape& images, const Shape& kernel, const ops::Window& window,
                         const Shape& overhang) {
      rows.push_back({ops::Pool{static_cast<ops::PoolKind>(kind), kernel, window, overhang},
                      {Random(images)}});
    };
    add({2, 2, 6, 5}, {3, 3}, SquareWindow(2, 1), {});
    add({1, 3, 4, 4}, {4, 4}, SquareWindow(1, 0), {});
    add({1, 2, 6, 5}, {3, 2}, {{2, 2}, {1, 1}, {1, 1}, {2, 2}}, {1, 1});
    add({1, 2, 9}, {3}, SquareWindow(1, 2, 1, 3), {});
    add({1, 2, 9}, {2}, SquareWindow(4, 0, 1), {});
    add({1, 2, 3, 4, 3}, {2, 3, 2}, SquareWindow(2, 1, 3), {});
  }
}

void AddSampling(Rows& rows) {
  rows.push_back({ops::SampleBilinear{}, {Random({2, 2, 3, 4}), Random({2, 25, 2}, -2, 5)}});
  rows.push_back({ops::SampleBilinear{}, {Random({1, 1, 1, 1}), Random({1, 6, 2})}});
  const Tensor regions = MakeTensor({4, 5}, {0, 0.25, 1.25, 7.25, 6.75,  //
                                             1, -3,   2.25, 4.25, 13,    //
                                             0, 2.25, 2.25, 3.25, 8.25,  //
                                             5, 0,    0,    4,    4});
  for (const ops::RegionKind kind :
       {ops::RegionKind::kMaximumOfPixels, ops::RegionKind::kAverageOfPixels,
        ops::RegionKind::kAverageOfSamples}) {
    rows.push_back({ops::PoolRegions{kind, 2, 2, 0.5}, {Random({2, 2, 4, 5}), regions}});
    rows.push_back(
        {ops::PoolRegions{kind, 2, 4, 0.5, 2, true, 1, 2}, {Random({2, 4, 4, 3}), regions}});
  }
}

void AddRecurrences(Rows& rows) {
  using ops::CellKind;
  const auto add = [&](ops::Recurrence op, int64_t steps, int64_t batch, int64_t units,
                       int64_t outputs) {
    const int64_t gates = ops::GateCount(op.cell) * units;
    const int64_t state = outputs + (op.cell == CellKind::kLstm ? units : 0);
    rows.push_back({op,
                    {Random({steps, batch, gates}), Random({gates, outputs}, -0.6, 0.6),
                     Random({gates}), Random({batch, state})}});
    if (outputs != units) rows.back().inputs.push_back(Random({outputs, units}));
  };
  for (const bool reverse : {false, true}) {
    for (const CellKind cell :
         {CellKind::kRelu, CellKind::kTanh, CellKind::kLstm, CellKind::kGru}) {
      add({cell, reverse}, 3, 2, 3, 3);
      add({cell, reverse}, 1, 1, 1, 1);
      add({cell, reverse}, 34, 1, 1, 1);  // Too long to be unrolled.
    }
    add({CellKind::kLstm, reverse}, 3, 2, 3, 2);
    add({CellKind::kLstm, reverse}, 33, 1, 1, 2);
  }
}

}  // namespace

std::vector<OpRow> GradientRows() {
  Rows rows;
  AddElementwise(rows);
  for (int axis = 0; axis < 3; ++axis) {
    AddAlongAxis(rows, axis);
    AddIndexing(rows, axis);
  }
  rows.push_back({ops::Reshape{{3, 2}}, {Random({2, 1, 3})}});
  rows.push_back({ops::Broadcast{{2, 3, 4, 2}}, {Random({3, 1, 2})}});
  rows.push_back({ops::Transpose{{2, 0, 3, 1}}, {Random({2, 3, 2, 4})}});
  AddMatMuls(rows);
  AddConvs(rows);
  AddPools(rows);
  AddSampling(rows);
  AddRecurrences(rows);
  return rows;
}

}  // namespace predictd::test
