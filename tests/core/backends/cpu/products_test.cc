// The back end's own matrix products, which run only where weights are constants.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <limits>
#include <random>

#include "core/backends/cpu/constants.h"
#include "core/backends/cpu/cpu_device.h"
#include "core/backends/cpu/fences.h"
#include "core/backends/cpu/optimize.h"
#include "core/backends/cpu/products/winograd.h"
#include "core/backends/cpu/step_list.h"
#include "core/backends/cpu/threads.h"
#include "tests/core/support/reference.h"
#include "tests/core/support/sketch.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using ops::UnaryKind;

// Runs `graph` in an arena that starts as NaN and is followed by a guard.
std::vector<Tensor> RunGuarded(const cpu::StepList& list, std::span<const Tensor> inputs) {
  constexpr int64_t kGuard = 1 << 14;
  constexpr std::byte kPoison{0xff};
  const auto arena = Must(AllocateBytes(list.arena_bytes() + kGuard));
  std::fill_n(arena.get(), list.arena_bytes() + kGuard, kPoison);
  cpu::StepList::Frame frame{.arena = arena.get()};
  std::vector<Tensor> outputs;
  for (const Tensor& input : inputs) frame.inputs.push_back(input.bytes().data());
  for (const auto& output : list.outputs) {
    outputs.push_back(Must(Tensor::Allocate(output.type)));
    frame.outputs.push_back(outputs.back().mutable_bytes().data());
  }
  EXPECT_TRUE(IsOk(list.Run(frame, nullptr)));
  const std::byte* guard = arena.get() + list.arena_bytes();
  EXPECT_EQ(std::count(guard, guard + kGuard, kPoison), kGuard);
  return outputs;
}

