// Times the steps of the plan that serves requests, and gives each step's time to a layer.
#include <algorithm>
#include <chrono>
#include <random>

#include "core/describe/table.h"
#include "core/tensor/convert.h"

namespace predictd::describe {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double Median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Numbers in [0, 1). An integer input gets zeros, which any table has a row for.
absl::StatusOr<Tensor> SeededInput(const TensorType& type) {
  PD_ASSIGN_OR_RETURN(Tensor values, Tensor::Allocate({DType::kFloat32, type.shape}));
  std::minstd_rand random(type.shape.elements());
  std::uniform_real_distribution<float> draw(0, 1);
  for (float& value : values.mutable_values<float>()) value = draw(random);
  return Convert(values, type.dtype);
}

absl::StatusOr<std::vector<Tensor>> MakeInputs(const Predictor& predictor,
                                               const std::vector<NamedTensor>& given) {
  const size_t limit = predictor.model()->compile_options().max_scratch_bytes;
  std::vector<Tensor> inputs;
  size_t bytes = 0;
  for (const auto& [name, type] : predictor.signature().inputs) {
    if (const auto found = std::ranges::find(given, name, &NamedTensor::name);
        found != given.end()) {
      inputs.push_back(found->tensor);
      continue;
    }
    bytes += type.shape.elements() * std::max(SizeOf(type.dtype), sizeof(float));
    if (bytes > limit) {
      return absl::ResourceExhaustedError(Text("the inputs take more than the ", ByteSize(limit),
                                               " that one run's tensors may take"));
    }
    PD_ASSIGN_OR_RETURN(inputs.emplace_back(), SeededInput(type));
  }
  return inputs;
}

// The times of each layer's steps, run by run.
class Stopwatch {
 public:
  Stopwatch(const Outline& outline, const Trace& trace)
      : by_name_(LayersByName(outline)), times_(outline.nodes.size()) {
    for (NodeId id = 0; id < trace.graph.size(); ++id) {
      if (trace.owners[id] != -1)
        by_place_.emplace(trace.graph[id].origin.data(), trace.owners[id]);
    }
  }

  void Add(std::string_view origin, size_t run, double seconds) {
    std::vector<double>* times = &other_times_;
    if (const auto named = by_name_.find(origin); named != by_name_.end()) {
      times = &times_[named->second];
    } else if (const auto placed = by_place_.find(origin.data()); placed != by_place_.end()) {
      times = &times_[placed->second];
    }
    times->resize(run + 1);
    times->back() += seconds;
  }

  std::optional<double> MedianOfLayer(int node, size_t runs) const {
    return MedianOf(times_[node], runs);
  }
  std::optional<double> MedianOfOthers(size_t runs) const { return MedianOf(other_times_, runs); }

 private:
  static std::optional<double> MedianOf(std::vector<double> times, size_t runs) {
    if (times.empty()) return std::nullopt;
    times.resize(runs);
    return Median(std::move(times));
  }

  const std::map<std::string_view, int> by_name_;
  // A segment keeps each layer's name in a place of its own, which tells equal names apart.
  std::map<const char*, int> by_place_;
  std::vector<std::vector<double>> times_;  // By node.
  std::vector<double> other_times_;
};

absl::StatusOr<Timing> TimeRuns(const Predictor& predictor, const ProfileOptions& options,
                                Stopwatch& stopwatch) {
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, MakeInputs(predictor, options.inputs));
  const std::unique_ptr<Workspace> workspace = predictor.device().NewWorkspace();
  workspace->set_interrupt(options.interrupt);
  PD_RETURN_IF_ERROR(predictor.Run(inputs, *workspace).status());

  std::vector<double> runs;
  workspace->set_step_timer([&](std::string_view origin, double seconds) {
    stopwatch.Add(origin, runs.size(), seconds);
  });
  const Clock::time_point first = Clock::now();
  while (runs.empty() ||
         (std::ssize(runs) < options.max_runs && SecondsSince(first) < options.max_seconds)) {
    PD_RETURN_IF_ERROR(workspace->CheckInterrupt());
    const Clock::time_point start = Clock::now();
    PD_RETURN_IF_ERROR(predictor.Run(inputs, *workspace).status());
    runs.push_back(SecondsSince(start));
  }
  return Timing{static_cast<int>(runs.size()), Median(runs)};
}

void AddTimes(const Outline& outline, const Trace& trace, const Stopwatch& stopwatch,
              Description& table) {
  const size_t runs = table.timing->runs;
  auto row = table.layers.begin();
  for (const int id : trace.order) {
    if (outline.nodes[id].role != OutlineNode::kLayer || trace.is_weight[id]) continue;
    row->seconds = stopwatch.MedianOfLayer(id, runs);
    row->is_fused = !row->seconds && row->flops.value_or(0) > 0;
    ++row;
  }
  if (std::ranges::any_of(table.layers, &LayerRow::is_fused)) {
    table.notes.emplace_back(
        "a fused layer has no step of its own: its time is part of the convolution or product "
        "before it, or of the last layer in its run of element-wise layers");
  }
  if (const std::optional<double> others = stopwatch.MedianOfOthers(runs)) {
    table.notes.push_back(Text(static_cast<int64_t>(*others * 1e6),
                               " us of each run is in steps that no row stands for, such as those "
                               "inside a loop or a function"));
  }
}

}  // namespace

absl::StatusOr<Description> ProfileModel(const Subject& subject,
                                         const std::shared_ptr<const Device>& device,
                                         const ProfileOptions& options) {
  if (subject.model == nullptr) {
    return absl::FailedPreconditionError("a profile needs a model that loads, with its weights");
  }
  if (device->name() != "cpu") {
    return absl::FailedPreconditionError(
        Text("layers are timed only on the CPU, and the model runs on ", device->name(),
             ", which is handed a whole plan at once; profile the model's files on the CPU"));
  }
  std::vector<NamedShape> shapes = options.shapes;
  for (const auto& [name, tensor] : options.inputs) shapes.push_back({name, tensor.shape()});
  PD_ASSIGN_OR_RETURN(const Trace trace, TraceShapes(subject, shapes));
  for (const TensorSpec& input : subject.model->program().inputs) {
    if (std::ranges::count(trace.inputs, input.name, &NamedType::name) > 0) continue;
    return absl::FailedPreconditionError(Text("a profile needs the shape of input ",
                                              Quoted(input.name), ", which the files leave open"));
  }
  PD_ASSIGN_OR_RETURN(const Predictor predictor,
                      Predictor::Create(subject.model, device, {trace.inputs}));
  Stopwatch stopwatch(*subject.outline, trace);
  Description table = Tabulate(*subject.outline, trace);
  PD_ASSIGN_OR_RETURN(table.timing, TimeRuns(predictor, options, stopwatch));
  AddTimes(*subject.outline, trace, stopwatch, table);
  return table;
}

}  // namespace predictd::describe
