#include "server/metrics/metrics.h"

#include <gtest/gtest.h>

#include "server/metrics/slow_request_log.h"
#include "tests/server/rig.h"
#include "tests/server/scheduler_rig.h"

namespace predictd::server {
namespace {

using std::chrono::milliseconds;

bool Has(const Metrics& metrics, const std::string& text) {
  return metrics.Render({}).find(text) != std::string::npos;
}

TEST(Metrics, AModelsSeriesEndWithItsLastHolderButSurviveAReload) {
  Metrics metrics;
  const test::Target scheduled = test::Schedule(test::Doubler());
  std::shared_ptr<ModelMetrics> loaded = metrics.AddModel("m", 1);
  loaded->Observe(*scheduled);
  loaded->RecordRequest(absl::OkStatus(), {});
  loaded = metrics.AddModel("m", 1);
  EXPECT_TRUE(Has(metrics, R"(predictd_requests_total{model="m",status="OK",version="1"} 1)"));

  loaded = nullptr;
  scheduled->on_run({.rows = 1});
  EXPECT_FALSE(Has(metrics, R"(model="m")"));
}

TEST(RecentTraffic, KeepsEachPeriodUntilItIsTooOld) {
  constexpr int kLast = RecentTraffic::kPeriods - 1;
  const auto at = [](int period) { return Instant(period * RecentTraffic::kPeriod); };
  RecentTraffic traffic;
  traffic.Record(at(0), true, milliseconds(3));
  traffic.Record(at(0) + milliseconds(1), true, milliseconds(1));
  traffic.Record(at(2), false, milliseconds(9));

  std::vector<RecentTraffic::Period> periods = traffic.Read(at(2));
  EXPECT_EQ(periods[kLast - 2].successes, 2);
  EXPECT_EQ(periods[kLast - 2].total_latency, milliseconds(4));
  EXPECT_EQ(periods[kLast - 2].longest_latency, milliseconds(3));
  EXPECT_EQ(periods[kLast].failures, 1);
  EXPECT_EQ(periods[kLast].longest_latency, milliseconds(0));
  EXPECT_EQ(traffic.Read(at(kLast))[0].successes, 2);

  // Neither an idle spell nor the ring's next turn brings old requests back.
  for (const RecentTraffic::Period& period : traffic.Read(at(kLast + 1))) {
    EXPECT_EQ(period.successes, 0);
  }
  traffic.Record(at(kLast + 1), true, milliseconds(1));
  periods = traffic.Read(at(kLast + 1));
  EXPECT_EQ(periods[kLast].successes, 1);
  EXPECT_EQ(periods[1].failures, 1);
}

TEST(Metrics, StatisticsCountRequestsRowsAndRunsApart) {
  const std::shared_ptr<ModelMetrics> model = Metrics().AddModel("m", 1);
  const test::Target scheduled = test::Schedule(test::Doubler());
  model->Observe(*scheduled);
  scheduled->on_run({.rows = 5, .compute = Duration(7)});
  for (const int64_t rows : {2, 3}) {
    const Timing timing{
        .planning = Duration(1), .queue = Duration(2), .compute = Duration(7), .rows = rows};
    model->RecordRequest(absl::OkStatus(), Duration(20), timing);
  }
  model->RecordRequest(Invalid("no"), Duration(4));

  const ModelStatistics totals = model->statistics();
  const auto pair = [](const TotalTime& time) { return std::pair<int, int>(time.count, time.ns); };
  EXPECT_EQ(totals.inference_count, 5);
  EXPECT_EQ(totals.execution_count, 1);
  EXPECT_EQ(pair(totals.success), std::pair(2, 40));
  EXPECT_EQ(pair(totals.fail), std::pair(1, 4));
  EXPECT_EQ(pair(totals.queue), std::pair(2, 6));
  EXPECT_EQ(pair(totals.compute.infer), std::pair(2, 14));
  EXPECT_EQ(pair(totals.batches.at(5).infer), std::pair(1, 7));
}

TEST(Throttle, CountsWhatItHeldBack) {
  Throttle throttle(2);
  const auto pass = [&](int64_t ms) { return throttle.Pass(Instant(milliseconds(ms))); };
  EXPECT_EQ(pass(0), 0);
  EXPECT_EQ(pass(1), 0);
  EXPECT_EQ(pass(2), std::nullopt);
  EXPECT_EQ(pass(999), std::nullopt);
  EXPECT_EQ(pass(1000), 2);
  EXPECT_EQ(pass(1001), 0);
}

}  // namespace
}  // namespace predictd::server