// In each instruction set that this processor has, with one thread and with several.
void ForEachSetting(const std::function<void(int threads)>& check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const int threads : {1, 3}) {
      SCOPED_TRACE(Text(hwy::TargetName(target), ", ", threads, " threads"));
      check(threads);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

// Compares `compiled` with the reference's result for `graph`. Gives the number of steps.
size_t Check(const Graph& graph, const Graph& compiled, std::span<const Tensor> inputs) {
  SCOPED_TRACE(ToString(compiled));
  const std::vector<Tensor> expected = RunReference(graph, inputs);
  size_t steps = 0;
  ForEachSetting([&](int threads) {
    ConstantCache constants;
    const cpu::StepList list = Must(cpu::StepList::Compile(compiled, threads, constants, {}));
    const std::vector<Tensor> found = RunGuarded(list, inputs);
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_TRUE(TensorsAgree(found[i], expected[i], 1e-5));
    steps = std::max(steps, list.steps.size());
  });
  return steps;
}

size_t CheckOptimized(Sketch& sketch, const std::vector<Value>& outputs) {
  const Graph graph = sketch.Finish(outputs);
  return Check(graph, Must(cpu::Optimize(graph)), sketch.inputs());
}

struct Layer {
  int64_t filters;
  Shape kernel = {3, 3};
  ops::Window window = SquareWindow(1, 1);
  ops::Epilogue epilogue;
  bool is_depthwise = false;
};

// A convolution in blocks, as the passes would leave it. Its residual is computed, and so may be
// written over.
Value AddLayer(Sketch& sketch, Value x, int64_t channels, const Layer& layer, int block) {
  GraphBuilder& builder = x.builder();
  ops::Conv conv{.window = layer.window,
                 .groups = layer.is_depthwise ? channels : 1,
                 .input_block = x.rank() == 4 ? ops::kPlain : block,
                 .output_block = block};
  const Shape weights = {layer.filters, channels / conv.groups, layer.kernel[0], layer.kernel[1]};
  std::vector<Value> inputs = {x, sketch.Weight(weights, -0.2, 0.2)};
  const Shape result = *ops::PlainShape(builder.Add(conv, inputs).shape(), block, layer.filters);
  conv.epilogue = layer.epilogue;
  if (conv.epilogue.has_bias) inputs.push_back(sketch.Weight({layer.filters}));
  if (conv.epilogue.has_residual) {
    inputs.push_back(builder.Add(ops::ToBlocks{block}, {sketch.Input(result)}));
  }
  return builder.Add(conv, inputs);
}

// Its output is still in blocks, so that the spare lanes are compared too.
Graph Draw(Sketch& sketch, const Shape& images, const std::vector<Layer>& layers, int block) {
  Value x = sketch.Input(images);
  int64_t channels = images[1];
  if (channels >= block) x = x.builder().Add(ops::ToBlocks{block}, {x});
  for (const Layer& layer : layers) {
    x = AddLayer(sketch, x, std::exchange(channels, layer.filters), layer, block);
  }
  return sketch.Finish({x * 1});
}

// For the last layer of `Draw`.
struct LastLayer {
  explicit LastLayer(const Graph& graph)
      : constants(graph, cache, size_t{1} << 30),
        request{graph, graph[graph.nodes.back().inputs[0]], &constants, primitives} {}

  cpu::ConvGeometry geometry() const { return *cpu::ConvGeometry::Of(request); }

  ConstantCache cache;
  cpu::PlanConstants constants;
  cpu::SharedPrimitives primitives;
  cpu::KernelRequest request;
};

class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  int64_t operator()(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  ops::Epilogue Epilogue() {
    const std::vector<std::optional<ops::Unary>> activations = {
        std::nullopt, ops::Unary{UnaryKind::kRelu}, ops::Unary{UnaryKind::kClip, 0.25, 1},
        ops::Unary{UnaryKind::kLeakyRelu, 0.1}, ops::Unary{UnaryKind::kSigmoid}};
    return {(*this)(0, 1) == 1, (*this)(0, 1) == 1, activations[(*this)(0, 4)]};
  }

  ops::Window Window(int64_t most_stride, int64_t most_padding) {
    const auto pair = [&](int64_t low, int64_t high) {
      return Shape{(*this)(low, high), (*this)(low, high)};
    };
    return {pair(1, most_stride), {1, 1}, pair(0, most_padding), pair(0, most_padding)};
  }

 private:
  std::mt19937 random_;
};

int NativeOr16(uint32_t seed) { return seed % 3 == 0 || cpu::VectorLanes() > 8 ? 16 : 8; }

TEST(Products, DirectConvolutionsOfAnyGeometry) {
  for (uint32_t seed = 1; seed <= 40; ++seed) {
    Dice dice(seed);
    Sketch sketch(seed);
    const Layer layer{dice(1, 40),
                      {dice(1, 4), dice(1, 4)},
                      dice.Window(2, seed % 2 == 0 ? 0 : 4),
                      dice.Epilogue()};
    const Shape images = {dice(1, 3), dice(1, seed % 4 == 0 ? 70 : 20), dice(4, 8), dice(4, 8)};
    const Graph graph = Draw(sketch, images, {layer}, NativeOr16(seed));
    Check(graph, graph, sketch.inputs());
  }
}

TEST(Products, BandsOfWideAndOfTinyImages) {
  for (const Shape& images : {Shape{1, 3, 9, 200}, Shape{170, 17, 1, 1}, Shape{40, 3, 3, 2}}) {
    for (const int64_t stride : {1, 2}) {
      Sketch sketch;
      const Graph graph = Draw(sketch, images, {{18, {3, 3}, SquareWindow(stride, 1)}}, 16);
      Check(graph, graph, sketch.inputs());
    }
  }
}

// Whatever the cost model would choose on this processor.
TEST(Products, WinogradWithBothTiles) {
  for (uint32_t seed = 1; seed <= 16; ++seed) {
    Dice dice(seed);
    Sketch sketch(seed);
    const int block = NativeOr16(seed);
    const Layer layer{block * dice(1, 3), {3, 3}, dice.Window(1, seed % 5), dice.Epilogue()};
    const Shape images = seed == 1 ? Shape{1, block, 5, 210}
                                   : Shape{dice(1, 3), block * dice(1, 2), dice(3, 9), dice(3, 9)};
    const Graph graph = Draw(sketch, images, {layer}, block);
    SCOPED_TRACE(ToString(graph));
    const Tensor expected = RunReference(graph, sketch.inputs())[0];
    ForEachSetting([&](int threads) {
      const cpu::ThreadCountScope team(threads);
      LastLayer last(graph);
      cpu::StepList list = Must(cpu::StepList::Compile(graph, threads, last.cache, {}));
      cpu::StepList::Step& step = list.steps.rbegin()[1];
      for (const int tile : {2, 4}) {
        step.kernel = Must(cpu::WinogradKernel(last.geometry(), tile, last.request));
        cpu::FenceIn(graph, last.request.node, threads, step);
        list.thread_bytes = step.kernel.thread_bytes;
        EXPECT_TRUE(TensorsAgree(RunGuarded(list, sketch.inputs())[0], expected, 1e-5)) << tile;
      }
    });
  }
}

TEST(Products, LargerImagesGetLargerTilesWhateverTheBatchSize) {
  const auto tile = [](const Shape& images) {
    Sketch sketch;
    const Graph graph = Draw(sketch, images, {{images[1]}}, 16);
    return cpu::ChooseWinogradTile(LastLayer(graph).geometry());
  };
  for (const int64_t batch : {1, 16}) {
    EXPECT_EQ(tile({batch, 128, 28, 28}), 4);
    EXPECT_EQ(tile({batch, 128, 8, 8}), 2);
    EXPECT_EQ(tile({batch, 128, 2, 2}), std::nullopt);
  }
}

TEST(Products, DepthwiseLayersAloneAndWithTheLayerBefore) {
  for (uint32_t seed = 1; seed <= 48; ++seed) {
    Dice dice(seed);
    Sketch sketch(seed);
    const int block = NativeOr16(seed);
    const int64_t channels = block * dice(1, 3);
    const Shape kernel = seed % 4 < 3 ? Shape{3, 3} : Shape{dice(1, 5), dice(2, 5)};
    std::vector<Layer> layers = {{channels, kernel, dice.Window(2, 3), dice.Epilogue(), true}};
    Shape images = {dice(1, 2), channels, dice(5, 11), seed % 11 == 0 ? 250 : dice(5, 14)};
    if (seed % 2 == 0) {
      layers.insert(layers.begin(), {channels, {1, 1}, SquareWindow(1, 0), dice.Epilogue()});
      layers[0].epilogue.has_residual = false;
      images[1] = dice(block, 30);
    }
    const Graph graph = Draw(sketch, images, layers, block);
    EXPECT_EQ(Check(graph, graph, sketch.inputs()), layers.back().epilogue.has_residual ? 4 : 3);
  }
}

TEST(Products, ALayerThatOthersReadIsNotFusedAway) {
  Sketch sketch;
  const Value wide = sketch.Conv(sketch.Input({1, 16, 6, 6}), 32, 1);
  EXPECT_EQ(CheckOptimized(sketch, {sketch.Conv(wide, 32, 3, 1, 32), wide}), 5);
}

TEST(Products, DenseLayers) {
  for (uint32_t seed = 1; seed <= 40; ++seed) {
    Dice dice(seed);
    Sketch sketch(seed);
    const int64_t depth = dice(1, seed % 5 == 1 ? 1200 : 40);
    const int64_t columns = dice(1, 70);
    const Shape rows = seed % 5 == 0 ? Shape{3, 51, depth} : Shape{dice(1, 14), depth};
    const ops::MatMul op{.transpose_b = seed % 2 == 0, .epilogue = dice.Epilogue()};
    std::vector<Value> inputs = {
        sketch.Input(rows),
        sketch.Weight(op.transpose_b ? Shape{columns, depth} : Shape{depth, columns}, -0.2, 0.2)};
    if (op.epilogue.has_bias) inputs.push_back(sketch.Weight({columns}));
    if (op.epilogue.has_residual)
      inputs.push_back(sketch.Input(rows.With(rows.rank() - 1, columns)) * 2);
    const Graph graph = sketch.Finish({inputs[0].builder().Add(op, inputs) * 1});
    Check(graph, graph, sketch.inputs());
  }
}

TEST(Products, RecurrentLayersThatThreadsShare) {
  for (const auto cell : {ops::CellKind::kLstm, ops::CellKind::kGru, ops::CellKind::kTanh}) {
    for (const int64_t outputs : {83, 37}) {
      const bool is_lstm = cell == ops::CellKind::kLstm;
      constexpr int64_t kUnits = 83;
      if (outputs != kUnits && !is_lstm) continue;
      Sketch sketch;
      const int64_t gates = ops::GateCount(cell) * kUnits;
      const Value states = Recurrence(
          {cell, /*reverse=*/!is_lstm}, sketch.Input({3, 5, gates}),
          sketch.Weight({gates, outputs}, -0.1, 0.1), sketch.Weight({gates}),
          sketch.Input({5, outputs + (is_lstm ? kUnits : 0)}),
          outputs == kUnits ? std::nullopt
                            : std::optional(sketch.Weight({outputs, kUnits}, -0.1, 0.1)));
      EXPECT_EQ(CheckOptimized(sketch, {states}), 1);
    }
  }
}

TEST(Products, AttentionIsOneStepWithItsTransposes) {
  for (const int64_t keys : {1, 13, 530}) {
    Sketch sketch;
    const Value scores = MatMul(Transpose(sketch.Input({2, 29, 3, 10}), {0, 2, 1, 3}),
                                Transpose(sketch.Input({2, keys, 3, 10}), {0, 2, 3, 1}));
    const Value weights = Softmax(scores / 3 + sketch.Input({2, 1, 1, keys}), -1);
    const Value mixed = MatMul(weights, Transpose(sketch.Input({2, keys, 3, 18}), {0, 2, 1, 3}));
    EXPECT_EQ(CheckOptimized(sketch, {Transpose(mixed, {0, 2, 1, 3})}), 1);
  }
}

TEST(Products, AttentionWithSharedKeysAndAWholeMask) {
  Sketch sketch;
  const Value scores =
      MatMul(sketch.Input({2, 4, 70, 8}), sketch.Input({2, 1, 200, 8}), {.transpose_b = true});
  const Value weights = Softmax(scores + sketch.Input(scores.shape()), -1);
  EXPECT_EQ(
      CheckOptimized(sketch, {MatMul(weights, sketch.Input({5, 200}), {.transpose_b = true})}), 1);
}

TEST(Products, WhatOnlyLooksLikeAttentionIsLeftApart) {
  for (int variant = 0; variant < 4; ++variant) {
    Sketch sketch;
    const Value scores = MatMul(sketch.Input({2, 6, 6}), sketch.Input({2, 6, 6}));
    const Value weights = variant == 0   ? Softmax(scores, 1)
                          : variant == 1 ? LogSoftmax(scores, 2)
                                         : Softmax(scores, 2);
    const Value values = sketch.Input(variant == 2 ? Shape{3, 1, 6, 4} : Shape{2, 6, 4});
    std::vector<Value> outputs = {MatMul(weights, values)};
    if (variant == 3) outputs.push_back(weights);
    EXPECT_EQ(CheckOptimized(sketch, outputs), 3);
  }
}

cpu::StepList CompileFor(int threads, Value result) {
  ConstantCache constants;
  const Graph graph = Must(cpu::Optimize(Must(std::move(result.builder()).Finish({&result, 1}))));
  return Must(cpu::StepList::Compile(graph, threads, constants, {}));
}

TEST(Products, ManyThreadsDoNotEachCopyALongLine) {
  for (const int64_t groups : {1, 64}) {
    GraphBuilder builder;
    const Value line = builder.Input(0, {DType::kFloat32, {1, 64, 1, 160'000}});
    const Value weights = builder.Weight(RandomTensor({64, 64 / groups, 1, 3}, 1));
    const ops::Conv conv{.window = {{1, 1}, {1, 1}, {0, 1}, {0, 1}}, .groups = groups};
    const Value result = builder.Add(conv, {line, weights});
    const size_t bytes = line.type().bytes();
    EXPECT_LT(CompileFor(64, result).arena_bytes(), 4 * bytes);
  }
}

TEST(Products, ManyThreadsDoNotEachPackLongKeys) {
  for (const int64_t queries : {1, 16}) {
    GraphBuilder builder;
    const Value query = builder.Input(0, {DType::kFloat32, {queries, 128}});
    const Value keys = builder.Input(1, {DType::kFloat32, {80'000, 128}});
    const Value result = MatMul(Softmax(MatMul(query, keys, {.transpose_b = true}), -1), keys);
    const size_t bytes = keys.type().bytes();
    EXPECT_LT(CompileFor(64, result).arena_bytes(), bytes);
  }
}

TEST(Products, ALayerIsNotFusedIfBandsWouldRepeatMuchOfIt) {
  for (const int64_t channels : {16, 256}) {
    Sketch sketch;
    const Value wide = sketch.Conv(sketch.Input({1, channels, 56, 56}), 32, 1);
    const Graph graph = Must(cpu::Optimize(sketch.Finish({sketch.Conv(wide, 32, 7, 1, 32)})));
    ConstantCache constants;
    EXPECT_EQ(Must(cpu::StepList::Compile(graph, 1, constants, {})).steps.size(),
              channels == 16 ? 3 : 4);
  }
}

TEST(Products, ADeepColumnIsNotPaddedToAPanel) {
  Sketch sketch;
  const Graph graph =
      sketch.Finish({MatMul(sketch.Input({1, 1 << 19}), sketch.Weight({1 << 19, 1}))});
  ConstantCache constants;
  const cpu::StepList list = Must(cpu::StepList::Compile(graph, 1, constants, {}));
  ASSERT_EQ(list.constants.size(), 1);
  EXPECT_EQ(list.constants[0]->bytes().size(), sizeof(float) << 19);
}

TEST(Products, ABoundKeepsNan) {
  for (const int64_t groups : {1, 16}) {
    Sketch sketch;
    Tensor image = RandomTensor({1, 16, 12, 12}, 1);
    std::ranges::fill(image.mutable_values<float>(), std::numeric_limits<float>::quiet_NaN());
    const Value y =
        Apply({UnaryKind::kClip, 0, 6}, sketch.Conv(sketch.Input(image), 16, 3, 1, groups));
    const Tensor found = Must(RunOn(*cpu::NewDevice(), sketch.Finish({y}), sketch.inputs()))[0];
    EXPECT_TRUE(std::ranges::all_of(found.values<float>(), [](float x) { return std::isnan(x); }));
  }
}

}  // namespace
}  // namespace predictd::test
