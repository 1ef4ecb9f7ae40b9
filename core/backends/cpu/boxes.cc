#include <algorithm>

#include "core/backends/cpu/interruption.h"
#include "core/backends/cpu/kernels.h"
#include "core/backends/cpu/threads.h"
#include "core/ops/box_math.h"

namespace predictd::cpu {
namespace {

// Up to here a candidate takes too little time to be worth a look at the clock.
constexpr int64_t kFewSurvivors = 256;

struct Survivor {
  ops::Box box;
  int64_t box_class;
};

// Each candidate meets only the survivors so far, so a list costs its length times their number.
void SuppressInList(const ops::SuppressOverlaps& op, const Buffers& buffers, int64_t first,
                    int64_t size, Survivor* survivors) {
  const ops::OverlapRule rule{static_cast<float>(op.threshold), static_cast<float>(op.size_offset),
                              op.inclusive};
  std::fill_n(buffers.out<bool>() + first, size, false);
  int64_t kept = 0;
  for (int64_t at = first; at < first + size && kept < op.max_kept; ++at) {
    if (buffers.in<uint8_t>(2)[at] == 0) continue;
    if (kept > kFewSurvivors && IsInterrupted()) return;
    const float* corners = buffers.in(0) + 4 * at;
    const Survivor next{{corners[0], corners[1], corners[2], corners[3]},
                        buffers.in<int64_t>(1)[at]};
    const bool is_suppressed = std::any_of(survivors, survivors + kept, [&](const Survivor& best) {
      return best.box_class == next.box_class && ops::Suppresses(rule, best.box, next.box);
    });
    if (is_suppressed) continue;
    survivors[kept++] = next;
    buffers.out<bool>()[at] = true;
  }
}

}  // namespace

Kernel KernelFor(const ops::SuppressOverlaps& op, const KernelRequest& request) {
  const int64_t lists = request.node.type.shape[0];
  const int64_t size = request.node.type.shape[1];
  const int64_t room = std::min(size, op.max_kept);
  Kernel kernel;
  kernel.run = [=](const Buffers& buffers) {
    ParallelFor(lists, 16 * size, [&](int64_t begin, int64_t end) {
      Survivor* survivors = reinterpret_cast<Survivor*>(buffers.scratch) + begin * room;
      for (int64_t list = begin; list < end; ++list) {
        SuppressInList(op, buffers, list * size, size, survivors);
      }
    });
    return absl::OkStatus();
  };
  kernel.memory.scratch_bytes = lists * room * sizeof(Survivor);
  return kernel;
}

}  // namespace predictd::cpu
