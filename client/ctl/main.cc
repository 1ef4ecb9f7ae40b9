// predictctl's command line.
#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdio>
#include <exception>
#include <map>

#include "absl/synchronization/mutex.h"
#include "client/client.h"
#include "client/ctl/commands.h"
#include "client/ctl/inspect.h"
#include "client/ctl/local.h"
#include "client/ctl/reports.h"
#include "core/backends/cpu/process.h"
#include "core/runtime/saliency.h"

namespace predictd::ctl {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

constexpr double kMinTimeoutSeconds = 0.001;
constexpr double kMaxTimeoutSeconds = 1e6;
constexpr int kMaxThreads = 1024;
constexpr int kMaxRetries = 1000;
constexpr int kMaxTop = 1'000'000;

// Called on the parsed options, since CLI11 lets NaN through a range.
absl::Status CheckOptions(const Options& options) {
  PD_RETURN_IF_ERROR(WithContext(client::CheckAddress(options.connection.server), "--server"));
  PD_RETURN_IF_ERROR(WithContext(CheckDeviceName(options.device), "--device"));
  const double timeout = options.connection.timeout_seconds;
  if (std::isnan(timeout) || timeout < kMinTimeoutSeconds || timeout > kMaxTimeoutSeconds) {
    return Invalid("--timeout: expected ", kMinTimeoutSeconds, " to ", kMaxTimeoutSeconds,
                   " seconds, found ", timeout);
  }
  if (options.connection.tls_cert_path.empty() != options.connection.tls_key_path.empty()) {
    return Invalid("--tls-cert and --tls-key need each other");
  }
  for (const std::string& shape : options.inputs.shapes) {
    PD_RETURN_IF_ERROR(WithContext(ParseShapeArgument(shape).status(), "--shape"));
  }
  PD_RETURN_IF_ERROR(CheckGradOptions(options));
  PD_RETURN_IF_ERROR(CheckOperatorOptions(options.operators));
  return CheckBenchOptions(options.bench);
}

void AddServerFlags(CLI::App& app, Options& all) {
  ConnectionOptions& options = all.connection;
  app.add_option("--server", options.server,
                 Text("The server's gRPC address, or its replicas' with commas; by default ",
                      options.server))
      ->type_name("HOST:PORT")
      ->each([&all](const std::string&) { all.names_server = true; });
  app.add_option("--timeout", options.timeout_seconds,
                 Text("The longest wait for each answer; by default ", options.timeout_seconds))
      ->type_name("SECONDS");
  app.add_option("--retries", options.retries,
                 "How many times to try again if no replica is available")
      ->type_name("N")
      ->check(CLI::Range(0, kMaxRetries));
  app.add_flag("--tls", options.tls, "Use TLS; each --tls-* flag implies it");
  // An unset variable in a script must not turn TLS or the token off.
  const auto add = [&](const char* flag, const char* kind, std::string& value, const char* help) {
    app.add_option(flag, value, help)->type_name(kind)->check([](const std::string& given) {
      return std::string(given.empty() ? "expected a value, found none" : "");
    });
  };
  add("--tls-ca", "FILE", options.tls_ca_path, "The authorities to trust; by default the system's");
  add("--tls-server-name", "NAME", options.tls_server_name,
      "The name in the server's certificate, if it is not the host of --server");
  add("--tls-cert", "FILE", options.tls_cert_path, "The client's certificate, for mutual TLS");
  add("--tls-key", "FILE", options.tls_key_path, "That certificate's key");
  add("--token-file", "FILE", options.token_path, "A file that holds a bearer token");
}

// Takes one value each time, so that it cannot swallow the argument after it.
CLI::Option* AddRepeated(CLI::App& command, const std::string& flag, const std::string& value_name,
                         std::vector<std::string>& values, const std::string& help) {
  return command.add_option(flag, values, help)->type_name(value_name)->allow_extra_args(false);
}

void AddInputFlags(CLI::App& command, Options& options) {
  AddRepeated(command, "--input", "NAME=FILE.npy", options.inputs.files,
              "An input; NAME= is optional if the model has only one");
  CLI::Option* random = command.add_flag("--random", options.inputs.random,
                                         "Give the other inputs random values, the same each time");
  AddRepeated(command, "--shape", "NAME=1,3,224,224", options.inputs.shapes,
              "A random input's shape, where the model leaves it open")
      ->needs(random);
}

void RequireInputs(CLI::App& command, const Options& options) {
  command.callback([&command, &options] {
    if (options.inputs.files.empty() && !options.inputs.random && options.pictures.empty()) {
      throw CLI::RequiredError(command.get_name() == "run"
                                   ? "--input NAME=FILE.npy or --random"
                                   : "A picture, --input NAME=FILE.npy or --random");
    }
  });
}

void AddTensorFlags(CLI::App& command, Options& options) {
  AddInputFlags(command, options);
  RequireInputs(command, options);
  AddRepeated(command, "--output", "NAME", options.outputs,
              "An output to ask for; by default all the model's own");
  CLI::Option* output_dir =
      command.add_option("--output-dir", options.output_dir, "Save each output there as NAME.npy")
          ->type_name("DIR");
  command.add_option("--top", options.top, "Print each row's K best classes, with their labels")
      ->type_name("K")
      ->check(CLI::Range(1, kMaxTop))
      ->excludes(output_dir);
}

void AddDeviceFlags(CLI::App& command, Options& options) {
  command.add_option("--device", options.device, Text("Where to run; by default ", options.device))
      ->type_name("auto|cpu|cuda[:N]");
  command.add_option("--threads", options.threads, "How many threads; 0 means all usable cores")
      ->check(CLI::Range(0, kMaxThreads));
}

// For a command that takes a served model or files.
void AddSubjectFlags(CLI::App& command, Options& options) {
  command
      .add_option("MODEL", options.path, "A served model's name, or the path of a model's files")
      ->required();
  command.add_option("--model", options.model, "Which model, if the path holds several")
      ->type_name("NAME");
  command.add_option("--model-version", options.model_version, "By default the server chooses")
      ->type_name("N");
}

void AddRunFlags(CLI::App& run, Options& options) {
  run.add_option("PATH", options.path, "A model's file or folder, or a repository")->required();
  run.add_option("--model", options.model, "Which model, if PATH holds several")->type_name("NAME");
  AddDeviceFlags(run, options);
  AddTensorFlags(run, options);
}

void AddInspectFlags(CLI::App& describe, CLI::App& plot, Options& options) {
  InspectOptions& wanted = options.inspect;
  for (CLI::App* command : {&describe, &plot}) {
    AddSubjectFlags(*command, options);
    AddRepeated(*command, "--shape", "NAME=1,3,224,224", options.inputs.shapes,
                "An input's shape; by default the declared one, or a batch of 1");
    AddRepeated(*command, "--input", "NAME=FILE.npy", options.inputs.files,
                "An input, for its shape");
    command->add_flag("--random", options.inputs.random,
                      "Not needed: inputs with no file are random");
  }
  describe.add_flag("--profile", wanted.profile, "Also run the model, and time each layer");
  AddDeviceFlags(describe, options);
  plot.add_option("--format", wanted.format, "By default the file's extension, or else dot")
      ->type_name("dot|svg|png");
  plot.add_option("-o", wanted.file, "Write there, and not to standard output")->type_name("FILE");
  plot.add_flag("--weights", wanted.show_weights, "Draw the weights too");
  plot.callback([&options] {
    const absl::Status usage = CheckPlotOptions(options);
    if (!usage.ok()) throw CLI::ValidationError(Text(usage.message()));
  });
}

void AddGradFlags(CLI::App& grad, Options& options) {
  GradOptions& wanted = options.grad;
  AddSubjectFlags(grad, options);
  grad.add_option("PICTURE", options.pictures, "JPEG or PNG files, which make one batch");
  AddInputFlags(grad, options);
  RequireInputs(grad, options);
  AddRepeated(grad, "--wrt", "NAME=null|write|add", wanted.targets,
              "An input or weight, and what becomes of its gradient; by default each float input");
  AddRepeated(grad, "--output", "NAME", options.outputs,
              "A tensor to differentiate; by default the model's own outputs");
  CLI::Option* given = AddRepeated(grad, "--output-grad", "NAME=FILE.npy", wanted.output_gradients,
                                   "An output's gradient; by default ones");
  grad.add_option("--class", wanted.class_index, "Differentiate one class, or each row's best")
      ->type_name("INDEX|top")
      ->excludes(given);
  CLI::Option* integrated = grad.add_flag("--integrated", wanted.integrated,
                                          "Also integrate each input's gradients, from zeros");
  grad.add_option("--steps", wanted.steps, Text("In how many steps; by default ", wanted.steps))
      ->type_name("N")
      ->check(CLI::Range(1, IntegrationOptions::kMaxSteps))
      ->needs(integrated);
  grad.add_option("--output-dir", options.output_dir,
                  "Save each gradient there as NAME.npy, and a picture's heat map beside it")
      ->type_name("DIR");
  AddDeviceFlags(grad, options);
}

void AddOpFlags(CLI::App& op, Options& options) {
  OperatorOptions& wanted = options.operators;
  op.add_option("NAME", wanted.name, "An MXNet operator's name or alias");
  op.add_flag("--list", wanted.list, "List the operators that can be called, or describe NAME");
  AddRepeated(op, "--attr", "KEY=VALUE", wanted.attributes, "An attribute, such as kernel=(3,3)");
  AddRepeated(op, "--input", "NAME=FILE.npy", options.inputs.files,
              "An input or weight; without NAME=, the next one");
  CLI::Option* random = op.add_flag("--random", options.inputs.random,
                                    "Make an input of random values for each --shape");
  AddRepeated(op, "--shape", "NAME=2,3", options.inputs.shapes, "A random input")->needs(random);
  op.add_option("--output-dir", options.output_dir, "Save each output there as NAME.npy")
      ->type_name("DIR");
  AddDeviceFlags(op, options);
  op.callback([&wanted] {
    if (wanted.name.empty() && !wanted.list) throw CLI::RequiredError("NAME or --list");
  });
}

void AddOpsFlags(CLI::App& ops, OperatorOptions& wanted) {
  ops.add_option("NAME", wanted.name, "An operator to describe in full");
  ops.add_option("--format", wanted.format, "Only this format's")
      ->type_name("mxnet|onnx|tensorflow");
  ops.add_option("--category", wanted.category, "Only this category; its start is enough")
      ->type_name("TITLE");
  ops.add_flag("--markdown", wanted.markdown, "Print the page of the manual");
}

void AddBenchFlags(CLI::App& bench, Options& options) {
  BenchOptions& load = options.bench;
  const auto add_list = [&](const char* flag, auto& values, const char* help) {
    return bench.add_option(flag, values, help)
        ->type_name("N,...")
        ->delimiter(',')
        ->allow_extra_args(false);
  };
  CLI::Option* concurrency = add_list("--concurrency", load.concurrencies,
                                      "Clients that each send when answered; by default 1");
  add_list("--rate", load.rates, "Requests a second, sent without waiting for answers")
      ->excludes(concurrency);
  bench
      .add_option("--duration", load.duration_seconds,
                  Text("How long each level is measured; by default ", load.duration_seconds))
      ->type_name("SECONDS");
  bench
      .add_option("--warm-up", load.warm_up_seconds,
                  Text("How long each level runs before that; by default ", load.warm_up_seconds))
      ->type_name("SECONDS");
  AddRepeated(bench, "--input", "NAME=FILE.npy", options.inputs.files,
              "An input; the others get random values");
  bench.add_flag("--random", options.inputs.random, "Needed only beside pictures");
  AddRepeated(bench, "--shape", "NAME=1,3,224,224", options.inputs.shapes,
              "A random input's shape, where the model leaves it open");
  AddRepeated(bench, "--output", "NAME", options.outputs,
              "An output to ask for; by default all the model's own");
}

// What to do for each command, by its name.
using Actions = std::map<std::string, absl::Status (*)(const Options&)>;

Actions DefineCommands(CLI::App& app, Options& options) {
  app.require_subcommand(0, 1);  // Demanding one would hide the complaint about a misspelt one.
  Actions actions;
  const auto add = [&](const char* name, Actions::mapped_type action,
                       const char* help) -> CLI::App& {
    actions[name] = action;
    return *app.add_subcommand(name, help);
  };
  const auto with_model = [&](CLI::App& command) -> CLI::App& {
    command.add_option("MODEL", options.model, "The model's name")->required();
    return command;
  };

  CLI::App& infer = with_model(add("infer", Infer, "Send inputs to a served model"));
  CLI::App& bench = with_model(add("bench", Bench, "Measure a model's throughput and latency"));
  for (CLI::App* sender : {&infer, &bench}) {
    sender->add_option("PICTURE", options.pictures, "JPEG or PNG files, which make one batch");
    sender->add_option("--model-version", options.model_version, "By default the server chooses")
        ->type_name("N");
  }
  AddTensorFlags(infer, options);
  AddBenchFlags(bench, options);
  AddRunFlags(add("run", Run, "Run a model from its files, with no server"), options);
  CLI::App& describe =
      add("describe", DescribeCommand, "List a model's inputs, outputs and layers");
  AddInspectFlags(describe, add("plot", PlotCommand, "Draw a model's graph"), options);
  AddGradFlags(add("grad", Grad, "Compute a model's gradients, and draw saliency heat maps"),
               options);
  AddOpFlags(add("op", Op, "Run one MXNet operator on tensors"), options);
  AddOpsFlags(add("ops", Ops, "List the operators of every format"), options.operators);
  add("models", Models, "List the server's models");
  add("health", Health, "Tell whether the server is live and ready");
  with_model(add("load", Load, "Load or reload a model, and wait until it is ready"));
  with_model(add("unload", Unload, "Unload a model"));

  // These may stand before or after a command's name.
  std::vector<CLI::App*> owners = app.get_subcommands({});
  owners.push_back(&app);
  for (CLI::App* owner : owners) {
    const bool is_local = owner->get_name() == "run" || owner->get_name() == "ops";
    if (!is_local) AddServerFlags(*owner, options);
    owner->add_flag("--json", options.json, "Print JSON, for scripts");
  }
  return actions;
}

int Fail(int exit_code, const std::string& message) {
  std::fputs(PrintableLines("predictctl: " + message).c_str(), stderr);
  return exit_code;
}

int Main(int argc, char** argv) {
  Options options;
  CLI::App app("Talks to predictd, and runs models without it.", "predictctl");
  app.set_version_flag("--version", "predictctl " PREDICTD_VERSION);
  const Actions actions = DefineCommands(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {  // For help or the version.
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Fail(kExitUsage, Text(error.what(), "\nRun with --help for more information."));
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kExitUsage;
  }
  if (const absl::Status usage = CheckOptions(options); !usage.ok()) {
    return Fail(kExitUsage, Text(usage.message()));
  }

  const std::string& command = app.get_subcommands().front()->get_name();
  if (command == "run" || NamesFiles(options)) cpu::RestartWithShortOpenMpSpin(argv);
  const absl::Status status = actions.at(command)(options);
  if (absl::IsUnauthenticated(status) && options.connection.token_path.empty()) {
    return Fail(kExitFailure, "the server wants a bearer token; give one with --token-file");
  }
  return status.ok() ? 0 : Fail(kExitFailure, Text(status.message()));
}

}  // namespace
}  // namespace predictd::ctl

int main(int argc, char** argv) {
  // Debian's Abseil has it on, which slows each of gRPC's locks, and so `bench`.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  try {
    return predictd::ctl::Main(argc, argv);
  } catch (const std::exception& error) {  // Such as running out of memory.
    std::fprintf(stderr, "predictctl: %s\n", error.what());
    return predictd::ctl::kExitFailure;
  }
}
