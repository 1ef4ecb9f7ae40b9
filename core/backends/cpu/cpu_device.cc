#include "core/backends/cpu/cpu_device.h"

#include "core/backends/cpu/executable.h"
#include "core/backends/cpu/optimize.h"
#include "core/backends/cpu/process.h"
#include "core/backends/cpu/workload.h"

namespace predictd::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options)
      : threads_(options.threads > 0 ? options.threads : UsableCores()),
        optimize_(options.optimize) {}

  std::string name() const override { return "cpu"; }

  absl::StatusOr<std::unique_ptr<const Executable>> Compile(
      Graph graph, ConstantCache& constants, const CompileOptions& options) const override {
    PD_ASSIGN_OR_RETURN(StepList list,
                        CompileSteps(std::move(graph), threads_, constants, options));
    return MakeExecutable(std::move(list));
  }

  // Whatever goes wrong, compiling the whole batch reports it in terms of the caller's shapes.
  std::unique_ptr<const Executable> CompileInParts(const IndependentRows& batch,
                                                   ConstantCache& constants,
                                                   const CompileOptions& options) const override {
    const std::optional<int64_t> part_rows = ChoosePartRows(batch.graph, batch.rows, threads_);
    if (!optimize_ || !part_rows) return nullptr;
    const auto compile = [&](int64_t rows, int threads) -> std::optional<StepList> {
      absl::StatusOr<Graph> graph = batch.lower(rows);
      if (!graph.ok()) return std::nullopt;
      absl::StatusOr<StepList> list = CompileSteps(*std::move(graph), threads, constants, options);
      return list.ok() ? std::optional(*std::move(list)) : std::nullopt;
    };
    std::optional<StepList> part = compile(*part_rows, 1);
    if (!part) return nullptr;
    const int64_t rest = batch.rows % (threads_ * *part_rows);
    BatchParts parts{
        threads_,   batch.rows,       (batch.rows - rest) / *part_rows,
        *part_rows, *std::move(part), rest > 0 ? compile(rest, threads_) : std::nullopt};
    const MemoryPlan memory{.arena_bytes = parts.arena_bytes()};
    if ((rest > 0 && !parts.rest) ||
        !CheckScratchLimit(batch.graph, memory, options.max_scratch_bytes).ok()) {
      return nullptr;
    }
    return MakeExecutable(std::move(parts));
  }

  std::unique_ptr<Workspace> NewWorkspace() const override { return MakeWorkspace(); }

 private:
  absl::StatusOr<StepList> CompileSteps(Graph graph, int threads, ConstantCache& constants,
                                        const CompileOptions& options) const {
    if (optimize_) {
      PD_ASSIGN_OR_RETURN(graph, Optimize(std::move(graph)));
    }
    if (!IsWorthThreads(graph)) threads = 1;
    return StepList::Compile(std::move(graph), threads, constants, options);
  }

  int threads_;
  bool optimize_;
};

}  // namespace

std::shared_ptr<const Device> NewDevice(const DeviceOptions& options) {
  return std::make_shared<CpuDevice>(options);
}

}  // namespace predictd::cpu
