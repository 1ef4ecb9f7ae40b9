#include "server/scheduler/batch.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/base/guarded.h"
#include "server/scheduler/policy.h"

namespace predictd::server {
namespace {

Instant Now() { return std::chrono::steady_clock::now(); }

int64_t TotalRows(std::span<const Job> jobs) {
  int64_t rows = 0;
  for (const Job& job : jobs) rows += job.rows();
  return rows;
}

// Some of the first jobs of a batch, and the predictor that runs them together.
struct Group {
  std::span<Job> jobs;
  Predictor predictor;

  // The tensors of such a group are passed on as they are, and need have no rows.
  bool is_one_whole_job() const {
    return jobs.size() == 1 && jobs[0].rows() == RowsOf(predictor.signature());
  }
};

// Spare rows repeat the first one: zeros might be indices out of range, or make a run slower.
absl::StatusOr<Tensor> JoinInput(const Group& group, size_t index) {
  const Tensor& first = group.jobs[0].request.inputs[index].tensor;
  if (group.is_one_whole_job()) return first;
  PD_ASSIGN_OR_RETURN(Tensor joined,
                      Tensor::Allocate(group.predictor.signature().inputs[index].type));
  const std::span<std::byte> bytes = joined.mutable_bytes();
  auto next = bytes.begin();
  const auto append = [&next](const Tensor& rows) {
    // GCC 12's `ranges::copy` would take these a byte at a time.
    next = std::copy(rows.bytes().begin(), rows.bytes().end(), next);
  };
  for (const Job& job : group.jobs) append(job.request.inputs[index].tensor);
  while (next != bytes.end()) append(first.Rows(0, 1));
  return joined;
}

// Only rows that were assumed to be independent can fail this, through an output whose shape
// depends on the data.
absl::Status CheckSplittable(const Group& group, std::span<const Tensor> results) {
  const int64_t rows = RowsOf(group.predictor.signature());
  for (size_t index = 0; index < results.size(); ++index) {
    const Shape& shape = results[index].shape();
    if (shape.rank() > 0 && shape[0] == rows) continue;
    return absl::InternalError(Text("output ", Quoted(group.predictor.outputs()[index].name),
                                    ": expected ", rows, " rows, found ", shape));
  }
  return absl::OkStatus();
}

absl::Status CheckAnyWanted(std::span<const Job> jobs) {
  const Instant now = Now();
  absl::Status wanted;
  for (const Job& job : jobs) {
    wanted = job.CheckWanted(now);
    if (wanted.ok()) break;
  }
  return wanted;
}

absl::StatusOr<std::vector<Tensor>> JoinAndRun(const Group& group, const BatchSite& site) {
  const Instant start = Now();
  for (Job& job : group.jobs) job.Lap(&Timing::queue, start);
  std::vector<Tensor> inputs;
  while (inputs.size() < group.predictor.signature().inputs.size()) {
    PD_ASSIGN_OR_RETURN(Tensor joined, JoinInput(group, inputs.size()));
    inputs.push_back(std::move(joined));
  }

  const Instant joined = Now();
  for (Job& job : group.jobs)
    job.timeout = Instant::max();  // It has started, even if it must run again.
  absl::StatusOr<std::vector<Tensor>> results = site.device.Run(
      group.predictor, inputs, site.runner, [&group] { return CheckAnyWanted(group.jobs); });
  const Instant end = Now();
  for (Job& job : group.jobs) {
    job.Lap(&Timing::joining, joined);
    job.Lap(&Timing::compute, end);
  }
  if (!results.ok()) return results;
  if (!group.is_one_whole_job()) PD_RETURN_IF_ERROR(CheckSplittable(group, *results));

  const Job& first = group.jobs[0];
  if (first.target->on_run && !first.is_warm_up) {
    first.target->on_run(
        {.rows = TotalRows(group.jobs), .joining = joined - start, .compute = end - joined});
  }
  return results;
}

void SplitAndFinish(const Group& group, std::span<const Tensor> results) {
  const bool is_whole = group.is_one_whole_job();
  int64_t first_row = 0;
  for (Job& job : group.jobs) {
    Outputs outputs;
    for (const Tensor& result : results) {
      outputs.push_back({group.predictor.outputs()[outputs.size()].name,
                         is_whole ? result : result.Rows(first_row, job.rows())});
    }
    first_row += job.rows();
    job.Finish(std::move(outputs));
  }
}

// With `should_tell`, the site hears of the largest join if that is not planned.
Group LargestPlannedGroup(std::span<Job> jobs, const BatchSite& site, bool should_tell) {
  const Job& first = jobs[0];
  const ScheduledModel& target = *first.target;
  const Predictor& alone = first.FitOn(site.device_index)->predictor;
  int64_t last_tried = 0;
  for (size_t count = jobs.size(); count > 1; --count) {
    const int64_t rows = PaddedRows(TotalRows(jobs.first(count)), alone.device(), target.batch);
    if (std::exchange(last_tried, rows) == rows) continue;
    Signature joined = WithRows(first.signature, rows);
    auto predictor = Predictor::CreateIfPlanned(target.model, alone.device(), joined);
    if (predictor && HasIndependentRows(target, *predictor)) {
      return {jobs.first(count), *std::move(predictor)};
    }
    if (!predictor && should_tell && count == jobs.size()) {
      site.on_missing_plan(first, std::move(joined));
    }
  }
  return {jobs.first(1), alone};
}

// Moves the jobs that are still wanted to the front, in order, and returns them.
std::span<Job> DropUnwanted(std::span<Job> jobs) {
  const Instant now = Now();
  size_t kept = 0;
  for (Job& job : jobs) {
    if (const absl::Status wanted = job.CheckWanted(now); !wanted.ok()) {
      job.Drop(wanted, now);
      continue;
    }
    if (&job != &jobs[kept]) jobs[kept] = std::move(job);
    ++kept;
  }
  return jobs.first(kept);
}

void RunInGroups(std::span<Job> jobs, const BatchSite& site) {
  bool should_tell = true;
  for (jobs = DropUnwanted(jobs); !jobs.empty(); jobs = DropUnwanted(jobs)) {
    const Group group = LargestPlannedGroup(jobs, site, std::exchange(should_tell, false));
    jobs = jobs.subspan(group.jobs.size());

    const auto results = Guarded([&] { return JoinAndRun(group, site); });
    if (results.ok()) {
      SplitAndFinish(group, *results);
    } else if (group.jobs.size() == 1 || !site.device.device().health().ok()) {
      for (Job& job : group.jobs) job.Finish(results.status());
    } else {
      const size_t half = group.jobs.size() / 2;
      RunInGroups(group.jobs.first(half), site);
      RunInGroups(group.jobs.subspan(half), site);
    }
  }
}

}  // namespace

void RunBatch(std::vector<Job> jobs, const BatchSite& site) { RunInGroups(jobs, site); }

}  // namespace predictd::server
