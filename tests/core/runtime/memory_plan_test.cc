#include "core/runtime/memory_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "core/backends/cpu/cpu_device.h"
#include "tests/core/support/reference.h"
#include "tests/core/support/sketch.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

Graph RandomGraph(std::mt19937& random) {
  Sketch sketch;
  std::vector<Value> values = {sketch.Input({16})};
  const auto recent = [&] {
    return values.rbegin()[random() % std::min<size_t>(values.size(), 5)];
  };
  for (int i = 0; i < 60; ++i) {
    const Value x = recent();
    const Value y = recent();
    const auto begin = static_cast<int64_t>(random() % std::min<int64_t>(x.dim(0) / 8, 5) * 8);
    const std::vector<Value> choices = {
        Reshape(x, x.shape()), Apply(ops::UnaryKind::kSin, x),
        x.shape() == y.shape() ? x + y : Concat(std::vector{x, y}, 0),
        Slice(x, 0, begin, std::min<int64_t>(x.dim(0) - begin, 8 + random() % 8 * 8))};
    values.push_back(choices[random() % choices.size()]);
  }
  return sketch.Finish({values.back(), recent()});
}

// Plays the plan on an arena that records which node wrote each byte.
testing::AssertionResult NothingIsOverwrittenEarly(const Graph& graph,
                                                   std::span<const MemoryNeeds> needs) {
  const MemoryPlan plan = PlanMemory(graph, needs);
  std::vector<NodeId> writer(plan.arena_bytes, -1);
  const auto in_arena = [&](NodeId id) {
    return plan.results[id].region == Placement::Region::kArena;
  };
  const auto write = [&](size_t at, size_t bytes, NodeId id) {
    for (size_t i = 0; i < bytes; ++i) writer.at(at + i) = id;
  };
  const auto is_whole = [&](NodeId id) {
    const size_t at = plan.results[id].at;
    while (graph[id].As<ops::Reshape>()) id = graph[id].inputs[0];
    const auto bytes = static_cast<int64_t>(graph[id].type.bytes());
    return !in_arena(id) || std::count(&writer[at], &writer[at] + bytes, id) == bytes;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!NeedsKernel(graph[id])) continue;
    const NodeIds& inputs = graph[id].inputs;
    write(plan.scratch_offsets[id], needs[id].scratch_bytes, -1);
    bool ok = std::all_of(inputs.begin(), inputs.end(), is_whole);
    if (in_arena(id)) write(plan.results[id].at, graph[id].type.bytes(), id);
    write(plan.scratch_offsets[id], needs[id].scratch_bytes, -1);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      ok = ok && (i == needs[id].can_overwrite || is_whole(inputs[i]));
    }
    if (!ok || !is_whole(id) || (in_arena(id) && plan.results[id].at % kAlignment != 0)) {
      return testing::AssertionFailure() << "at node " << id << " of\n" << ToString(graph);
    }
  }
  return testing::AssertionSuccess();
}

TEST(MemoryPlan, NoLiveResultsOverlap) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const Graph graph = RandomGraph(random);
    std::vector<MemoryNeeds> needs(graph.size());
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (NeedsKernel(graph[id])) {
        needs[id] = {random() % 3 * 100, graph[id].As<ops::Binary>() ? 0 : MemoryNeeds::kNone};
      }
    }
    ASSERT_TRUE(NothingIsOverwrittenEarly(graph, needs));
  }
}

TEST(MemoryPlan, SlicesAndJoinsInPlaceGiveTheSameNumbers) {
  const auto device = cpu::NewDevice({.threads = 1, .optimize = false});
  for (uint32_t seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const Graph graph = RandomGraph(random);
    const Tensor input = RandomTensor({16}, seed);
    const std::vector<Tensor> expected = RunReference(graph, {&input, 1});
    const std::vector<Tensor> found = Must(RunOn(*device, graph, {&input, 1}));
    for (size_t i = 0; i < found.size(); ++i) {
      ASSERT_TRUE(TensorsAgree(found[i], expected[i], 1e-4)) << ToString(graph);
    }
  }
}

TEST(MemoryPlan, NestedJoinsAndTheirSlicesShareOneBuffer) {
  Sketch sketch;
  Value joined = sketch.Input({64}) + 1;
  for (int i = 0; i < 3; ++i) joined = Concat(std::vector{joined, Slice(joined, 0, 0, 64) + 1}, 0);
  const Graph graph = sketch.Finish({Slice(joined, 0, 16, 200) + 1});
  std::vector<MemoryNeeds> needs(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const auto* slice = graph[id].As<ops::Slice>()) {
      needs[id].is_part_of_input_at = slice->begin * sizeof(float);
    }
    needs[id].is_inputs_in_turn = graph[id].As<ops::Concat>() != nullptr;
  }
  EXPECT_EQ(PlanMemory(graph, needs).arena_bytes, size_t{4} * 64 * sizeof(float));
}

TEST(MemoryPlan, ASmallSliceDoesNotKeepItsSourceAlive) {
  Sketch sketch;
  Value x = sketch.Input({4096});
  std::vector<Value> firsts;
  for (int i = 0; i < 20; ++i) {
    x = Apply(ops::UnaryKind::kTanh, x);
    firsts.push_back(Slice(x, 0, 0, 16));
  }
  const Graph graph = sketch.Finish({Concat(firsts, 0)});
  std::vector<MemoryNeeds> needs(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].As<ops::Slice>()) needs[id].is_part_of_input_at = 0;
  }
  EXPECT_LT(PlanMemory(graph, needs).arena_bytes, size_t{4} * 4096 * sizeof(float));
}

TEST(MemoryPlan, AChainNeedsTwoBuffersOrOneInPlace) {
  Sketch sketch;
  Value x = sketch.Input({1024});
  for (int i = 0; i < 20; ++i) x = Apply(ops::UnaryKind::kTanh, x);
  const Graph graph = sketch.Finish({x});
  EXPECT_EQ(PlanMemory(graph, std::vector<MemoryNeeds>(graph.size())).arena_bytes, 8192);
  EXPECT_EQ(
      PlanMemory(graph, std::vector<MemoryNeeds>(graph.size(), {.can_overwrite = 0})).arena_bytes,
      4096);
}

}  // namespace
}  // namespace predictd::test
