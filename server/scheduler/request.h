// What callers hand to the scheduler, and what they get back.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "core/tensor/tensor.h"
#include "server/scheduler/scheduled_model.h"

namespace predictd::server {

struct Request {
  std::vector<NamedTensor> inputs;   // In any order.
  std::vector<std::string> outputs;  // Empty means the model's own.

  // A request that is cancelled or late before it starts to run is dropped. Later, that stops its
  // loops, unless a request that shares its run is still wanted.
  std::stop_token cancellation;
  std::chrono::system_clock::time_point deadline = std::chrono::system_clock::time_point::max();

  // 1 is the most urgent. 0, and a level that the model lacks, mean the model's default.
  uint64_t priority = 0;
  // The longest wait before it starts to run, if the model lets requests say. 0 leaves it to the
  // model.
  std::chrono::microseconds queue_timeout{0};
  // The client's own text, for the log.
  std::string id;
};

// Where a request's time went. The time of a shared run counts in full for each request in it.
struct Timing {
  Duration planning{0};  // Waiting for a new shape's plan.
  Duration queue{0};
  Duration joining{0};  // Copying inputs into a batch.
  Duration compute{0};
  Duration encoding{0};  // Writing the reply: for the caller to fill in.
  int64_t rows = 1;      // The request's own. Inputs that share no batch axis count as one row.
};

using Outputs = std::vector<NamedTensor>;
using Done = std::function<void(absl::StatusOr<Outputs>, const Timing&)>;

}  // namespace predictd::server
