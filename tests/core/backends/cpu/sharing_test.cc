// How the threads share loops, and batches.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "core/backends/cpu/cpu_device.h"
#include "core/backends/cpu/team.h"
#include "core/backends/cpu/threads.h"
#include "core/backends/cpu/workload.h"
#include "core/runtime/predictor.h"
#include "tests/core/support/sketch.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

TEST(Team, DoesEachItemOnceInLoopAfterLoop) {
  constexpr int kThreads = 4;
  const cpu::ThreadCountScope team(kThreads);
  cpu::WithTeamStandingBy([] {
    for (int loop = 0; loop < 3000; ++loop) {
      std::vector<int> done(loop % 23);
      std::array<std::atomic<bool>, kThreads> is_busy{};
      cpu::ParallelEach(std::ssize(done), [&](int64_t item, int thread) {
        EXPECT_FALSE(is_busy.at(thread).exchange(true));
        cpu::ParallelEach(2, [&](int64_t, int) { ++done[item]; });
        is_busy[thread] = false;
      });
      ASSERT_EQ(done, std::vector<int>(done.size(), 2));
    }
  });
}

TEST(Team, DoesNotWaitForHelpersThatNeverCome) {
  cpu::Team team(3);
  int64_t sum = 0;
  team.Run(10, [&](int64_t item, int thread) { sum += item + thread; });
  EXPECT_EQ(sum, 45);
}

TEST(Team, AHelperTakesOverWhatTheLeaderHasNotBegun) {
  cpu::Team team(2);
  std::jthread helper([&] { team.Help(1); });
  std::atomic<int> done = 0;
  team.Run(8, [&](int64_t /*item*/, int thread) {
    while (thread == 0 && done < 7) std::this_thread::yield();
    ++done;
  });
  team.Dismiss();
  EXPECT_EQ(done, 8);
}

TEST(Team, IsNotWokenForManyLayersThatAreEachTooSmallToShare) {
  for (const int64_t rows : {1, 256}) {
    Sketch sketch;
    Value x = sketch.Input({rows, 32});
    for (int i = 0; i < 1100; ++i) x = MatMul(x, sketch.Weight({32, 32}));
    EXPECT_EQ(cpu::IsWorthThreads(sketch.Finish({x})), rows > 1);
  }
}

// Its weights are the same in every graph, as a model's are.
Value SmallNetwork(Value x) {
  static const Tensor weights = RandomTensor({16, 16, 3, 3}, 1, -0.1, 0.1);
  const Value y = x.builder().Add(ops::Conv{SquareWindow(1, 1)}, {x, x.builder().Weight(weights)});
  return Mean(Apply(ops::UnaryKind::kRelu, y), {2}, false);
}

Graph GraphOf(Value (*formula)(Value), const Tensor& input) {
  Sketch sketch;
  return sketch.Finish({formula(sketch.Input(input))});
}

TEST(BatchParts, PartsAndTheRowsLeftOverGiveTheWholeAnswer) {
  const auto model = FormulaModel(SmallNetwork);
  for (const int threads : {2, 3}) {
    const auto device = cpu::NewDevice({.threads = threads});
    const auto workspace = device->NewWorkspace();
    for (const int64_t rows : {3, 4, 7, 12}) {
      const Tensor x = RandomTensor({rows, 16, 15, 13}, rows);
      const Graph graph = GraphOf(SmallNetwork, x);
      ASSERT_EQ(cpu::ChoosePartRows(graph, rows, threads), rows / threads);
      const Predictor predictor = Must(Predictor::Create(model, device, SignatureOfX(x.shape())));
      EXPECT_TRUE(TensorsAgree(Must(predictor.Run({&x, 1}, *workspace))[0],
                               Must(RunOn(*device, graph, {&x, 1}))[0], 1e-5));
    }
  }
}

TEST(BatchParts, APrimeShareIsNotCutIntoSingleRows) {
  const auto wave = [](Value x) { return Apply(ops::UnaryKind::kTanh, x) * x; };
  const Tensor x = RandomTensor({2 * 100'003 + 1, 8}, 1);
  const Graph graph = GraphOf(wave, x);
  EXPECT_GT(cpu::ChoosePartRows(graph, x.shape()[0], 2), 10'000);
  const Predictor predictor = Must(Predictor::Create(
      FormulaModel(wave), cpu::NewDevice({.threads = 2}), SignatureOfX(x.shape())));
  EXPECT_TRUE(TensorsAgree(Must(predictor.Run({&x, 1}))[0],
                           Must(RunOn(predictor.device(), graph, {&x, 1}))[0], 1e-6));
}

TEST(BatchParts, RowsThatMixAreNotParted) {
  const auto centred = [](Value x) { return SmallNetwork(x - Mean(x, {0}, true)); };
  const Tensor x = RandomTensor({4, 16, 15, 13}, 1);
  const Predictor predictor = Must(Predictor::Create(
      FormulaModel(centred), cpu::NewDevice({.threads = 2}), SignatureOfX(x.shape())));
  EXPECT_TRUE(TensorsAgree(Must(predictor.Run({&x, 1}))[0],
                           Must(RunOn(predictor.device(), GraphOf(centred, x), {&x, 1}))[0], 1e-5));
}

TEST(BatchParts, AnErrorInAnyPartFailsTheRun) {
  const auto model = FormulaModel([](Value x) {
    return Gather(Full(x.builder(), {DType::kFloat32, {3}}, 1), x, 0, ops::IndexMode::kRefuse);
  });
  Tensor x = RandomTensor({4, 100'000}, 1, 0, 2);
  x.mutable_values<float>().back() = 7;
  const Predictor predictor =
      Must(Predictor::Create(model, cpu::NewDevice({.threads = 2}), SignatureOfX(x.shape())));
  EXPECT_TRUE(IsInvalid(predictor.Run({&x, 1}), {"index 7"}));
}

TEST(BatchParts, LargeImagesGoOneAtATimeAndLittleUsedWeightsAreReadOnce) {
  GraphBuilder images;
  const Value maps = SmallNetwork(images.Input(0, {DType::kFloat32, {8, 16, 200, 200}}));
  EXPECT_EQ(cpu::ChoosePartRows(Must(std::move(images).Finish({&maps, 1})), 8, 2), 1);
  Sketch sketch;
  const Value dense = MatMul(sketch.Input({8, 512}), sketch.Weight({512, 512}));
  EXPECT_EQ(cpu::ChoosePartRows(sketch.Finish({dense}), 8, 2), std::nullopt);
}

TEST(BatchParts, RecurrentWeightsCountAsReadAtEveryStep) {
  Sketch sketch;
  const Value states =
      Recurrence({ops::CellKind::kTanh}, sketch.Input({64, 8, 512}), sketch.Weight({512, 512}),
                 sketch.Weight({512}), sketch.Input({8, 512}), std::nullopt);
  EXPECT_EQ(cpu::ChoosePartRows(sketch.Finish({states}), 8, 2), std::nullopt);
}

}  // namespace
}  // namespace predictd::test
