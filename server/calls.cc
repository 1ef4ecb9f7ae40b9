#include "server/calls.h"

#include <algorithm>
#include <utility>

#include "core/base/guarded.h"
#include "protos/inference.pb.h"
#include "server/protocol/model_messages.h"
#include "server/repository/config_message.h"

namespace predictd::server {
namespace {

namespace pb = inference;
using google::protobuf::Message;

absl::Status ServerLive(Service& service, const pb::ServerLiveRequest&,
                        pb::ServerLiveResponse& reply) {
  reply.set_live(service.health().is_live());
  return absl::OkStatus();
}

absl::Status ServerReady(Service& service, const pb::ServerReadyRequest&,
                         pb::ServerReadyResponse& reply) {
  reply.set_ready(service.health().is_ready());
  return absl::OkStatus();
}

// An unknown model is not an error: clients poll this while they wait for one to appear.
absl::Status ModelReady(Service& service, const pb::ModelReadyRequest& request,
                        pb::ModelReadyResponse& reply) {
  reply.set_ready(service.repository().FindServed(request.name(), request.version()).ok());
  return absl::OkStatus();
}

absl::Status ServerMetadata(Service& service, const pb::ServerMetadataRequest&,
                            pb::ServerMetadataResponse& reply) {
  reply.set_name("predictd");
  reply.set_version(PREDICTD_VERSION);
  for (const char* extension : {"binary_tensor_data", "classification", "model_configuration",
                                "model_repository", "schedule_policy", "statistics"}) {
    reply.add_extensions(extension);
  }
  if (service.options().allow_shared_memory) reply.add_extensions("system_shared_memory");
  return absl::OkStatus();
}

absl::Status ModelMetadata(Service& service, const pb::ModelMetadataRequest& request,
                           pb::ModelMetadataResponse& reply) {
  const Repository& repository = service.repository();
  PD_ASSIGN_OR_RETURN(const auto model, repository.FindServed(request.name(), request.version()));
  EncodeMetadata(*model,
                 request.version().empty() ? repository.ServedVersions(model->name)
                                           : std::vector{model->version},
                 reply);
  return absl::OkStatus();
}

absl::Status GetModelConfig(Service& service, const pb::ModelConfigRequest& request,
                            pb::ModelConfigResponse& reply) {
  PD_ASSIGN_OR_RETURN(const auto model,
                      service.repository().FindServed(request.name(), request.version()));
  EncodeConfig(*model, *reply.mutable_config());
  return absl::OkStatus();
}

absl::Status Statistics(Service& service, const pb::ModelStatisticsRequest& request,
                        pb::ModelStatisticsResponse& reply) {
  const std::string& name = request.name();
  const std::string& version = request.version();
  if (!name.empty()) PD_RETURN_IF_ERROR(service.repository().FindServed(name, version).status());
  for (const Repository::Entry& model : service.repository().List()) {
    if (model->served && (name.empty() || name == model->name) &&
        (version.empty() || version == Text(model->version))) {
      EncodeStatistics(*model, *reply.add_model_stats());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNamesNoRepository(const std::string& name) {
  if (name.empty()) return absl::OkStatus();
  return Invalid("expected an empty repository_name, found ", Quoted(name));
}

absl::Status RepositoryIndex(Service& service, const pb::RepositoryIndexRequest& request,
                             pb::RepositoryIndexResponse& reply) {
  PD_RETURN_IF_ERROR(CheckNamesNoRepository(request.repository_name()));
  for (const Repository::Entry& model : service.repository().List()) {
    if (model->served || !request.ready()) AddToIndex(*model, reply);
  }
  return absl::OkStatus();
}

template <typename Reply>
ModelControl::Done WithEmptyReply(const CallDone& done) {
  return [done](const absl::Status& status) {
    done(status.ok() ? CallResult(std::make_shared<Reply>()) : CallResult(status));
  };
}

absl::StatusOr<std::optional<std::string>> ConfigOf(const pb::RepositoryModelLoadRequest& request) {
  PD_RETURN_IF_ERROR(CheckNamesNoRepository(request.repository_name()));
  std::optional<std::string> config;
  for (const auto& [key, value] : request.parameters()) {
    if (key.starts_with("file:")) {
      return Unsupported("the upload ", Quoted(key), " is refused: files come from the repository");
    }
    if (key != "config") return Invalid("expected the parameter 'config', found ", Quoted(key));
    if (!value.has_string_param()) return Invalid("expected a string for the parameter 'config'");
    config = value.string_param();
  }
  return config;
}

void Load(Service& service, const Message& message, const CallDone& done) {
  const auto& request = static_cast<const pb::RepositoryModelLoadRequest&>(message);
  absl::StatusOr<std::optional<std::string>> config = ConfigOf(request);
  if (!config.ok()) return done(config.status());
  service.control().Load(request.model_name(), *std::move(config),
                         WithEmptyReply<pb::RepositoryModelLoadResponse>(done));
}

// The parameter unload_dependents changes nothing, since no model depends on another.
void Unload(Service& service, const Message& message, const CallDone& done) {
  const auto& request = static_cast<const pb::RepositoryModelUnloadRequest&>(message);
  const absl::Status status = CheckNamesNoRepository(request.repository_name());
  if (!status.ok()) return done(status);
  service.control().Unload(request.model_name(),
                           WithEmptyReply<pb::RepositoryModelUnloadResponse>(done));
}

absl::Status RegionStatus(Service& service, const pb::SystemSharedMemoryStatusRequest& request,
                          pb::SystemSharedMemoryStatusResponse& reply) {
  const std::string& name = request.name();
  if (!name.empty()) PD_RETURN_IF_ERROR(service.shared_memory().Find(name).status());
  for (const RegionSpec& spec : service.shared_memory().List()) {
    if (!name.empty() && name != spec.name) continue;
    auto& region = (*reply.mutable_regions())[spec.name];
    region.set_name(spec.name);
    region.set_key(spec.key);
    region.set_offset(spec.offset);
    region.set_byte_size(spec.byte_size);
  }
  return absl::OkStatus();
}

absl::Status Register(Service& service, const pb::SystemSharedMemoryRegisterRequest& request,
                      pb::SystemSharedMemoryRegisterResponse&) {
  return service.shared_memory().Register({.name = request.name(),
                                           .key = request.key(),
                                           .offset = request.offset(),
                                           .byte_size = request.byte_size()});
}

absl::Status Unregister(Service& service, const pb::SystemSharedMemoryUnregisterRequest& request,
                        pb::SystemSharedMemoryUnregisterResponse&) {
  service.shared_memory().Unregister(request.name());
  return absl::OkStatus();
}

constexpr std::string_view kNoCudaRegions =
    "CUDA shared memory is not supported; use system shared memory (--allow-shared-memory)";

// Clients list and clear both kinds of region whichever they use, so only naming one is refused.
template <typename Request, typename Reply>
absl::Status NoCudaRegions(Service&, const Request& request, Reply&) {
  return request.name().empty() ? absl::OkStatus() : Unsupported(kNoCudaRegions);
}

// A row for a function that has its answer at once.
template <auto kAnswer>
struct Immediate;
template <typename Request, typename Reply,
          absl::Status (*kAnswer)(Service&, const Request&, Reply&)>
struct Immediate<kAnswer> {
  static void Run(Service& service, const Message& request, const CallDone& done) {
    done(Guarded([&]() -> CallResult {
      auto reply = std::make_shared<Reply>();
      PD_RETURN_IF_ERROR(kAnswer(service, static_cast<const Request&>(request), *reply));
      return reply;
    }));
  }
  static Call Row(std::string_view name, Right right) {
    return {.name = name, .right = right, .request = &Request::default_instance(), .run = Run};
  }
};

}  // namespace

std::span<const Call> Calls() {
  using enum Right;
  static const Call calls[] = {
      {.name = "ModelInfer", .has_tensors = true},
      {.name = "ModelStreamInfer", .has_tensors = true},
      Immediate<ServerLive>::Row("ServerLive", kNone),
      Immediate<ServerReady>::Row("ServerReady", kNone),
      Immediate<ModelReady>::Row("ModelReady", kNone),
      Immediate<ServerMetadata>::Row("ServerMetadata", kInfer),
      Immediate<ModelMetadata>::Row("ModelMetadata", kInfer),
      Immediate<GetModelConfig>::Row("ModelConfig", kInfer),
      Immediate<Statistics>::Row("ModelStatistics", kInfer),
      Immediate<RepositoryIndex>::Row("RepositoryIndex", kInfer),
      {.name = "RepositoryModelLoad",
       .right = kAdmin,
       .request = &pb::RepositoryModelLoadRequest::default_instance(),
       .run = Load},
      {.name = "RepositoryModelUnload",
       .right = kAdmin,
       .request = &pb::RepositoryModelUnloadRequest::default_instance(),
       .run = Unload},
      Immediate<RegionStatus>::Row("SystemSharedMemoryStatus", kInfer),
      Immediate<Register>::Row("SystemSharedMemoryRegister", kAdmin),
      Immediate<Unregister>::Row("SystemSharedMemoryUnregister", kAdmin),
      Immediate<NoCudaRegions<pb::CudaSharedMemoryStatusRequest,
                              pb::CudaSharedMemoryStatusResponse>>::Row("CudaSharedMemoryStatus",
                                                                        kInfer),
      Immediate<
          NoCudaRegions<pb::CudaSharedMemoryUnregisterRequest,
                        pb::CudaSharedMemoryUnregisterResponse>>::Row("CudaSharedMemoryUnregister",
                                                                      kAdmin),
      {.name = "CudaSharedMemoryRegister", .right = kAdmin, .refusal = kNoCudaRegions},
      {.name = "TraceSetting",
       .right = kAdmin,
       .refusal = "tracing is not supported; the log tells where a slow request's time went"},
      {.name = "LogSettings",
       .right = kAdmin,
       .refusal = "log settings are not supported; the log is set up by flags"},
      {.name = "Generate", .refusal = "text generation is not supported; use infer"},
  };
  return calls;
}

const Call& CallNamed(std::string_view name) {
  return *std::ranges::find(Calls(), name, &Call::name);
}

}  // namespace predictd::server
