#include "tests/core/backends/op_rows.h"

#include <cmath>

#include "tests/core/support/reference.h"
#include "tests/core/support/sketch.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;
using Rows = std::vector<OpRow>;

Tensor Random(const Shape& shape, double low = -1, double high = 1) {
  static uint32_t seed = 0;
  return RandomTensor(shape, ++seed, low, high);
}

Tensor RandomOf(DType dtype, const Shape& shape, double low = 1, double high = 9) {
  return MakeTensor(shape, ValuesOf(Random(shape, low, high)), dtype);
}

Tensor Blocked(const Tensor& plain, int block) {
  if (block == ops::kPlain) return plain;
  Sketch sketch;
  const Value x = sketch.Input(plain);
  return RunReference(sketch.Finish({x.builder().Add(ops::ToBlocks{block}, {x})}), {&plain, 1})[0];
}

void AddElementwise(Rows& rows) {
  const Tensor specials = MakeTensor({7}, {0, -0.0, INFINITY, -INFINITY, NAN, -200, 0.5});
  for (int kind = 0; kind < ops::kUnaryKindCount; ++kind) {
    const ops::Unary op{static_cast<UnaryKind>(kind), 0.25, 2};
    rows.push_back({op, {Random({3, 701}, -4, 4)}});
    rows.push_back({op, {specials}});
    rows.push_back({op, {MakeTensor({8}, {-2.5, -1.5, -1, -0.5, 0.25, 1, 1.5, 2.5})}});
    rows.push_back({op, {RandomOf(DType::kFloat64, {5})}});
    if (op.kind < UnaryKind::kReciprocal) rows.push_back({op, {RandomOf(DType::kInt32, {9}, -9)}});
  }
  for (int kind = 0; kind <= static_cast<int>(BinaryKind::kLessEqual); ++kind) {
    const ops::Binary op{static_cast<BinaryKind>(kind)};
    rows.push_back({op, {Random({2, 1, 37}, 0.5, 2), Random({5, 1}, 0.5, 2)}});
    rows.push_back({op, {specials.Reshaped({7, 1}), MakeTensor({5}, {0, INFINITY, NAN, -2, 0.5})}});
    for (const DType dtype : {DType::kInt64, DType::kUint8, DType::kUint64, DType::kFloat16}) {
      rows.push_back({op, {RandomOf(dtype, {4, 3}, 5), RandomOf(dtype, {3}, 1, 3)}});
    }
  }
  rows.push_back({ops::Binary{}, {Random({}), Random({})}});
  const ops::Chain chain{{{ops::Binary{BinaryKind::kMultiply}},
                          {ops::Binary{BinaryKind::kSubtract}, true},
                          {ops::Unary{UnaryKind::kRelu}},
                          {ops::Binary{BinaryKind::kAdd}}}};
  rows.push_back({chain,
                  {Random({2, 3, 19, 23, 8}), Random({1, 3, 1, 1, 8}), Random({}),
                   Random({2, 3, 19, 23, 8})}});
  rows.push_back({chain, {Random({7, 1}), Random({7, 3000}), Random({7, 1}), Random({3000})}});
  rows.push_back({ops::Cast{DType::kInt8}, {Random({20000}, -100, 100)}});
  rows.push_back({ops::Cast{DType::kFloat32}, {RandomOf(DType::kInt64, {3, 4})}});
}

Tensor Indices(const Shape& shape, double low, double high) {
  return RandomOf(DType::kInt64, shape, low, high);
}

// Whole numbers, so that there are ties, and no rounding tells one back end from another.
Tensor Whole(const Shape& shape, double low, double high, DType dtype = DType::kFloat32) {
  return MakeTensor(shape, ValuesOf(Indices(shape, low, high)), dtype);
}

