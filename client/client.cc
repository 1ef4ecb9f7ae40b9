#include "client/client.h"

#include "client/connection.h"
#include "client/messages.h"
#include "protos/inference.grpc.pb.h"

namespace predictd::client {
namespace {

using Stub = inference::GRPCInferenceService::Stub;

template <typename Response>
absl::Status FirstFailure(const std::vector<absl::StatusOr<Response>>& answers) {
  absl::Status status;
  for (const auto& answer : answers) status.Update(answer.status());
  return status;
}

// Fails only if no replica answered.
template <typename Request, typename Response>
absl::StatusOr<bool> AnySays(const Connection& connection,
                             Connection::Method<Stub, Request, Response> method,
                             bool (Response::*claim)() const) {
  const auto answers = connection.CallEach(method, {}, claim);
  bool is_answered = false;
  for (const auto& answer : answers) {
    if (answer.ok() && (*answer.*claim)()) return true;
    is_answered = is_answered || answer.ok();
  }
  if (is_answered) return false;
  return FirstFailure(answers);
}

}  // namespace

absl::StatusOr<Client> Client::Create(const std::string& addresses, const ClientOptions& options) {
  PD_ASSIGN_OR_RETURN(auto connection, Connection::Create(addresses, options));
  return Client(std::move(connection));
}

absl::StatusOr<bool> Client::IsLive() const {
  return AnySays(*connection_, &Stub::ServerLive, &inference::ServerLiveResponse::live);
}

absl::StatusOr<bool> Client::IsReady() const {
  return AnySays(*connection_, &Stub::ServerReady, &inference::ServerReadyResponse::ready);
}

absl::StatusOr<std::vector<ModelStatus>> Client::ListModels() const {
  PD_ASSIGN_OR_RETURN(const auto response, connection_->Call(&Stub::RepositoryIndex));
  std::vector<ModelStatus> models;
  for (const auto& model : response.models()) {
    models.push_back({model.name(), model.version(), model.state(), model.reason()});
  }
  return models;
}

absl::StatusOr<ModelMetadata> Client::Metadata(const std::string& model,
                                               const std::string& version) const {
  inference::ModelMetadataRequest request;
  request.set_name(model);
  request.set_version(version);
  PD_ASSIGN_OR_RETURN(const auto response, connection_->Call(&Stub::ModelMetadata, request));
  return DecodeMetadata(response);
}

absl::StatusOr<std::map<std::string, std::string>> Client::Parameters(
    const std::string& model, const std::string& version) const {
  inference::ModelConfigRequest request;
  request.set_name(model);
  request.set_version(version);
  PD_ASSIGN_OR_RETURN(const auto response, connection_->Call(&Stub::ModelConfig, request));
  std::map<std::string, std::string> parameters;
  for (const auto& [key, value] : response.config().parameters()) {
    parameters[key] = value.string_value();
  }
  return parameters;
}

absl::Status Client::Load(const std::string& model) const {
  inference::RepositoryModelLoadRequest request;
  request.set_model_name(model);
  return FirstFailure(connection_->CallEach(&Stub::RepositoryModelLoad, request));
}

absl::Status Client::Unload(const std::string& model) const {
  inference::RepositoryModelUnloadRequest request;
  request.set_model_name(model);
  return FirstFailure(connection_->CallEach(&Stub::RepositoryModelUnload, request));
}

absl::StatusOr<InferResult> Client::Infer(const InferRequest& request) const {
  PD_ASSIGN_OR_RETURN(const auto message, EncodeRequest(request));
  PD_ASSIGN_OR_RETURN(auto response, connection_->Call(&Stub::ModelInfer, message));
  absl::StatusOr<InferResult> result = DecodeResponse(
      std::make_shared<const inference::ModelInferResponse>(std::move(response)), request.top > 0);
  if (result.ok()) return result;
  return absl::InternalError(
      Text("cannot read the reply of ", connection_->server(), ": ", result.status().message()));
}

absl::StatusOr<InferResult> Client::Infer(const std::string& model,
                                          std::span<const NamedTensor> inputs,
                                          std::span<const std::string> outputs) const {
  return Infer({.model = model,
                .inputs = {inputs.begin(), inputs.end()},
                .outputs = {outputs.begin(), outputs.end()}});
}

}  // namespace predictd::client
