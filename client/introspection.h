// The calls of predictd.v1.Introspection, which a server answers only with --allow-introspection.
// Each mirrors the library's function for a model in this process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/client.h"
#include "core/describe/describe.h"
#include "core/operators/call.h"
#include "core/runtime/gradients.h"

namespace predictd::client {

class Connection;

struct ModelName {
  std::string name;
  std::string version;  // Empty leaves the choice to the server.
};

struct Gradients {
  std::string model_version;
  std::vector<NamedTensor> outputs;
};

// Thread-safe. Every call blocks, and fails as `Client`'s do.
class Introspection {
 public:
  // Shares the client's connection.
  explicit Introspection(const Client& client);

  absl::StatusOr<describe::Description> Describe(const ModelName& model,
                                                 const std::vector<NamedShape>& shapes = {}) const;
  // With each layer's time on the server.
  absl::StatusOr<describe::Description> Profile(const ModelName& model,
                                                const std::vector<NamedShape>& shapes = {}) const;

  // The bytes of the file. The client's timeout takes the place of `options.max_seconds`.
  absl::StatusOr<std::string> Plot(const ModelName& model,
                                   const describe::PlotOptions& options = {}) const;

  // Fills the buffers of `query.targets`. No buffer changes if it fails.
  absl::StatusOr<Gradients> ComputeGradients(const ModelName& model, GradientQuery& query) const;

  absl::StatusOr<std::vector<NamedTensor>> CallOperator(const OperatorCall& call) const;

 private:
  absl::StatusOr<describe::Description> Describe(const ModelName& model,
                                                 const std::vector<NamedShape>& shapes,
                                                 bool profile) const;

  std::shared_ptr<const Connection> connection_;
};

}  // namespace predictd::client