void AddRestrictedBinaries(Rows& rows) {
  const ops::Binary atan2{BinaryKind::kAtan2};
  rows.push_back({atan2, {Random({9, 1}), Random({40})}});
  rows.push_back(
      {atan2, {MakeTensor({3, 1}, {0, INFINITY, NAN}), MakeTensor({3}, {0, -1, INFINITY})}});
  for (const BinaryKind kind : {BinaryKind::kModulo, BinaryKind::kRemainder}) {
    for (const DType dtype : {DType::kFloat32, DType::kInt32}) {
      rows.push_back({ops::Binary{kind},
                      {Whole({30, 1}, -20, 20, dtype), MakeTensor({4}, {-7, -1, 3, 4}, dtype)}});
    }
  }
  for (const BinaryKind kind : {BinaryKind::kBitAnd, BinaryKind::kBitOr, BinaryKind::kBitXor}) {
    for (const DType dtype : {DType::kInt8, DType::kInt32, DType::kInt64}) {
      rows.push_back(
          {ops::Binary{kind}, {Whole({9, 1}, -99, 99, dtype), Whole({7}, -99, 99, dtype)}});
    }
    const Tensor both = MakeTensor({2}, {0, 1}, DType::kBool);
    rows.push_back({ops::Binary{kind}, {both.Reshaped({2, 1}), both}});
  }
}

void AddSelects(Rows& rows) {
  const auto mask = [](const Shape& shape) { return Whole(shape, 0, 2, DType::kBool); };
  for (const DType dtype : {DType::kUint8, DType::kFloat16, DType::kFloat32, DType::kInt64}) {
    rows.push_back(
        {ops::Select{}, {mask({5, 1, 7}), RandomOf(dtype, {3, 1}), RandomOf(dtype, {7})}});
  }
  rows.push_back({ops::Select{}, {mask({3, 7001}), Random({3, 7001}), MakeTensor({}, {NAN})}});
  rows.push_back({ops::Select{}, {mask({}), Random({}), Random({})}});
}

void AddIndexing(Rows& rows) {
  using ops::IndexMode;
  rows.push_back({ops::Iota{1}, {}});
  rows.push_back({ops::Iota{3001}, {}});
  const Shape shape = {3, 3, 3};
  for (int axis = 0; axis < 3; ++axis) {
    for (const auto& [mode, low, high] : {std::tuple(IndexMode::kClamp, -9, 9),
                                          {IndexMode::kWrap, -9, 9},
                                          {IndexMode::kRefuse, 0, 3},
                                          {IndexMode::kFromEnd, -4, 3}}) {
      for (const DType dtype : {DType::kFloat32, DType::kUint8, DType::kFloat16, DType::kInt64}) {
        const Tensor data = Whole(shape, 1, 20, dtype);
        const Tensor indices = Indices({2, 4}, low, high);
        rows.push_back({ops::Gather{axis, mode}, {data, indices}});
        rows.push_back(
            {ops::GatherElements{axis, mode}, {data, Indices(shape.With(axis, 5), low, high)}});
        rows.push_back({ops::GatherElements{axis, mode}, {data, Indices({1, 3, 1}, low, high)}});
        Shape updates = shape.With(axis, 4);
        updates.insert(updates.begin() + axis, 2);
        for (const ops::ScatterKind combine :
             {ops::ScatterKind::kReplace, ops::ScatterKind::kAdd}) {
          rows.push_back(
              {ops::Scatter{axis, mode, combine}, {data, indices, Whole(updates, 1, 20, dtype)}});
        }
      }
    }
  }
  rows.push_back({ops::Gather{1}, {Random({70, 9}), Indices({301}, 0, 9)}});
  rows.push_back({ops::GatherElements{1}, {Random({5, 90, 7}), Indices({5, 301, 1}, 0, 90)}});
  rows.push_back({ops::Scatter{1, IndexMode::kRefuse, ops::ScatterKind::kAdd},
                  {Random({4, 5, 1100}), Indices({6}, 0, 5), Random({4, 6, 1100})}});
  rows.push_back({ops::Scatter{}, {Random({40}), Indices({900}, 0, 40), Random({900})}});
  rows.push_back({ops::Scatter{}, {Random({4, 2}), Indices({0}, 0, 1), Random({0, 2})}});
  rows.push_back({ops::Scatter{}, {Random({4, 2}), Indices({}, 0, 4), Random({2})}});
}

