#include "core/backends/cpu/fences.h"

#include "absl/base/config.h"

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace predictd::cpu {
namespace {

enum class Access : bool { kClosed, kOpen };

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr bool kIsSanitized = true;
void Set(Access access, const std::byte* begin, size_t bytes) {
  if (access == Access::kOpen) return __asan_unpoison_memory_region(begin, bytes);
  __asan_poison_memory_region(begin, bytes);
}
#else
constexpr bool kIsSanitized = false;
void Set(Access /*access*/, const std::byte* /*begin*/, size_t /*bytes*/) {}
#endif

// The bytes that each of a step's buffers has in the arena.
struct Share {
  std::vector<size_t> inputs;
  size_t output;
  size_t scratch;
  size_t each_thread;
  int threads;

  void Apply(Access access, const Buffers& buffers) const {
    for (size_t i = 0; i < inputs.size(); ++i) Set(access, buffers.inputs[i], inputs[i]);
    Set(access, buffers.output, output);
    Set(access, buffers.scratch, scratch);
    for (int i = 0; i < threads; ++i) Set(access, buffers.MemoryOf(i), each_thread);
  }
};

}  // namespace

void FenceIn(const Graph& graph, const Node& node, int threads, StepList::Step& step) {
  if (!kIsSanitized) return;
  const auto bytes = [](const Placement& placement, const Node& result) {
    return placement.region == Placement::Region::kArena ? result.type.bytes() : 0;
  };
  Share share{.output = bytes(step.result, node),
              .scratch = step.kernel.memory.scratch_bytes,
              .each_thread = step.kernel.thread_bytes,
              .threads = threads};
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    share.inputs.push_back(bytes(step.inputs[i].placement, graph[node.inputs[i]]));
  }
  step.kernel.run = [share, run = std::move(step.kernel.run)](const Buffers& buffers) {
    share.Apply(Access::kOpen, buffers);
    absl::Status status = run(buffers);
    share.Apply(Access::kClosed, buffers);
    return status;
  };
}

ClosedArena::ClosedArena(const std::byte* arena, size_t bytes) : arena_(arena), bytes_(bytes) {
  Set(Access::kClosed, arena_, bytes_);
}

ClosedArena::~ClosedArena() { Set(Access::kOpen, arena_, bytes_); }

}  // namespace predictd::cpu
