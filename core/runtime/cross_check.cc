#include "core/runtime/cross_check.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/runtime/constant_cache.h"
#include "core/runtime/interpreter.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/probes.h"
#include "core/runtime/recorder.h"
#include "core/tensor/convert.h"

namespace predictd {
namespace {

// A loop whose shapes grow has a graph for every iteration.
constexpr size_t kMaxStagesCompared = 256;

// A graph, and inputs to try it on.
struct Trial {
  Graph graph;
  // For a model that runs in stages, these take the graph's place.
  const StagedSegment* staged = nullptr;
  Signature signature;
  // The later ones are for a model that refuses the earlier, as indices or as lengths.
  std::vector<std::vector<Tensor>> candidates;
  bool covers_model = false;
};

// Seeded numbers in [0, 1), or 0 and 1 for an integer type, unless `constant` is given.
absl::StatusOr<Tensor> MakeInput(const TensorType& type, std::optional<float> constant) {
  PD_ASSIGN_OR_RETURN(Tensor values, Tensor::Allocate({DType::kFloat32, type.shape}));
  std::minstd_rand random(type.shape.elements());
  std::uniform_real_distribution<float> draw(0, IsFloat(type.dtype) ? 1 : 2);
  for (float& value : values.mutable_values<float>()) value = constant ? *constant : draw(random);
  return Convert(values, type.dtype);
}

absl::Status LowerInto(Trial& trial, const Model& model, const Signature& signature) {
  const Segment& segment = *model.program().segment;
  absl::StatusOr<Graph> graph = segment.Lower(signature);
  trial.signature = signature;
  trial.staged = AsStaged(segment, graph.status());
  if (trial.staged != nullptr) return absl::OkStatus();
  PD_ASSIGN_OR_RETURN(trial.graph, std::move(graph));
  return absl::OkStatus();
}

absl::StatusOr<Trial> TrialOnSample(const Model& model, std::span<const NamedTensor> sample) {
  Signature signature;
  for (const NamedTensor& input : sample) {
    signature.inputs.push_back({input.name, input.tensor.type()});
  }
  PD_ASSIGN_OR_RETURN(signature, model.Normalize(std::move(signature)));
  Trial trial{.candidates = {{}}, .covers_model = true};
  PD_RETURN_IF_ERROR(LowerInto(trial, model, signature));
  for (const NamedType& input : signature.inputs) {
    trial.candidates[0].push_back(
        std::ranges::find(sample, input.name, &NamedTensor::name)->tensor);
  }
  return trial;
}

absl::StatusOr<Trial> TrialOnMadeInputs(const Model& model, const Signature& wanted) {
  PD_ASSIGN_OR_RETURN(const Signature signature, model.Normalize(wanted));
  Trial trial{.covers_model = wanted.outputs.empty()};
  PD_RETURN_IF_ERROR(LowerInto(trial, model, signature));
  for (const std::optional<float> constant : {std::optional<float>(), {1.0F}, {0.0F}}) {
    std::vector<Tensor>& inputs = trial.candidates.emplace_back();
    for (const NamedType& input : signature.inputs) {
      PD_ASSIGN_OR_RETURN(inputs.emplace_back(), MakeInput(input.type, constant));
      if (input.type.bytes() == 0) trial.covers_model = false;
    }
  }
  return trial;
}

// The whole model if it lowers, and for one row, which spares the CPU.
absl::StatusOr<Trial> TrialLike(const Model& model, const Signature& planned) {
  const Signature whole{planned.inputs};
  if (CommonRows(whole)) {
    // Whether a staged model takes one row shows only when it runs.
    auto trial = TrialOnMadeInputs(model, WithRows(whole, 1));
    if (trial.ok() && trial->staged == nullptr) return trial;
  }
  if (auto trial = TrialOnMadeInputs(model, whole); trial.ok()) return trial;
  return TrialOnMadeInputs(model, planned);
}

// Says how, if they differ. Where the reference is not finite anything is accepted: whether a ReLU
// keeps a NaN depends on the library.
absl::StatusOr<std::optional<std::string>> FindDifference(const Tensor& found_tensor,
                                                          const Tensor& expected_tensor,
                                                          double tolerance) {
  PD_ASSIGN_OR_RETURN(const Tensor found_wide, Convert(found_tensor, DType::kFloat64));
  PD_ASSIGN_OR_RETURN(const Tensor expected_wide, Convert(expected_tensor, DType::kFloat64));
  const std::span<const double> found = found_wide.values<double>();
  const std::span<const double> expected = expected_wide.values<double>();
  // The CPU flushes denormals to zero, and a GPU does not.
  double largest = 1e-30;
  for (const double value : expected) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  if (found_tensor.dtype() == DType::kBfloat16) tolerance += 0x1p-7;  // A tie may go either way.
  const double allowed = IsFloat(found_tensor.dtype()) ? tolerance * largest : 0;
  for (size_t at = 0; at < expected.size(); ++at) {
    if (!std::isfinite(expected[at]) || std::abs(found[at] - expected[at]) <= allowed) continue;
    return Text("element ", at, " of ", found_tensor.type(), " is ", found[at], " and should be ",
                expected[at], ", within ", allowed);
  }
  return std::nullopt;
}

// False if the tensor has elements, and none is finite: comparing it would show nothing.
bool HasNumbers(const Tensor& tensor) {
  const absl::StatusOr<Tensor> wide = Convert(tensor, DType::kFloat64);
  return !wide.ok() || wide->bytes().empty() ||
         std::ranges::any_of(wide->values<double>(), [](double x) { return std::isfinite(x); });
}

struct Comparison {
  bool has_run = false;  // Not if the reference refused every input, or gave only NaN.
  std::optional<std::string> difference;
};

struct Comparer {
  const Device& device;
  const Device& reference;
  const Trial& trial;
  ConstantCache& constants;
  const CompileOptions& options;

