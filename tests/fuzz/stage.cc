#include "tests/fuzz/stage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/backends/cpu/cpu_device.h"
#include "core/graph/builder.h"
#include "protos/tensor_codec.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"
#include "tests/support/status.h"

namespace predictd::fuzz {
namespace {

using server::ConfigSyntax;
using server::ParseConfig;
using test::Must;

// Far below the defaults, so that what passes them is quick.
const ModelOptions kModelOptions{
    .plan_cache = {.max_plans = 16},
    .compile = {.max_scratch_bytes = 4 << 20, .max_loop_iterations = 16}};
constexpr server::ServiceOptions kServiceOptions{.allow_introspection = true,
                                                 .allow_shared_memory = true,
                                                 .allow_compression = true,
                                                 .max_request_bytes = 1 << 20,
                                                 .max_image_pixels = 1 << 16};

constexpr char kPictureConfig[] = R"(
  max_batch_size: 4
  parameters { key: "image_size" value { string_value: "8" } }
  parameters { key: "image_channels" value { string_value: "grey" } })";

class Echo final : public Segment {
  absl::StatusOr<Graph> Lower(const Signature& signature) const override {
    if (signature.inputs.empty()) return Invalid("there is no input");
    GraphBuilder builder;
    const Value x = builder.Input(0, signature.inputs[0].type);
    return std::move(builder).Finish(std::vector(signature.outputs.size(), x));
  }
};

Program EchoOf(DType dtype) {
  return {.inputs = {{"x", dtype, {TensorSpec::kAnySize}}},
          .outputs = {{"y", dtype, {TensorSpec::kAnySize}}},
          .segment = std::make_unique<Echo>()};
}

}  // namespace

ModelFiles ExampleFiles() {
  const std::string folder = test::SourcePath("examples/models/digits/");
  return {.graph_path = folder + "digits-symbol.json",
          .weights_path = folder + "digits-0020.params",
          .labels_path = folder + "synset.txt"};
}

Stage& Stage::Get() {
  static Stage stage;
  return stage;
}

Stage::Stage()
    : scheduler_(cpu::NewDevice({.threads = 1}), 1),
      service_(repository_, *this, health_, metrics_, kServiceOptions),
      introspector_(service_, scheduler_, kModelOptions) {
  const ModelFiles example = ExampleFiles();
  const auto outline = std::make_shared<Outline>(Must(LoadOutline(example)));
  Publish("digits", Must(Prepare(Must(LoadProgram(example)), {}, outline)));
  Publish("picture", Must(Prepare(Must(LoadProgram(example)),
                                  Must(ParseConfig(kPictureConfig, ConfigSyntax::kText)))));
  for (int code = 0; code <= static_cast<int>(DType::kFloat64); ++code) {
    const auto dtype = static_cast<DType>(code);
    Publish(std::string(DatatypeName(dtype)), Must(Prepare(EchoOf(dtype))));
  }
  AddRegion();
}

absl::StatusOr<std::shared_ptr<const server::ServedModel>> Stage::Prepare(
    Program program, const server::ModelConfig& config, std::shared_ptr<const Outline> outline) {
  const server::ServingOptions options{.model = kModelOptions, .queue = {.max_bytes = 1 << 20}};
  return server::ServedModel::Create(std::move(program), options, scheduler_, model_metrics_,
                                     config, nullptr, std::move(outline));
}

void Stage::Load(std::string /*name*/, std::optional<std::string> config, Done done) {
  done(config ? ParseConfig(*config, ConfigSyntax::kJson).status() : absl::OkStatus());
}

void Stage::Unload(std::string /*name*/, Done done) { done(absl::OkStatus()); }

void Stage::Publish(const std::string& name, std::shared_ptr<const server::ServedModel> served) {
  repository_.Publish({{name, 1, model_metrics_, std::move(served)}});
}

void Stage::AddRegion() {
  constexpr size_t kBytes = 1024;
  const std::string key = Text("/predictd-fuzz-", getpid());
  const int file = shm_open(key.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  const bool is_added = file >= 0 && ftruncate(file, kBytes) == 0 &&
                        service_.shared_memory().Register({"region", key, 0, kBytes}).ok();
  close(file);
  shm_unlink(key.c_str());
  Require(is_added, "shared memory can be made");
}

}  // namespace predictd::fuzz
