// The GPU's own kernels. Each is a plain struct whose `operator()` does the work of one of its
// `items`, and compiles for the host too, where the tests run it. Items are independent.
//
// A kernel with a `team_size` has that many threads on each item, all of which make the same calls
// to the team that they are given:
//   team.Reduce(count, neutral, term, combine)  gives each the combination of term(0 .. count)
//   team.ForEach(count, visit)                  shares out visit(0 .. count)
//   team.is_leader()                            is true for one
#pragma once

#include <variant>

namespace predictd::gpu {

// Besides 1, the sizes that a team can have.
inline constexpr int kWarpTeam = 32;
inline constexpr int kBlockTeam = 256;

template <typename Kernel>
concept TeamKernel = requires(Kernel kernel) { kernel.team_size; };

using KernelRef = std::variant<
    const struct ChainKernel*, const struct QuadChainKernel*, const struct SelectKernel*,
    const struct CopyKernel*, const struct BlocksKernel*, const struct GatherKernel*,
    const struct ScatterKernel*, const struct ReduceKernel*, const struct SoftmaxKernel*,
    const struct NormalizeKernel*, const struct CumulativeSumKernel*,
    const struct FirstIndexKernel*, const struct MergeKernel*, const struct PoolKernel*,
    const struct ResampleKernel*, const struct SampleBilinearKernel*,
    const struct PoolRegionsKernel*, const struct SpreadRegionsKernel*,
    const struct DirectConvKernel*, const struct DirectMatMulKernel*, const struct CellKernel*>;

}  // namespace predictd::gpu
