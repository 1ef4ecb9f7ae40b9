#include "server/service.h"

#include <gtest/gtest.h>

#include <cstring>
#include <future>
#include <new>

#include "core/graph/formulas.h"
#include "protos/inference.pb.h"
#include "server/repository/loader.h"
#include "server/scheduler/scheduler.h"
#include "tests/server/rig.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::server {
namespace {

using absl::StatusCode;
using test::FailsWith;

// Asks a model to double a 1.
class Exchange : public InferExchange {
 public:
  absl::Status ReadRequest(inference::ModelInferRequest& message) override {
    message.set_model_name(model);
    message.set_model_version(version);
    auto& input = *message.add_inputs();
    input.set_name("x");
    input.set_datatype("FP32");
    input.add_shape(1);
    input.add_shape(1);
    input.mutable_contents()->add_fp32_contents(1);
    return absl::OkStatus();
  }
  absl::Status WriteReply(inference::ModelInferResponse& message, ByteBudget::Ticket) override {
    if (is_out_of_memory) throw std::bad_alloc();
    std::memcpy(&reply, message.raw_output_contents(0).data(), sizeof(reply));
    return absl::OkStatus();
  }
  void Finish(const absl::Status& status) override { finished_.set_value(status); }

  absl::Status Await() { return status_.get(); }

  std::string model = "m";
  std::string version;
  bool is_out_of_memory = false;
  float reply = 0;
  Admission::InFlight in_flight;

 private:
  std::promise<absl::Status> finished_;
  std::future<absl::Status> status_ = finished_.get_future();
};

class ServiceTest : public testing::Test {
 protected:
  absl::StatusOr<std::shared_ptr<const ServedModel>> Load(Program program) {
    return ServedModel::Create(std::move(program), {}, scheduler_, model_metrics_);
  }

  void Publish(std::shared_ptr<const ServedModel> served, absl::Status failure = {}) {
    repository_.Publish({{"m", 3, model_metrics_, std::move(served), std::move(failure)}});
  }

  absl::Status Infer(const std::string& model, const std::string& version = "") {
    const auto exchange = std::make_shared<Exchange>();
    exchange->model = model;
    exchange->version = version;
    Start(exchange);
    return exchange->Await();
  }

  void Start(const std::shared_ptr<Exchange>& exchange) {
    exchange->in_flight = test::Must(service_.admission().Admit());
    service_.Infer(exchange, {});
  }

  bool HasMetric(const std::string& line) const {
    return service_.RenderMetrics().find("\n" + line + "\n") != std::string::npos;
  }