void AddSorts(Rows& rows) {
  const std::vector<double> specials = {0, NAN, -0.0, INFINITY, -NAN, -INFINITY, 0, 1, -1};
  for (const bool descending : {false, true}) {
    for (int axis = 0; axis < 3; ++axis) {
      const Shape shape = {4, 5, 1100};
      for (const int64_t count : {int64_t{1}, int64_t{3}, shape[axis]}) {
        rows.push_back({ops::TopIndices{axis, count, descending}, {Whole(shape, -50, 50)}});
      }
      for (const DType dtype : {DType::kInt8, DType::kUint64, DType::kFloat16, DType::kBool}) {
        const Tensor x = Whole({3, 4, 5}, dtype == DType::kUint64 ? 0 : -3, 3, dtype);
        rows.push_back({ops::TopIndices{axis, 1, descending}, {x}});
        rows.push_back({ops::TopIndices{axis, 3, descending}, {x}});
      }
    }
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      rows.push_back({ops::TopIndices{0, 1, descending}, {MakeTensor({9}, specials, dtype)}});
      rows.push_back({ops::TopIndices{0, 9, descending}, {MakeTensor({9}, specials, dtype)}});
    }
    rows.push_back({ops::TopIndices{0, 1, descending}, {MakeTensor({2}, {NAN, NAN})}});
    rows.push_back({ops::TopIndices{1, 400, descending}, {Random({2, 9001})}});
  }
}

void AddScans(Rows& rows) {
  for (int axis = 0; axis < 3; ++axis) {
    const Tensor specials = MakeTensor({2, 2, 2}, {1, NAN, 3, 4, 5, 5, INFINITY, 8});
    for (const Tensor& x :
         {Random({3, 7, 1101}), Random({2, 700, 3}), Random({1, 1, 1}), specials}) {
      rows.push_back({ops::CumulativeSum{axis}, {x}});
      rows.push_back({ops::Normalize{axis, 1e-3}, {x}});
    }
    for (const DType dtype : {DType::kInt32, DType::kUint8, DType::kFloat16, DType::kFloat64}) {
      rows.push_back({ops::CumulativeSum{axis}, {Whole({2, 3, 4}, 0, 9, dtype)}});
    }
    // The mean of the squares would lose this variance.
    rows.push_back({ops::Normalize{axis, 1e-5}, {Whole({8, 8, 8}, 10000, 10009)}});
    rows.push_back(
        {ops::Resample{axis}, {Random({9, 20, 33}), Indices({25, 4}, -3, 40), Random({25, 4})}});
  }
  rows.push_back(
      {ops::Resample{0},
       {MakeTensor({3}, {1, NAN, INFINITY}), MakeTensor({2, 2}, {0, 1, 0, 2}, DType::kInt64),
        MakeTensor({2, 2}, {1, 0, 1, 1})}});
  rows.push_back({ops::Resample{0}, {Random({0, 3}), Indices({2, 0}, 0, 1), Random({2, 0})}});
}

void AddBilinearSamples(Rows& rows) {
  const ops::SampleBilinear op;
  rows.push_back({op, {Random({2, 9, 4, 5}), Random({2, 301, 2}, -2, 6)}});
  rows.push_back({op, {Random({1, 2, 3, 2}), Whole({1, 60, 2}, -3, 5)}});
  rows.push_back({op, {Random({1, 1, 1, 1}), Random({1, 20, 2})}});
  rows.push_back({op, {Random({1, 2, 0, 3}), Random({1, 20, 2})}});
  rows.push_back(
      {op,
       {Random({1, 2, 3, 3}),
        MakeTensor({1, 6, 2}, {1, 1, NAN, 1, 1, INFINITY, -INFINITY, 1, 1e30, 1, 1, -1e19})}});
}

