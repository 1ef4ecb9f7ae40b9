// What the passes make. That their results are right is tested on random networks, with the device.
#include "core/passes/passes.h"

#include <gtest/gtest.h>

#include <numbers>

#include "tests/core/support/reference.h"
#include "tests/core/support/sketch.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using ops::UnaryKind;

std::string KernelsAfterAllPasses(Graph graph) {
  const auto choose = [](const ops::Conv&, const Shape& weights) {
    return ConvBlocks{weights[1] == 3 ? ops::kPlain : 8, 8};
  };
  graph = Must(Simplify(Must(SinkTransposes(std::move(graph)))));
  graph = Must(FuseEpilogues(Must(RecogniseFormulas(std::move(graph))),
                             [](const ops::Unary& op) { return op.kind != UnaryKind::kLog; }));
  graph = Must(BlockChannels(std::move(graph), choose));
  return KernelNames(Must(FuseChains(std::move(graph))));
}

class Passes : public testing::Test {
 protected:
  std::string Kernels(const std::vector<Value>& outputs) {
    return KernelsAfterAllPasses(sketch.Finish(outputs));
  }

  Sketch sketch;
  Value image = sketch.Input({1, 3, 6, 6});
};

TEST_F(Passes, AResidualBlockBecomesItsConvolutions) {
  const Value x = Apply(UnaryKind::kRelu, sketch.BatchNorm(sketch.Conv(image, 16, 3)));
  const Value y = Apply(UnaryKind::kRelu, x + sketch.BatchNorm(sketch.Conv(x, 16, 3)));
  EXPECT_EQ(Kernels({y}), "Conv Conv FromBlocks");
}

TEST_F(Passes, AChannelsLastModelIsTransposedOnlyAtItsEnds) {
  const auto conv = [&](Value x) {
    const Value layer = sketch.Conv(Transpose(x, {0, 3, 1, 2}), 8, 3);
    return Transpose(layer, {0, 2, 3, 1}) + sketch.Weight({8});
  };
  const Value x = Apply(UnaryKind::kRelu, conv(sketch.Input({2, 5, 6, 3})));
  const Value gated = x * Mean(x, {1, 2}, true) + sketch.Input({6, 1});
  const Value rows = x.builder().Literal(MakeTensor({5}, {4, 0, 0, 2, 1}, DType::kInt64));
  const Value moved = Gather(gated, rows, 1, ops::IndexMode::kRefuse);
  const Value joined = Slice(Concat(std::vector{moved, x + conv(x)}, -1), -1, 4, 8);
  const Graph graph = sketch.Finish({conv(joined)});

  const Graph sunk = Must(Simplify(Must(SinkTransposes(graph))));
  const auto moves_data = [](const Node& node) {
    return node.As<ops::Transpose>() && !node.is_constant();
  };
  EXPECT_EQ(std::ranges::count_if(sunk.nodes, moves_data), 2) << ToString(sunk);
  EXPECT_TRUE(TensorsAgree(RunReference(sunk, sketch.inputs())[0],
                           RunReference(graph, sketch.inputs())[0]));
}

TEST_F(Passes, ALowerAndAnUpperBoundBothJoinTheConvolution) {
  const Value positive = Apply(UnaryKind::kRelu, sketch.Conv(image, 8, 1));
  EXPECT_EQ(Kernels({Apply({UnaryKind::kClip, -1, 6}, positive)}), "Conv FromBlocks");
}

TEST_F(Passes, AResultThatIsAlsoAnOutputIsNotFusedAway) {
  const Value x = sketch.Conv(image, 8, 1);
  EXPECT_EQ(Kernels({x, Apply(UnaryKind::kRelu, sketch.BatchNorm(x))}),
            "Conv FromBlocks Chain FromBlocks");
}

TEST_F(Passes, BlocksSurvivePoolingJoinsAndElementwiseOps) {
  const Value x = sketch.Conv(image, 8, 3);
  const Value pooled =
      x.builder().Add(ops::Pool{.kernel = {3, 3}, .window = SquareWindow(1, 1)}, {x});
  const Value joined = sketch.BatchNorm(Concat(std::vector{x, pooled}, 1));
  EXPECT_EQ(Kernels({sketch.Conv(Slice(joined, 1, 8, 8), 8, 1)}),
            "Conv Pool Concat Chain Slice Conv FromBlocks");
}

TEST_F(Passes, SpareLanesStayBlockedWhileTheyStayZero) {
  const Value x = sketch.Conv(image, 10, 3);
  EXPECT_EQ(Kernels({sketch.Conv(x * x, 8, 1)}), "Conv Chain Conv FromBlocks");
}

TEST_F(Passes, SpareLanesNeverBecomeInfinite) {
  const Value x = Apply(UnaryKind::kLog, sketch.Conv(image, 10, 3));
  EXPECT_EQ(Kernels({sketch.Conv(x, 8, 1)}), "Conv FromBlocks Chain ToBlocks Conv FromBlocks");
}

