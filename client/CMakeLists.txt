find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

predictd_library(predictd_client
  SOURCES client.cc connection.cc messages.cc
  PUBLIC predictd_graph
  PRIVATE predictd_protos absl::function_ref)

# Apart from the client, since its types are the engine's.
predictd_library(predictd_introspection_client
  SOURCES introspection.cc
  PUBLIC predictd_client predictd_describe predictd_operators
  PRIVATE predictd_protos absl::function_ref)

# The parts of predictctl that need neither a server nor a model.
predictd_library(predictd_ctl
  SOURCES
    ctl/bench.cc ctl/elements.cc ctl/inputs.cc ctl/latencies.cc ctl/layer_table.cc
    ctl/output_files.cc ctl/ranking.cc ctl/reports_json.cc ctl/reports_text.cc ctl/traffic.cc
  PUBLIC predictd_client
  PRIVATE
    predictd_describe predictd_image predictd_mxnet predictd_operators predictd_protos
    absl::str_format nlohmann_json::nlohmann_json)

predictd_program(predictctl
  SOURCES
    ctl/commands.cc ctl/connection.cc ctl/grad.cc ctl/grad_subject.cc ctl/inspect.cc ctl/local.cc
    ctl/main.cc ctl/operators.cc
  PRIVATE
    predictd_client predictd_cpu predictd_ctl predictd_describe predictd_frontends predictd_gpu
    predictd_introspection_client predictd_protos predictd_runtime CLI11::CLI11)
target_compile_definitions(predictctl PRIVATE PREDICTD_VERSION="${PROJECT_VERSION}")
# Parsing flags needs no speed, and optimising CLI11 takes long.
set_source_files_properties(ctl/main.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
