#include "core/passes/gradient/gradient.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <set>

#include "core/backends/cpu/cpu_device.h"
#include "core/graph/control.h"
#include "core/runtime/constant_cache.h"
#include "core/runtime/interpreter.h"
#include "tests/core/passes/gradient_rows.h"
#include "tests/core/support/reference.h"
#include "tests/core/support/sketch.h"
#include "tests/support/simulated_gpu.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;
using Tensors = std::vector<Tensor>;
using Values = std::vector<Value>;
using Arguments = std::span<const Value>;
using Formula = std::function<Values(Arguments)>;

constexpr std::array kWeightNames = {"w0", "w1", "w2", "w3", "w4"};
constexpr size_t kNoWeights = kWeightNames.size();

// A formula of some operands. Those from `first_weight` on are stored weights.
struct Subject {
  Formula formula;
  Tensors operands;
  size_t first_weight = kNoWeights;

  Graph Lower() const {
    GraphBuilder builder;
    Values values;
    for (const Tensor& operand : operands) {
      const size_t slot = values.size();
      builder.set_origin(kWeightNames[slot]);
      values.push_back(slot < first_weight ? builder.Input(static_cast<int>(slot), operand.type())
                                           : builder.Weight(operand));
    }
    builder.set_origin("layer");
    const Values outputs = formula(values);
    return Must(std::move(builder).Finish(outputs));
  }

  // For every operand.
  absl::StatusOr<Graph> LowerGradients() const {
    std::vector<TensorType> inputs;
    std::vector<GradientVariable> variables;
    for (size_t slot = 0; slot < operands.size(); ++slot) {
      variables.push_back({.weight = kWeightNames[slot], .type = operands[slot].type()});
      if (slot >= first_weight) continue;
      variables.back().input = static_cast<int>(slot);
      inputs.push_back(operands[slot].type());
    }
    return Differentiate(Lower(), inputs, variables);
  }

  Tensors Gradients(const Device& device, const Tensors& seeds) const {
    Tensors inputs = operands;
    inputs.resize(std::min(inputs.size(), first_weight));
    inputs.insert(inputs.end(), seeds.begin(), seeds.end());
    ConstantCache constants;
    const auto executable = Must(CompileWithControl(device, Must(LowerGradients()), constants, {}));
    const Tensors results = Must(executable->Run(inputs, *device.NewWorkspace()));
    return {results.begin() + std::ssize(seeds), results.end()};
  }
};

Tensors RandomSeeds(const Graph& graph) {
  Tensors seeds;
  for (const NodeId output : graph.outputs) {
    const TensorType& type = graph[output].type;
    seeds.push_back(MakeTensor(type.shape, ValuesOf(RandomTensor(type.shape, output)), type.dtype));
  }
  return seeds;
}

// Central differences of the outputs times the seeds, with every float a double.
Tensors FiniteDifferences(Graph graph, const Tensors& operands, const Tensors& seeds) {
  constexpr double kStep = 1e-6;
  for (Node& node : graph.nodes) {
    if (IsFloat(node.type.dtype)) node.type.dtype = DType::kFloat64;
  }
  const auto outputs_with = [&](size_t slot, size_t at, double change) {
    Tensors moved = operands;
    std::vector<double> values = ValuesOf(moved[slot]);
    values[at] += change;
    moved[slot] = MakeTensor(moved[slot].shape(), values, DType::kFloat64);
    return RunReference(graph, moved);
  };
  Tensors gradients;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    std::vector<double> slopes(operands[slot].shape().elements());
    for (size_t at = 0; at < slopes.size() && IsFloat(operands[slot].dtype()); ++at) {
      const Tensors above = outputs_with(slot, at, kStep);
      const Tensors below = outputs_with(slot, at, -kStep);
      for (size_t output = 0; output < seeds.size(); ++output) {
        const std::vector<double> seed = ValuesOf(seeds[output]);
        // An output that is another operand keeps that one's type.
        const std::vector<double> high = ValuesOf(above[output]);
        const std::vector<double> low = ValuesOf(below[output]);
        for (size_t i = 0; i < seed.size(); ++i) {
          slopes[at] += seed[i] * (high[i] - low[i]) / (2 * kStep);
        }
      }
    }
    gradients.push_back(MakeTensor(operands[slot].shape(), slopes, operands[slot].dtype()));
  }
  return gradients;
}

