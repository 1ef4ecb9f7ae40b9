// What answers each call. All of these block.
#pragma once

#include "protos/introspection_codec.h"
#include "server/service.h"

namespace predictd::server {

class Scheduler;

// What one call may use.
struct Inspection {
  const Repository& repository;
  Scheduler& scheduler;
  const ModelOptions& operator_options;
  const Arrival& arrival;

  // An error once the client has gone, or its deadline has passed.
  absl::Status CheckWanted() const;

  // Plans on this thread, and runs on one of `device`'s workers. `inputs` follow `signature`.
  absl::StatusOr<std::vector<Tensor>> Run(const std::shared_ptr<const Model>& model, size_t device,
                                          const Signature& signature,
                                          std::span<const Tensor> inputs) const;
};

absl::Status Describe(const Inspection& call, const v1::DescribeRequest& request,
                      v1::DescribeResponse& reply);
absl::Status Plot(const Inspection& call, const v1::PlotRequest& request, v1::PlotResponse& reply);
absl::Status Differentiate(const Inspection& call, const v1::ComputeGradientsRequest& request,
                           v1::ComputeGradientsResponse& reply);
absl::Status RunOperator(const Inspection& call, const v1::CallOperatorRequest& request,
                         v1::CallOperatorResponse& reply);
absl::Status ListAllOperators(const Inspection& call, const v1::ListOperatorsRequest& request,
                              v1::ListOperatorsResponse& reply);

}  // namespace predictd::server
