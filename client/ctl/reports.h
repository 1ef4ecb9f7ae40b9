// What the commands print: as text for people, and as one line of JSON for scripts.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "client/client.h"

namespace predictd {
struct ListedOperator;
}

namespace predictd::describe {
struct Description;
}

namespace predictd::ctl {

struct InferReport {
  client::InferResult result;
  std::vector<std::string> saved_paths;  // One for each output, or none.
  std::vector<std::string> row_names;    // The pictures that were sent, if any.
};

struct GradientReport {
  std::string model_name;
  std::string model_version;
  std::vector<NamedTensor> gradients;
  std::vector<std::string> saved_paths;  // One for each gradient, or none.
  std::vector<std::string> heat_maps;    // Paths.
};

struct OperatorReport {
  std::string op;
  std::vector<NamedTensor> outputs;
  std::vector<std::string> saved_paths;  // One for each output, or none.
};

struct PlotReport {
  std::string format;
  std::string path;
};

struct ListedModel {
  client::ModelStatus status;
  client::ModelMetadata metadata;  // Empty unless it is ready.
};

struct ControlReport {
  std::string model;
  bool is_loaded = false;
};

struct HealthReport {
  bool live = false;
  bool ready = false;
};

std::string AsText(const InferReport& report);
std::string AsText(const GradientReport& report);
std::string AsText(const OperatorReport& report);
std::string AsText(const describe::Description& description);
std::string AsText(std::span<const ListedModel> models);
std::string AsText(const ControlReport& report);
std::string AsText(const HealthReport& report);

std::string AsJson(const InferReport& report);
std::string AsJson(const GradientReport& report);
std::string AsJson(const OperatorReport& report);
std::string AsJson(const std::vector<ListedOperator>& operators);
std::string AsJson(const describe::Description& description);
std::string AsJson(const PlotReport& report);
std::string AsJson(std::span<const ListedModel> models);
std::string AsJson(const ControlReport& report);
std::string AsJson(const HealthReport& report);

// A message that may have come from a server, made printable with its lines kept. Each line begins
// with `indent` and ends with a newline.
std::string PrintableLines(std::string_view message, std::string_view indent = "");

}  // namespace predictd::ctl
