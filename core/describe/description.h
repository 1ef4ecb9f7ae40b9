// What `describe` tells of a model, as plain data. All its text is valid UTF-8 on one line.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor/shape.h"

namespace predictd::describe {

struct TensorRow {
  std::string name;
  std::optional<TensorType> type;  // Nothing if even the rank is unknown. An unknown size is -1.
};

struct LayerRow {
  std::string name;  // Need not be unique.
  std::string op;
  std::string summary;  // "3x3, stride 2, 64 filters". May be empty.
  std::vector<TensorRow> outputs;
  // The trained numbers that it reads, shared or not. Nothing if a weight's shape is unknown.
  std::optional<int64_t> parameters;
  int64_t shared_parameters = 0;  // Those of them that an earlier layer reads too.
  // For one run, with a multiply-add as two. Nothing if the layer's shapes are unknown.
  std::optional<double> flops;

  // After profiling: the median time in one run. Nothing if no step of the plan is the layer's own.
  std::optional<double> seconds;
  // Such a layer has arithmetic, which a neighbour's step does. That neighbour has the time of
  // both.
  bool is_fused = false;
};

struct UnsupportedOperator {
  std::string op;
  std::string reason;
  std::vector<std::string> layers;
};

struct Timing {
  int runs = 0;
  double seconds = 0;  // The median of whole runs.
};

struct Description {
  std::string platform;
  std::vector<TensorRow> inputs;  // With the shapes that the rest holds for.
  std::vector<TensorRow> outputs;
  std::vector<LayerRow> layers;
  std::vector<UnsupportedOperator> unsupported;

  // A shared weight counts once. Each total is a lower bound unless it is complete.
  int64_t parameters = 0;
  bool parameters_complete = true;
  int64_t other_weights = 0;  // Stored numbers that are not trained, such as running statistics.
  double flops = 0;
  bool flops_complete = true;

  std::optional<Timing> timing;
  std::vector<std::string> notes;  // What was assumed, and why anything is missing.
};

}  // namespace predictd::describe
