#include "server/scheduler/fitter.h"

#include <algorithm>
#include <utility>

#include "core/base/guarded.h"
#include "core/graph/graph.h"
#include "core/passes/rows.h"
#include "server/scheduler/policy.h"

namespace predictd::server {
namespace {

constexpr size_t kMaxResizedShapes = 4096;

bool HasRows(const TensorType& type, int64_t rows) {
  return type.shape.rank() > 0 && type.shape[0] == rows;
}

struct RowCosts {
  size_t row_bytes = 0;     // Of all the results that one row leads to.
  size_t output_bytes = 0;  // Of the whole request.
};

// Fails unless the request's rows, two or more, are independent. It only lowers, which is cheap
// beside planning, and needs no memory for the tensors.
absl::StatusOr<RowCosts> ExamineRows(const ScheduledModel& target, const Signature& signature) {
  const int64_t rows = RowsOf(signature);
  const Segment& segment = *target.model->program().segment;
  PD_ASSIGN_OR_RETURN(const Graph whole, segment.Lower(signature));
  PD_ASSIGN_OR_RETURN(const Graph one, segment.Lower(WithRows(signature, 1)));
  const bool is_assumed = target.batch.assume_independent_rows &&
                          std::ranges::all_of(whole.outputs, [&](NodeId output) {
                            return HasRows(whole[output].type, rows);
                          });
  if (!is_assumed) PD_RETURN_IF_ERROR(ProveRowsIndependent(one, whole, rows, signature.outputs));

  RowCosts costs;
  for (const Node& node : one.nodes) costs.row_bytes += node.is_constant() ? 0 : node.type.bytes();
  for (const NodeId output : whole.outputs) costs.output_bytes += whole[output].type.bytes();
  return costs;
}

absl::StatusOr<Fit> PlanExactly(const ScheduledModel& target, ManagedDevice& device,
                                const Signature& signature) {
  PD_ASSIGN_OR_RETURN(Predictor predictor, device.Plan(target.model, signature));
  const bool has_independent_rows = HasIndependentRows(target, predictor);
  return Fit{std::move(predictor), has_independent_rows};
}

// Starts with parts of `part_rows`, and halves them while memory is short.
absl::StatusOr<Fit> PlanResized(const ScheduledModel& target, ManagedDevice& device,
                                const Signature& signature, const RowCosts& costs,
                                int64_t part_rows) {
  const size_t limit = target.model->compile_options().max_scratch_bytes;
  if (costs.output_bytes > limit) {
    return absl::ResourceExhaustedError(Text("with input ", DescribeInputs(signature),
                                             ": the outputs take ", ByteSize(costs.output_bytes),
                                             ", and the limit is ", ByteSize(limit),
                                             " (see --max-scratch-bytes)"));
  }
  while (true) {
    const int64_t rows = PaddedRows(part_rows, device.device(), target.batch);
    absl::StatusOr<Fit> fit = PlanExactly(target, device, WithRows(signature, rows));
    if (fit.ok() && fit->has_independent_rows) return fit;
    // The model treats that size differently, which says nothing against the request's own.
    if (fit.ok() || absl::IsInvalidArgument(fit.status())) {
      return PlanExactly(target, device, signature);
    }
    if (!absl::IsResourceExhausted(fit.status()) || part_rows == 1) return fit;
    part_rows = (part_rows + 1) / 2;
  }
}

absl::StatusOr<Fit> Plan(const ScheduledModel& target, ManagedDevice& device,
                         const Signature& signature) {
  const int64_t rows = RowsOf(signature);
  // Rows of nothing cost a client no bytes, so it could ask for millions of parts.
  const bool is_empty = std::ranges::all_of(
      signature.inputs, [](const NamedType& input) { return input.type.bytes() == 0; });
  if (rows <= 1 || is_empty) return PlanExactly(target, device, signature);
  const auto examine = [&] { return ExamineRows(target, signature); };

  if (MayRunInParts(rows, target.batch) || PaddedRows(rows, device.device(), target.batch) > rows) {
    const absl::StatusOr<RowCosts> costs = Guarded(examine);
    if (!costs.ok()) return PlanExactly(target, device, signature);
    return PlanResized(target, device, signature, *costs,
                       PartRows(rows, costs->row_bytes, target.batch));
  }
  absl::StatusOr<Fit> whole = PlanExactly(target, device, signature);
  if (!absl::IsResourceExhausted(whole.status())) return whole;
  const absl::StatusOr<RowCosts> costs = Guarded(examine);
  return costs.ok() ? PlanResized(target, device, signature, *costs, (rows + 1) / 2) : whole;
}

void Report(const ScheduledModel& target, const Fit& fit) {
  if (target.on_host_nodes) {
    const std::vector<std::string> nodes = fit.predictor.host_nodes();
    if (!nodes.empty()) target.on_host_nodes(nodes);
  }
  ReportVerdict(target, fit.predictor.signature(),
                fit.has_independent_rows ? absl::OkStatus() : fit.predictor.row_independence());
}

}  // namespace

int64_t RowsOf(const Signature& signature) { return CommonRows(signature).value_or(1); }

bool HasIndependentRows(const ScheduledModel& target, const Predictor& predictor) {
  if (predictor.row_independence().ok()) return true;
  const int64_t rows = CommonRows(predictor.signature()).value_or(0);
  if (!target.batch.assume_independent_rows || rows == 0) return false;
  // A staged model's outputs are checked once they exist.
  return predictor.is_staged() ||
         std::ranges::all_of(predictor.outputs(),
                             [&](const NamedType& output) { return HasRows(output.type, rows); });
}

void ReportVerdict(const ScheduledModel& target, const Signature& signature,
                   const absl::Status& verdict) {
  if (target.on_batching_verdict && CommonRows(signature) != 0 &&
      std::ranges::is_permutation(signature.outputs, target.model->program().outputs, {}, {},
                                  &TensorSpec::name)) {
    target.on_batching_verdict(verdict);
  }
}

std::optional<Fit> Fitter::Find(const Target& target, const ManagedDevice& device,
                                const Signature& signature) const {
  std::optional<Predictor> predictor =
      Predictor::CreateIfPlanned(target->model, device.device(), signature);
  if (!predictor) {
    int64_t rows = 0;
    {
      const MutexLock lock(mutex_);
      const auto found = resized_.find(Key(target.get(), &device, signature));
      if (found == resized_.end() || found->second.target.expired()) return std::nullopt;
      rows = found->second.rows;
    }
    predictor =
        Predictor::CreateIfPlanned(target->model, device.device(), WithRows(signature, rows));
    if (!predictor) return std::nullopt;
  }
  const bool has_independent_rows = HasIndependentRows(*target, *predictor);
  return Fit{*std::move(predictor), has_independent_rows};
}

absl::StatusOr<Fit> Fitter::FindOrPlan(const Target& target, ManagedDevice& device,
                                       const Signature& signature) {
  if (std::optional<Fit> found = Find(target, device, signature)) return *std::move(found);

  const Instant start = std::chrono::steady_clock::now();
  absl::StatusOr<Fit> fit = Plan(*target, device, signature);
  if (target->on_plan) target->on_plan(std::chrono::steady_clock::now() - start);
  if (!fit.ok()) return fit;
  Report(*target, *fit);

  if (const int64_t rows = RowsOf(fit->predictor.signature()); rows != RowsOf(signature)) {
    const MutexLock lock(mutex_);
    if (resized_.size() >= kMaxResizedShapes) resized_.clear();
    resized_[Key(target.get(), &device, signature)] = {target, rows};
  }
  return fit;
}

}  // namespace predictd::server
