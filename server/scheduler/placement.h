// Which devices a model runs on.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/scheduler/scheduled_model.h"

namespace predictd::server {

struct DeviceWorkers {
  std::shared_ptr<const Device> device;
  int workers = 1;
  std::optional<int> gpu;  // The N of cuda:N. Nothing for the CPU.
  // A request whose run takes less than this runs on the thread that submits it.
  Duration brief_run{0};
};

// config.pbtxt's instance_group.
struct InstanceGroup {
  enum class Kind : uint8_t { kAuto, kGpu, kCpu };

  Kind kind = Kind::kAuto;
  // Runs at one time on each device; cut to the device's workers. 0 is all of them.
  int count = 0;
  std::vector<int> gpus;  // Empty is all of them.
};

struct PlacedModel {
  std::vector<Placement> placements;  // Never empty, and in the order of the devices.
  std::optional<std::string> warning;
};

// No groups are one of kind `kAuto`, which prefers GPUs. On a server without any, a group for GPUs
// goes to the CPU, with a warning. Naming a GPU that a server with GPUs lacks is an error.
absl::StatusOr<PlacedModel> PlaceGroups(std::span<const InstanceGroup> groups,
                                        std::span<const DeviceWorkers> devices);

}  // namespace predictd::server
