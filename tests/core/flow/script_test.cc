// Scripts, written by hand: what is traced into one graph, what runs in stages, and what is
// planned.
#include <gtest/gtest.h>

#include "core/backends/cpu/cpu_device.h"
#include "core/flow/script_builder.h"
#include "core/flow/segment.h"
#include "core/runtime/predictor.h"
#include "tests/core/support/sketch.h"
#include "tests/support/simulated_gpu.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using flow::Call;
using flow::Datum;
using flow::Slot;
using flow::Slots;
using Numbers = std::vector<double>;

// A list that counts how often a step had to copy it.
struct Pile final : flow::Object {
  int length = 0;
  int copies = 0;

  std::string kind() const override { return "a pile"; }
  size_t bytes() const override { return size_t{1000} * length; }
};

absl::StatusOr<std::vector<Datum>> Push(const flow::HostCall& call) {
  if (!call.Has(0)) return std::vector<Datum>{std::make_shared<Pile>()};
  PD_ASSIGN_OR_RETURN(std::shared_ptr<Pile> pile, call.Take<Pile>(0, "a pile"));
  if (pile.use_count() > 1) {
    pile = std::make_shared<Pile>(*pile);
    ++pile->copies;
  }
  ++pile->length;
  return std::vector<Datum>{std::move(pile)};
}

absl::StatusOr<std::vector<Datum>> Measure(const flow::HostCall& call) {
  PD_ASSIGN_OR_RETURN(const auto pile, call.Take<Pile>(0, "a pile"));
  return std::vector<Datum>{MakeTensor({2}, {1.0 * pile->length, 1.0 * pile->copies})};
}

Value Total(Value x) { return Reduce(ops::ReduceKind::kSum, Flatten(x, 0), {0}, false); }

Results Positives(const Call& call) {
  const Value is_positive = Apply(ops::BinaryKind::kLess, ScalarLike(call[0], 0), call[0]);
  const Value order = call.Keep(TopIndices(is_positive, 0, call[0].dim(0), true));
  const int64_t count = call.KnownInt(Total(is_positive));
  return Gather(call[0], Slice(order, 0, 0, count), 0, ops::IndexMode::kRefuse);
}

class Scripts : public testing::Test {
 protected:
  Slot Do(const char* name, const Slots& inputs, flow::Formula formula) {
    return script.Apply({name, "Test"}, std::move(formula), inputs, 1)[0];
  }
  Slot Number(double value) { return script.Constant("number", MakeTensor({}, {value})); }
  Slot Add(Slot a, Slot b) {
    return Do("add", {a, b}, [](const Call& call) { return call[0] + call[1]; });
  }
  Slot Less(Slot a, Slot b) {
    return Do("less", {a, b}, [](const Call& call) {
      return Apply(ops::BinaryKind::kLess, Total(call[0]), Total(call[1]));
    });
  }
  Slot OnHost(const flow::HostStep& step, Slot input) {
    return script.OnHost({"host", "Test"}, step, {input}, 1)[0];
  }
  // Runs `next` on a state as many times as the sum of `times`.
  Slot Repeat(Slot times, Slot first, const std::function<Slot(Slot state, Slot turn)>& next) {
    return script.While(
        {"loop", "While"}, {Number(0), first, times},
        [&](const Slots& states) { return Slots{Less(states[0], states[2])}; },
        [&](const Slots& states) {
          return Slots{Add(states[0], Number(1)), next(states[1], states[0]), states[2]};
        })[1];
  }

  void Load(Slot y, const ModelOptions& options = {}) {
    script.Name("y", y);
    Program program{.inputs = {{"x"}}, .outputs = {{"y"}}};
    program.segment = flow::MakeSegment(Must(std::move(script).Finish()));
    model = std::make_shared<Model>(std::move(program), options);
  }
  absl::StatusOr<Predictor> Plan(const Shape& shape) {
    return Predictor::Create(model, device, SignatureOfX(shape));
  }
  absl::StatusOr<Numbers> Run(const Numbers& numbers) {
    const Tensor input = MakeTensor({std::ssize(numbers)}, numbers);
    PD_ASSIGN_OR_RETURN(const Predictor predictor, Plan(input.shape()));
    PD_ASSIGN_OR_RETURN(const auto outputs, predictor.Run({&input, 1}));
    return ValuesOf(outputs[0]);
  }
  uint64_t plans() const { return model->plan_cache_stats().misses; }

  flow::ScriptBuilder script;
  Slot x = script.Input("x");
  std::shared_ptr<const Device> device = cpu::NewDevice();
  std::shared_ptr<const Model> model;
};