// On both back ends, with the operands as inputs and then with all but the first as weights.
void ExpectGradients(Subject subject, const Tensors& seeds, const Tensors& expected) {
  static const std::array devices = {cpu::NewDevice(), GpuUnderTest()};
  for (const size_t first_weight : {kNoWeights, size_t{1}}) {
    subject.first_weight = first_weight;
    for (const auto& device : devices) {
      const Tensors found = subject.Gradients(*device, seeds);
      for (size_t slot = 0; slot < expected.size(); ++slot) {
        const double tolerance = expected[slot].dtype() == DType::kFloat64 ? 1e-7 : 2e-5;
        EXPECT_TRUE(TensorsAgree(found[slot], expected[slot], tolerance))
            << "operand " << slot << " on " << device->name() << " in\n"
            << ToString(subject.Lower());
      }
    }
    if (subject.operands.size() == 1) break;
  }
}

// The reference runs no branches or loops, so `spelled_out` does the same without them.
void ExpectFiniteDifferences(const Subject& subject, const Formula& spelled_out) {
  const Graph graph = Subject{spelled_out, subject.operands}.Lower();
  const Tensors seeds = RandomSeeds(graph);
  ExpectGradients(subject, seeds, FiniteDifferences(graph, subject.operands, seeds));
}

void ExpectFiniteDifferences(const Subject& subject) {
  ExpectFiniteDifferences(subject, subject.formula);
}

// With ones for the output's gradient.
void ExpectSlopes(const std::function<Value(Value)>& function, const Tensor& x,
                  const std::vector<double>& slopes) {
  const Subject subject{[&](Arguments in) { return Values{function(in[0])}; }, {x}};
  const Shape shape = subject.Lower().nodes.back().type.shape;
  ExpectGradients(subject, {MakeTensor(shape, std::vector<double>(shape.elements(), 1))},
                  {MakeTensor(x.shape(), slopes)});
}

template <size_t... kIndex>
std::vector<std::string> OpsWithRules(std::index_sequence<kIndex...> /*all*/) {
  std::vector<std::string> names = {
      std::string(std::variant_alternative_t<kIndex, OpKinds>::kName)...};
  const std::set<std::string> others = {"Input",      "Constant",
                                        "Iota",                            // They have no inputs.
                                        "TopIndices", "SuppressOverlaps",  // They give no floats.
                                        "Chain",      "ToBlocks",
                                        "FromBlocks", "SpreadRegions",  // Only passes make them.
                                        "If",         "Loop",
                                        "Result"};  // They have tests below.
  std::erase_if(names, [&](const std::string& name) { return others.contains(name); });
  return names;
}

using GradientRule = testing::TestWithParam<std::string>;

