#include "server/metrics/metrics.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <fstream>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/mutex.h"
#include "server/metrics/catalogue.h"
#include "server/metrics/slow_request_log.h"
#include "server/scheduler/scheduler.h"

namespace predictd::server {
namespace {

using prometheus::Histogram;
using Count = std::atomic<uint64_t>;
using RefusalCounts = std::array<Count, kRefusalCount>;

constexpr size_t kStatusCodes = static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;
constexpr size_t kMaxBatchSizes = 1024;

Histogram::BucketBoundaries DurationBuckets() {
  return {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
          0.05,   0.1,     0.25,   0.5,   1,      2.5,   5,    10};
}
Histogram::BucketBoundaries LoadBuckets() { return {0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300}; }
Histogram::BucketBoundaries RowBuckets() { return {1, 2, 4, 8, 16, 32, 64, 128, 256}; }

double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

Labels ModelLabels(const std::string& name, int64_t version) {
  return {{"model", name}, {"version", Text(version)}};
}

void CountRefusal(RefusalCounts& counts, const absl::Status& status) {
  if (const auto reason = RefusalOf(status)) ++counts.at(static_cast<size_t>(*reason));
}

// Every reason has a series from the start, or else a rate would miss its first refusals.
void AddRefusals(Page& page, const Labels& labels, const RefusalCounts& counts) {
  for (size_t reason = 0; reason < counts.size(); ++reason) {
    page.Add(metric::kRefusals, With(labels, "reason", Text(static_cast<Refusal>(reason))),
             counts[reason]);
  }
}

void AddSample(Page& page, const ModelSample& model) {
  const Labels labels = ModelLabels(model.name, model.version);
  page.Add(metric::kModelReady, labels, model.is_ready ? 1 : 0);
  page.Add(metric::kPlanHits, labels, model.plan_cache.hits);
  page.Add(metric::kPlanMisses, labels, model.plan_cache.misses);
  page.Add(metric::kPlanEvictions, labels, model.plan_cache.evictions);
}

void AddDevice(Page& page, const DeviceWorkers& device, size_t workspace_bytes) {
  const Labels labels = {{"device", device.device->name()}};
  const std::optional<DeviceUsage> usage = device.device->usage();
  const auto add_memory = [&](const char* use, size_t bytes) {
    page.Add(metric::kDeviceMemory, With(labels, "use", use), bytes);
  };
  page.Add(metric::kDeviceWorkers, labels, device.workers);
  add_memory("workspaces", usage ? usage->arena_bytes : workspace_bytes);
  if (!usage) return;
  add_memory("constants", usage->constant_bytes);
  add_memory("pinned", usage->pinned_bytes);
  page.Add(metric::kDeviceMemoryLimit, labels, usage->limit_bytes);
  if (const auto share = usage->utilisation) {
    page.Add(metric::kDeviceUtilization, labels, *share);
  }
}

void AddProcess(Page& page) {
  page.Add(metric::kBuildInfo, {{"compiler", PREDICTD_COMPILER}, {"version", PREDICTD_VERSION}}, 1);
  double mapped_pages = 0;
  double resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    page.Add(metric::kResidentMemory, {}, resident_pages * sysconf(_SC_PAGESIZE));
  }
}

}  // namespace

// The values behind a ModelMetrics. The scheduler's hooks share them, and may outlive it.
struct ModelSeries {
  ModelSeries(std::string model_name, int64_t model_version)
      : name(std::move(model_name)), version(model_version) {}

  void RecordRun(const RunReport& run) ABSL_LOCKS_EXCLUDED(mutex);
  void AddTo(Page& page) const ABSL_LOCKS_EXCLUDED(mutex);

  const std::string name;
  const int64_t version;
  std::array<Count, kStatusCodes> requests{};
  RefusalCounts refusals{};
  QueueDepth depth;
  Histogram request_duration{DurationBuckets()};
  Histogram queue_duration{DurationBuckets()};
  Histogram run_duration{DurationBuckets()};
  Histogram planning_duration{DurationBuckets()};
  Histogram batch_size{RowBuckets()};