TEST_F(Scripts, ShapeArithmeticAndBranchesOnItLeaveOneGraphThatBatches) {
  const Slot width =
      Do("width", {x}, [](const Call& call) { return call.builder().Scalar(call[0].dim(1)); });
  const Slot y = script.If(
      {"if", "If"}, Less(Number(2), width),
      [&] {
        return Slots{Do("halve", {x, width}, [](const Call& call) {
          return Slice(call[0], 1, 0, call.KnownInt(call[1] / 2));
        })};
      },
      [&] { return Slots{x}; })[0];
  Load(y);
  const Predictor wide = Must(Plan({3, 8}));
  EXPECT_FALSE(wide.is_staged());
  EXPECT_TRUE(IsOk(wide.row_independence()));
  EXPECT_EQ(wide.outputs()[0].type.shape, (Shape{3, 4}));
  EXPECT_EQ(Must(Plan({3, 2})).outputs()[0].type.shape, (Shape{3, 2}));
}

TEST_F(Scripts, WhatNoOutputNeedsIsNeitherRunNorInTheWay) {
  Repeat(x, x, [&](Slot state, Slot) { return Do("positives", {state}, Positives); });
  Load(Add(x, x));
  EXPECT_FALSE(Must(Plan({2})).is_staged());
}

TEST_F(Scripts, ASizeFromDataIsPlannedOnceForEachValue) {
  Load(Add(Do("positives", {x}, Positives), Number(10)));
  EXPECT_EQ(Must(Run({1, -2, 3})), (Numbers{11, 13}));
  const uint64_t before = plans();
  EXPECT_EQ(Must(Run({-1, 5, 6})), (Numbers{15, 16}));
  EXPECT_EQ(plans(), before);
  EXPECT_EQ(Must(Run({-1, -5, -6})), Numbers());
  EXPECT_EQ(plans(), before + 1);
  EXPECT_TRUE(FailsWith(Must(Plan({3})).row_independence(), absl::StatusCode::kFailedPrecondition,
                        {"'positives'", "depends on the data"}));
}

TEST_F(Scripts, AnAnswerThatTwoNodesShareIsNotMistakenForAnother) {
  const auto entry = [&](int64_t index) {
    return Do("entry", {x}, [=](const Call& call) { return Slice(call[0], 0, index, 1); });
  };
  const Slot rows = entry(0);
  const Slot columns = entry(1);
  const Slot column = Do("column", {rows}, [](const Call& call) {
    return Full(call.builder(), {DType::kFloat32, {call.KnownInt(call[0]), 1}}, 1);
  });
  Load(Do("grid", {column, rows, columns}, [](const Call& call) {
    const int64_t height = call.KnownInt(call[1]);
    return Broadcast(call[0] * height, {height, call.KnownInt(call[2])});
  }));
  EXPECT_EQ(Must(Run({2, 3})), Numbers(6, 2));
  EXPECT_EQ(Must(Run({3, 1})), Numbers(3, 3));
}

TEST_F(Scripts, ALoopIsPlannedOnceHoweverOftenItTurns) {
  Load(Repeat(x, Number(0), [&](Slot sum, Slot turn) { return Add(sum, turn); }));
  EXPECT_EQ(Must(Run({3})), Numbers{3});
  const uint64_t before = plans();
  EXPECT_EQ(Must(Run({1000})), Numbers{499500});
  EXPECT_EQ(Must(Run({0})), Numbers{0});
  EXPECT_EQ(plans(), before);
}

TEST_F(Scripts, AStateMayChangeItsShape) {
  Load(Repeat(x, x, [&](Slot state, Slot turn) {
    return Do("append", {state, turn}, [](const Call& call) {
      return Concat(std::vector{call[0], Reshape(call[1], {1})}, 0);
    });
  }));
  EXPECT_EQ(Must(Run({3})), (Numbers{3, 0, 1, 2}));
}

TEST_F(Scripts, StatesMaySwapAndLoopsAndBranchesNest) {
  const Slots fibonacci = script.While(
      {"outer", "While"}, {Number(0), Number(1)},
      [&](const Slots& pair) { return Slots{Less(pair[1], x)}; },
      [&](const Slots& pair) {
        const Slot sum = Repeat(pair[0], pair[1], [&](Slot state, Slot turn) {
          return script.If(
              {"if", "If"}, Less(turn, Number(2)), [&] { return Slots{Add(state, Number(1))}; },
              [&] { return Slots{Add(Add(state, Number(2)), Number(-1))}; })[0];
        });
        return Slots{pair[1], sum};
      });
  Load(fibonacci[0]);
  EXPECT_EQ(Must(Run({50})), Numbers{34});
}

TEST_F(Scripts, AWeightThatPassesThroughALoopStaysAConstant) {
  const Slot weight = script.Constant("weight", RandomTensor({300}, 1));
  const Slot scaled = Do("scale", {weight}, [](const Call& call) { return call[0] * 2; });
  Load(script.While(
      {"loop", "While"}, {x, scaled},
      [&](const Slots& states) { return Slots{Less(states[0], Number(3))}; },
      [&](const Slots& states) {
        const auto step = [](const Call& call) {
          call.Require(call[1].node().is_constant(), "the weight has become data");
          return call[0] + 1;
        };
        return Slots{Do("step", states, step), states[1]};
      })[0]);
  EXPECT_EQ(Must(Run({0})), Numbers{3});
}