TEST_P(GradientRule, AgreesWithFiniteDifferences) {
  int count = 0;
  for (const OpRow& row : GradientRows()) {
    if (NameOf(row.op) != GetParam()) continue;
    SCOPED_TRACE(Text("row ", count++));
    const Subject subject{[&](Arguments in) { return Values{in[0].builder().Add(row.op, in)}; },
                          row.inputs};
    const Graph graph = subject.Lower();
    const Tensors seeds = RandomSeeds(graph);
    Tensors expected = FiniteDifferences(graph, row.inputs, seeds);
    if (std::holds_alternative<ops::PoolRegions>(row.op)) {  // The regions count as indices.
      expected[1] =
          MakeTensor(expected[1].shape(), std::vector<double>(expected[1].shape().elements()));
    }
    ExpectGradients(subject, seeds, expected);
  }
  EXPECT_GT(count, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Each, GradientRule,
    testing::ValuesIn(OpsWithRules(std::make_index_sequence<std::variant_size_v<OpKinds>>())),
    [](const auto& name) { return name.param; });

TEST(GradientPass, SumsOverEveryReaderAndEveryOutput) {
  ExpectFiniteDifferences({[](Arguments in) {
                             const Value y = in[0] * in[1] + in[0] * in[0];
                             return Values{y, y, in[0], Apply(UnaryKind::kTanh, y) * in[1]};
                           },
                           {RandomTensor({2, 3}, 1), RandomTensor({3}, 2), RandomTensor({2}, 3)}});
}

TEST(GradientPass, JoinsSlicesThatOverlapOrLeaveGaps) {
  ExpectFiniteDifferences({[](Arguments in) {
                             const Value x = in[0];
                             return Values{Slice(x, 1, 4, 2),     Slice(x, 1, 1, 2),
                                           Slice(x, 0, 1, 1),     Slice(x, 1, 2, 3),
                                           Slice(x, 1, 5, 3, -1), x};
                           },
                           {RandomTensor({3, 7}, 1)}});
}

TEST(GradientPass, ReachesWeightsThatThePassesWouldFold) {
  ExpectFiniteDifferences(
      {[](Arguments in) {
         const Value y = in[0].builder().Add(ops::Conv{SquareWindow(1, 1)}, {in[0], in[1]});
         const Value scale = AlongAxis(Apply(UnaryKind::kRsqrt, in[2]), y, 1);
         return Values{Apply(UnaryKind::kRelu, (y - AlongAxis(in[3], y, 1)) * scale)};
       },
       {RandomTensor({1, 2, 3, 3}, 1), RandomTensor({3, 2, 3, 3}, 2), RandomTensor({3}, 3, 1, 2),
        RandomTensor({3}, 4)}});
}

// The expected slopes are those of MXNet 1.9.1.
TEST(GradientPass, TakesMxnetsSideAtKinksAndTies) {
  const Tensor x = MakeTensor({4}, {-1, 0, 1, 2});
  const auto unary = [](ops::Unary op) { return [op](Value v) { return Apply(op, v); }; };
  ExpectSlopes(unary({UnaryKind::kRelu}), x, {0, 0, 1, 1});
  ExpectSlopes(unary({UnaryKind::kAbs}), x, {-1, 0, 1, 1});
  ExpectSlopes(unary({UnaryKind::kClip, 0, 1}), x, {0, 1, 1, 0});
  ExpectSlopes(unary({UnaryKind::kLeakyRelu, 0.25}), x, {0.25, 0.25, 1, 1});
  const auto with_zero = [](BinaryKind kind, bool is_first) {
    return [=](Value v) {
      return is_first ? Apply(kind, v, ScalarLike(v, 0)) : Apply(kind, ScalarLike(v, 0), v);
    };
  };
  ExpectSlopes(with_zero(BinaryKind::kMaximum, true), x, {0, 1, 1, 1});
  ExpectSlopes(with_zero(BinaryKind::kMaximum, false), x, {0, 0, 1, 1});
  ExpectSlopes(with_zero(BinaryKind::kMinimum, true), x, {1, 1, 0, 0});
  ExpectSlopes(with_zero(BinaryKind::kMinimum, false), x, {1, 0, 0, 0});

  const Tensor tied = MakeTensor({1, 1, 2, 2}, {0, 1, 1, 1});
  ExpectSlopes([](Value v) { return Reduce(ops::ReduceKind::kMaximum, v, {2, 3}, false); }, tied,
               {0, 1, 1, 1});
  const ops::Pool pool{ops::PoolKind::kMaximum, {2, 2}, SquareWindow(1, 0)};
  ExpectSlopes([&](Value v) { return v.builder().Add(pool, {v}); }, tied, {0, 1, 0, 0});
}

TEST(GradientPass, WhatIsNotSelectedLeavesNoNan) {
  const Tensor x = MakeTensor({3}, {-1, 0, 4});
  ExpectSlopes(
      [](Value v) {
        const Value unsafe = v * Apply(UnaryKind::kLog, v) + Apply(UnaryKind::kSqrt, v) / v;
        return Select(Apply(BinaryKind::kLess, ScalarLike(v, 0), v), unsafe, v);
      },
      x, {1, 1, std::log(4) + 1 - 1.0 / 16});
  ExpectSlopes([](Value v) { return Apply(UnaryKind::kSqrt, Apply(UnaryKind::kRelu, v)); }, x,
               {0, 0, 0.25});
  ExpectSlopes([](Value v) { return Apply(BinaryKind::kPower, v, ScalarLike(v, 0)); }, x,
               {0, 0, 0});
}

TEST(GradientPass, PointsThatAreNotFiniteGetAndGiveNothing) {
  const Subject subject{
      [](Arguments in) { return Values{SampleBilinear(in[0], in[1])}; },
      {MakeTensor({1, 1, 1, 2}, {3, 5}), MakeTensor({1, 3, 2}, {NAN, 0, 0, INFINITY, -1e30, 0})}};
  ExpectGradients(
      subject, {MakeTensor({1, 1, 3}, {1, 1, 1})},
      {MakeTensor({1, 1, 1, 2}, {0, 0}), MakeTensor({1, 3, 2}, std::vector<double>(6))});
}

TEST(GradientPass, StopsAtAMarkAndAtIntegers) {
  const Tensor x = MakeTensor({2}, {2, 3});
  ExpectSlopes([](Value v) { return v * StopGradient(v); }, x, {2, 3});
  ExpectSlopes([](Value v) { return v * Cast(Cast(v, DType::kInt32), v.dtype()); }, x, {2, 3});
  // No gradient reaches these refusals, or they do not depend on `v`.
  ExpectSlopes([](Value v) { return v * StopGradient(RefuseGradient(v)); }, x, {2, 3});
  ExpectSlopes([](Value v) { return v * RefuseGradient(StopGradient(v)); }, x, {2, 3});
  ExpectSlopes([](Value v) { return Gather(v, RefuseGradient(v), 0, ops::IndexMode::kClamp); }, x,
               {0, 2});
}

TEST(GradientPass, NamesTheNodeThatIsNotDifferentiable) {
  const auto lowered = [](const std::function<Value(Value)>& function) {
    return Subject{[&](Arguments in) { return Values{function(in[0])}; },
                   {RandomTensor({1, 2, 2}, 1)}}
        .LowerGradients();
  };
  const auto best = [](Value v) { return TopIndices(v, 1, 1, true); };
  EXPECT_TRUE(IsInvalid(lowered(best), {"'layer'", "not differentiable"}));
  EXPECT_TRUE(
      IsInvalid(lowered([&](Value v) { return v + RefuseGradient(Cast(best(v), v.dtype())); }),
                {"'layer'", "not differentiable"}));
  EXPECT_TRUE(IsInvalid(lowered([](Value v) { return v.builder().Add(ops::ToBlocks{8}, {v}); }),
                        {"'layer' (ToBlocks)", "not differentiable"}));
}

Values Product(GraphBuilder& /*builder*/, Arguments in) {
  return {Apply(UnaryKind::kSin, in[0] * in[1]), in[0]};
}

Values OfTheFirst(GraphBuilder& /*builder*/, Arguments in) {
  return {in[0] * in[0], Apply(UnaryKind::kExp, in[0])};
}

TEST(GradientPass, FollowsTheBranchThatRan) {
  for (const double flag : {0, 1}) {
    ExpectFiniteDifferences(
        {[](Arguments in) { return If(in[2], in.first(2), Product, OfTheFirst); },
         {RandomTensor({2, 3}, 1), RandomTensor({3}, 2), MakeTensor({}, {flag}, DType::kBool)}},
        [&](Arguments in) { return (flag != 0 ? Product : OfTheFirst)(in[0].builder(), in); });
  }
}

// The operands are a first state, a sequence and a matrix. A second state starts as a constant, and
// a third counts the iterations.
LoopDefinition Recurrent(Arguments in, int64_t iterations, const SubgraphFormula& mix) {
  GraphBuilder& builder = in[0].builder();
  return {.states = {in[0], Full(builder, in[0].type(), 0.5), builder.Scalar(0, DType::kInt32)},
          .sequences = {Slice(in[1], 0, 0, iterations)},
          .captured = {in[2]},
          .max_iterations = iterations,
          .body = [mix](GraphBuilder& inner, Arguments now) {
            const Value next = mix(inner, std::array{MatMul(now[0], now[4]), now[3], now[2]})[0];
            return Values{next + now[1], now[0] * now[1], now[2] + 1, now[0], next * now[3]};
          }};
}

Tensors RecurrentOperands() {
  return {RandomTensor({1, 2}, 1), RandomTensor({4, 2}, 2), RandomTensor({2, 2}, 3)};
}

// The first state and the last stack.
Values SomeResults(const Values& results) { return {results[0], results[4]}; }

TEST(GradientPass, UnwindsALoopAsFarAsItRan) {
  for (const int64_t ran : {4, 2, 0}) {
    const auto looped = [&](Arguments in) {
      LoopDefinition loop = Recurrent(in, 4, Product);
      if (ran == 4) return SomeResults(Loop(in[0].builder(), loop));
      loop.condition = [&](GraphBuilder& builder, Arguments now) {
        const Value limit = builder.Scalar(static_cast<double>(ran), DType::kInt32);
        return Values{Apply(BinaryKind::kLess, now[2], limit)};
      };
      return SomeResults(Loop(in[0].builder(), loop));
    };
    const auto spelled_out = [&](Arguments in) {
      const Value rest = Full(in[0].builder(), {DType::kFloat32, {4 - ran, 1, 2}}, 0);
      if (ran == 0) return Values{in[0], rest};
      const Values results =
          SomeResults(UnrolledLoop(in[0].builder(), Recurrent(in, ran, Product)));
      return Values{results[0], Concat(std::array{results[1], rest}, 0)};
    };
    const Subject subject{looped, RecurrentOperands()};
    const Tensors seeds = RandomSeeds(subject.Lower());
    const Graph graph = Subject{spelled_out, subject.operands}.Lower();
    ExpectGradients(subject, seeds, FiniteDifferences(graph, subject.operands, seeds));
  }
}

TEST(GradientPass, FollowsABranchInsideALoop) {
  const auto branch = [](GraphBuilder& /*builder*/, Arguments in) {
    return If(in[2], in.first(2), Product, OfTheFirst);
  };
  const auto select = [](GraphBuilder& builder, Arguments in) {
    return Values{Select(in[2], Product(builder, in)[0], OfTheFirst(builder, in)[0])};
  };
  ExpectFiniteDifferences(
      {[&](Arguments in) { return SomeResults(Loop(in[0].builder(), Recurrent(in, 4, branch))); },
       RecurrentOperands()},
      [&](Arguments in) {
        return SomeResults(UnrolledLoop(in[0].builder(), Recurrent(in, 4, select)));
      });
}

}  // namespace
}  // namespace predictd::test
