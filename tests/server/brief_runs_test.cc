#include <gtest/gtest.h>

#include <future>
#include <optional>
#include <thread>

#include "core/graph/formulas.h"
#include "server/scheduler/brief_plans.h"
#include "tests/server/rig.h"
#include "tests/server/scheduler_rig.h"

namespace predictd::server {
namespace {

using std::chrono::hours;
using test::Answer;
using test::Must;
using test::RequestFor;
using test::Target;
using test::Values;

// Every run is brief here, unless a test lowers the limit.
class BriefRunTest : public testing::Test {
 protected:
  BriefRunTest() { Restart(hours(1)); }

  void Restart(Duration limit) {
    scheduler_.emplace(std::vector<DeviceWorkers>{{.device = device_, .brief_run = limit}});
  }

  Answer Send(const Target& target, const Values& column) {
    return test::SubmitTo(*scheduler_, target, RequestFor(column));
  }

  // Waits for the answer.
  bool RunsHere(const Target& target, const Values& column = {1}) {
    std::promise<std::thread::id> thread;
    scheduler_->Submit(target, RequestFor(column), [&](const auto& outputs, const Timing&) {
      EXPECT_TRUE(test::IsOk(outputs.status()));
      thread.set_value(std::this_thread::get_id());
    });
    return thread.get_future().get() == std::this_thread::get_id();
  }

  void ExpectNoneRunsHere(const Target& target, const Values& column = {1}) {
    for (int i = 0; i < 3; ++i) ASSERT_FALSE(RunsHere(target, column));
  }

  Predictor PredictorOf(const Target& target, int64_t rows) {
    return Must(Predictor::Create(target->model, device_, {{{"x", {.shape = {rows, 1}}}}}));
  }

  const std::shared_ptr<test::GatedDevice> device_ = std::make_shared<test::GatedDevice>();
  const Target doubler_ = test::Schedule(test::Doubler());
  std::optional<Scheduler> scheduler_;
};

TEST_F(BriefRunTest, AShapeRunsOnTheCallersThreadOnceItIsKnownToBeBrief) {
  test::PlanOn(device_, doubler_, {1, 2});
  EXPECT_FALSE(RunsHere(doubler_));
  EXPECT_TRUE(RunsHere(doubler_));
  Answer answer = Send(doubler_, {21});
  EXPECT_EQ(test::ValuesOf(answer), Values{42});
  EXPECT_FALSE(RunsHere(doubler_, {1, 2}));
}

TEST_F(BriefRunTest, ItsFailureReachesTheCaller) {
  const Target lookup = test::Schedule(test::Lookup());
  RunsHere(lookup);
  EXPECT_TRUE(absl::IsInvalidArgument(Send(lookup, {9}).get().status()));
  EXPECT_TRUE(RunsHere(lookup));
}

TEST_F(BriefRunTest, ALongerRunStaysOnTheWorker) {
  Restart(Duration(1));
  ExpectNoneRunsHere(doubler_);
}

TEST_F(BriefRunTest, SoDoesOneWhoseRowsAreOnlySaidToBeIndependent) {
  const Target mixer = test::Schedule(test::MakeProgram([](auto x) { return Softmax(x[0], 0); }));
  mixer->batch.assume_independent_rows = true;
  ExpectNoneRunsHere(mixer, {1, 2});
}

TEST_F(BriefRunTest, SoDoesOneThatIsToWaitForCompany) {
  doubler_->batch.max_delay = std::chrono::microseconds(1);
  ExpectNoneRunsHere(doubler_);
}

TEST_F(BriefRunTest, ItLeavesTheWorkersScratchMemoryToTheWorker) {
  const Target model =
      test::Schedule(test::MakeProgram([](auto x) { return Softmax(Softmax(x[0], 1) * x[0], 1); }));
  RunsHere(model);
  const size_t workers_own = scheduler_->workspace_bytes(0);
  ASSERT_GT(workers_own, 0);
  EXPECT_TRUE(RunsHere(model));
  EXPECT_EQ(scheduler_->workspace_bytes(0), 2 * workers_own);
}

TEST_F(BriefRunTest, ARequestThatIsLateIsDroppedAllTheSame) {
  RunsHere(doubler_);
  Request late = RequestFor({1});
  late.deadline = std::chrono::system_clock::now() - hours(1);
  EXPECT_TRUE(absl::IsDeadlineExceeded(test::SubmitTo(*scheduler_, doubler_, late).get().status()));
}

TEST_F(BriefRunTest, APlanIsBriefUntilSeveralRunsInARowAreSlow) {
  BriefPlans plans(hours(1));
  const Predictor predictor = PredictorOf(doubler_, 1);
  for (int i = 0; i < 20; ++i) {
    plans.RecordRun(predictor, hours(0));
    plans.RecordRun(predictor, hours(2));
    EXPECT_TRUE(plans.Contains(predictor));
  }
  for (int i = 0; i < 20; ++i) plans.RecordRun(predictor, hours(2));
  EXPECT_FALSE(plans.Contains(predictor));
}

TEST_F(BriefRunTest, APlanIsNeitherKeptAliveNorTakenForItsSuccessor) {
  BriefPlans plans(hours(1));
  for (int i = 0; i < 20; ++i) {
    Target target = test::Schedule(test::Doubler());
    const std::weak_ptr<const Model> model = target->model;
    EXPECT_FALSE(plans.Contains(PredictorOf(target, 1)));
    plans.RecordRun(PredictorOf(target, 1), hours(0));
    target = nullptr;
    EXPECT_TRUE(model.expired());
  }
}

}  // namespace
}  // namespace predictd::server
