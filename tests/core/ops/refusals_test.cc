// What the ops refuse: types while a graph is built, and indices while it runs.
#include <gtest/gtest.h>

#include "core/backends/cpu/cpu_device.h"
#include "core/runtime/predictor.h"
#include "tests/core/support/sketch.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using ops::IndexMode;
constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TensorType Floats(const Shape& shape) { return {DType::kFloat32, shape}; }
TensorType Longs(const Shape& shape) { return {DType::kInt64, shape}; }
TensorType Bools(const Shape& shape) { return {DType::kBool, shape}; }

TEST(ShapeRules, NameWhatDoesNotFit) {
  struct Case {
    Op op;
    std::vector<TensorType> inputs;
    std::string_view message;
  };
  const TensorType images = Floats({1, 6, 4, 4});
  const ops::Recurrence lstm{ops::CellKind::kLstm};
  const std::vector<Case> cases = {
      {ops::Binary{ops::BinaryKind::kAtan2}, {Longs({2}), Longs({2})}, "expected floats"},
      {ops::Binary{ops::BinaryKind::kBitOr}, {Floats({2}), Floats({2})}, "expected integers"},
      {ops::Select{}, {Floats({2}), Floats({2}), Floats({2})}, "bool condition"},
      {ops::Select{}, {Bools({3}), Floats({2}), Floats({2})}, "do not broadcast"},
      {ops::Unary{ops::UnaryKind::kClip, 0x1p63, 1e30}, {Longs({2})}, "no int64 lies between"},
      {ops::Unary{ops::UnaryKind::kClip, -9, -1}, {{DType::kUint8, {2}}}, "no uint8 lies between"},
      {ops::Iota{-1}, {}, "[-1]"},
      {ops::GatherElements{1}, {Floats({2, 3}), Longs({3, 3})}, "do not fit [2,3] off axis 1"},
      {ops::GatherElements{1}, {Floats({2, 3}), Longs({2})}, "do not fit"},
      {ops::GatherElements{1}, {Floats({2, 0}), Longs({2, 1})}, "empty axis"},
      {ops::Scatter{}, {Floats({5, 3}), Longs({2}), Floats({2, 4})}, "updates of float32[2,3]"},
      {ops::TopIndices{0, 4}, {Floats({3})}, "cannot choose 4 entries"},
      {ops::Normalize{}, {Longs({3})}, "found int64[3]"},
      {ops::Resample{}, {Floats({3}), Longs({2, 2}), Floats({2, 3})}, "weights of float32[2,2]"},
      {ops::Resample{}, {Floats({0}), Longs({2, 2}), Floats({2, 2})}, "empty axis"},
      {ops::SampleBilinear{}, {images, Floats({2, 7, 2})}, "points of float32[1,7,2]"},
      {ops::PoolRegions{}, {images, Floats({3, 4})}, "regions of float32[3,5]"},
      {ops::PoolRegions{.bins_x = 0}, {images, Floats({3, 5})}, "positive"},
      {ops::PoolRegions{.samples = 1000}, {images, Floats({3, 5})}, "at most 256 samples"},
      {ops::PoolRegions{.groups_y = 4}, {images, Floats({3, 5})}, "do not divide"},
      {ops::SuppressOverlaps{}, {Floats({1, 3, 5}), Longs({1, 3}), Bools({1, 3})}, "[1,3,4]"},
      {ops::SuppressOverlaps{}, {Floats({1, 3, 4}), Longs({3}), Bools({1, 3})}, "classes"},
      {lstm, {Floats({2, 1, 6}), Floats({6, 1}), Floats({6}), Floats({1, 2})}, "4 gates"},
      {lstm,
       {Floats({2, 1, 8}), Floats({8, 2}), Floats({8}), Floats({1, 2})},
       "state of float32[1,4]"},
  };
  for (const Case& c : cases)
    EXPECT_TRUE(FailsWith(Infer(c.op, c.inputs).status(), kInvalid, {c.message}));
}

absl::Status RunOn(const std::function<Value(Value)>& formula, const Tensor& x) {
  return Must(Predictor::Create(FormulaModel(formula), cpu::NewDevice(), SignatureOfX(x.shape())))
      .Run({&x, 1})
      .status();
}

TEST(IndexModes, ARefusedIndexFailsTheRunAndIsNamed) {
  for (const IndexMode mode : {IndexMode::kRefuse, IndexMode::kFromEnd}) {
    const auto table = [](Value x) { return Full(x.builder(), Floats({3}), 1); };
    const std::vector<std::function<Value(Value)>> formulas = {
        [&](Value x) { return Gather(table(x), x, 0, mode); },
        [&](Value x) { return GatherElements(table(x), x, 0, mode); },
        [&](Value x) { return Scatter(table(x), x, x, 0, mode); }};
    const double lowest = mode == IndexMode::kFromEnd ? -3 : 0;
    for (const auto& formula : formulas) {
      EXPECT_TRUE(IsOk(RunOn(formula, MakeTensor({2}, {lowest, 2}))));
      for (const double index : {lowest - 1, 3.0}) {
        EXPECT_TRUE(FailsWith(RunOn(formula, MakeTensor({2}, {0, index})), kInvalid,
                              {"'layer'", Text("index ", index, " is outside [", lowest, ", 3)")}));
      }
    }
  }
}

}  // namespace
}  // namespace predictd::test