  absl::StatusOr<Comparison> Compare(bool every_layer) const {
    if (trial.staged != nullptr) return CompareStages(every_layer);
    const std::vector<NodeId> probes = ChooseProbes(trial.graph, every_layer);
    PD_ASSIGN_OR_RETURN(const auto expecting, Compile(reference, probes, std::nullopt));
    for (std::vector<Tensor> inputs : trial.candidates) {
      const auto expected = expecting->Run(inputs, *reference.NewWorkspace());
      if (!expected.ok() || !HasNumbers(expected->back())) continue;
      PD_ASSIGN_OR_RETURN(const auto finding, Compile(device, probes, inputs.size()));
      inputs.insert(inputs.end(), expected->begin(), expected->end());
      PD_ASSIGN_OR_RETURN(const auto found, finding->Run(inputs, *device.NewWorkspace()));
      return Judge(probes, found, *expected);
    }
    return Comparison{};
  }

  // The reference runs the model, and each graph that it meets is compared on the inputs that it
  // had. So a near tie that changes a count cannot make all that follows differ.
  absl::StatusOr<Comparison> CompareStages(bool every_layer) const {
    Recordings recordings;
    PlanCache pieces(PlanCacheLimits{});
    const auto recorder = NewRecorder(reference, recordings);
    PD_ASSIGN_OR_RETURN(const auto run, trial.staged->Stage(trial.signature, {recorder, constants,
                                                                              pieces, Adjusted()}));
    // Made-up inputs may never get to the end, and then the graphs that did run are the test.
    for (const std::vector<Tensor>& inputs : trial.candidates) {
      if (run->Run(inputs, *reference.NewWorkspace()).ok()) break;
    }
    recordings.resize(std::min(recordings.size(), kMaxStagesCompared));
    Comparison all;
    for (const auto& recording : recordings) {
      if (!recording->inputs) continue;
      const Trial stage{.graph = recording->graph, .candidates = {*recording->inputs}};
      PD_ASSIGN_OR_RETURN(
          Comparison one,
          Comparer{device, reference, stage, constants, options}.Compare(every_layer));
      if (one.difference) return one;
      all.has_run = true;
    }
    return all;
  }

  CompileOptions Adjusted() const {
    CompileOptions adjusted = options;
    // The plan itself is within the limit, and the probes are not the caller's doing.
    adjusted.max_scratch_bytes =
        std::max(options.max_scratch_bytes, CompileOptions().max_scratch_bytes);
    // Made-up inputs may never end a loop.
    adjusted.max_loop_iterations = std::min<int64_t>(options.max_loop_iterations, 10'000);
    return adjusted;
  }

  absl::StatusOr<std::unique_ptr<const Executable>> Compile(const Device& target,
                                                            std::span<const NodeId> probes,
                                                            std::optional<int> first_fed) const {
    PD_ASSIGN_OR_RETURN(Graph probed, WithProbes(trial.graph, probes, first_fed));
    return CompileWithControl(target, std::move(probed), constants, Adjusted());
  }

  absl::StatusOr<Comparison> Judge(std::span<const NodeId> probes, std::span<const Tensor> found,
                                   std::span<const Tensor> expected) const {
    for (size_t index = 0; index < probes.size(); ++index) {
      PD_ASSIGN_OR_RETURN(const auto how, FindDifference(found[index], expected[index],
                                                         CheckTolerance(options.precision)));
      if (how) return Comparison{true, Text(Describe(trial.graph[probes[index]]), ": ", *how)};
    }
    return Comparison{true};
  }
};

}  // namespace

double CheckTolerance(Precision precision) {
  constexpr std::array kByPrecision = {2e-3, 3e-2, 3e-2, 2e-1};
  return kByPrecision[static_cast<size_t>(precision)];
}

absl::Status CrossCheck::Verify(const std::shared_ptr<const Device>& device,
                                const Signature& planned, ConstantCache& constants) {
  const std::shared_ptr<const Device> reference = device->reference();
  if (reference == nullptr) return absl::OkStatus();
  const MutexLock lock(mutex_);
  for (const Verdict& verdict : verdicts_) {
    if (verdict.device.lock() == device) return verdict.status;
  }

  absl::StatusOr<Trial> trial = TrialOnSample(model_, sample_);
  if (sample_.empty() || !trial.ok()) trial = TrialLike(model_, planned);
  PD_RETURN_IF_ERROR(trial.status());
  const Comparer comparer{*device, *reference, *trial, constants, options_};
  const std::string subject = Text(device->name(), " in ", options_.precision);
  absl::StatusOr<Comparison> result = comparer.Compare(/*every_layer=*/false);
  PD_RETURN_IF_ERROR(
      WithContext(result.status(), Text("checking ", subject, " against the CPU (--cross-check)")));
  if (!result->difference) {
    if (result->has_run && trial->covers_model) verdicts_.push_back({device, absl::OkStatus()});
    return absl::OkStatus();
  }
  // Showing every layer's result undoes fusions, so the fault may hide from this closer look.
  if (auto closer = comparer.Compare(/*every_layer=*/true); closer.ok() && closer->difference) {
    result = std::move(closer);
  }
  return verdicts_
      .emplace_back(device, absl::InternalError(
                                Text(subject, " disagrees with the CPU (--cross-check), first at ",
                                     *result->difference)))
      .status;
}

}  // namespace predictd