TEST_F(Passes, ADenseLayerIsOneProduct) {
  const Value y = MatMul(Flatten(image, 1), sketch.Weight({4, 108}), {.transpose_b = true});
  EXPECT_EQ(Kernels({Apply(UnaryKind::kTanh, sketch.BatchNorm(y + sketch.Weight({4})))}), "MatMul");
}

// The kernels after `RecogniseFormulas` alone, which must leave the result as it was.
std::string Recognised(const std::function<Value(Value)>& formula) {
  Sketch sketch;
  const Graph graph = sketch.Finish({formula(sketch.Input({4, 4, 4}))});
  const Graph found = Must(RecogniseFormulas(Must(Simplify(graph))));
  EXPECT_TRUE(TensorsAgree(RunReference(found, sketch.inputs())[0],
                           RunReference(graph, sketch.inputs())[0], 1e-6));
  return KernelNames(found);
}

TEST(RecogniseFormulas, FindsGeluInEachOrderOfItsFactors) {
  const auto gate = [](Value x) { return Apply(UnaryKind::kErf, x / std::numbers::sqrt2) + 1; };
  EXPECT_EQ(Recognised([&](Value x) { return x * gate(x) * 0.5; }), "Unary");
  EXPECT_EQ(Recognised([&](Value x) { return gate(x) * x / 2; }), "Unary");
  EXPECT_EQ(Recognised([&](Value x) { return gate(x) * (x * 0.5); }), "Unary");
  EXPECT_EQ(Recognised([&](Value x) { return x * (ScalarLike(x, 0.5) * gate(x)); }), "Unary");
  EXPECT_NE(Recognised([&](Value x) { return x * gate(x) * 0.51; }), "Unary");
  EXPECT_NE(Recognised([&](Value x) { return x * x * gate(x) * 0.5; }), "Unary");
  EXPECT_NE(Recognised([&](Value x) { return x / gate(x) * 0.5; }), "Unary");
}

TEST(RecogniseFormulas, FindsANormalisationOnlyAlongOneAxis) {
  const auto spelled = [](int mean_axis, int variance_axis, bool divides) {
    return Recognised([=](Value x) {
      const Value d = x - Mean(x, {mean_axis}, true);
      const Value spread = Mean(d * d, {variance_axis}, true) + 1e-3;
      return divides ? d / Apply(UnaryKind::kSqrt, spread) : Apply(UnaryKind::kRsqrt, spread) * d;
    });
  };
  EXPECT_EQ(spelled(2, 2, true), "Normalize");
  EXPECT_EQ(spelled(1, 1, false), "Normalize");
  EXPECT_NE(spelled(1, 2, true), "Normalize");
}

// The heights of the convolutions' results, which must give the same outputs as before.
Shape HeightsAfterSkipping(Sketch& sketch, const std::vector<Value>& outputs) {
  const Graph graph =
      Must(FuseEpilogues(sketch.Finish(outputs), [](const ops::Unary&) { return true; }));
  const Graph found = Must(SkipUnreadPixels(graph));
  const std::vector<Tensor> expected = RunReference(graph, sketch.inputs());
  const std::vector<Tensor> results = RunReference(found, sketch.inputs());
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(TensorsAgree(results[i], expected[i]));
  Shape heights;
  for (const Node& node : found.nodes) {
    if (node.As<ops::Conv>()) heights.push_back(node.type.shape[2]);
  }
  return heights;
}

TEST(SkipUnreadPixels, MovesAStrideUpThroughABottleneck) {
  for (const bool projects_shortcut : {false, true}) {
    Sketch sketch;
    const Value x = sketch.Input({2, 4, 7, 6});
    const Value branch = sketch.Conv(sketch.Conv(sketch.Conv(x, 2, 1), 2, 3), 4, 1);
    const Value y =
        Apply(UnaryKind::kRelu, branch + (projects_shortcut ? sketch.Conv(x, 4, 1) : x));
    EXPECT_EQ(HeightsAfterSkipping(sketch, {sketch.Conv(y, 3, 1, 2), sketch.Conv(y, 5, 1, 2)}),
              (projects_shortcut ? Shape{7, 4, 4, 4, 4, 4} : Shape{7, 4, 4, 4, 4}));
  }
}

TEST(SkipUnreadPixels, LeavesWhatAnythingReadsWhole) {
  for (int reader = 0; reader < 3; ++reader) {
    Sketch sketch;
    const Value y = sketch.Conv(sketch.Input({1, 4, 7, 6}), 4, 1);
    const Value other = reader == 0 ? y : reader == 1 ? y * y : sketch.Conv(y, 2, 3, 2);
    EXPECT_EQ(HeightsAfterSkipping(sketch, {sketch.Conv(y, 3, 1, 2), other})[0], 7);
  }
}

TEST_F(Passes, OpsThatMoveNothingNeedNoKernel) {
  const Value x = Broadcast(Transpose(Slice(image, 1, 0, 3), {1, 0, 2, 3}), {1, 3, 1, 6, 6});
  EXPECT_EQ(Kernels({Concat({&x, 1}, 0)}), "");
}

}  // namespace
}  // namespace predictd::test