  const std::shared_ptr<test::GatedDevice> device_ = std::make_shared<test::GatedDevice>();
  Metrics metrics_;
  const std::shared_ptr<ModelMetrics> model_metrics_ = metrics_.AddModel("m", 3);
  Scheduler scheduler_{device_, 1};
  Repository repository_;
  Loader loader_{repository_, scheduler_, metrics_, {}};
  Health health_;
  Service service_{repository_, loader_, health_, metrics_, {}};
};

TEST_F(ServiceTest, EachStateOfAModelHasItsStatus) {
  EXPECT_TRUE(FailsWith(Infer("m"), StatusCode::kUnavailable, {"starting"}));

  Publish(nullptr);
  EXPECT_TRUE(FailsWith(Infer("m"), StatusCode::kUnavailable, {"'m' is loading"}));
  EXPECT_TRUE(FailsWith(Infer("n"), StatusCode::kNotFound, {"'n'", "'m'"}));

  Publish(nullptr, Invalid("truncated"));
  EXPECT_TRUE(FailsWith(Infer("m"), StatusCode::kNotFound, {"truncated"}));
  EXPECT_TRUE(FailsWith(Infer("m", "3"), StatusCode::kUnavailable, {"truncated"}));

  Publish(test::Must(Load(test::Doubler())));
  EXPECT_TRUE(test::IsOk(Infer("m")));
  EXPECT_TRUE(test::IsOk(Infer("m", "3")));
  EXPECT_TRUE(FailsWith(Infer("m", "2"), StatusCode::kNotFound, {"version 3", "'2'"}));
}

TEST_F(ServiceTest, DeclaredShapesAreWarmedUpAndNotCountedAsTraffic) {
  Program program = test::Doubler();
  program.inputs[0].shape = program.outputs[0].shape = {-1, 2};
  program.declared_inputs = {{"x", {.shape = {4, 2}}}};
  const auto served = test::Must(Load(std::move(program)));
  EXPECT_EQ(device_->runs.arrivals(), std::vector<int64_t>{1});
  EXPECT_EQ(served->batching(), absl::OkStatus());
  EXPECT_EQ(served->max_batch_rows(), BatchLimits().max_rows);
  EXPECT_TRUE(HasMetric(R"(predictd_batch_size_count{model="m",version="3"} 0)"));
}

TEST_F(ServiceTest, AModelKnownToMixRowsHasNoBatchAxis) {
  Program program = test::MakeProgram([](auto x) { return Softmax(x[0], 0); });
  program.inputs[0].shape = program.outputs[0].shape = {-1, 2};
  program.declared_inputs = {{"x", {.shape = {4, 2}}}};
  EXPECT_EQ(test::Must(Load(std::move(program)))->max_batch_rows(), 0);
}

TEST_F(ServiceTest, AModelThatDoesNotFitItsDeclaredShapesFailsToLoad) {
  Program unfit = test::MakeProgram([](auto x) { return Softmax(x[0], 5); });
  unfit.declared_inputs = {{"x", {.shape = {4, 2}}}};
  EXPECT_TRUE(test::IsInvalid(Load(std::move(unfit)), {"warming up"}));
}

TEST_F(ServiceTest, AModelWithAFixedBatchIsWarmedUpWithIt) {
  Program fixed = test::MakeProgram([](auto x) { return Reshape(x[0], {8}); });
  fixed.declared_inputs = {{"x", {.shape = {4, 2}}}};
  test::Must(Load(std::move(fixed)));
  EXPECT_EQ(device_->runs.arrivals(), std::vector<int64_t>{4});
}

TEST_F(ServiceTest, AModelTooLargeToWarmUpIsStillServed) {
  Program huge = test::Doubler();
  huge.declared_inputs = {{"x", {.shape = {1, int64_t{1} << 40}}}};
  const auto served = test::Must(Load(std::move(huge)));
  EXPECT_NE(served->warnings().at(0).find("--max-scratch-bytes"), std::string::npos);
  Publish(served);
  EXPECT_TRUE(test::IsOk(Infer("m")));
}

TEST_F(ServiceTest, AnOpenRankIsNotTakenForABatchAxis) {
  Program program = test::Doubler();
  program.inputs[0].shape = {-1};
  EXPECT_EQ(test::Must(Load(std::move(program)))->max_batch_rows(), 0);
}

TEST_F(ServiceTest, AReplyThatCannotBeWrittenCountsAsAFailure) {
  Publish(test::Must(Load(test::Doubler())));
  const auto exchange = std::make_shared<Exchange>();
  exchange->is_out_of_memory = true;
  Start(exchange);
  EXPECT_TRUE(FailsWith(exchange->Await(), StatusCode::kResourceExhausted, {"out of memory"}));
  EXPECT_TRUE(
      HasMetric(R"(predictd_requests_total{model="m",status="RESOURCE_EXHAUSTED",version="3"} 1)"));
}

TEST_F(ServiceTest, DrainingRefusesNewRequestsAndWaitsForOldRepliesToBeSent) {
  constexpr std::chrono::seconds kNoWait{0};
  Publish(test::Must(Load(test::Doubler())));
  device_->runs.Close();
  const auto old = std::make_shared<Exchange>();
  Start(old);
  EXPECT_FALSE(service_.admission().Drain(kNoWait));
  EXPECT_TRUE(FailsWith(service_.admission().Admit(), StatusCode::kUnavailable, {"shutting down"}));

  device_->runs.Open();
  EXPECT_TRUE(test::IsOk(old->Await()));
  EXPECT_EQ(old->reply, 2);
  EXPECT_FALSE(service_.admission().Drain(kNoWait));
  old->in_flight = nullptr;
  EXPECT_TRUE(service_.admission().Drain(kNoWait));
}

}  // namespace
}  // namespace predictd::server
