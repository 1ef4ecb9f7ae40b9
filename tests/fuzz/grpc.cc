#include <google/protobuf/unknown_field_set.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <future>

#include "protos/inference.pb.h"
#include "server/calls.h"
#include "server/grpc/reactor.h"
#include "tests/fuzz/stage.h"
#include "tests/fuzz/targets.h"

namespace predictd::fuzz {
namespace {

using google::protobuf::Message;
using server::ByteBudget;

// By field number, from 1. Inputs that are kept depend on it, so only append. Registering shared
// memory is left out, since it would open other programs'; and so is Plot, which starts Graphviz.
constexpr std::string_view kCalls[] = {"ModelInfer",
                                       "ModelReady",
                                       "ModelMetadata",
                                       "ModelConfig",
                                       "ModelStatistics",
                                       "RepositoryModelLoad",
                                       "Describe",
                                       "ComputeGradients",
                                       "CallOperator",
                                       "RepositoryIndex",
                                       "SystemSharedMemoryStatus"};

// What the daemon's unary call does once it has the request's bytes.
class Exchange final : public server::InferExchange {
 public:
  explicit Exchange(const std::string& request) : slice_(request), request_(&slice_, 1) {}

  absl::Status Read(Message& message) {
    return server::ParseRequest(request_, Stage::Get().service().options().max_request_bytes,
                                message);
  }
  static absl::Status Write(const Message& reply) {
    grpc::ByteBuffer bytes;
    PD_RETURN_IF_ERROR(server::SerializeReply(reply, bytes));
    const std::unique_ptr<Message> received(reply.New());
    Require(grpc::SerializationTraits<Message>::Deserialize(&bytes, received.get()).ok(),
            "a client can parse the reply");
    return absl::OkStatus();
  }

  absl::Status ReadRequest(inference::ModelInferRequest& message) override { return Read(message); }
  absl::Status WriteReply(inference::ModelInferResponse& reply, ByteBudget::Ticket) override {
    return Write(reply);
  }
  void Finish(const absl::Status& status) override { finished_.set_value(status); }

  absl::Status Await() { return status_.get(); }

 private:
  grpc::Slice slice_;
  grpc::ByteBuffer request_;
  std::promise<absl::Status> finished_;
  std::future<absl::Status> status_ = finished_.get_future();
};

absl::Status Send(std::string_view name, const std::string& request) {
  Stage& stage = Stage::Get();
  const auto exchange = std::make_shared<Exchange>(request);
  const auto inspections = server::IntrospectionCalls();
  if (name == "ModelInfer") {
    stage.service().Infer(exchange, {.bytes = request.size()});
  } else if (const auto inspection = std::ranges::find(inspections, name, &server::Call::name);
             inspection != inspections.end()) {
    stage.introspector().Submit(
        *inspection,
        {.bytes = request.size(),
         .deadline = std::chrono::system_clock::now() + std::chrono::seconds(2)},
        {.read_request = [=](Message& message) { return exchange->Read(message); },
         .write_reply = [](const Message& reply, auto) { return Exchange::Write(reply); },
         .finish = [=](const absl::Status& status) { exchange->Finish(status); }});
  } else {
    const server::Call& call = server::CallNamed(name);
    const std::unique_ptr<Message> message(call.request->New());
    PD_RETURN_IF_ERROR(exchange->Read(*message));
    call.run(stage.service(), *message, [=](const server::CallResult& reply) {
      exchange->Finish(reply.ok() ? Exchange::Write(**reply) : reply.status());
    });
  }
  return exchange->Await();
}

}  // namespace

absl::Status CallGrpc(std::string_view envelope) {
  const google::protobuf::LogSilencer quiet;
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromArray(envelope.data(), static_cast<int>(envelope.size())) ||
      fields.empty()) {
    return Checked(Send("ModelInfer", std::string(envelope)));
  }
  const google::protobuf::UnknownField& field = fields.field(0);
  if (field.type() != field.TYPE_LENGTH_DELIMITED || field.number() > std::ssize(kCalls)) {
    return absl::CancelledError("not sent");
  }
  return Checked(Send(kCalls[field.number() - 1], field.length_delimited()));
}

}  // namespace predictd::fuzz
