#include "core/runtime/model.h"

#include <algorithm>

#include "core/runtime/constant_cache.h"
#include "core/runtime/cross_check.h"
#include "core/runtime/plan_cache.h"

namespace predictd {
namespace {

std::string NamesOf(const std::vector<TensorSpec>& specs) {
  return CommaList(specs, [](const TensorSpec& spec) { return Quoted(spec.name); });
}

absl::Status CheckInput(const NamedType& input, const TensorSpec& spec) {
  if (input.type.dtype != spec.dtype) {
    return Invalid("input ", Quoted(input.name), ": expected ", spec.dtype, ", found ",
                   input.type.dtype);
  }
  const absl::Status valid = Validate(input.type.shape);
  return valid.ok() ? valid : WithContext(valid, Text("input ", Quoted(input.name)));
}

absl::Status CheckDistinct(const std::vector<std::string>& outputs) {
  if (outputs.size() < 2) return absl::OkStatus();
  std::vector<std::string_view> names(outputs.begin(), outputs.end());
  std::sort(names.begin(), names.end());
  const auto repeated = std::adjacent_find(names.begin(), names.end());
  if (repeated == names.end()) return absl::OkStatus();
  return Invalid("output ", Quoted(*repeated), " is asked for twice");
}

// One run may pass through dozens of pieces.
PlanCacheLimits PieceLimits(PlanCacheLimits limits) {
  constexpr size_t kPiecesPerPlan = 8;
  limits.max_plans = std::min(limits.max_plans, SIZE_MAX / kPiecesPerPlan) * kPiecesPerPlan;
  return limits;
}

}  // namespace

Model::Model(Program program, const ModelOptions& options)
    : program_(std::move(program)),
      compile_options_(options.compile),
      constants_(std::make_unique<ConstantCache>()),
      plans_(std::make_shared<PlanCache>(options.plan_cache)),
      pieces_(std::make_shared<PlanCache>(PieceLimits(options.plan_cache))),
      check_(options.check.enabled ? std::make_unique<CrossCheck>(*this, options) : nullptr) {}

Model::~Model() = default;

PlanCacheStats Model::plan_cache_stats() const {
  const PlanCacheStats plans = plans_->stats();
  const PlanCacheStats pieces = pieces_->stats();
  return {.hits = plans.hits + pieces.hits,
          .misses = plans.misses + pieces.misses,
          .evictions = plans.evictions + pieces.evictions,
          .plans = plans.plans + pieces.plans,
          .bytes = plans.bytes + pieces.bytes};
}

size_t Model::weight_bytes() const { return program_.stored_weight_bytes + constants_->bytes(); }

absl::StatusOr<Signature> Model::Normalize(Signature signature) const {
  const std::vector<TensorSpec>& specs = program_.inputs;
  absl::InlinedVector<NamedType*, 8> in_order(specs.size(), nullptr);
  for (NamedType& input : signature.inputs) {
    const auto spec = std::find_if(specs.begin(), specs.end(), [&](const TensorSpec& known) {
      return known.name == input.name;
    });
    if (spec == specs.end()) {
      return Invalid("unknown input ", Quoted(input.name), "; expected ", NamesOf(specs));
    }
    NamedType*& place = in_order[spec - specs.begin()];
    if (place != nullptr) return Invalid("input ", Quoted(input.name), " is given twice");
    PD_RETURN_IF_ERROR(CheckInput(input, *spec));
    place = &input;
  }

  Signature normal;
  for (size_t index = 0; index < specs.size(); ++index) {
    if (in_order[index] != nullptr) {
      normal.inputs.push_back(std::move(*in_order[index]));
    } else if (signature.outputs
                   .empty()) {  // Chosen outputs may not need it, and lowering will say.
      return Invalid("input ", Quoted(specs[index].name), " is missing; expected ", NamesOf(specs));
    }
  }
  PD_RETURN_IF_ERROR(CheckDistinct(signature.outputs));
  normal.outputs = std::move(signature.outputs);
  if (normal.outputs.empty()) {
    for (const TensorSpec& output : program_.outputs) normal.outputs.push_back(output.name);
  }
  return normal;
}

std::shared_ptr<const Plan> Model::FindPlan(const Device& device,
                                            const Signature& signature) const {
  return plans_->Find(device, signature);
}

absl::StatusOr<std::shared_ptr<const Plan>> Model::GetPlan(
    const std::shared_ptr<const Device>& device, const Signature& signature) const {
  if (std::shared_ptr<const Plan> plan = FindPlan(*device, signature)) return plan;
  PlanCache::Result plan = plans_->GetOrBuild(*device, signature, [&]() -> PlanCache::Result {
    device->AddEvictable(plans_);
    device->AddEvictable(pieces_);
    PD_ASSIGN_OR_RETURN(
        std::shared_ptr<const Plan> built,
        BuildPlan(program_, signature, {device, *constants_, *pieces_, compile_options_}));
    // While the plan holds the weights, so that the check shares them.
    if (check_) PD_RETURN_IF_ERROR(check_->Verify(device, signature, *constants_));
    return built;
  });
  if (plan.ok() || signature.inputs.empty()) return plan;
  return WithContext(plan.status(), Text("with input ", DescribeInputs(signature)));
}

}  // namespace predictd
