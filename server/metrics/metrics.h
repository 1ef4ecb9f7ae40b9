// The daemon's Prometheus metrics, its statistics, and its log of slow requests. Everything here is
// thread-safe.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "server/metrics/recent_traffic.h"
#include "server/metrics/statistics.h"
#include "server/scheduler/refusal.h"
#include "server/scheduler/request.h"

namespace predictd::server {

struct ModelSeries;
class Scheduler;
class SlowRequestLog;

// What is recorded of one version of one model. Its series last for as long as anyone holds this.
class ModelMetrics {
 public:
  ModelMetrics(std::shared_ptr<ModelSeries> series, std::shared_ptr<SlowRequestLog> slow_log);

  // Has the scheduler report `model`'s runs, plans and queue here. That does not keep the series.
  void Observe(ScheduledModel& model) const;

  // Once for each request that reached the model, whatever became of it. Counts it, by status and
  // by `RefusalOf`, and logs it if it was slow. `id` is the client's.
  void RecordRequest(const absl::Status& status, Duration total, const Timing& timing = {},
                     std::string_view id = "");

  ModelStatistics statistics() const;
  // As `RecentTraffic::Read`.
  std::vector<RecentTraffic::Period> RecentPeriods(Instant now) const;

 private:
  friend class Metrics;

  const std::shared_ptr<ModelSeries> series_;
  const std::shared_ptr<SlowRequestLog> slow_log_;
};

// What is read from a model when the metrics are scraped.
struct ModelSample {
  std::string name;
  int64_t version = 0;
  bool is_ready = false;
  PlanCacheStats plan_cache;
};

struct MetricsOptions {
  // A request that takes longer is logged. 0 logs none.
  Duration slow_request = std::chrono::seconds(1);
};

class Metrics {
 public:
  explicit Metrics(const MetricsOptions& options = {});
  ~Metrics();

  // Only for models of the repository: a name from a request must never make a series. While an
  // earlier result for the same name and version is held, this returns it again, so a reload goes
  // on counting. To remove a model's series, drop the result.
  std::shared_ptr<ModelMetrics> AddModel(const std::string& name, int64_t version);

  // Counts a request that was refused before it reached any model, under `RefusalOf(why)`.
  void RecordUnroutedRequest(const absl::Status& why);

  // Once for each attempt to load a version, its warm-up included.
  void RecordLoad(const absl::Status& result, Duration duration);

  // Each scrape then reads the devices of `scheduler`, which must outlive the last one.
  void WatchDevices(const Scheduler& scheduler);

  // In Prometheus' text format. `models` holds no name and version twice.
  std::string Render(std::span<const ModelSample> models) const;

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace predictd::server
