// What a GPU computes. These run on real hardware too: see `GpuUnderTest`.
#include <gtest/gtest.h>

#include <set>

#include "core/backends/gpu/gpu_device.h"
#include "core/runtime/constant_cache.h"
#include "tests/core/backends/gpu/rows.h"
#include "tests/core/support/reference.h"
#include "tests/core/support/sketch.h"
#include "tests/support/simulated_gpu.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

testing::AssertionResult Agrees(const Device& device, const DrawnNetwork& network, double tolerance,
                                Precision precision = Precision::kFp32) {
  const auto found = RunOn(device, network.graph, network.inputs, {.precision = precision});
  if (!found.ok()) return testing::AssertionFailure() << found.status();
  const std::vector<Tensor> expected = RunReference(network.graph, network.inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    const double allowed = std::max(tolerance, RowTolerance(expected[i].dtype()));
    if (auto agree = TensorsAgree((*found)[i], expected[i], allowed); !agree) {
      return agree << " in output " << i << " in " << ToString(precision) << " of\n"
                   << ToString(network.graph);
    }
  }
  return testing::AssertionSuccess();
}

template <size_t... kIndex>
std::vector<std::string> NamesOfOps(std::index_sequence<kIndex...> /*all*/) {
  std::vector<std::string> names = {
      std::string(std::variant_alternative_t<kIndex, OpKinds>::kName)...};
  const std::set<std::string> without_kernels = {"Input", "Constant", "Iota",  "Reshape",
                                                 "If",    "Loop",     "Result"};
  std::erase_if(names, [&](const std::string& name) { return without_kernels.contains(name); });
  return names;
}

using GpuOp = testing::TestWithParam<std::string>;

