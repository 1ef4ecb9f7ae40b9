// Decides where each result of a graph lives while it runs, for any device.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/graph/graph.h"

namespace predictd {

constexpr size_t Aligned(size_t bytes, size_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

// What a node's kernel asks of memory.
struct MemoryNeeds {
  static constexpr int kNone = -1;

  size_t scratch_bytes = 0;
  // An input, of the result's size, that the kernel can write its result over. It is granted only
  // if nothing else needs that memory, so the kernel must work either way.
  int can_overwrite = kNone;
  // These two spare a copy, and are also granted only sometimes. The result is the bytes of the
  // first input from this offset on, so it may be left there.
  std::optional<size_t> is_part_of_input_at;
  // The result is its inputs one after another, so they may be computed in their places in it.
  bool is_inputs_in_turn = false;
};

struct Placement {
  enum class Region : uint8_t {
    kConstant,  // `at` is the constant node.
    kInput,     // `at` is the input's index.
    kArena,     // `at` is an offset in bytes, which is aligned.
    kOutput,    // `at` is the index of the output whose tensor it is computed in.
  };
  Region region = Region::kConstant;
  size_t at = 0;

  bool operator==(const Placement&) const = default;
};

struct MemoryPlan {
  std::vector<Placement> results;       // For each node.
  std::vector<size_t> scratch_offsets;  // For each node, in the arena.
  size_t arena_bytes = 0;
};

// Whether running the graph runs a kernel for `node`. Inputs, constants, views and empty results
// need none.
bool NeedsKernel(const Node& node);

// Both are RESOURCE_EXHAUSTED above `limit`: for one node's result, and for a whole run.
absl::Status CheckScratchLimit(const Node& node, size_t limit);
absl::Status CheckScratchLimit(const Graph& graph, const MemoryPlan& plan, size_t limit);

// Whether input `index` of `node` is a layer's weights, if it is a constant.
bool IsWeights(const Node& node, int index);

// Nodes run in order. Results share the arena unless their lifetimes overlap. `needs` has an entry
// for each node.
MemoryPlan PlanMemory(const Graph& graph, std::span<const MemoryNeeds> needs,
                      size_t alignment = kAlignment);

}  // namespace predictd