  mutable Mutex mutex;
  ModelStatistics statistics ABSL_GUARDED_BY(mutex);
  RecentTraffic recent ABSL_GUARDED_BY(mutex);
  // More than one while a reload's old copy drains.
  std::vector<std::weak_ptr<const Model>> models ABSL_GUARDED_BY(mutex);
};

void ModelSeries::RecordRun(const RunReport& run) {
  batch_size.Observe(static_cast<double>(run.rows));
  run_duration.Observe(Seconds(run.joining + run.compute));

  const MutexLock lock(mutex);
  ++statistics.execution_count;
  if (statistics.batches.size() >= kMaxBatchSizes && !statistics.batches.contains(run.rows)) return;
  ComputeTimes& times = statistics.batches[run.rows];
  times.input.Add(run.joining);
  times.infer.Add(run.compute);
  times.output.Add(Duration(0));  // Each request gets a view of the outputs.
}

void ModelSeries::AddTo(Page& page) const {
  const Labels labels = ModelLabels(name, version);
  for (size_t code = 0; code < requests.size(); ++code) {
    // OK is there from the start, so that rates start from zero.
    if (code != 0 && requests[code] == 0) continue;
    const std::string status = absl::StatusCodeToString(static_cast<absl::StatusCode>(code));
    page.Add(metric::kRequests, With(labels, "status", status), requests[code]);
  }
  AddRefusals(page, labels, refusals);
  page.Add(metric::kQueueRequests, labels, depth.requests);
  page.Add(metric::kQueueBytes, labels, depth.bytes);
  page.Add(metric::kRequestDuration, labels, request_duration);
  page.Add(metric::kQueueDuration, labels, queue_duration);
  page.Add(metric::kRunDuration, labels, run_duration);
  page.Add(metric::kPlanningDuration, labels, planning_duration);
  page.Add(metric::kBatchSize, labels, batch_size);

  std::vector<std::weak_ptr<const Model>> copies;
  {
    const MutexLock lock(mutex);
    copies = models;
  }
  size_t weight_bytes = 0;
  size_t plan_bytes = 0;
  for (const auto& copy : copies) {
    if (const std::shared_ptr<const Model> model = copy.lock()) {
      weight_bytes += model->weight_bytes();
      plan_bytes += model->plan_cache_stats().bytes;
    }
  }
  page.Add(metric::kModelMemory, With(labels, "use", "weights"), weight_bytes);
  page.Add(metric::kModelMemory, With(labels, "use", "plans"), plan_bytes);
}

ModelMetrics::ModelMetrics(std::shared_ptr<ModelSeries> series,
                           std::shared_ptr<SlowRequestLog> slow_log)
    : series_(std::move(series)), slow_log_(std::move(slow_log)) {}

void ModelMetrics::Observe(ScheduledModel& model) const {
  model.depth = {series_, &series_->depth};
  model.on_run = std::bind_front(&ModelSeries::RecordRun, series_);
  model.on_plan = [series = series_](Duration duration) {
    series->planning_duration.Observe(Seconds(duration));
  };
  const MutexLock lock(series_->mutex);
  std::erase_if(series_->models, [](const auto& copy) { return copy.expired(); });
  series_->models.push_back(model.model);
}

void ModelMetrics::RecordRequest(const absl::Status& status, Duration total, const Timing& timing,
                                 std::string_view id) {
  ModelSeries& series = *series_;
  ++series.requests.at(static_cast<size_t>(status.code()));
  CountRefusal(series.refusals, status);
  slow_log_->Record({series.name, series.version, id, status.code(), total, timing});
  if (status.ok()) {
    series.request_duration.Observe(Seconds(total));
    series.queue_duration.Observe(Seconds(timing.planning + timing.queue));
  }

  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  const MutexLock lock(series.mutex);
  series.recent.Record(RecentTraffic::Clock::now(), status.ok(), total);
  ModelStatistics& statistics = series.statistics;
  statistics.last_inference_ms = since_epoch / std::chrono::milliseconds(1);
  if (!status.ok()) return statistics.fail.Add(total);
  statistics.inference_count += timing.rows;
  statistics.success.Add(total);
  statistics.queue.Add(timing.planning + timing.queue);
  statistics.compute.input.Add(timing.joining);
  statistics.compute.infer.Add(timing.compute);
  statistics.compute.output.Add(timing.encoding);
}

