#include "core/runtime/gradients.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "core/backends/cpu/cpu_device.h"
#include "core/runtime/predictor.h"
#include "core/runtime/saliency.h"
#include "tests/core/support/sketch.h"
#include "tests/support/simulated_gpu.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using enum GradientMode;

// y = x[ids] * scale, and best = argmax(y). The weight "spare" is not used, and was saved as
// float16.
class LookupSegment final : public Segment {
 public:
  absl::StatusOr<Graph> Lower(const Signature& signature) const override {
    GraphBuilder builder;
    std::map<std::string, Value> values;
    for (const auto& [name, type] : signature.inputs) {
      values.emplace(name, builder.Input(static_cast<int>(values.size()), type));
    }
    builder.set_origin("scale");
    values.emplace("scale", builder.Weight(scale_));
    builder.set_origin("spare");
    values.emplace("spare", Cast(builder.Weight(spare_), DType::kFloat16));
    builder.set_origin("lookup");
    const Value rows = Gather(values.at("x"), values.at("ids"), 0, ops::IndexMode::kRefuse);
    values.emplace("y", rows * values.at("scale"));
    builder.set_origin("argmax");
    values.emplace("best", TopIndices(values.at("y"), 1, 1, /*descending=*/true));
    std::vector<Value> outputs;
    for (const std::string& name : signature.outputs) {
      if (!values.contains(name)) return Invalid("no output ", Quoted(name));
      outputs.push_back(values.at(name));
    }
    return std::move(builder).Finish(outputs);
  }

 private:
  Tensor scale_ = MakeTensor({2}, {2, 3});
  Tensor spare_ = MakeTensor({3}, {1, 1, 1});
};

std::shared_ptr<const Model> LookupModel(const ModelOptions& options = {}) {
  Program program{.inputs = {{"x"}, {"ids", DType::kInt32}},
                  .outputs = {{"y"}, {"best", DType::kInt64}}};
  program.segment = std::make_unique<LookupSegment>();
  return std::make_shared<Model>(std::move(program), options);
}

GradientQuery QueryFor(std::vector<GradientTarget> targets) {
  return {.inputs = {{"ids", MakeTensor({3}, {2, 0, 2}, DType::kInt32)},
                     {"x", MakeTensor({3, 2}, {1, 2, 3, 4, 5, 6})}},
          .targets = std::move(targets)};
}

Tensor Sevens(const Shape& shape, DType dtype = DType::kFloat32) {
  return MakeTensor(shape, std::vector<double>(shape.elements(), 7), dtype);
}

TEST(Gradients, EveryModeIsValidForEveryInputAndWeight) {
  const std::vector<NamedTensor> gradients = {
      {"x", MakeTensor({3, 2}, {2, 3, 0, 0, 4, 6})},
      {"ids", MakeTensor({3}, {0, 0, 0}, DType::kInt32)},
      {"scale", MakeTensor({2}, {11, 14})},
      {"spare", MakeTensor({3}, {0, 0, 0}, DType::kFloat16)}};
  for (const auto& device : {cpu::NewDevice(), GpuUnderTest()}) {
    const auto model = LookupModel();
    for (size_t turn = 0; turn < 3; ++turn) {
      GradientQuery query = QueryFor({});
      std::vector<Tensor> buffers;
      for (const auto& [name, gradient] : gradients) {
        const auto mode = static_cast<GradientMode>((turn + buffers.size()) % 3);
        query.targets.push_back(
            {name, mode, buffers.emplace_back(Sevens(gradient.shape(), gradient.dtype()))});
      }
      const std::vector<NamedTensor> outputs = Must(ComputeGradients(model, device, query));
      ASSERT_EQ(outputs.size(), 1);
      EXPECT_TRUE(TensorsAgree(outputs[0].tensor, MakeTensor({3, 2}, {10, 18, 2, 6, 10, 18})));
      for (size_t i = 0; i < buffers.size(); ++i) {
        const GradientMode mode = query.targets[i].mode;
        std::vector<double> expected = ValuesOf(gradients[i].tensor);
        for (double& x : expected) x = (mode == kNull ? 0 : x) + (mode == kWrite ? 0 : 7);
        EXPECT_EQ(ValuesOf(buffers[i]), expected) << gradients[i].name << " " << ToString(mode);
      }
    }
  }
}

