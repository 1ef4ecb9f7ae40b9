// Layer tables, profiles and plots, for a model of any format. All of it is thread-safe and blocks.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/describe/description.h"
#include "core/graph/outline.h"
#include "core/runtime/predictor.h"

namespace predictd::describe {

// What is looked at.
struct Subject {
  std::shared_ptr<const Outline> outline;
  // From the same files. Null if they do not load: they lack weights, or an operator is unknown.
  std::shared_ptr<const Model> model;
};

// An input that is not among `shapes` gets its declared shape, or else a batch of 1 if its other
// sizes are known. The name may be empty for a model's only input. A name that is no input's and an
// impossible shape are INVALID_ARGUMENT; shapes that a layer refuses are only noted.
absl::StatusOr<Description> DescribeModel(const Subject& subject,
                                          const std::vector<NamedShape>& shapes = {});

struct ProfileOptions {
  std::vector<NamedShape> shapes;
  std::vector<NamedTensor> inputs;  // The others are filled with seeded numbers.
  // After one run that is not timed, it runs until either limit is reached.
  int max_runs = 25;
  double max_seconds = 2;
  // Asked between runs and in loops. An error ends the profile with that error. May be null.
  std::function<absl::Status()> interrupt;
};

// The description, with times measured on the calling thread. FAILED_PRECONDITION without a model,
// without every input's shape, or on a device other than the CPU.
absl::StatusOr<Description> ProfileModel(const Subject& subject,
                                         const std::shared_ptr<const Device>& device,
                                         const ProfileOptions& options = {});

enum class PlotFormat : uint8_t { kDot, kSvg, kPng };

struct PlotOptions {
  PlotFormat format = PlotFormat::kDot;
  std::vector<NamedShape> shapes;  // As for `DescribeModel`.
  bool show_weights = false;
  double max_seconds = 60;  // For Graphviz.
  // Asked while Graphviz runs. An error ends the plot with that error. May be null.
  std::function<absl::Status()> interrupt;
};

// The bytes of the file. DOT needs no Graphviz.
absl::StatusOr<std::string> PlotModel(const Subject& subject, const PlotOptions& options = {});

// Runs Graphviz's `dot` as a child process, unless the format is DOT. FAILED_PRECONDITION if it is
// not on the PATH, DEADLINE_EXCEEDED after `max_seconds`, and RESOURCE_EXHAUSTED for a huge
// picture.
absl::StatusOr<std::string> Render(const std::string& dot, const PlotOptions& options);

}  // namespace predictd::describe
