// predictctl's commands. Each prints its result on standard output, and returns any failure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/ctl/bench.h"
#include "client/ctl/connection.h"
#include "client/ctl/inputs.h"
#include "client/ctl/reports.h"

namespace predictd::ctl {

struct GradOptions {
  std::vector<std::string> targets;           // NAME=null|write|add
  std::vector<std::string> output_gradients;  // NAME=FILE.npy
  std::optional<std::string> class_index;     // Or "top".
  bool integrated = false;
  int steps = 32;
};

struct InspectOptions {
  bool profile = false;
  std::string format;  // Of a plot. If empty, the file's extension decides.
  std::string file;    // Empty means standard output.
  bool show_weights = false;
};

struct OperatorOptions {
  std::string name;
  std::vector<std::string> attributes;  // KEY=VALUE
  bool list = false;                    // Those that can be called, in place of calling one.
  std::string format;
  std::string category;
  bool markdown = false;
};

struct Options {
  ConnectionOptions connection;
  bool names_server = false;  // With --server.
  bool json = false;

  std::string model;  // Optional for `Run`.
  std::string model_version;
  InputOptions inputs;
  std::vector<std::string> pictures;  // Paths.
  std::vector<std::string> outputs;
  std::string output_dir;
  int top = 0;

  // For the commands that run a model themselves.
  std::string path;  // Or a served model's name: see `NamesFiles`.
  std::string device = "cpu";
  int threads = 0;

  BenchOptions bench;
  GradOptions grad;
  InspectOptions inspect;
  OperatorOptions operators;
};

// On standard output.
absl::Status PrintText(const std::string& text);
template <typename Report>
absl::Status Print(const Options& options, const Report& report) {
  return PrintText(options.json ? AsJson(report) : AsText(report));
}

// For wrong usage.
absl::Status CheckGradOptions(const Options& options);
absl::Status CheckOperatorOptions(const OperatorOptions& options);

absl::Status Infer(const Options& options);
absl::Status Bench(const Options& options);
absl::Status Run(const Options& options);
absl::Status Grad(const Options& options);
absl::Status Op(const Options& options);
absl::Status Ops(const Options& options);
absl::Status Models(const Options& options);
absl::Status Load(const Options& options);
absl::Status Unload(const Options& options);
// Fails unless the server is ready.
absl::Status Health(const Options& options);

}  // namespace predictd::ctl