// Bins are powers of two and corners are quarters, so no edge depends on rounding.
void AddRegions(Rows& rows) {
  std::vector<double> corners = ValuesOf(Whole({24, 5}, -24, 100));
  for (size_t i = 0; i < corners.size(); ++i)
    corners[i] = i % 5 == 0 ? static_cast<double>(i % 2) : corners[i] / 4;
  const Tensor regions = MakeTensor({24, 5}, corners);
  const Tensor wild = MakeTensor({8, 5}, {0,   1,    2,         9,    12,        //
                                          -1,  1,    2,         9,    12,        //
                                          2,   1,    2,         9,    12,        //
                                          NAN, 1,    2,         9,    12,        //
                                          0,   NAN,  2,         9,    12,        //
                                          1,   1,    -INFINITY, 9,    INFINITY,  //
                                          1,   2,    2,         1e30, 1e30,      //
                                          0,   1e19, 1e19,      1e19, 1e19});
  const Tensor images = Random({2, 8, 7, 9});
  for (const ops::RegionKind kind :
       {ops::RegionKind::kMaximumOfPixels, ops::RegionKind::kAverageOfPixels,
        ops::RegionKind::kAverageOfSamples}) {
    rows.push_back({ops::PoolRegions{kind, 2, 4, 0.5}, {images, regions}});
    rows.push_back({ops::PoolRegions{kind, 4, 4, 0.5, 2, false, 2, 4}, {images, regions}});
    rows.push_back({ops::PoolRegions{kind, 2, 2, 0.5}, {images, wild}});
    rows.push_back({ops::PoolRegions{kind, 16, 8}, {Random({2, 1, 7, 9}), regions.Rows(0, 6)}});
    rows.push_back({ops::PoolRegions{kind, 2, 2},
                    {images, MakeTensor({1, 5}, {1, -1000.25, -3000, 3095.75, 1096})}});
    rows.push_back({ops::PoolRegions{kind}, {Random({0, 2, 3, 3}), regions}});
    for (const Tensor& places : {regions, wild}) {
      const int64_t count = places.shape()[0];
      rows.push_back({ops::SpreadRegions{{kind, 2, 4, 0.5}},
                      {images, places, Random({count, images.shape()[1], 2, 4})}});
      rows.push_back({ops::SpreadRegions{{kind, 4, 4, 0.5, 2, false, 2, 4}},
                      {images, places, Random({count, images.shape()[1] / 8, 4, 4})}});
    }
    rows.push_back({ops::PoolRegions{kind}, {Random({2, 2, 0, 3}), regions}});
  }
  rows.push_back(
      {ops::PoolRegions{ops::RegionKind::kAverageOfSamples}, {Random({2, 2, 30, 30}), regions}});
  for (const int samples : {0, 1, 4}) {
    rows.push_back({ops::PoolRegions{ops::RegionKind::kAverageOfSamples, 2, 2, 0.25, samples, true},
                    {images, regions}});
  }
  rows.push_back({ops::PoolRegions{},
                  {MakeTensor({1, 1, 1, 3}, {NAN, -2, NAN}), MakeTensor({1, 5}, {0, 0, 0, 2, 0})}});
}

