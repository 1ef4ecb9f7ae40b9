#include <chrono>
#include <limits>
#include <memory>
#include <random>

#include "core/backends/cpu/cpu_device.h"
#include "core/describe/describe.h"
#include "core/frontends/load.h"
#include "core/runtime/gradients.h"
#include "core/tensor/convert.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/targets.h"

namespace predictd::fuzz {
namespace {

constexpr size_t kMaxInputBytes = 64 << 10;
constexpr CompileOptions kLimits{.max_scratch_bytes = 4 << 20, .max_loop_iterations = 16};

bool skims = false;

const std::shared_ptr<const Device>& Cpu() {
  static const std::shared_ptr<const Device> cpu = cpu::NewDevice({.threads = 1});
  return cpu;
}

// The declared shapes, or else 2 for each size that is open.
absl::StatusOr<Signature> ChooseSignature(const Program& program) {
  Signature signature{.inputs = program.declared_inputs};
  for (size_t i = signature.inputs.size(); i < program.inputs.size(); ++i) {
    TensorSpec spec = program.inputs[i];
    std::ranges::replace(spec.shape, TensorSpec::kAnySize, 2);
    signature.inputs.push_back({spec.name, {spec.dtype, spec.shape}});
  }
  for (const NamedType& input : signature.inputs) {
    PD_RETURN_IF_ERROR(Validate(input.type.shape));
    if (input.type.bytes() > kMaxInputBytes) return absl::OutOfRangeError("too large to fuzz");
  }
  return signature;
}

enum class Values : uint8_t { kOrdinary, kExtreme };

template <typename T, size_t kCount>
void FillFrom(const T (&choices)[kCount], DType dtype, std::minstd_rand& random, Tensor& tensor) {
  const size_t size = SizeOf(tensor.dtype());
  for (size_t at = 0; at < tensor.bytes().size(); at += size) {
    ConvertElements(dtype, &choices[random() % kCount], tensor.dtype(), &tensor.mutable_bytes()[at],
                    1);
  }
}

absl::StatusOr<std::vector<Tensor>> MakeInputs(const Signature& signature, Values values) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kOrdinary[] = {1, 1, 1.5, 2, 0, 0.25, 0.5, -0.75};
  constexpr double kFloats[] = {0,    1,     -1,        3e9,        -3e9, 1e19,
                                3e38, 1e-40, kInfinity, -kInfinity, kNan};
  constexpr int64_t kIntegers[] = {0, 1, -1, -7, 127, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a finding must follow from its input alone.
  std::minstd_rand random(signature.inputs.empty() ? 1 : signature.inputs[0].type.bytes());
  std::vector<Tensor> inputs;
  for (const NamedType& input : signature.inputs) {
    PD_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(input.type));
    if (values == Values::kOrdinary) {
      FillFrom(kOrdinary, DType::kFloat64, random, tensor);
    } else if (IsFloat(tensor.dtype())) {
      FillFrom(kFloats, DType::kFloat64, random, tensor);
    } else {
      FillFrom(kIntegers, DType::kInt64, random, tensor);
    }
    inputs.push_back(std::move(tensor));
  }
  return inputs;
}

// A run may be long, as long as it stops when it is told to.
absl::Status Run(const Predictor& predictor, Values values) {
  using Clock = std::chrono::steady_clock;
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, MakeInputs(predictor.signature(), values));
  const std::unique_ptr<Workspace> workspace = Cpu()->NewWorkspace();
  workspace->set_interrupt([deadline = Clock::now() + std::chrono::seconds(2)] {
    return Clock::now() < deadline ? absl::OkStatus() : absl::DeadlineExceededError("too slow");
  });
  return Checked(predictor.Run(inputs, *workspace).status());
}

absl::Status Differentiate(const Predictor& predictor) {
  const Signature& signature = predictor.signature();
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, MakeInputs(signature, Values::kOrdinary));
  GradientQuery query;
  for (size_t i = 0; i < inputs.size(); ++i) {
    query.inputs.push_back({signature.inputs[i].name, inputs[i]});
    if (IsFloat(inputs[i].dtype())) query.targets.push_back({signature.inputs[i].name});
  }
  PD_ASSIGN_OR_RETURN(const GradientRun run, PrepareGradients(*predictor.model(), query));
  PD_ASSIGN_OR_RETURN(const Predictor backward,
                      Predictor::Create(predictor.model(), Cpu(), run.signature));
  return Run(backward, Values::kOrdinary);
}

void Describe(const ModelFiles& files, std::shared_ptr<const Model> model) {
  absl::StatusOr<Outline> outline = LoadOutline(files);
  if (!Checked(outline.status()).ok()) return;
  if (!model && !outline->sketch) outline->sketch = LoadSketch(files, *outline);
  const describe::Subject subject{std::make_shared<Outline>(*std::move(outline)), std::move(model)};
  Checked(describe::DescribeModel(subject).status()).IgnoreError();
}

absl::Status Exercise(const ModelFiles& files, size_t input_bytes) {
  const bool describes = !skims || input_bytes % 4 == 0;
  const bool differentiates = !skims || input_bytes % 4 == 1;

  absl::StatusOr<Program> program = LoadProgram(files);
  if (!program.ok()) {
    if (describes) Describe(files, nullptr);
    return Checked(program.status());
  }
  const auto model = std::make_shared<Model>(*std::move(program), ModelOptions{.compile = kLimits});
  if (describes) Describe(files, model);
  PD_ASSIGN_OR_RETURN(Signature signature, ChooseSignature(model->program()));
  const absl::StatusOr<Predictor> predictor = Predictor::Create(model, Cpu(), std::move(signature));
  PD_RETURN_IF_ERROR(Checked(predictor.status()));
  Run(*predictor, Values::kExtreme).IgnoreError();
  if (differentiates) Checked(Differentiate(*predictor)).IgnoreError();
  return Run(*predictor, Values::kOrdinary);
}

}  // namespace

void SkimModels() { skims = true; }

absl::Status RunSymbol(std::string_view json_and_params) {
  const auto [json, params] = Cut(json_and_params);
  return Exercise({.format = ModelFormat::kMxnet,
                   .graph_path = WriteScratch("model-symbol.json", json),
                   .weights_path = params.empty() ? "" : WriteScratch("model.params", params)},
                  json_and_params.size());
}

absl::Status RunOnnx(std::string_view file) {
  // For a model that has external data.
  static const std::string data = WriteScratch("weights.data", std::string(256, '\1'));
  return Exercise({ModelFormat::kOnnx, WriteScratch("model.onnx", file)}, file.size());
}

absl::Status RunGraphDef(std::string_view file) {
  return Exercise({ModelFormat::kGraphDef, WriteScratch("model.pb", file)}, file.size());
}

absl::Status RunTfjs(std::string_view json_and_shard) {
  const auto [json, shard] = Cut(json_and_shard);
  WriteScratch("weights.bin", shard);
  return Exercise({ModelFormat::kTfjs, WriteScratch("model.json", json)}, json_and_shard.size());
}

}  // namespace predictd::fuzz
