#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <limits>
#include <thread>

#include "core/backends/cpu/cpu_device.h"
#include "core/backends/cpu/optimize.h"
#include "core/backends/cpu/process.h"
#include "core/backends/cpu/threads.h"
#include "core/frontends/mxnet/checkpoint.h"
#include "tests/core/support/random_network.h"
#include "tests/core/support/reference.h"
#include "tests/core/support/sketch.h"
#include "tests/support/files.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

absl::StatusOr<std::vector<Tensor>> CompileAndRun(const Graph& graph,
                                                  std::span<const Tensor> inputs,
                                                  bool optimize = true,
                                                  const CompileOptions& options = {}) {
  return RunOn(*cpu::NewDevice({.threads = 2, .optimize = optimize}), graph, inputs, options);
}

TEST(CpuDevice, RandomNetworksAgreeWithTheReference) {
  for (uint32_t seed = 1; seed <= 200; ++seed) {
    const auto [graph, inputs] = DrawNetwork(seed);
    const std::vector<Tensor> expected = RunReference(graph, inputs);
    for (const bool optimize : {false, true}) {
      const std::vector<Tensor> found = Must(CompileAndRun(graph, inputs, optimize));
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_TRUE(TensorsAgree(found[i], expected[i], 1e-4))
            << "seed " << seed << ", output " << i << "\n"
            << ToString(optimize ? Must(cpu::Optimize(graph)) : graph);
      }
    }
  }
}

TEST(CpuDevice, OutputsMayBeInputsConstantsViewsRepeatsOrEmpty) {
  Sketch sketch;
  const Value x = sketch.Input({2, 3});
  const Value y = x * 2;
  const Graph graph =
      sketch.Finish({Reshape(y, {6}), x, y, y, sketch.Weight({4}) + 1, Slice(y, 0, 0, 0), y + y});
  const std::vector<Tensor> expected = RunReference(graph, sketch.inputs());
  const std::vector<Tensor> found = Must(CompileAndRun(graph, sketch.inputs()));
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(TensorsAgree(found[i], expected[i])) << i;
  }
  EXPECT_NE(found[1].bytes().data(), sketch.inputs()[0].bytes().data());
}

