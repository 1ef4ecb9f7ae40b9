#include "core/backends/gpu/optimize.h"

#include <limits>

#include "core/graph/formulas.h"
#include "core/passes/passes.h"
#include "core/passes/rewrite.h"

namespace predictd::gpu {
namespace {

// The only activation that both libraries fuse exactly: cuBLASLt's GELU is the tanh estimate.
bool CanFuse(const ops::Unary& activation) { return activation.kind == ops::UnaryKind::kRelu; }

ConvBlocks ChooseChannelsLast(const ops::Conv& conv, const Shape& weights) {
  // Tensor cores read channels in fours at the least, so a colour image gets a fourth, of zeros.
  constexpr int64_t kFewestChannels = 4;
  const int64_t channels = weights[1] * conv.groups;
  if (std::max(channels, weights[0]) > std::numeric_limits<int>::max()) return {};
  const bool is_padded = conv.groups == 1 && channels == kFewestChannels - 1;
  return {static_cast<int>(is_padded ? kFewestChannels : channels), static_cast<int>(weights[0])};
}

// cuBLASLt takes a factor that has a matrix for every product, or one for all.
std::optional<Value> SpellOutRepeats(const Site& site) {
  if (!site.node.As<ops::MatMul>()) return std::nullopt;
  const Shape& result = site.node.type.shape;
  Values inputs(site.inputs.begin(), site.inputs.end());
  for (Value& factor : std::span(inputs).first(2)) {
    const int64_t matrices = factor.shape().Product(0, factor.rank() - 2);
    if (matrices == 1 || matrices == result.Product(0, result.rank() - 2)) continue;
    const int rows = result.rank() - 2;
    factor = Broadcast(factor, result.With(rows, factor.dim(-2)).With(rows + 1, factor.dim(-1)));
  }
  return site.builder().Add(site.node.op, inputs);
}

}  // namespace

absl::StatusOr<Graph> Optimize(Graph graph, Precision precision) {
  PD_ASSIGN_OR_RETURN(graph, SinkTransposes(std::move(graph)));
  PD_ASSIGN_OR_RETURN(graph, Simplify(std::move(graph)));
  PD_ASSIGN_OR_RETURN(graph, FuseEpilogues(std::move(graph), CanFuse));
  PD_ASSIGN_OR_RETURN(graph, Rewrite(std::move(graph), SpellOutRepeats));
  if (precision == Precision::kFp16 || precision == Precision::kBf16) {
    const DType half = precision == Precision::kFp16 ? DType::kFloat16 : DType::kBfloat16;
    PD_ASSIGN_OR_RETURN(graph, LowerPrecision(std::move(graph), half));
  }
  PD_ASSIGN_OR_RETURN(
      graph, BlockChannels(std::move(graph), ChooseChannelsLast, BlockSizes::kAllChannels));
  PD_ASSIGN_OR_RETURN(graph, Simplify(std::move(graph)));
  PD_ASSIGN_OR_RETURN(graph, FuseChains(std::move(graph)));
  return FuseCasts(std::move(graph));
}

}  // namespace predictd::gpu
