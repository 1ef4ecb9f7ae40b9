// The model that `predictctl grad` differentiates, on a server or in this process.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "client/ctl/commands.h"
#include "client/introspection.h"

namespace predictd::ctl {

struct GradSubject {
  std::string name;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  // Those of its configuration.
  std::function<absl::StatusOr<std::map<std::string, std::string>>()> parameters;
  std::function<absl::StatusOr<client::Gradients>(GradientQuery& query)> differentiate;
};

absl::StatusOr<GradSubject> OpenGradSubject(const Options& options);

// Its inputs, from pictures, files and --random. Pictures are prepared here, as a server would,
// since the gradient is with respect to the result.
absl::StatusOr<std::vector<NamedTensor>> MakeGradInputs(const GradSubject& subject,
                                                        const Options& options);

}  // namespace predictd::ctl
