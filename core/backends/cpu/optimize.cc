#include "core/backends/cpu/optimize.h"

#include "core/backends/cpu/onednn.h"
#include "core/passes/passes.h"

namespace predictd::cpu {
namespace {

// The layouts for which oneDNN has a direct convolution.
ConvBlocks ChooseConvBlocks(const ops::Conv& conv, const Shape& weights) {
  const int block = NativeBlock();
  if (block == ops::kPlain) return {};
  const int64_t group_inputs = weights[1];
  const int64_t group_outputs = weights[0] / conv.groups;
  // A first layer reads its few channels where they lie.
  if (conv.groups == 1) {
    return {.input = group_inputs < block ? ops::kPlain : block, .output = block};
  }
  const bool is_depthwise = group_inputs == 1 && group_outputs == 1;
  const bool groups_fill_blocks = group_inputs % block == 0 && group_outputs % block == 0;
  return is_depthwise || groups_fill_blocks ? ConvBlocks{block, block} : ConvBlocks{};
}

}  // namespace

absl::StatusOr<Graph> Optimize(Graph graph) {
  PD_ASSIGN_OR_RETURN(graph, SinkTransposes(std::move(graph)));
  PD_ASSIGN_OR_RETURN(graph, Simplify(std::move(graph)));
  PD_ASSIGN_OR_RETURN(graph, RecogniseFormulas(std::move(graph)));
  PD_ASSIGN_OR_RETURN(graph, FuseEpilogues(std::move(graph), CanFuseActivation));
  PD_ASSIGN_OR_RETURN(graph, SkipUnreadPixels(std::move(graph)));
  PD_ASSIGN_OR_RETURN(graph, BlockChannels(std::move(graph), ChooseConvBlocks));
  return FuseChains(std::move(graph));
}

}  // namespace predictd::cpu
