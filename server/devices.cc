#include "server/devices.h"

#include <string>
#include <utility>

#include "core/backends/cpu/cpu_device.h"
#include "core/backends/cpu/process.h"
#include "server/log.h"
#include "server/scheduler/policy.h"

namespace predictd::server {
namespace {

// One can copy in and one copy out while the third computes. More would only make batches smaller.
constexpr int kWorkersPerGpu = 3;
// Less than it costs to wake a worker, or for gRPC to receive a call.
constexpr std::chrono::microseconds kBriefRun{10};

int UsableThreads(int wanted) {
  const int cores = cpu::UsableCores();
  if (wanted > cores) {
    Log(Severity::kWarning, "--threads is ", wanted, ", but the usable cores are ", cores);
  }
  return wanted == 0 || wanted > cores ? cores : wanted;
}

absl::StatusOr<std::vector<DeviceWorkers>> OpenChosenGpus(const SchedulerFlags& flags,
                                                          const OpenGpus& open_gpus) {
  PD_ASSIGN_OR_RETURN(const std::vector<int> ordinals, ParseGpus(flags.device));
  PD_ASSIGN_OR_RETURN(const auto gpus,
                      open_gpus(ordinals, {.memory_limit = flags.gpu_memory_limit}));
  std::vector<DeviceWorkers> devices;
  for (const std::shared_ptr<const Device>& gpu : gpus) {
    PD_ASSIGN_OR_RETURN(const std::vector<int> named, ParseGpus(gpu->name()));
    devices.push_back({gpu, kWorkersPerGpu, named.at(0)});
  }
  return devices;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Scheduler>> StartScheduler(const SchedulerFlags& flags,
                                                          const OpenGpus& open_gpus) {
  std::vector<DeviceWorkers> devices;
  std::string why_no_gpu;
  if (flags.device != "cpu") {
    absl::StatusOr<std::vector<DeviceWorkers>> gpus = OpenChosenGpus(flags, open_gpus);
    if (gpus.ok()) {
      devices = *std::move(gpus);
    } else if (flags.device == "auto") {
      why_no_gpu = Text(" (", gpus.status().message(), ")");
    } else {
      return WithContext(gpus.status(), Text("--device ", flags.device));
    }
  }
  for (const DeviceWorkers& gpu : devices) {
    Log(Severity::kInfo, "device: ", gpu.device->name(), ", workers: ", gpu.workers);
  }

  const ThreadSplit split = SplitThreads(UsableThreads(flags.threads));
  Log(Severity::kInfo, "device: cpu",
      devices.empty() ? why_no_gpu : " (for models that ask for it)", ", workers: ", split.workers,
      ", threads per worker: ", split.threads_per_worker);
  devices.push_back({.device = cpu::NewDevice({.threads = split.threads_per_worker}),
                     .workers = split.workers,
                     .brief_run = kBriefRun});
  return std::make_unique<Scheduler>(std::move(devices));
}

}  // namespace predictd::server