void AddSuppressions(Rows& rows) {
  for (const Shape& lists : {Shape{4, 300}, Shape{1, 1}, Shape{1, 1100}}) {
    // Small whole boxes, some empty or inside out. Many overlaps are exactly a half.
    std::vector<double> corners = ValuesOf(Whole({lists.elements(), 4}, 0, 7));
    for (size_t i = 0; i < corners.size(); ++i) {
      if (i % 4 >= 2) corners[i] += corners[i - 2] - 1;
    }
    if (corners.size() > 40) corners[8] = corners[23] = NAN;
    const std::vector inputs = {MakeTensor({lists[0], lists[1], 4}, corners), Indices(lists, 0, 3),
                                Whole(lists, 0, 9, DType::kBool)};
    for (const ops::SuppressOverlaps& op : {ops::SuppressOverlaps{0.5},
                                            {0.5, true},
                                            {0.25, false, 1},
                                            {0.5, false, 0, 20},
                                            {0.5, false, 0, 0},
                                            {0, true}}) {
      rows.push_back({op, inputs});
    }
  }
}

void AddRecurrences(Rows& rows) {
  using ops::CellKind;
  const auto add = [&](ops::Recurrence op, int64_t steps, int64_t batch, int64_t units,
                       int64_t outputs) {
    const int64_t gates = ops::GateCount(op.cell) * units;
    const int64_t state = outputs + (op.cell == CellKind::kLstm ? units : 0);
    rows.push_back({op,
                    {Random({steps, batch, gates}), Random({gates, outputs}, -0.3, 0.3),
                     Random({gates}), Random({batch, state})}});
    if (outputs != units) rows.back().inputs.push_back(Random({outputs, units}, -0.5, 0.5));
  };
  for (const bool reverse : {false, true}) {
    for (const CellKind cell :
         {CellKind::kRelu, CellKind::kTanh, CellKind::kLstm, CellKind::kGru}) {
      add({cell, reverse}, 5, 3, 7, 7);
      add({cell, reverse}, 1, 1, 1, 1);
      add({cell, reverse}, 3, 4, 1, 1);
      add({cell, reverse}, 4, 1, 19, 19);
    }
    add({CellKind::kLstm, reverse}, 4, 3, 9, 5);
    add({CellKind::kLstm, reverse}, 3, 2, 1, 6);
    add({CellKind::kLstm, reverse}, 3, 2, 6, 1);
    add({CellKind::kLstm, reverse}, 2, 33, 32, 32);
  }
  // A NaN stays in its own sequence.
  rows.push_back({ops::Recurrence{CellKind::kTanh},
                  {MakeTensor({2, 3, 1}, {NAN, INFINITY, 1, 0, 0, -INFINITY}), Random({1, 1}),
                   Random({1}), Random({3, 1})}});
}

void AddAlongAxis(Rows& rows) {
  for (int axis = 0; axis < 3; ++axis) {
    for (int kind = 0; kind <= static_cast<int>(ops::ReduceKind::kMinimum); ++kind) {
      const ops::Reduce op{static_cast<ops::ReduceKind>(kind), axis};
      rows.push_back({op, {Random({3, 7, 1100}, 0.9, 1.1)}});
      rows.push_back({op, {RandomOf(DType::kInt32, {2, 3, 4}, -5, 5)}});
      rows.push_back({op, {MakeTensor({1, 2, 2}, {1, NAN, 3, 4})}});
    }
    for (const bool log : {false, true}) {
      rows.push_back({ops::Softmax{axis, log}, {Random({3, 11, 60}, 95, 105)}});
      rows.push_back({ops::Softmax{axis, log}, {MakeTensor({1, 2, 2}, {1, NAN, -INFINITY, 4})}});
    }
    rows.push_back({ops::Slice{axis, 1, 2, 2}, {Random({4, 5, 6})}});
    rows.push_back({ops::Slice{axis, 3, 4, -1}, {RandomOf(DType::kInt16, {4, 5, 6})}});
    const Shape shape = {9, 20, 30};
    rows.push_back({ops::Concat{axis},
                    {Random(shape), Random(shape.With(axis, 0)), Random(shape.With(axis, 1))}});
    const Tensor indices = MakeTensor({2, 3}, {-7, -1, 0, 2, 3, 11}, DType::kInt64);
    rows.push_back({ops::Gather{axis, ops::IndexMode::kClamp}, {Random({3, 4, 5}), indices}});
    rows.push_back({ops::Gather{axis, ops::IndexMode::kWrap}, {Random({3, 4, 5}), indices}});
  }
  rows.push_back({ops::Reduce{ops::ReduceKind::kSum, 1}, {Random({2, 700, 3})}});
  rows.push_back({ops::Reduce{ops::ReduceKind::kProduct, 0}, {Random({0, 3})}});
  rows.push_back({ops::Gather{}, {Random({3, 2}), MakeTensor({}, {2}, DType::kInt64)}});
}

