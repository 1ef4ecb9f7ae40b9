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

absl::Status CheckDistinct(const std::vector<std::string>& asked, std::string_view what) {
  if (asked.size() < 2) return absl::OkStatus();
  std::vector<std::string_view> names(asked.begin(), asked.end());
  std::sort(names.begin(), names.end());
  const auto repeated = std::adjacent_find(names.begin(), names.end());
  if (repeated == names.end()) return absl::OkStatus();
  return Invalid(what, " ", Quoted(*repeated), " is asked for twice");
}

// Sets the outputs' gradients aside while the rest is normalised, and then puts them last.
absl::StatusOr<Signature> NormalizeWithGradients(const Model& model, Signature signature) {
  if (signature.outputs.empty()) return Invalid("gradients need their outputs to be named");
  PD_RETURN_IF_ERROR(CheckDistinct(signature.outputs, "output"));
  PD_RETURN_IF_ERROR(CheckDistinct(signature.wrt, "the gradient of"));
  std::vector<NamedType> seeds;
  for (const std::string& output : signature.outputs) {
    const std::string name = GradientName(output);
    const auto seed = std::ranges::find(signature.inputs, name, &NamedType::name);
    if (seed == signature.inputs.end()) return Invalid("input ", Quoted(name), " is missing");
    seeds.push_back(std::move(*seed));
    signature.inputs.erase(seed);
  }
  std::vector<std::string> wrt = std::exchange(signature.wrt, {});
  PD_ASSIGN_OR_RETURN(Signature normal, model.Normalize(std::move(signature)));
  normal.inputs.insert(normal.inputs.end(), seeds.begin(), seeds.end());
  normal.wrt = std::move(wrt);
  return normal;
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

std::vector<CachedPlan> Model::ListPlans(size_t count) const { return plans_->List(count); }

size_t Model::weight_bytes() const { return program_.stored_weight_bytes + constants_->bytes(); }

absl::StatusOr<Signature> Model::Normalize(Signature signature) const {
  if (!signature.wrt.empty()) return NormalizeWithGradients(*this, std::move(signature));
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
    } else if (signature.outputs.empty()) {  // Chosen ones may not need it; lowering will say.
      return Invalid("input ", Quoted(specs[index].name), " is missing; expected ", NamesOf(specs));
    }
  }
  PD_RETURN_IF_ERROR(CheckDistinct(signature.outputs, "output"));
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
    if (check_)
      PD_RETURN_IF_ERROR(check_->Verify(device, WithoutGradients(signature), *constants_));
    return built;
  });
  if (plan.ok() || signature.inputs.empty()) return plan;
  return WithContext(plan.status(), Text("with input ", DescribeInputs(signature)));
}

}  // namespace predictd
