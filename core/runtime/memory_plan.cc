#include "core/runtime/memory_plan.h"

#include <algorithm>
#include <iterator>
#include <map>

namespace predictd {
namespace {

using Region = Placement::Region;

// Hands out ranges of an arena that grows at its end only when no gap will do.
class ArenaLayout {
 public:
  explicit ArenaLayout(size_t alignment) : alignment_(alignment) {}

  size_t Take(size_t bytes) {
    bytes = Aligned(bytes, alignment_);
    if (bytes == 0) return 0;
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) return TakeAtEnd(bytes);
    const auto [offset, size] = *best;
    gaps_.erase(best);
    if (size > bytes) gaps_.emplace(offset + bytes, size - bytes);
    return offset;
  }

  void Release(size_t offset, size_t bytes) {
    bytes = Aligned(bytes, alignment_);
    if (bytes == 0) return;
    auto gap = gaps_.emplace(offset, bytes).first;
    MergeWithNext(gap);
    if (gap != gaps_.begin()) MergeWithNext(std::prev(gap));
  }

  size_t bytes() const { return end_; }

 private:
  using Gaps = std::map<size_t, size_t>;  // Offset to size.

  size_t TakeAtEnd(size_t bytes) {
    size_t offset = end_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_) {
      offset = gaps_.rbegin()->first;
      gaps_.erase(offset);
    }
    end_ = offset + bytes;
    return offset;
  }

  void MergeWithNext(Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps_.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps_.erase(next);
  }

  size_t alignment_;
  Gaps gaps_;
  size_t end_ = 0;
};

absl::Status OverLimit(const std::string& subject, size_t bytes, size_t limit) {
  return absl::ResourceExhaustedError(Text(subject, " needs ", ByteSize(bytes),
                                           " of scratch memory, over the limit of ",
                                           ByteSize(limit)));
}

bool IsView(const Node& node) { return !node.is_constant() && node.As<ops::Reshape>(); }

class Planner {
 public:
  Planner(const Graph& graph, std::span<const MemoryNeeds> needs, size_t alignment)
      : graph_(graph),
        needs_(needs),
        alignment_(alignment),
        homes_(graph.size()),
        last_read_(graph.size()),
        holds_arena_(graph.size()),
        arena_(alignment) {
    plan_.results.resize(graph.size());
    plan_.scratch_offsets.resize(graph.size());
  }

