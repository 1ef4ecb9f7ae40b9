#include "core/passes/passes.h"
#include "core/passes/rewrite.h"

namespace predictd {
namespace {

// Longer chains save no more traffic, and keep more operands alive at once.
constexpr size_t kMaxSteps = 16;

bool CanExtend(const Site& site, size_t index) {
  const Node& input = site.inputs[index].node();
  const auto* chain = input.As<ops::Chain>();
  return chain != nullptr && chain->steps.size() < kMaxSteps && site.IsSoleReader(index) &&
         input.type == site.node.type;
}

std::optional<Value> AddToChain(const Site& site) {
  const auto* unary = site.node.As<ops::Unary>();
  const auto* binary = site.node.As<ops::Binary>();
  if ((!unary && !binary) || site.node.type.dtype != DType::kFloat32) return std::nullopt;

  const auto is_better_start = [&] {
    return CanExtend(site, 1) || site.inputs[0].type() != site.node.type;
  };
  const size_t running = binary && !CanExtend(site, 0) && is_better_start() ? 1 : 0;
  ops::Chain chain;
  Values inputs = {site.inputs[running]};
  if (CanExtend(site, running)) {
    chain = *inputs[0].node().As<ops::Chain>();
    inputs = InputsOf(inputs[0]);
  }
  if (unary) {
    chain.steps.push_back({.op = *unary});
  } else {
    chain.steps.push_back({.op = *binary, .operand_first = running == 1});
    inputs.push_back(site.inputs[1 - running]);
  }
  return site.builder().Add(std::move(chain), inputs);
}

std::optional<Value> AbsorbCasts(const Site& site) {
  const DType dtype = site.node.type.dtype;
  if (const auto* chain = site.node.As<ops::Chain>(); chain && dtype == DType::kFloat32) {
    Values inputs(site.inputs.begin(), site.inputs.end());
    for (Value& input : inputs) {
      if (input.node().As<ops::Cast>() && IsHalf(InputsOf(input)[0].dtype())) {
        input = InputsOf(input)[0];
      }
    }
    return site.builder().Add(ops::Chain{chain->steps, dtype}, inputs);
  }
  const Value source = site.inputs[0];
  const auto* chain = source.node().As<ops::Chain>();
  if (!site.node.As<ops::Cast>() || !IsHalf(dtype) || !chain || !site.IsSoleReader(0) ||
      source.dtype() != DType::kFloat32) {
    return std::nullopt;
  }
  site.builder().set_origin(source.node().origin);
  return site.builder().Add(ops::Chain{chain->steps, dtype}, InputsOf(source));
}

}  // namespace

absl::StatusOr<Graph> FuseChains(Graph graph) { return Rewrite(std::move(graph), AddToChain); }

absl::StatusOr<Graph> FuseCasts(Graph graph) { return Rewrite(std::move(graph), AbsorbCasts); }

}  // namespace predictd
