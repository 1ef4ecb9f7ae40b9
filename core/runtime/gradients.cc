#include "core/runtime/gradients.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/runtime/gradient_graph.h"
#include "core/runtime/predictor.h"
#include "core/tensor/convert.h"

namespace predictd {
namespace {

constexpr std::array<std::string_view, 3> kModeNames = {"null", "write", "add"};

bool IsComputed(const GradientTarget& target) { return target.mode != GradientMode::kNull; }

std::vector<std::string> ChosenOutputs(const Program& program, const GradientQuery& query) {
  if (!query.outputs.empty()) return query.outputs;
  std::vector<std::string> names(query.output_gradients.size());
  std::ranges::transform(query.output_gradients, names.begin(), &NamedTensor::name);
  if (!names.empty()) return names;
  for (const TensorSpec& output : program.outputs) {
    if (IsFloat(output.dtype)) names.push_back(output.name);
  }
  return names;
}

absl::Status CheckSeeding(const GradientQuery& query, const std::vector<std::string>& outputs) {
  if (query.class_index && !query.output_gradients.empty()) {
    return Invalid("expected output gradients or a class, found both");
  }
  if (query.class_index && outputs.size() != 1) {
    return Invalid("a class needs one output; choose among ", CommaList(outputs, Quoted));
  }
  std::set<std::string_view> unseeded(outputs.begin(), outputs.end());
  for (const NamedTensor& gradient : query.output_gradients) {
    if (unseeded.erase(gradient.name) == 1) continue;
    if (std::ranges::find(outputs, gradient.name) != outputs.end()) {
      return Invalid("the gradient of output ", Quoted(gradient.name), " is given twice");
    }
    return Invalid("a gradient is given for ", Quoted(gradient.name), ", but the outputs are ",
                   CommaList(outputs, Quoted));
  }
  return absl::OkStatus();
}

absl::Status CheckBuffer(const GradientTarget& target, const TensorType& type) {
  if (!IsComputed(target) || !target.buffer || target.buffer->type() == type) {
    return absl::OkStatus();
  }
  return Invalid("the buffer for the gradient of ", Quoted(target.name), ": expected ", type,
                 ", found ", target.buffer->type());
}

absl::Status CheckTargets(const Program& program, const Signature& forward, const Graph& graph,
                          std::span<const GradientTarget> targets) {
  std::set<std::string_view> seen;
  for (const GradientTarget& target : targets) {
    if (!seen.insert(target.name).second) {
      return Invalid("the gradient of ", Quoted(target.name), " is asked for twice");
    }
    const bool is_input =
        std::ranges::find(program.inputs, target.name, &TensorSpec::name) != program.inputs.end();
    if (is_input && !IsComputed(target)) continue;  // It need not even be given.
    PD_ASSIGN_OR_RETURN(const TensorType type,
                        TypeOfVariable(program, forward, graph, target.name));
    PD_RETURN_IF_ERROR(CheckBuffer(target, type));
  }
  return absl::OkStatus();
}

// The outputs' gradients are made before any plan has been held to its limit.
absl::Status CheckSeedBytes(const Graph& graph, size_t limit) {
  size_t left = limit;
  for (const NodeId output : graph.outputs) {
    if (graph[output].type.bytes() > left) {
      return absl::ResourceExhaustedError(
          Text("the outputs' gradients need more than the limit of ", ByteSize(limit)));
    }
    left -= graph[output].type.bytes();
  }
  return absl::OkStatus();
}

// Zeros, but for 1 at `first` and then at every `step`.
absl::StatusOr<Tensor> OnesAt(const TensorType& type, int64_t first, int64_t step) {
  PD_ASSIGN_OR_RETURN(Tensor marks, Tensor::Allocate({DType::kUint8, type.shape}));
  const std::span<uint8_t> values = marks.mutable_values<uint8_t>();
  std::ranges::fill(values, 0);
  for (int64_t at = first; at < std::ssize(values); at += step) values[at] = 1;
  return Convert(marks, type.dtype);
}

absl::StatusOr<Tensor> SeedFor(const GradientQuery& query, const std::string& output,
                               const TensorType& type) {
  if (query.class_index) {
    const int64_t classes = type.shape.empty() ? 1 : type.shape[ClassAxis(type.shape)];
    if (*query.class_index < 0 || *query.class_index >= classes) {
      return Invalid("class ", *query.class_index, " is outside [0, ", classes, ") for output ",
                     Quoted(output), ", which is ", type);
    }
    return OnesAt(type, *query.class_index, classes);
  }
  const auto given = std::ranges::find(query.output_gradients, output, &NamedTensor::name);
  if (given == query.output_gradients.end()) return OnesAt(type, 0, 1);
  if (given->tensor.type() == type) return given->tensor;
  return Invalid("the gradient of output ", Quoted(output), ": expected ", type, ", found ",
                 given->tensor.type());
}

// The gradient for integers is all zeros, so it adds nothing.
void AddInto(Tensor& total, const Tensor& term) {
  if (!IsFloat(total.dtype())) return;
  constexpr int64_t kChunk = 1024;
  std::array<double, kChunk> sums;
  std::array<double, kChunk> terms;
  const DType dtype = total.dtype();
  const int64_t elements = total.shape().elements();
  for (int64_t first = 0; first < elements; first += kChunk) {
    const int64_t count = std::min(kChunk, elements - first);
    const size_t offset = first * SizeOf(dtype);
    std::byte* place = total.mutable_bytes().data() + offset;
    ConvertElements(dtype, place, DType::kFloat64, sums.data(), count);
    ConvertElements(dtype, term.bytes().data() + offset, DType::kFloat64, terms.data(), count);
    for (int64_t i = 0; i < count; ++i) {
      if (terms[i] != 0) sums[i] += terms[i];  // Even the sign of a zero stays.
    }
    ConvertElements(DType::kFloat64, sums.data(), dtype, place, count);
  }
}

}  // namespace

std::string_view ToString(GradientMode mode) { return kModeNames[static_cast<size_t>(mode)]; }

absl::StatusOr<GradientMode> ParseGradientMode(std::string_view text) {
  const auto* const found = std::ranges::find(kModeNames, text);
  if (found == kModeNames.end())
    return Invalid("expected null, write or add, found ", Quoted(text));
  return static_cast<GradientMode>(found - kModeNames.begin());
}

int ClassAxis(const Shape& shape) {
  int axis = shape.rank() - 1;
  while (axis > 1 && shape[axis] == 1) --axis;
  return axis;
}

absl::StatusOr<GradientRun> PrepareGradients(const Model& model, const GradientQuery& query) {
  const Program& program = model.program();
  Signature forward{.outputs = ChosenOutputs(program, query)};
  for (const auto& [name, tensor] : query.inputs) forward.inputs.push_back({name, tensor.type()});
  PD_ASSIGN_OR_RETURN(forward, model.Normalize(std::move(forward)));
  PD_RETURN_IF_ERROR(CheckSeeding(query, forward.outputs));
  PD_ASSIGN_OR_RETURN(const Graph graph, LowerForward(program, forward));
  PD_RETURN_IF_ERROR(CheckTargets(program, forward, graph, query.targets));
  PD_RETURN_IF_ERROR(CheckSeedBytes(graph, model.compile_options().max_scratch_bytes));

  GradientRun run{.signature = forward};
  for (const NamedType& input : forward.inputs) {
    run.inputs.push_back(*std::ranges::find(query.inputs, input.name, &NamedTensor::name));
  }
  for (const GradientTarget& target : query.targets) {
    if (IsComputed(target)) run.signature.wrt.push_back(target.name);
  }
  for (size_t index = 0; index < forward.outputs.size(); ++index) {
    const std::string& output = forward.outputs[index];
    PD_ASSIGN_OR_RETURN(Tensor seed, SeedFor(query, output, graph[graph.outputs[index]].type));
    if (run.signature.wrt.empty()) continue;
    run.signature.inputs.push_back({GradientName(output), seed.type()});
    run.inputs.push_back({GradientName(output), std::move(seed)});
  }
  return run;
}

absl::Status DeliverGradients(std::span<const Tensor> results, std::span<GradientTarget> targets) {
  std::vector<GradientTarget*> computed;
  for (GradientTarget& target : targets) {
    if (IsComputed(target)) computed.push_back(&target);
  }
  if (results.size() < computed.size()) {
    return Invalid("expected ", computed.size(), " gradients, found ", results.size(), " results");
  }
  // All that can fail comes first. A result may be one of the plan's constants, so it is copied.
  const std::span<const Tensor> last = results.last(computed.size());
  std::vector<Tensor> gradients(last.begin(), last.end());
  for (size_t i = 0; i < computed.size(); ++i) {
    PD_RETURN_IF_ERROR(CheckBuffer(*computed[i], last[i].type()));
    if (computed[i]->buffer) continue;
    PD_ASSIGN_OR_RETURN(gradients[i], Tensor::Copy(last[i].type(), last[i].bytes()));
  }
  for (size_t i = 0; i < computed.size(); ++i) {
    std::optional<Tensor>& buffer = computed[i]->buffer;
    if (!buffer) {
      buffer = gradients[i];
    } else if (computed[i]->mode == GradientMode::kAdd) {
      AddInto(*buffer, gradients[i]);
    } else {
      std::ranges::copy(gradients[i].bytes(), buffer->mutable_bytes().begin());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NamedTensor>> ComputeGradients(
    const std::shared_ptr<const Model>& model, const std::shared_ptr<const Device>& device,
    GradientQuery& query) {
  PD_ASSIGN_OR_RETURN(const GradientRun run, PrepareGradients(*model, query));
  PD_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model, device, run.signature));
  std::vector<Tensor> inputs(run.inputs.size());
  std::ranges::transform(run.inputs, inputs.begin(), &NamedTensor::tensor);
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> results, predictor.Run(inputs));
  PD_RETURN_IF_ERROR(DeliverGradients(results, query.targets));
  std::vector<NamedTensor> outputs;
  outputs.reserve(run.signature.outputs.size());
  for (const std::string& name : run.signature.outputs) {
    outputs.push_back({name, results[outputs.size()]});
  }
  return outputs;
}

}  // namespace predictd