void AddMovement(Rows& rows, int block) {
  for (const DType dtype : {DType::kUint8, DType::kInt16, DType::kFloat32, DType::kInt64}) {
    rows.push_back({ops::Transpose{{2, 0, 3, 1}}, {RandomOf(dtype, {2, 3, 1, 5})}});
    rows.push_back({ops::Broadcast{{2, 3, 4, 50}}, {RandomOf(dtype, {3, 1, 1})}});
  }
  rows.push_back({ops::Transpose{{1, 2, 0}}, {Random({7, 51, 53})}});
  rows.push_back({ops::Broadcast{{3, 2001, 3}}, {Random({3, 1, 3})}});
  if (block == ops::kPlain) return;
  for (const Shape& shape : {Shape{2, 19, 23, 29}, Shape{1, 32, 1}, Shape{2, 3, 2, 2, 2}}) {
    rows.push_back({ops::ToBlocks{block}, {Random(shape)}});
    rows.push_back({ops::FromBlocks{shape[1]}, {Blocked(Random(shape), block)}});
  }
}

// Adds the op once without an epilogue, and once with the whole of one.
template <typename Product>
void AddProduct(Rows& rows, Product op, const Tensor& a, const Tensor& b, int64_t channels,
                int block) {
  rows.push_back({op, {a, b}});
  const Shape shape = Must(Infer(op, std::vector{a.type(), b.type()})).shape;
  const Tensor residual = Blocked(Random(Must(ops::PlainShape(shape, block, channels))), block);
  constexpr std::array kActivations = {UnaryKind::kRelu, UnaryKind::kLeakyRelu, UnaryKind::kClip,
                                       UnaryKind::kTanh, UnaryKind::kSigmoid,   UnaryKind::kGelu,
                                       UnaryKind::kClip};
  const UnaryKind kind = kActivations[rows.size() % kActivations.size()];
  op.epilogue = {true, true, ops::Unary{kind, kind == UnaryKind::kRelu ? 0 : -0.5, 2}};
  rows.push_back({op, {a, b, Random({channels}), residual}});
}

void AddMatMuls(Rows& rows) {
  AddProduct(rows, ops::MatMul{}, Random({5, 7}), Random({7, 3}), 3, ops::kPlain);
  AddProduct(rows, ops::MatMul{false, true}, Random({1, 70}), Random({33, 70}), 33, ops::kPlain);
  AddProduct(rows, ops::MatMul{false, true}, Random({2, 3, 1}), Random({1, 1}), 1, ops::kPlain);
  AddProduct(rows, ops::MatMul{true, false}, Random({2, 7, 5}), Random({7, 1}), 1, ops::kPlain);
  AddProduct(rows, ops::MatMul{true, true}, Random({2, 1, 4, 5}), Random({3, 6, 4}), 6,
             ops::kPlain);
  AddProduct(rows, ops::MatMul{}, Random({4, 5}), Random({3, 5, 2}), 2, ops::kPlain);
  AddProduct(rows, ops::MatMul{}, Random({4, 5}), Random({1, 5, 2}), 2, ops::kPlain);
  rows.push_back({ops::MatMul{}, {Random({2, 0}), Random({0, 3})}});
  // More axes than oneDNN takes.
  rows.push_back({ops::MatMul{true, false},
                  {Random({2, 1, 3, 1, 1, 1, 1, 1, 2, 1, 1, 2, 4, 3}),
                   Random({1, 1, 1, 1, 2, 3, 1, 2, 1, 1, 1, 4, 2})}});
}