TEST_F(Scripts, AListIsChangedInPlaceUnlessItsOldSelfIsStillNeeded) {
  const Slot empty = OnHost(Push, flow::kAbsent);
  const Slot full = Repeat(x, empty, [&](Slot pile, Slot turn) {
    return script.If(
        {"if", "If"}, Less(turn, Number(5)), [&] { return Slots{OnHost(Push, pile)}; },
        [&] { return Slots{OnHost(Push, OnHost(Push, pile))}; })[0];
  });
  const Slot of_full = OnHost(Measure, full);
  Load(Add(of_full, OnHost(Measure, empty)));
  EXPECT_EQ(Must(Run({10})), (Numbers{15, 1}));
}

TEST_F(Scripts, LimitsNameTheNode) {
  const Slot pile = Repeat(x, OnHost(Push, flow::kAbsent), [&](Slot state, Slot turn) {
    return script.If(
        {"if", "If"}, Less(Number(20), x), [&] { return Slots{OnHost(Push, OnHost(Push, state))}; },
        [&] {
          return Slots{script.OnHost(
              {"keep", "Test"}, [](const flow::HostCall& call) { return std::vector{call[0]}; },
              {state, turn}, 1)};
        })[0];
  });
  Load(OnHost(Measure, pile), {.compile = {.max_scratch_bytes = 9000, .max_loop_iterations = 10}});
  EXPECT_TRUE(IsOk(Run({10})));
  EXPECT_TRUE(IsInvalid(Run({11}), {"'loop'", "limit of 10 iterations"}));
  EXPECT_TRUE(FailsWith(Run({21}), absl::StatusCode::kResourceExhausted, {"'host'", "limit"}));
}

TEST_F(Scripts, AnInterruptEndsALoop) {
  Load(Repeat(x, x, [&](Slot state, Slot turn) { return Add(state, turn); }));
  const auto workspace = device->NewWorkspace();
  int asked = 0;
  workspace->set_interrupt(
      [&] { return ++asked < 50 ? absl::OkStatus() : absl::CancelledError("enough"); });
  const Tensor endless = MakeTensor({1}, {1e30});
  EXPECT_TRUE(FailsWith(Must(Plan({1})).Run({&endless, 1}, *workspace),
                        absl::StatusCode::kCancelled, {"enough"}));
  EXPECT_EQ(asked, 50);
}

TEST_F(Scripts, AListIsRefusedWhereATensorBelongs) {
  Load(Add(x, OnHost(Push, flow::kAbsent)));
  EXPECT_TRUE(IsInvalid(Run({1}), {"'add'", "expected a tensor, found a pile"}));
}

TEST_F(Scripts, AnOutputNeverSharesMemoryWithAnInput) {
  Load(Repeat(Number(0), x, [&](Slot state, Slot turn) { return Add(state, turn); }));
  const Tensor input = MakeTensor({1}, {4});
  const auto outputs = Must(Must(Plan({1})).Run({&input, 1}));
  EXPECT_EQ(ValuesOf(outputs[0]), Numbers{4});
  EXPECT_NE(outputs[0].bytes().data(), input.bytes().data());
}

TEST_F(Scripts, ALongChainLoadsAndRuns) {
  Slot y = Do("positives", {x}, Positives);
  const Slot one = Number(1);
  for (int link = 0; link < 20'000; ++link) y = Add(y, one);
  Load(y);
  EXPECT_EQ(Must(Run({1, -1})), Numbers{20'001});
}

TEST_F(Scripts, EndlessNestingIsRefused) {
  flow::ScriptBuilder::Branch deeper = [&] { return script.If({"if", "If"}, x, deeper, deeper); };
  ASSERT_TRUE(IsOk(deeper()));
  EXPECT_TRUE(IsInvalid(std::move(script).Finish(), {"nested more than 64 deep"}));
}

TEST_F(Scripts, EveryStageIsCheckedOnAGpu) {
  const Slot image = Repeat(Number(2), x, [&](Slot state, Slot turn) { return Add(state, turn); });
  const Slot weights = script.Constant("weights", RandomTensor({5, 1, 1, 1}, 1));
  Load(Do("late", {image, weights}, [](const Call& call) {
    const Value pixels = Reshape(call[0], {1, 1, 1, call[0].dim(0)});
    return call.builder().Add(ops::Conv{SquareWindow(1, 0)}, {pixels, call[1]});
  }));
  const Numbers expected = Must(Run({1, 2}));
  const SimulatedGpu sound;
  device = sound.device();
  EXPECT_EQ(Must(Run({1, 2})), expected);
  SimulatedGpu faulty;
  faulty.CorruptConvolutions(5);
  device = faulty.device();
  EXPECT_TRUE(FailsWith(Run({1, 2}), absl::StatusCode::kInternal, {"first at node 'late'"}));
}

}  // namespace
}  // namespace predictd::test
