// predictd's side of the benchmarks. It loads one model, then answers each line of standard input
// with a line of numbers, so that the driver can take turns with a peer. Times are in seconds.
//
// usage: engine_bench MODEL INPUTS OUTPUTS THREADS|cuda [PRECISION]
// MODEL is a file or folder, as predictd takes. The folder INPUTS holds NAME.npy for each input,
// and the first run's results go in the folder OUTPUTS, as 0.npy, 1.npy and so on.
//   run COUNT        the time of each of COUNT runs
//   profile COUNT    a line for each step, with its median time over COUNT runs, then an empty line
//   reshape DIM...   the time of one reshape of the first input to that shape
//   shape DIM...     the time of one such reshape and one run there
//   cached COUNT     the mean time of COUNT reshapes between two planned shapes
//   plans            how many plans are cached, their bytes, and the limit on those
#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <iterator>
#include <sstream>

#include "absl/strings/str_format.h"
#include "core/backends/cpu/cpu_device.h"
#include "core/backends/cpu/process.h"
#include "core/backends/gpu/open.h"
#include "core/base/file.h"
#include "core/frontends/locate.h"
#include "core/runtime/predictor.h"
#include "core/tensor/npy.h"

namespace predictd {
namespace {

// Prints how long `work` takes, divided by `count`.
template <typename Work>
absl::Status PrintTime(Work work, int64_t count = 1) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < count; ++i) PD_RETURN_IF_ERROR(work(i).status());
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::cout << elapsed.count() / static_cast<double>(count) << ' ';
  return absl::OkStatus();
}

struct StepTimes {
  std::string origin;
  std::vector<double> seconds;
};

void PrintProfile(std::vector<StepTimes> steps) {
  const auto median = [](const StepTimes& step) { return step.seconds[step.seconds.size() / 2]; };
  double total = 0;
  for (StepTimes& step : steps) {
    std::ranges::sort(step.seconds);
    total += median(step);
  }
  const auto print = [&](double seconds, const std::string& name) {
    std::cout << absl::StrFormat("%10.1f us %5.1f%%  %s\n", seconds * 1e6, seconds / total * 100,
                                 name);
  };
  for (const StepTimes& step : steps) print(median(step), step.origin);
  if (!steps.empty()) print(total, Text("all ", steps.size(), " steps"));
}

struct Subject {
  Predictor predictor;
  std::vector<Tensor> inputs;
  std::unique_ptr<Workspace> workspace;

  absl::StatusOr<std::vector<Tensor>> Run() const { return predictor.Run(inputs, *workspace); }

  NamedShape FirstInput(const Shape& shape) const {
    return {predictor.signature().inputs[0].name, shape};
  }

  absl::Status Profile(int64_t runs) const {
    std::vector<StepTimes> steps;
    size_t next = 0;
    workspace->set_step_timer([&](std::string_view origin, double seconds) {
      if (next == steps.size()) steps.push_back({std::string(origin), {}});
      steps[next++].seconds.push_back(seconds);
    });
    absl::Status status;
    for (int64_t i = 0; i < runs && status.ok(); ++i) {
      next = 0;
      status = Run().status();
    }
    workspace->set_step_timer(nullptr);
    PrintProfile(std::move(steps));
    return status;
  }

  absl::Status TimeShape(const NamedShape& shape) const {
    PD_ASSIGN_OR_RETURN(Tensor ones, Tensor::Allocate({DType::kFloat32, shape.shape}));
    std::ranges::fill(ones.mutable_values<float>(), 1.0F);
    return PrintTime([&](int64_t) -> absl::StatusOr<std::vector<Tensor>> {
      PD_ASSIGN_OR_RETURN(const Predictor reshaped, predictor.Reshape({&shape, 1}));
      return reshaped.Run({&ones, 1}, *workspace);
    });
  }

  absl::Status TimeCachedReshapes(int64_t count) const {
    const Shape& shape = inputs[0].shape();
    const std::array shapes = {FirstInput(shape), FirstInput(shape.With(0, shape[0] + 1))};
    const auto reshape = [&](int64_t i) { return predictor.Reshape({&shapes[i % 2], 1}); };
    PD_RETURN_IF_ERROR(reshape(1).status());
    return PrintTime(reshape, count);
  }

