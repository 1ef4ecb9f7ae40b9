#include <algorithm>

#include "core/backends/cpu/constants.h"
#include "core/backends/cpu/fences.h"
#include "core/backends/cpu/products/attention.h"
#include "core/backends/cpu/products/depthwise.h"
#include "core/backends/cpu/step_list.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

// Estimates of what a plan keeps: a primitive's generated code, and a step's kernel object.
constexpr size_t kBytesPerPrimitive = size_t{64} << 10;
constexpr size_t kBytesPerStep = size_t{3} << 9;

// Bounds what the constants that steps read take together, beyond the stored elements that they are
// made from. A request's shape may have decided that, as for a mask or a grid.
absl::Status CheckGrownConstants(const Graph& graph, size_t limit) {
  std::vector<int64_t> stored(graph.size());
  std::vector<bool> is_read(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.As<ops::Constant>()) stored[id] = node.type.shape.elements();
    for (NodeId input : node.inputs) {
      if (node.is_constant()) {
        stored[id] = std::min(stored[id] + stored[input], node.type.shape.elements());
      } else if (graph[input].is_constant()) {
        while (graph[input].As<ops::Reshape>()) input = graph[input].inputs[0];
        is_read[input] = true;
      }
    }
  }
  size_t bytes = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const TensorType& type = graph[id].type;
    if (is_read[id]) bytes += (type.shape.elements() - stored[id]) * SizeOf(type.dtype);
    if (bytes <= limit) continue;
    return absl::ResourceExhaustedError(
        Text(Describe(graph[id]), " brings the constants to ", ByteSize(bytes),
             " of scratch memory, over the limit of ", ByteSize(limit)));
  }
  return absl::OkStatus();
}

class Compiler {
 public:
  Compiler(Graph graph, ConstantCache& cache, size_t max_scratch_bytes)
      : graph_(std::move(graph)),
        max_scratch_bytes_(max_scratch_bytes),
        constants_(graph_, cache, max_scratch_bytes),
        kernels_(graph_.size()) {}

  absl::Status Compile(StepList& list) {
    PD_RETURN_IF_ERROR(ChooseKernels());
    PD_RETURN_IF_ERROR(LayOutMemory(list));
    list.steps.reserve(std::ranges::count_if(graph_.nodes, NeedsKernel));
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!NeedsKernel(graph_[id])) continue;
      PD_ASSIGN_OR_RETURN(list.steps.emplace_back(), MakeStep(id));
      FenceIn(graph_, graph_[id], list.threads, list.steps.back());
    }
    for (const NodeId id : graph_.outputs) {
      PD_ASSIGN_OR_RETURN(const StepList::Operand source, Resolve(id, /*is_weights=*/false));
      list.outputs.push_back({graph_[id].type, source});
    }
    list.constants = constants_.TakeHeld();
    list.footprint = {.own_bytes = primitives_.size() * kBytesPerPrimitive +
                                   (list.steps.size() + 1) * kBytesPerStep,
                      .new_constant_bytes = constants_.new_bytes()};
    return absl::OkStatus();
  }

 private:
  absl::Status ChooseKernels() {
    // Before any kernel is made, so that none ever sees an absurd size.
    for (const Node& node : graph_.nodes) {
      if (NeedsKernel(node)) PD_RETURN_IF_ERROR(CheckScratchLimit(node, max_scratch_bytes_));
    }
    PD_RETURN_IF_ERROR(CheckGrownConstants(graph_, max_scratch_bytes_));
    const std::vector<int> uses = CountUses(graph_);
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (!NeedsKernel(graph_[id])) continue;
      PD_ASSIGN_OR_RETURN(kernels_[id], ChooseKernel(id, uses));
    }
    return absl::OkStatus();
  }

  // A fusion rewires the graph, which from then on only says what is read and written.
  absl::StatusOr<Kernel> ChooseKernel(NodeId id, std::span<const int> uses) {
    const KernelRequest request{graph_, graph_[id], &constants_, primitives_};
    for (const auto fuse : {FuseAttention, FuseDepthwise}) {
      MaybeFusion fusion = fuse(request, uses);
      if (!fusion.ok()) return WithContext(fusion.status(), Describe(request.node));
      if (!fusion->has_value()) continue;
      graph_.nodes[id].inputs = std::move((*fusion)->inputs);
      for (const NodeId absorbed : (*fusion)->absorbed) {
        graph_.nodes[absorbed] = {.op = ops::Iota(), .type = {DType::kInt64, {0}}};
      }
      return std::move((*fusion)->kernel);
    }
    return MakeKernel(request);
  }

  absl::Status LayOutMemory(StepList& list) {
    // No two threads then share a page, within which the processor fetches ahead.
    constexpr size_t kPageBytes = 4096;
    std::vector<MemoryNeeds> needs;
    needs.reserve(kernels_.size());
    for (const Kernel& kernel : kernels_) {
      needs.push_back(kernel.memory);
      list.thread_bytes = std::max(list.thread_bytes, Aligned(kernel.thread_bytes, kPageBytes));
    }
    memory_ = PlanMemory(graph_, needs);
    list.result_bytes = memory_.arena_bytes;
    memory_.arena_bytes = list.arena_bytes();
    return CheckScratchLimit(graph_, memory_, max_scratch_bytes_);
  }

  absl::StatusOr<StepList::Step> MakeStep(NodeId id) {
    const Node& node = graph_[id];
    StepList::Step step{.kernel = std::move(kernels_[id]),
                        .result = memory_.results[id],
                        .scratch_offset = memory_.scratch_offsets[id],
                        .description = Describe(node),
                        .origin = node.origin};
    step.inputs.resize(node.inputs.size());
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      if (index == step.kernel.packed_input) continue;
      PD_ASSIGN_OR_RETURN(step.inputs[index], Resolve(node.inputs[index], IsWeights(node, index)));
    }
    return step;
  }

  absl::StatusOr<StepList::Operand> Resolve(NodeId id, bool is_weights) {
    StepList::Operand operand{memory_.results[id]};
    if (operand.placement.region == Placement::Region::kConstant) {
      PD_ASSIGN_OR_RETURN(operand.constant, constants_.Get(id, is_weights));
    }
    return operand;
  }

  Graph graph_;
  size_t max_scratch_bytes_;
  PlanConstants constants_;
  SharedPrimitives primitives_;
  std::vector<Kernel> kernels_;  // By node.
  MemoryPlan memory_;
};

}  // namespace

absl::StatusOr<StepList> StepList::Compile(Graph graph, int threads, ConstantCache& constants,
                                           const CompileOptions& options) {
  const ThreadCountScope team(threads);
  StepList list{.threads = threads};
  PD_RETURN_IF_ERROR(
      Compiler(std::move(graph), constants, options.max_scratch_bytes).Compile(list));
  return list;
}

}  // namespace predictd::cpu