TEST_P(GpuOp, AgreesWithTheReference) {
  const auto device = GpuUnderTest();
  int count = 0;
  for (const DrawnNetwork& row : GpuRows()) {
    if (NameOf(row.graph.nodes.back().op) != GetParam()) continue;
    EXPECT_TRUE(Agrees(*device, row, 0));
    ++count;
  }
  EXPECT_GT(count, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Each, GpuOp,
    testing::ValuesIn(NamesOfOps(std::make_index_sequence<std::variant_size_v<OpKinds>>())),
    [](const auto& name) { return name.param; });

struct Accuracy {
  Precision precision;
  double tolerance;  // Of one product: about four units in the last place of its factors.
};

using GpuPrecision = testing::TestWithParam<Accuracy>;

TEST_P(GpuPrecision, ProductsAreAsExactAsTheirFactors) {
  const auto device = GpuUnderTest();
  for (const DrawnNetwork& row : GpuRows()) {
    const Node& node = row.graph.nodes.back();
    if (!node.As<ops::Conv>() && !node.As<ops::MatMul>()) continue;
    EXPECT_TRUE(Agrees(*device, row, GetParam().tolerance, GetParam().precision));
  }
}

TEST_P(GpuPrecision, RandomNetworksAgreeWithTheReference) {
  const auto device = GpuUnderTest();
  for (uint32_t seed = 1; seed <= 40; ++seed) {
    const DrawnNetwork network = DrawNetwork(seed);
    const auto [precision, tolerance] = GetParam();
    if (precision == Precision::kFp16 &&
        UnderflowsFloat16(RunReference(network.graph, network.inputs))) {
      continue;
    }
    // They have up to twelve layers.
    EXPECT_TRUE(Agrees(*device, network, 10 * tolerance, precision)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(In, GpuPrecision,
                         testing::Values(Accuracy{Precision::kFp32, 1e-5},
                                         Accuracy{Precision::kTf32, 0x1p-8},
                                         Accuracy{Precision::kFp16, 0x1p-8},
                                         Accuracy{Precision::kBf16, 0x1p-5}),
                         [](const auto& in) { return std::string(ToString(in.param.precision)); });

TEST(GpuAnswers, Fp32KeepsTheDigitsThatTf32Drops) {
  // Each factor is 1 in TF32, and the sizes are those at which tensor cores are chosen.
  const double factor = 1 + 0x1p-13;
  const auto filled = [&](const Shape& shape) {
    return MakeTensor(shape, std::vector(shape.elements(), factor));
  };
  Sketch sketch;
  const Value images = sketch.Input(filled({2, 64, 16, 16}));
  const Value weights = images.builder().Literal(filled({64, 64, 1, 1}));
  const Graph graph =
      sketch.Finish({images.builder().Add(ops::Conv{SquareWindow(1, 0)}, {images, weights}),
                     MatMul(Reshape(images, {512, 64}), Reshape(weights, {64, 64}))});
  EXPECT_TRUE(Agrees(*GpuUnderTest(), {graph, sketch.inputs()}, 1e-5));
}

TEST(GpuAnswers, HalfPrecisionSumsInFloat32) {
  Sketch sketch;  // In float16, adding 1 to 2048 changes nothing.
  const Value ones = sketch.Input(MakeTensor({1, 8192, 1, 1}, std::vector(8192, 1.0)));
  const Graph graph =
      sketch.Finish({ones.builder().Add(ops::Conv{SquareWindow(1, 0)}, {ones, ones}),
                     MatMul(Reshape(ones, {1, 8192}), Reshape(ones, {8192, 1}))});
  for (const Precision precision : {Precision::kFp16, Precision::kBf16}) {
    EXPECT_TRUE(Agrees(*GpuUnderTest(), {graph, sketch.inputs()}, 0, precision));
  }
}

TEST(GpuAnswers, CommonLayersRunOnTheLibrariesFusedAndCaptured) {
  Sketch sketch;
  const auto relu = [](Value x) { return Apply(ops::UnaryKind::kRelu, x); };
  const Value x = relu(sketch.BatchNorm(sketch.Conv(sketch.Input({2, 3, 8, 8}), 16, 3)));
  const Value y = Flatten(relu(sketch.BatchNorm(sketch.Conv(x, 16, 3)) + x), 1);
  const Value dense = MatMul(y, sketch.Weight({32, y.dim(1)}), {.transpose_b = true});
  const DrawnNetwork network{sketch.Finish({relu(dense + sketch.Weight({32}))}), sketch.inputs()};
  const auto device = GpuUnderTest();
  EXPECT_TRUE(Agrees(*device, network, 1e-4));
  EXPECT_TRUE(Agrees(*device, network, 1e-2, Precision::kFp16));
  EXPECT_TRUE(IsOk(gpu::FirstSlowPath(*device)));
}

TEST(GpuAnswers, AreTheSameWhateverTheLibrariesDecline) {
  using Library = SimulationOptions::Library;
  for (const Library library : {Library::kNoFusions, Library::kNothing}) {
    const SimulatedGpu gpu({.library = library});
    for (uint32_t seed = 41; seed <= 55; ++seed) {
      EXPECT_TRUE(Agrees(*gpu.device(), DrawNetwork(seed), 1e-4)) << "seed " << seed;
    }
    EXPECT_TRUE(absl::IsUnimplemented(gpu::FirstSlowPath(*gpu.device())));
  }
}

TEST(GpuAnswers, OutputsMayBeInputsConstantsViewsRepeatsOrEmpty) {
  Sketch sketch;
  const Value x = sketch.Input({2, 3});
  const Value y = x * 2;
  const Graph graph =
      sketch.Finish({Reshape(y, {6}), x, y, y, sketch.Weight({4}) + 1, Slice(y, 0, 0, 0), y + y});
  EXPECT_TRUE(Agrees(*GpuUnderTest(), {graph, sketch.inputs()}, 0));
}

TEST(GpuAnswers, ABadIndexFailsOnlyItsOwnRun) {
  Sketch sketch;
  const Value indices = sketch.Input(MakeTensor({2}, {0, 0}));
  indices.builder().set_origin("lookup");
  const Value table = indices.builder().Literal(MakeTensor({3}, {10, 11, 12}));
  const auto device = GpuUnderTest();
  ConstantCache constants;
  const auto executable = Must(device->Compile(
      sketch.Finish({Gather(table, indices + 1, 0, ops::IndexMode::kFromEnd)}), constants, {}));
  const auto workspace = device->NewWorkspace();
  const auto run = [&](double index) {
    return executable->Run(std::array{MakeTensor({2}, {0, index})}, *workspace);
  };
  for (int round = 0; round < 3; ++round) {  // Launched, captured, and replayed.
    EXPECT_TRUE(IsInvalid(run(2), {"'lookup'", "index 3 is outside [-3, 3)"}));
    EXPECT_EQ(ValuesOf(Must(run(-2))[0]), (std::vector<double>{11, 12}));
  }
  EXPECT_TRUE(IsOk(device->health()));
}

TEST(GpuAnswers, NodesOnTheHostAreNamedAndRunBetweenTheOthers) {
  Sketch sketch;
  Value x = sketch.Input(Shape(9, 2)) * 3;
  for (const char* name : {"first", "second"}) {
    x.builder().set_origin(name);
    x = Transpose(x, {8, 7, 6, 5, 4, 3, 2, 1, 0}) + x;
  }
  const Graph graph = sketch.Finish({x});
  const auto device = GpuUnderTest();
  EXPECT_TRUE(Agrees(*device, {graph, sketch.inputs()}, 0));
  ConstantCache constants;
  EXPECT_EQ(Must(device->Compile(graph, constants, {}))->host_nodes(),
            (std::vector<std::string>{"node 'first' (Transpose)", "node 'second' (Transpose)"}));
}

}  // namespace
}  // namespace predictd::test