  absl::Status Obey(const std::string& command, const Shape& numbers) const {
    if (command == "run" && numbers.size() == 1) {
      for (int64_t i = 0; i < numbers[0]; ++i) {
        PD_RETURN_IF_ERROR(PrintTime([&](int64_t) { return Run(); }));
      }
      return absl::OkStatus();
    }
    if (command == "profile" && numbers.size() == 1) return Profile(numbers[0]);
    if (command == "reshape") {
      const NamedShape shape = FirstInput(numbers);
      return PrintTime([&](int64_t) { return predictor.Reshape({&shape, 1}); });
    }
    if (command == "shape") return TimeShape(FirstInput(numbers));
    if (command == "cached" && numbers.size() == 1) return TimeCachedReshapes(numbers[0]);
    if (command == "plans") {
      const PlanCacheStats stats = predictor.model()->plan_cache_stats();
      std::cout << stats.plans << ' ' << stats.bytes << ' ' << PlanCacheLimits().max_bytes;
      return absl::OkStatus();
    }
    return Invalid("unknown command ", Quoted(command));
  }
};

absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(const std::string& choice) {
  if (choice != "cuda") return cpu::NewDevice({.threads = std::stoi(choice)});
  PD_ASSIGN_OR_RETURN(const auto gpus, gpu::OpenDevices(std::array{0}));
  return gpus[0];
}

absl::StatusOr<Program> LoadOnlyModel(const std::string& path) {
  PD_ASSIGN_OR_RETURN(const std::vector<LocatedModel> found, LocateModels(path));
  if (found.size() != 1) return Invalid("expected one model in ", path, ", found ", found.size());
  PD_ASSIGN_OR_RETURN(const ModelFiles files, found[0].files);
  return LoadProgram(files);
}

absl::StatusOr<Subject> Prepare(const std::shared_ptr<const Model>& model,
                                const std::shared_ptr<const Device>& device,
                                const std::string& input_folder) {
  Signature signature;
  std::vector<Tensor> inputs;
  for (const TensorSpec& input : model->program().inputs) {
    PD_ASSIGN_OR_RETURN(const std::string npy,
                        ReadFile(Text(input_folder, "/", input.name, ".npy")));
    PD_ASSIGN_OR_RETURN(inputs.emplace_back(), ParseNpy(npy));
    signature.inputs.push_back({input.name, inputs.back().type()});
  }
  PD_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model, device, signature));
  return Subject{predictor, std::move(inputs), device->NewWorkspace()};
}

absl::Status WriteOutputs(const Subject& subject, const std::string& folder) {
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, subject.Run());
  std::error_code ignored;  // Writing reports it.
  std::filesystem::create_directories(folder, ignored);
  for (size_t i = 0; i < outputs.size(); ++i) {
    PD_ASSIGN_OR_RETURN(const std::string npy, SerializeNpy(outputs[i]));
    PD_RETURN_IF_ERROR(WriteFile(Text(folder, "/", i, ".npy"), npy));
  }
  return absl::OkStatus();
}

absl::Status Serve(const std::vector<std::string>& arguments) {
  const auto precision = ParsePrecision(arguments.size() == 5 ? arguments[4] : "fp32");
  if (arguments.size() < 4 || arguments.size() > 5 || !precision) {
    return Invalid("expected MODEL INPUTS OUTPUTS THREADS|cuda [PRECISION]");
  }
  PD_ASSIGN_OR_RETURN(Program program, LoadOnlyModel(arguments[0]));
  PD_ASSIGN_OR_RETURN(const auto device, OpenDevice(arguments[3]));
  const auto model = std::make_shared<Model>(std::move(program),
                                             ModelOptions{.compile = {.precision = *precision}});
  PD_ASSIGN_OR_RETURN(const Subject subject, Prepare(model, device, arguments[1]));
  PD_RETURN_IF_ERROR(WriteOutputs(subject, arguments[2]));

  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string command;
    words >> command;
    PD_RETURN_IF_ERROR(subject.Obey(command, Shape(std::istream_iterator<int64_t>(words), {})));
    std::cout << '\n' << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace predictd

int main(int argc, char** argv) {
  predictd::cpu::RestartWithShortOpenMpSpin(argv);
  const absl::Status status = predictd::Serve({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
