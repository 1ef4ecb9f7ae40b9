#include "core/backends/cpu/workload.h"

#include <algorithm>

#include "core/runtime/memory_plan.h"

namespace predictd::cpu {
namespace {

// About 50 µs of one core. Waking the other threads for less would make the run slower.
constexpr double kMinParallelWork = 1e6;
// No kernel divides a smaller node between threads.
constexpr double kMinSharedWork = 32 << 10;
constexpr double kCachedWeights = 64 << 10;

struct Workload {
  double work = 0;  // Roughly, in multiply-adds.
  double shared_work = 0;
  double weights = 0;  // Elements read.
  double largest_result = 0;
};

double WorkOf(const Graph& graph, const Node& node) {
  constexpr double kWorkPerElementRead = 4;
  const Shape& first = graph[node.inputs[0]].type.shape;
  const auto results = static_cast<double>(node.type.shape.elements());
  if (!IsWeights(node, 1)) {
    const bool reads_all = node.As<ops::Reduce>() || node.As<ops::Pool>();
    return kWorkPerElementRead * (reads_all ? first.elements() : results);
  }
  if (const auto* matmul = node.As<ops::MatMul>()) {
    return results * first[first.rank() - (matmul->transpose_a ? 2 : 1)];
  }
  const Shape& weights = graph[node.inputs[1]].type.shape;
  return (node.As<ops::Conv>() ? results : first.elements()) *
         static_cast<double>(weights.Product(1, weights.rank()));
}

double WeightsReadBy(const Graph& graph, const Node& node) {
  if (!IsWeights(node, 1) || !graph[node.inputs[1]].is_constant()) return 0;
  const auto size = static_cast<double>(graph[node.inputs[1]].type.shape.elements());
  const bool is_read_at_each_step = node.As<ops::Recurrence>() && size > kCachedWeights;
  return is_read_at_each_step ? size * node.type.shape[0] : size;
}

Workload Estimate(const Graph& graph) {
  Workload load;
  for (const Node& node : graph.nodes) {
    if (!NeedsKernel(node)) continue;
    const double work = WorkOf(graph, node);
    load.work += work;
    if (work >= kMinSharedWork) load.shared_work += work;
    load.weights += WeightsReadBy(graph, node);
    load.largest_result =
        std::max(load.largest_result, static_cast<double>(node.type.shape.elements()));
  }
  return load;
}

// Such rows cost their caller nothing, so there may be billions of them.
bool HasOnlyEmptyInputs(const Graph& graph) {
  return std::ranges::none_of(graph.nodes, [](const Node& node) {
    return node.As<ops::Input>() != nullptr && node.type.bytes() > 0;
  });
}

}  // namespace

bool IsWorthThreads(const Graph& graph) { return Estimate(graph).shared_work >= kMinParallelWork; }

// Threads that keep to their own rows never wait for one another or trade results between their
// caches, and a few rows at a time stay in the cache from layer to layer. But each part reads all
// the weights, so it must do enough with them.
std::optional<int64_t> ChoosePartRows(const Graph& batch, int64_t rows, int threads) {
  constexpr double kCachedResult = 256 << 10;
  constexpr double kLeastUsesOfWeight = 48;
  constexpr double kAmpleUsesOfWeight = 512;
  const int64_t share = rows / threads;
  const Workload load = Estimate(batch);
  if (share == 0 || load.work < kMinParallelWork || HasOnlyEmptyInputs(batch)) return std::nullopt;
  const auto uses_of_weight = [&](int64_t part_rows) {
    return load.weights <= kCachedWeights ? kAmpleUsesOfWeight
                                          : load.work / load.weights * part_rows / rows;
  };
  if (uses_of_weight(share) < kLeastUsesOfWeight) return std::nullopt;

  int64_t chosen = share;
  for (int64_t parts = 2; parts <= share; ++parts) {
    if (load.largest_result * chosen / rows <= kCachedResult) break;
    if (uses_of_weight(share / parts) < kAmpleUsesOfWeight) break;
    chosen = share / parts;
  }
  return chosen < rows ? std::optional(chosen) : std::nullopt;
}

}  // namespace predictd::cpu
