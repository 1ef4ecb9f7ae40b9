#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/metrics/metrics.h"
#include "server/repository/config.h"
#include "server/repository/interface.h"
#include "server/scheduler/request.h"

namespace predictd {
struct Outline;
}  // namespace predictd

namespace predictd::server {

class Scheduler;

// What the flags say. A model's config overrules it.
struct ServingOptions {
  ModelOptions model;
  QueueLimits queue;
  BatchLimits batch;
  bool keeps_outlines = false;  // For introspection.
};

// A loaded model, tied to the scheduler that runs it. Thread-safe.
class ServedModel {
 public:
  // Blocks to warm the model up. If it is to replace `predecessor`, it must also take the shapes
  // that clients send to that one, unless it says that its own differ. `scheduler` must outlive the
  // result.
  static absl::StatusOr<std::shared_ptr<const ServedModel>> Create(
      Program program, const ServingOptions& options, Scheduler& scheduler,
      const std::shared_ptr<ModelMetrics>& metrics, const ModelConfig& config = {},
      const ServedModel* predecessor = nullptr, std::shared_ptr<const Outline> outline = nullptr);

  const Model& model() const { return *scheduled_->model; }
  // It is freed when this object has gone and the last request has been answered.
  const std::shared_ptr<const Model>& shared_model() const { return scheduled_->model; }
  // Read with the model, so it holds whatever has become of the files. Null if it was not kept.
  const std::shared_ptr<const Outline>& outline() const { return outline_; }
  const Scheduler& scheduler() const { return scheduler_; }
  const ModelInterface& interface() const { return *interface_; }
  const ModelConfig& config() const { return config_; }
  std::span<const Placement> placements() const { return scheduled_->placements; }

  // For the model's metadata, and printable: where and how it runs, and whether it batches.
  std::map<std::string, std::string> Properties() const;

  // Whether requests of the latest new shape can be joined, or why not. Nothing before the first.
  std::optional<absl::Status> batching() const;

  // The max_batch_size that clients are told, where 0 means that there is no batch axis. It never
  // changes, since they work out their tensors' shapes from it.
  int64_t max_batch_rows() const { return max_batch_rows_; }

  // What went wrong while loading without stopping it.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // As `Scheduler::CheckRoom`.
  absl::Status CheckRoom(size_t input_bytes = 0) const;

  // As `Scheduler::Submit`, with the tensors adapted as `interface()` says. Pictures must have
  // been decoded, and the outputs checked to be public.
  void Submit(Request request, Done done) const;

 private:
  class Findings;

  ServedModel(Scheduler& scheduler, ModelConfig config, size_t max_input_bytes);

  absl::StatusOr<ScheduledModel> Schedule(const ServingOptions& options);
  absl::Status WarmUpOnSamples(std::span<const std::vector<NamedTensor>> samples);
  absl::Status WarmUpOnZeros(const std::vector<NamedType>& inputs);
  absl::Status RunOnZeros(const std::vector<NamedType>& inputs) const;
  absl::Status Rehearse(const std::vector<NamedType>& inputs, bool has_own_shapes);
  int64_t AdvertisedBatchSize() const;

  Scheduler& scheduler_;
  const ModelConfig config_;
  const size_t max_input_bytes_;  // Of a warm-up.
  const std::shared_ptr<Findings> findings_;
  std::shared_ptr<const ScheduledModel> scheduled_;
  std::shared_ptr<const ModelInterface> interface_;
  std::shared_ptr<const Outline> outline_;
  bool declares_outputs_ = false;
  int64_t max_batch_rows_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace predictd::server