ModelStatistics ModelMetrics::statistics() const {
  const MutexLock lock(series_->mutex);
  return series_->statistics;
}

std::vector<RecentTraffic::Period> ModelMetrics::RecentPeriods(Instant now) const {
  const MutexLock lock(series_->mutex);
  return series_->recent.Read(now);
}

struct Metrics::State {
  explicit State(const MetricsOptions& options)
      : slow_log(std::make_shared<SlowRequestLog>(options.slow_request)) {}

  const std::shared_ptr<SlowRequestLog> slow_log;
  Count unrouted_requests = 0;
  RefusalCounts refusals{};
  Count loads = 0;
  Count failed_loads = 0;
  Histogram load_duration{LoadBuckets()};
  std::atomic<const Scheduler*> scheduler = nullptr;

  Mutex mutex;
  std::map<std::pair<std::string, int64_t>, std::weak_ptr<ModelMetrics>> models
      ABSL_GUARDED_BY(mutex);
  size_t models_after_sweep ABSL_GUARDED_BY(mutex) = 0;
};

Metrics::Metrics(const MetricsOptions& options) : state_(std::make_unique<State>(options)) {}

Metrics::~Metrics() = default;

std::shared_ptr<ModelMetrics> Metrics::AddModel(const std::string& name, int64_t version) {
  const MutexLock lock(state_->mutex);
  // Only each time that they have doubled, so that adding one costs the same however many there
  // are.
  if (state_->models.size() > 2 * state_->models_after_sweep) {
    std::erase_if(state_->models, [](const auto& entry) { return entry.second.expired(); });
    state_->models_after_sweep = state_->models.size();
  }
  std::weak_ptr<ModelMetrics>& known = state_->models[{name, version}];
  std::shared_ptr<ModelMetrics> metrics = known.lock();
  if (!metrics) {
    known = metrics = std::make_shared<ModelMetrics>(std::make_shared<ModelSeries>(name, version),
                                                     state_->slow_log);
  }
  return metrics;
}

void Metrics::RecordUnroutedRequest(const absl::Status& why) {
  ++state_->unrouted_requests;
  CountRefusal(state_->refusals, why);
}

void Metrics::RecordLoad(const absl::Status& result, Duration duration) {
  ++(result.ok() ? state_->loads : state_->failed_loads);
  if (result.ok()) state_->load_duration.Observe(Seconds(duration));
}

void Metrics::WatchDevices(const Scheduler& scheduler) { state_->scheduler = &scheduler; }

std::string Metrics::Render(std::span<const ModelSample> models) const {
  std::vector<std::shared_ptr<const ModelSeries>> all_series;
  {
    const MutexLock lock(state_->mutex);
    for (const auto& [key, known] : state_->models) {
      if (const auto metrics = known.lock()) all_series.push_back(metrics->series_);
    }
  }

  Page page;
  AddProcess(page);
  page.Add(metric::kUnroutedRequests, {}, state_->unrouted_requests);
  AddRefusals(page, {}, state_->refusals);
  page.Add(metric::kLoads, {{"result", "ok"}}, state_->loads);
  page.Add(metric::kLoads, {{"result", "failed"}}, state_->failed_loads);
  page.Add(metric::kLoadDuration, {}, state_->load_duration);
  if (const Scheduler* scheduler = state_->scheduler) {
    for (size_t index = 0; index < scheduler->devices().size(); ++index) {
      AddDevice(page, scheduler->devices()[index], scheduler->workspace_bytes(index));
    }
  }
  for (const ModelSample& model : models) AddSample(page, model);
  for (const auto& series : all_series) series->AddTo(page);
  return page.Serialize();
}

}  // namespace predictd::server
