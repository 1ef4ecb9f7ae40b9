// A server without its sockets, for the targets that send requests.
#pragma once

#include <memory>
#include <string>

#include "server/introspection/introspector.h"
#include "server/repository/served_model.h"
#include "server/scheduler/scheduler.h"
#include "server/service.h"

namespace predictd::fuzz {

// Serves the example as "digits", and as "picture" with an input of pictures; and for each datatype
// a model of that name that gives back its input "x" as "y". Shared memory is there as "region".
class Stage final : private server::ModelControl {
 public:
  // The process has one.
  static Stage& Get();

  server::Service& service() { return service_; }
  server::Introspector& introspector() { return introspector_; }

  // Warms the model up, but does not serve it.
  absl::StatusOr<std::shared_ptr<const server::ServedModel>> Prepare(
      Program program, const server::ModelConfig& config = {},
      std::shared_ptr<const Outline> outline = nullptr);

 private:
  Stage();

  // These change nothing, so that each input meets the same server. A config is parsed.
  void Load(std::string name, std::optional<std::string> config, Done done) override;
  void Unload(std::string name, Done done) override;

  void Publish(const std::string& name, std::shared_ptr<const server::ServedModel> served);
  void AddRegion();

  server::Metrics metrics_;
  const std::shared_ptr<server::ModelMetrics> model_metrics_ = metrics_.AddModel("any", 1);
  server::Scheduler scheduler_;
  server::Repository repository_;
  server::Health health_;
  server::Service service_;
  server::Introspector introspector_;
};

ModelFiles ExampleFiles();

}  // namespace predictd::fuzz