TEST(Gradients, AMissingBufferIsMadeAndThenAddedTo) {
  const auto model = LookupModel();
  const auto device = cpu::NewDevice();
  GradientQuery query = QueryFor({{"scale", kAdd}, {"spare", kWrite}, {"x", kNull}});
  for (int run = 0; run < 3; ++run) ASSERT_TRUE(IsOk(ComputeGradients(model, device, query)));
  EXPECT_TRUE(TensorsAgree(query.targets[0].buffer.value_or(Tensor()), MakeTensor({2}, {33, 42})));
  EXPECT_TRUE(TensorsAgree(query.targets[1].buffer.value_or(Tensor()),
                           MakeTensor({3}, {0, 0, 0}, DType::kFloat16)));
  EXPECT_FALSE(query.targets[2].buffer.has_value());
  EXPECT_EQ(model->plan_cache_stats().misses, 1);
}

TEST(Gradients, AreSeededByAClassOrByGivenGradients) {
  const auto gradient_of_scale = [](GradientQuery query) {
    Must(ComputeGradients(LookupModel(), cpu::NewDevice(), query));
    return ValuesOf(query.targets[0].buffer.value_or(Tensor()));
  };
  GradientQuery query = QueryFor({{"scale"}});
  query.class_index = 1;
  EXPECT_EQ(gradient_of_scale(query), (std::vector<double>{0, 14}));
  query.class_index.reset();
  query.output_gradients = {{"y", MakeTensor({3, 2}, {1, 0, 0, -1, 2, 0})}};
  EXPECT_EQ(gradient_of_scale(query), (std::vector<double>{15, -2}));

  EXPECT_EQ(ClassAxis({4, 10, 1, 1}), 1);
  EXPECT_EQ(ClassAxis({4, 7, 10}), 2);
  EXPECT_EQ(ClassAxis({4, 1}), 1);
  EXPECT_EQ(ClassAxis({10}), 0);
}

TEST(Gradients, WithOnlyNullRequestsJustTheOutputsAreComputed) {
  const GradientRun run = Must(PrepareGradients(*LookupModel(), QueryFor({{"x", kNull}})));
  EXPECT_TRUE(run.signature.wrt.empty());
  EXPECT_EQ(run.inputs.size(), 2);
}

TEST(Gradients, ARunIsAnOrdinaryPredictorThatIsNeverJoined) {
  const auto model = LookupModel();
  GradientRun run = Must(PrepareGradients(*model, QueryFor({{"scale"}})));
  const Signature normal = run.signature;
  std::ranges::reverse(run.signature.inputs);
  const Predictor predictor = Must(Predictor::Create(model, cpu::NewDevice(), run.signature));
  EXPECT_EQ(predictor.signature(), normal);
  EXPECT_EQ(predictor.outputs().back(), (NamedType{GradientName("scale"), {DType::kFloat32, {2}}}));
  EXPECT_FALSE(predictor.row_independence().ok());

  EXPECT_TRUE(IsInvalid(predictor.Reshape(std::vector<NamedShape>{{"ids", {5}}}),
                        {"gradient of y", "expected float32[5,2], found float32[3,2]"}));
  run.signature.inputs.erase(run.signature.inputs.begin());
  EXPECT_TRUE(IsInvalid(model->Normalize(run.signature), {"'gradient of y' is missing"}));
}

TEST(Gradients, RefusalsNameTheCulpritAndLeaveTheBuffersAlone) {
  const auto refusal = [](const std::function<void(GradientQuery&)>& spoil) {
    const Tensor buffer = Sevens({2});
    GradientQuery query = QueryFor({{"scale", kWrite, buffer}});
    spoil(query);
    const absl::Status status = ComputeGradients(LookupModel(), cpu::NewDevice(), query).status();
    EXPECT_TRUE(TensorsAgree(buffer, Sevens({2})));
    return status;
  };
  using Query = GradientQuery&;
  EXPECT_TRUE(IsInvalid(refusal([](Query q) { q.targets.push_back({"scael", kNull}); }),
                        {"no input or weight 'scael'", "'ids'", "'scale'"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) { q.targets.push_back({"y"}); }), {"weight 'y'"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) { q.targets.push_back({"scale"}); }), {"twice"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) { q.targets.push_back({"x", kAdd, Sevens({6})}); }),
                        {"'x'", "expected float32[3,2], found float32[6]"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) { q.outputs = {"best"}; }),
                        {"'best'", "node 'argmax'", "not differentiable"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) { q.class_index = 2; }), {"class 2", "[0, 2)", "'y'"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) { q.class_index = -1; }), {"class -1"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) { q.output_gradients = {{"y", Sevens({6})}}; }),
                        {"'y'", "expected float32[3,2], found float32[6]"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) {
                          q.outputs = {"y"};
                          q.output_gradients = {{"z", Sevens({6})}};
                        }),
                        {"'z'", "'y'"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) {
                          q.outputs = {"y", "x"};
                          q.class_index = 0;
                        }),
                        {"one output"}));
  EXPECT_TRUE(IsInvalid(refusal([](Query q) { q.inputs[0].tensor = Sevens({1}, DType::kInt32); }),
                        {"'lookup'", "index 7"}));
}