  MemoryPlan Plan() && {
    FindHomes();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (const NodeId input : graph_[id].inputs) last_read_[OwnerOf(input)] = id;
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      Place(id);
      plan_.scratch_offsets[id] = arena_.Take(needs_[id].scratch_bytes);
      arena_.Release(plan_.scratch_offsets[id], needs_[id].scratch_bytes);
      for (const NodeId input : graph_[id].inputs) ReleaseIfDead(OwnerOf(input), id);
    }
    plan_.arena_bytes = arena_.bytes();
    return std::move(plan_);
  }

 private:
  // Where a result lies in the memory of the node that owns it, which is usually its own.
  struct Home {
    NodeId owner;
    size_t offset = 0;
  };

  NodeId OwnerOf(NodeId id) const { return homes_[id].owner; }

  bool IsInArena(NodeId owner) const {
    return NeedsKernel(graph_[owner]) && plan_.results[owner].region != Region::kOutput;
  }

  // A smaller part is copied, or it would keep the whole alive.
  bool IsMuchOf(NodeId part, NodeId whole) const {
    return graph_[part].type.bytes() >= graph_[whole].type.bytes() / 4;
  }

  void FindHomes() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      homes_[id] = {IsView(graph_[id]) ? OwnerOf(graph_[id].inputs[0]) : id};
    }
    for (size_t index = graph_.outputs.size(); index-- > 0;) {
      plan_.results[OwnerOf(graph_.outputs[index])] = {Region::kOutput, index};
    }
    // The last join comes first, since it may hold earlier ones.
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (needs_[id].is_inputs_in_turn && IsInArena(id)) HouseInputs(id);
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const std::optional<size_t> offset = IsView(graph_[id]) ? 0 : needs_[id].is_part_of_input_at;
      if (!offset) continue;
      const Home& whole = homes_[graph_[id].inputs[0]];
      if (IsView(graph_[id]) || (IsInArena(id) && IsInArena(whole.owner) &&
                                 *offset % alignment_ == 0 && IsMuchOf(id, whole.owner))) {
        homes_[id] = {whole.owner, whole.offset + *offset};
      }
    }
  }

  void HouseInputs(NodeId join) {
    Home home = homes_[join];
    for (const NodeId input : graph_[join].inputs) {
      const NodeId part = IsView(graph_[input]) ? OwnerOf(input) : input;
      if (OwnerOf(part) == part && IsInArena(part) && !needs_[part].is_part_of_input_at &&
          home.offset % alignment_ == 0) {
        homes_[part] = home;
      }
      home.offset += graph_[input].type.bytes();
    }
  }

  void Place(NodeId id) {
    const Node& node = graph_[id];
    const auto [owner, offset] = homes_[id];
    Placement& placement = plan_.results[id];
    if (node.is_constant()) {
      placement = {Region::kConstant, static_cast<size_t>(id)};
    } else if (const auto* input = node.As<ops::Input>()) {
      placement = {Region::kInput, static_cast<size_t>(input->index)};
    } else {
      // The first result to lie in some memory claims all of it.
      if (plan_.results[owner].region == Region::kConstant) {
        plan_.results[owner] = {Region::kArena, Claim(owner, id)};
        holds_arena_[owner] = true;
      }
      placement = {plan_.results[owner].region, plan_.results[owner].at + offset};
    }
  }

  size_t Claim(NodeId owner, NodeId id) {
    const Node& node = graph_[id];
    if (owner == id && needs_[id].can_overwrite != MemoryNeeds::kNone) {
      const NodeId donor = OwnerOf(node.inputs[needs_[id].can_overwrite]);
      const auto readers = std::count_if(node.inputs.begin(), node.inputs.end(),
                                         [&](NodeId input) { return OwnerOf(input) == donor; });
      if (holds_arena_[donor] && last_read_[donor] == id && readers == 1 &&
          graph_[donor].type.bytes() == node.type.bytes()) {
        holds_arena_[donor] = false;
        return plan_.results[donor].at;
      }
    }
    return arena_.Take(graph_[owner].type.bytes());
  }

  void ReleaseIfDead(NodeId owner, NodeId now) {
    if (!holds_arena_[owner] || last_read_[owner] != now) return;
    holds_arena_[owner] = false;
    arena_.Release(plan_.results[owner].at, graph_[owner].type.bytes());
  }

  const Graph& graph_;
  std::span<const MemoryNeeds> needs_;
  size_t alignment_;
  std::vector<Home> homes_;
  std::vector<NodeId> last_read_;  // By owner, and counting reads of all that lies in its memory.
  std::vector<bool> holds_arena_;  // By owner, at the node being placed.
  ArenaLayout arena_;
  MemoryPlan plan_;
};

}  // namespace

bool NeedsKernel(const Node& node) {
  return !node.is_constant() && !node.As<ops::Input>() && !IsView(node) && node.type.bytes() > 0;
}

bool IsWeights(const Node& node, int index) {
  return index == 1 &&
         (node.As<ops::Conv>() || node.As<ops::MatMul>() || node.As<ops::Recurrence>());
}

absl::Status CheckScratchLimit(const Node& node, size_t limit) {
  if (node.type.bytes() <= limit) return absl::OkStatus();
  return OverLimit(Describe(node), node.type.bytes(), limit);
}

absl::Status CheckScratchLimit(const Graph& graph, const MemoryPlan& plan, size_t limit) {
  size_t bytes = plan.arena_bytes;
  for (const NodeId output : graph.outputs) bytes += graph[output].type.bytes();
  return bytes <= limit ? absl::OkStatus() : OverLimit("one run", bytes, limit);
}

MemoryPlan PlanMemory(const Graph& graph, std::span<const MemoryNeeds> needs, size_t alignment) {
  return Planner(graph, needs, alignment).Plan();
}

}  // namespace predictd