TEST(CpuDevice, RunsVeryLongChainsOfValuesAndOfConstants) {
  Sketch sketch;
  Value x = sketch.Input(MakeTensor({1}, {0}));
  Value constant = ScalarLike(x, 0);
  for (int i = 0; i < 50'000; ++i) {
    x = x + 1;
    constant = constant + 2;
  }
  const Graph graph = sketch.Finish({x + constant});
  EXPECT_EQ(ValuesOf(Must(CompileAndRun(graph, sketch.inputs()))[0])[0], 150'000);
}

TEST(CpuDevice, NamesTheNodeOfABadIndex) {
  Sketch sketch;
  const Value indices = sketch.Input(MakeTensor({2}, {1, 3}));
  indices.builder().set_origin("lookup");
  const Graph graph =
      sketch.Finish({Gather(sketch.Weight({3, 2}), indices, 0, ops::IndexMode::kRefuse)});
  EXPECT_TRUE(IsInvalid(CompileAndRun(graph, sketch.inputs()), {"'lookup'", "index 3", "[0, 3)"}));
}

TEST(CpuDevice, RefusesToGoOverTheScratchLimit) {
  const auto run = [](bool from_constant, int64_t size, int outputs) {
    Sketch sketch;
    const Value x = sketch.Input({1});
    const Value large = Broadcast(from_constant ? sketch.Weight({1}) : x, {size});
    return CompileAndRun(sketch.Finish(std::vector(outputs, large)), sketch.inputs(), true,
                         {.max_scratch_bytes = 4096});
  };
  constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;
  EXPECT_TRUE(IsOk(run(false, 1024, 1)));
  EXPECT_TRUE(
      FailsWith(run(false, int64_t{1} << 40, 1), kExhausted, {"Broadcast", "4 TiB", "4 KiB"}));
  EXPECT_TRUE(FailsWith(run(true, int64_t{1} << 40, 1), kExhausted, {"4 TiB"}));
  EXPECT_TRUE(FailsWith(run(false, 1024, 2), kExhausted, {"one run", "8 KiB"}));
}

bool FlushesDenormals() {
  const volatile float least_normal = std::numeric_limits<float>::min();
  const volatile float half = least_normal / 2;
  return half == 0;
}

TEST(CpuDevice, FlushesDenormalsOnEveryThreadAndThenRestoresThem) {
  const cpu::ThreadCountScope team(2);
  const auto count_flushing_threads = [] {
    std::atomic<int> count = 0;
    std::latch both(2);
    cpu::ParallelEach(2, [&](int64_t, int) {
      both.arrive_and_wait();
      count += FlushesDenormals() ? 1 : 0;
    });
    return count.load();
  };
  ASSERT_EQ(count_flushing_threads(), 0);  // The team is now older than the run.

  Sketch sketch;
  const Value x = sketch.Input(RandomTensor({1 << 20}, 1, 1e-30, 2e-30));
  const Tensor y = Must(CompileAndRun(sketch.Finish({x * 1e-10}), sketch.inputs()))[0];
  EXPECT_EQ(std::count(y.values<float>().begin(), y.values<float>().end(), 0.0F), 1 << 20);
  EXPECT_EQ(count_flushing_threads(), 0);
  const cpu::FlushDenormalsScope flush;
  EXPECT_EQ(count_flushing_threads(), 2);
}

TEST(CpuDevice, ThreadsThatARunStartsAreLeftInTheCallersMode) {
  for (const bool calls_library : {false, true}) {
    std::jthread([calls_library] {  // Which has no team yet.
      const cpu::ThreadCountScope team(2);
      {
        const cpu::FlushDenormalsScope flush;
        (calls_library ? cpu::WithTeamLentToLibrary : cpu::WithTeamStandingBy)([] {});
      }
      std::atomic<int> unflushed = 0;
#pragma omp parallel
      unflushed += FlushesDenormals() ? 0 : 1;
      EXPECT_EQ(unflushed, 2);
    })
        .join();
  }
}

TEST(CpuDevice, FittedFunctionsAreAccurateFarIntoTheirTails) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<double> points = {1e-30, 1e-6, -80, 1e30, -1e30, kInfinity, -kInfinity, NAN};
  for (int step = -12'000; step <= 12'000; ++step) points.push_back(step / 1000.0);
  for (const auto kind : {ops::UnaryKind::kErf, ops::UnaryKind::kGelu, ops::UnaryKind::kSigmoid,
                          ops::UnaryKind::kTanh}) {
    Sketch sketch;
    const Graph graph =
        sketch.Finish({Apply(kind, sketch.Input(MakeTensor({std::ssize(points)}, points)))});
    const std::vector<double> expected = ValuesOf(RunReference(graph, sketch.inputs())[0]);
    const std::vector<double> found = ValuesOf(Must(CompileAndRun(graph, sketch.inputs()))[0]);
    for (size_t i = 0; i < points.size(); ++i) {
      if (found[i] == expected[i] || (std::isnan(found[i]) && std::isnan(expected[i]))) continue;
      // Rounding x * x moves exp(-x * x / 2) by this much.
      const bool is_tail = kind == ops::UnaryKind::kGelu && points[i] < 0;
      const double share = 6e-7 + (is_tail ? 6e-8 * points[i] * points[i] : 0);
      ASSERT_NEAR(found[i], expected[i], share * std::abs(expected[i]))
          << "kind " << static_cast<int>(kind) << " at " << points[i];
    }
  }
}

using CpuDeviceOnCorpus = CorpusTest;

TEST_F(CpuDeviceOnCorpus, RealNetworksRunWithNothingBetweenTheirConvolutions) {
  const auto kernels = [](const std::string& prefix, const Shape& shape) {
    const Program program = Must(mxnet::LoadCheckpoint(CorpusPath(prefix + "-symbol.json"),
                                                       CorpusPath(prefix + "-0000.params")));
    const Signature signature{{{"data", {DType::kFloat32, shape}}}, {program.outputs[0].name}};
    std::string names = KernelNames(Must(cpu::Optimize(Must(program.segment->Lower(signature)))));
    for (size_t at = 0; (at = names.find("Conv Conv")) != std::string::npos;) names.erase(at, 5);
    return names;
  };
  EXPECT_EQ(kernels("cifar-resnet20-v1/cifar_resnet20_v1", {1, 3, 32, 32}),
            "Conv Pool FromBlocks MatMul");
  EXPECT_EQ(kernels("mobileface-id-v2/MobileFace_Identification_V2", {1, 3, 112, 112}),
            "Chain Conv FromBlocks MatMul");
}

TEST(Cgroups, TheTightestQuotaOnThePathCounts) {
  const TempFolder root;
  EXPECT_EQ(cpu::CgroupCoreQuota(root.path()), 0);
  root.Write("proc/self/cgroup", "0::/pods/one\n");
  root.Write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu::CgroupCoreQuota(root.path()), 0);
  root.Write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  root.Write("sys/fs/cgroup/pods/cpu.max", "350000 100000\n");
  EXPECT_EQ(cpu::CgroupCoreQuota(root.path()), 3);
  root.Write("sys/fs/cgroup/pods/one/cpu.max", "20000 100000\n");
  EXPECT_EQ(cpu::CgroupCoreQuota(root.path()), 1);
}

TEST(Cgroups, VersionOneIsReadFromAContainersOwnMount) {
  const TempFolder root;
  root.Write("proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu::CgroupCoreQuota(root.path()), 0);
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cpu::CgroupCoreQuota(root.path()), 2);
}

}  // namespace
}  // namespace predictd::test
