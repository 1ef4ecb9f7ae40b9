// A node, turned into something that runs.
#pragma once

#include <any>
#include <cstddef>
#include <functional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "core/graph/graph.h"
#include "core/runtime/memory_plan.h"

namespace predictd::cpu {

class PlanConstants;

// The memory of one call. Tensors are aligned for their dtype, and the rest to kAlignment.
struct Buffers {
  std::span<const std::byte* const> inputs;
  std::byte* output = nullptr;
  std::byte* scratch = nullptr;
  std::byte* thread_memory = nullptr;
  size_t thread_step = 0;

  // See `Kernel::thread_bytes`.
  std::byte* MemoryOf(int thread) const { return thread_memory + thread * thread_step; }

  template <typename T = float>
  const T* in(size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <typename T = float>
  T* out() const {
    return reinterpret_cast<T*>(output);
  }
};

struct Kernel {
  // May be called on several threads at once, so all that it changes is in the buffers.
  std::function<absl::Status(const Buffers&)> run;
  MemoryNeeds memory;
  // Scratch memory for each thread. It is at the same place in every step, and so in the thread's
  // cache and no other's. Only a kernel that is given `KernelRequest::constants` may ask for it.
  size_t thread_bytes = 0;
  // A constant input that the kernel holds in a form of its own. Its buffer is null.
  int packed_input = MemoryNeeds::kNone;
  bool calls_library = false;  // See `WithTeamLentToLibrary`.
};

// Generating a oneDNN primitive's code is most of the cost of planning, so a plan's identical
// layers share theirs. Keyed by op and input types; each kind of kernel knows what it stores.
using SharedPrimitives = absl::flat_hash_map<Fingerprint, std::any>;

struct KernelRequest {
  const Graph& graph;
  const Node& node;  // Its result is not empty.
  // Null when the node is run only once, to fold it. Nothing is worth packing then.
  PlanConstants* constants;
  SharedPrimitives& primitives;

  KernelRequest For(NodeId other) const { return {graph, graph[other], constants, primitives}; }
  const TensorType& input(size_t index) const { return graph[node.inputs[index]].type; }
  bool CanPack(size_t index) const {
    return constants != nullptr && graph[node.inputs[index]].is_constant();
  }
};

// For a Conv or MatMul, which adds its product to the residual where that lies.
inline MemoryNeeds ProductNeeds(const ops::Epilogue& epilogue, size_t scratch_bytes) {
  return {scratch_bytes, epilogue.has_residual ? epilogue.residual_input() : MemoryNeeds::kNone};
}

// Where a Conv's or MatMul's epilogue finds these, or null.
inline const float* BiasOf(const ops::Epilogue& epilogue, const Buffers& buffers) {
  return epilogue.has_bias ? buffers.in(ops::Epilogue::kBiasInput) : nullptr;
}
inline const float* ResidualOf(const ops::Epilogue& epilogue, const Buffers& buffers) {
  return epilogue.has_residual ? buffers.in(epilogue.residual_input()) : nullptr;
}

// For any op but Input, Constant and Reshape. Errors name the node.
absl::StatusOr<Kernel> MakeKernel(const KernelRequest& request);

}  // namespace predictd::cpu