void AddConvs(Rows& rows, int block) {
  const auto add = [&](const Shape& images, const Shape& weights, const ops::Window& window) {
    const Tensor x = Random(images);
    const Tensor w = Random(weights, -0.3, 0.3);
    ops::Conv op{window, images[1] / weights[1]};
    for (const auto& [in, out] : {std::pair(0, 0), std::pair(0, block), std::pair(block, block)}) {
      op.input_block = in;
      op.output_block = out;
      AddProduct(rows, op, Blocked(x, in), w, weights[0], out);
    }
  };
  add({2, 3, 9, 11}, {16, 3, 5, 5}, SquareWindow(2, 2));
  add({1, 16, 7, 7}, {16, 16, 3, 3}, SquareWindow(1, 1));
  add({2, 20, 5, 6}, {10, 20, 1, 1}, SquareWindow(2, 0));
  add({1, 20, 6, 5}, {20, 1, 3, 3}, SquareWindow(2, 1));
  add({1, 32, 4, 4}, {32, 16, 3, 1}, SquareWindow(1, 1, 2, 2));
  add({1, 6, 4, 4}, {4, 3, 2, 2}, {{1, 2}, {1, 1}, {0, 1}, {1, 0}});
  add({1, 16, 2, 2}, {2, 16, 1, 1}, SquareWindow(1, 4));
  add({2, 17, 12}, {5, 17, 3}, SquareWindow(3, 1, 1));
  add({1, 16, 3, 4, 5}, {3, 16, 2, 3, 3}, SquareWindow(1, 1, 3));
  rows.push_back({ops::Conv{SquareWindow(1, 1)}, {Random({1, 2, 0, 3}), Random({3, 2, 1, 1})}});
}

void AddPools(Rows& rows, int block) {
  rows.push_back({ops::Pool{ops::PoolKind::kAverage, {224, 224}, SquareWindow(1, 0)},
                  {Random({1, 1, 224, 224}, 0.7, 0.70001)}});
  for (int kind = 0; kind <= static_cast<int>(ops::PoolKind::kAverageOfRealInput); ++kind) {
    for (const int lanes : {ops::kPlain, block}) {
      const auto add = [&](const Shape& images, const Shape& kernel, const ops::Window& window,
                           const Shape& overhang) {
        rows.push_back(
            {ops::Pool{static_cast<ops::PoolKind>(kind), kernel, window, overhang, lanes},
             {Blocked(Random(images), lanes)}});
      };
      add({2, 16, 25, 23}, {3, 3}, SquareWindow(2, 1), {});
      add({1, 3, 5, 5}, {5, 5}, SquareWindow(1, 0), {});
      add({1, 2, 6, 5}, {3, 2}, {{2, 2}, {1, 1}, {1, 1}, {2, 2}}, {1, 1});
      add({1, 2, 9}, {3}, SquareWindow(1, 2, 1, 3), {});
      add({2, 2, 4, 5, 6}, {2, 3, 2}, SquareWindow(2, 1, 3), {});
    }
  }
}

}  // namespace

std::vector<OpRow> AllOpRows(int block) {
  Rows rows;
  AddElementwise(rows);
  AddRestrictedBinaries(rows);
  AddSelects(rows);
  AddAlongAxis(rows);
  AddIndexing(rows);
  AddSorts(rows);
  AddScans(rows);
  AddBilinearSamples(rows);
  AddRegions(rows);
  AddSuppressions(rows);
  AddRecurrences(rows);
  AddMovement(rows, block);
  AddMatMuls(rows);
  AddConvs(rows, block);
  AddPools(rows, block);
  return rows;
}

}  // namespace predictd::test
