#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/graph/program.h"
#include "core/runtime/device.h"

namespace predictd {

class CrossCheck;
class PlanCache;
struct Plan;

// The pieces of a staged model are cached apart, with limits of the same bytes and 8 times the
// count.
struct PlanCacheLimits {
  size_t max_plans = 256;
  size_t max_bytes = size_t{256} << 20;
};

// Before a model's first plan on a GPU is handed out, the GPU's answers are compared with the
// CPU's. If they differ, every plan for that GPU fails with INTERNAL, naming the first tensor that
// does.
struct CheckOptions {
  bool enabled = true;
  // Realistic inputs. Without them the first plan's shapes are filled with seeded numbers.
  std::vector<NamedTensor> sample;
};

struct ModelOptions {
  PlanCacheLimits plan_cache;
  CompileOptions compile;
  CheckOptions check;
};

struct PlanCacheStats {
  uint64_t hits = 0;
  uint64_t misses = 0;  // Plans built, or tried.
  uint64_t evictions = 0;
  size_t plans = 0;
  size_t bytes = 0;
};

struct CachedPlan {
  std::string device;
  std::vector<NamedType> inputs;
  size_t bytes = 0;
};

// A Program, with the plans and derived weights that all its predictors share. Thread-safe. Hold it
// in a `shared_ptr`, and run it through a Predictor.
class Model {
 public:
  explicit Model(Program program, const ModelOptions& options = {});
  ~Model();

  const Program& program() const { return program_; }
  const CompileOptions& compile_options() const { return compile_options_; }

  PlanCacheStats plan_cache_stats() const;
  // At most `count`: those in real use before those on trial, and the latest used first.
  std::vector<CachedPlan> ListPlans(size_t count) const;
  // The stored weights, and the folded and packed forms that live plans use.
  size_t weight_bytes() const;

  // `signature` with its inputs in the model's order and its outputs spelled out. A wrong, repeated
  // or missing name, a wrong dtype and an impossible shape are INVALID_ARGUMENT.
  absl::StatusOr<Signature> Normalize(Signature signature) const;

  // Both take a normalised signature. `FindPlan` never blocks for long, and gives null on a miss.
  // `GetPlan` builds the plan, or waits for the thread that is building it.
  std::shared_ptr<const Plan> FindPlan(const Device& device, const Signature& signature) const;
  absl::StatusOr<std::shared_ptr<const Plan>> GetPlan(const std::shared_ptr<const Device>& device,
                                                      const Signature& signature) const;

 private:
  const Program program_;
  const CompileOptions compile_options_;
  const std::unique_ptr<ConstantCache> constants_;
  const std::shared_ptr<PlanCache> plans_;
  const std::shared_ptr<PlanCache> pieces_;  // What staged plans plan as they run.
  const std::unique_ptr<CrossCheck> check_;
};

}  // namespace predictd