TEST(Gradients, SeedsAreHeldToTheLimitBeforeTheyAreMade) {
  const auto model = FormulaModel([](Value x) { return Broadcast(x, {int64_t{1} << 40}); });
  const GradientQuery query{.inputs = {{"x", Sevens({1})}}, .targets = {{"x"}}};
  EXPECT_TRUE(
      FailsWith(PrepareGradients(*model, query), absl::StatusCode::kResourceExhausted, {"limit"}));
}

TEST(Saliency, IntegratedGradientsSumToTheChangeInTheScore) {
  const Tensor weights = RandomTensor({6, 3}, 1, -2, 2);
  const auto model = FormulaModel([&](Value x) {
    return Softmax(MatMul(Apply(ops::UnaryKind::kTanh, x), x.builder().Weight(weights)), 1);
  });
  const auto device = cpu::NewDevice();
  double score = 0;
  const auto gradient_at = [&](const Tensor& x) -> absl::StatusOr<Tensor> {
    GradientQuery query{.inputs = {{"x", x}}, .class_index = 2, .targets = {{"x"}}};
    score = ValuesOf(Must(ComputeGradients(model, device, query))[0].tensor)[2];
    return query.targets[0].buffer.value_or(Tensor());
  };
  const auto score_at = [&](const Tensor& x) { return Must(gradient_at(x)), score; };
  const Tensor x = RandomTensor({1, 6}, 2, -2, 2);
  for (const std::optional<Tensor>& baseline :
       {std::optional<Tensor>(), {RandomTensor({1, 6}, 3)}}) {
    const double change =
        score_at(x) - score_at(baseline.value_or(MakeTensor({1, 6}, std::vector<double>(6))));
    ASSERT_GT(std::abs(change), 0.01);
    const std::vector<double> parts =
        ValuesOf(Must(IntegrateGradients(x, gradient_at, {.steps = 200, .baseline = baseline})));
    EXPECT_NEAR(std::accumulate(parts.begin(), parts.end(), 0.0), change, 1e-4);
  }
  EXPECT_TRUE(IsInvalid(IntegrateGradients(x, gradient_at, {.steps = 0}), {"steps, found 0"}));
  EXPECT_TRUE(
      IsInvalid(IntegrateGradients(x, gradient_at, {.baseline = Sevens({6})}), {"baseline"}));
  EXPECT_TRUE(IsInvalid(IntegrateGradients(Sevens({1}, DType::kInt32), gradient_at), {"floats"}));
}

TEST(Saliency, AMapHoldsEachPixelsLargestMagnitude) {
  const Tensor gradients = MakeTensor({2, 2, 2}, {1, -8, 2, NAN, -4, 0, INFINITY, 0});
  EXPECT_TRUE(TensorsAgree(Must(SaliencyMap(gradients, 0)), MakeTensor({2, 2}, {0.5, 1, 0.25, 0})));
  EXPECT_TRUE(TensorsAgree(Must(SaliencyMap(gradients, 2)), MakeTensor({2, 2}, {1, 0.25, 0.5, 0})));
  EXPECT_TRUE(TensorsAgree(Must(SaliencyMap(MakeTensor({1, 1}, {0}), 0)), MakeTensor({1}, {0})));
  EXPECT_TRUE(IsInvalid(SaliencyMap(gradients, 3), {"no axis 3"}));
}

}  // namespace
}  // namespace predictd::test
