#include "server/grpc/server.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/channel.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/codegen/client_unary_call.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "protos/health.pb.h"
#include "server/grpc/goaway.h"
#include "server/grpc/listener.h"
#include "server/grpc/reactor.h"
#include "server/introspection/introspector.h"
#include "server/log.h"

namespace predictd::server {
namespace {

using Bytes = grpc::ByteBuffer;
using grpc::internal::RpcMethod;

constexpr const char* kServiceName = "inference.GRPCInferenceService";
constexpr const char* kIntrospectionName = "predictd.v1.Introspection";

// For the last replies to leave the kernel's buffers: a connection that is closed while its client
// is still sending loses them.
constexpr std::chrono::milliseconds kFlushTime{100};
// For bytes still being received. Only a backstop: a tight quota resets calls at random.
constexpr size_t kBaseQuotaBytes = size_t{1} << 30;
constexpr size_t kLargestRequestsInQuota = 4;
// Only reflection takes a thread for each call.
constexpr int kMaxReflectionThreads = 32;
constexpr int kReadChunkBytes = 64 << 10;
constexpr std::chrono::minutes kPingPeriod{2};
// gRPC would drop a client that pings more often than every 5 minutes. Ours may do so each second.
constexpr std::chrono::milliseconds kLeastClientPingPeriod{500};

// Registers each call as the generated service would, but as a stream of bytes.
class Handlers final : public grpc::Service {
 public:
  Handlers(CallHost& host, std::string_view service, std::span<const Call> calls) {
    for (const Call& call : calls) {
      paths_.push_back(Text("/", service, "/", call.name));
      AddMethod(new grpc::internal::RpcServiceMethod(paths_.back().c_str(),
                                                     RpcMethod::BIDI_STREAMING, nullptr));
      auto handler =
          call.name == "ModelStreamInfer" ? NewStreamHandler(host) : NewUnaryHandler(host, call);
      MarkMethodRawCallback(paths_.size() - 1, handler.release());
    }
  }

 private:
  std::deque<std::string> paths_;  // gRPC keeps pointers to them.
};

// gRPC's callback threads sleep for 100 ms after each second without an event, and a call that
// arrives meanwhile waits for them. A call from within the process, more often than that, always
// leaves one of them awake.
void WakeCallbackThreads(grpc::Channel& own_server, std::chrono::milliseconds limit) {
  const std::string path = Text("/", kServiceName, "/ServerLive");
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + limit);
  const grpc::Slice nothing;
  Bytes reply;
  grpc::internal::BlockingUnaryCall(&own_server, RpcMethod(path.c_str(), RpcMethod::NORMAL_RPC),
                                    &context, Bytes(&nothing, 1), &reply);
}

void Tend(const std::stop_token& stop, CallHost& host,
          const std::shared_ptr<grpc::Channel>& own_server) {
  constexpr std::chrono::milliseconds kPeriod{700};
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  while (!timer.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
    host.CheckTimes();
    if (own_server) WakeCallbackThreads(*own_server, kPeriod);
  }
}

void SetUpLibrary() {
  // Debian's Abseil has it on, and then each of gRPC's locks goes through one global graph.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  gpr_set_log_function([](gpr_log_func_args* entry) {
    Log(entry->severity == GPR_LOG_SEVERITY_ERROR ? Severity::kWarning : Severity::kInfo,
        "gRPC: ", entry->message);
  });
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  // Links the health protocol's descriptors in, for reflection to find.
  grpc::health::v1::HealthCheckRequest::descriptor();
}

void SetLimits(grpc::ServerBuilder& builder, const GrpcOptions& options, size_t max_request_bytes) {
  // gRPC would buffer a whole message before refusing it anyway, and could not name our flag.
  builder.SetMaxReceiveMessageSize(-1);
  grpc::ResourceQuota quota("predictd");
  quota.Resize(kBaseQuotaBytes + kLargestRequestsInQuota * max_request_bytes);
  quota.SetMaxThreads(kMaxReflectionThreads);
  builder.SetResourceQuota(quota);
  // It would inflate a request before any limit or quota saw it.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  // Each connection keeps a buffer of this size, and so does each call that has a byte in one.
  builder.AddChannelArgument(GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE, kReadChunkBytes);
  // With wide windows every client sends its whole request, whether or not it is being read.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, options.limits.has_distant_clients ? 1 : 0);
}

void SetTimeouts(grpc::ServerBuilder& builder, const Timeouts& timeouts) {
  const auto set = [&](const char* name, std::chrono::nanoseconds time) {
    const int64_t ms = std::chrono::ceil<std::chrono::milliseconds>(time).count();
    builder.AddChannelArgument(name, static_cast<int>(std::min<int64_t>(ms, INT_MAX - 1)));
  };
  set(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, timeouts.transfer);
  set(GRPC_ARG_MAX_CONNECTION_IDLE_MS, timeouts.idle);
  // With no grace period, which would end the calls that are still running.
  if (timeouts.connection_age.count() > 0)
    set(GRPC_ARG_MAX_CONNECTION_AGE_MS, timeouts.connection_age);
  // These find a client that has vanished with a call open.
  set(GRPC_ARG_KEEPALIVE_TIME_MS, kPingPeriod);
  set(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, timeouts.transfer);
  set(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kLeastClientPingPeriod);
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const Tls* tls) {
  if (tls == nullptr) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls->client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->client_ca;
  options.pem_key_cert_pairs.push_back({.private_key = tls->key, .cert_chain = tls->certificate});
  return grpc::SslServerCredentials(options);
}

}  // namespace

struct GrpcServer::State {
  State(Service& service, const GrpcOptions& options)
      : host(service, options), endpoint(options.endpoint) {}

  // Protobuf would write a line for each malformed request.
  google::protobuf::LogSilencer silencer;
  CallHost host;
  Handlers handlers{host, kServiceName, Calls()};
  Handlers introspection_handlers{host, kIntrospectionName, IntrospectionCalls()};
  Endpoint endpoint;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<Listener> listener;
  std::jthread tender;
};

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Service& service,
                                                              const GrpcOptions& options) {
  SetUpLibrary();
  auto state = std::make_unique<State>(service, options);
  grpc::ServerBuilder builder;
  state->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      CredentialsFor(options.tls.get()));
  SetLimits(builder, options, service.options().max_request_bytes);
  SetTimeouts(builder, options.timeouts);
  builder.RegisterService(&state->handlers);
  builder.RegisterService(&state->introspection_handlers);
  state->server = builder.BuildAndStart();
  if (!state->server) return absl::InternalError("gRPC failed to start; the log says why");
  // gRPC's health protocol would begin by saying that the server is ready.
  state->server->GetHealthCheckService()->SetServingStatus(false);

  const auto hand_over = [&acceptor = *state->acceptor](int socket) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.fd = socket;
    acceptor.HandleNewConnection(&parameters);
  };
  PD_ASSIGN_OR_RETURN(state->listener, Listener::Start(options.endpoint, hand_over));
  state->endpoint.port = state->listener->port();
  return std::unique_ptr<GrpcServer>(new GrpcServer(std::move(state)));
}

GrpcServer::GrpcServer(std::unique_ptr<State> state) : state_(std::move(state)) {
  SetHealth(state_->host.service.health());
  state_->tender = std::jthread(Tend, std::ref(state_->host), state_->server->InProcessChannel({}));
}

GrpcServer::~GrpcServer() {
  state_->listener = nullptr;
  state_->tender = {};
  std::this_thread::sleep_for(kFlushTime);
  // This closes the connections. `Shutdown` would leave them open for a moment, and answer
  // CANCELLED to the calls that they bring, which clients do not try again.
  grpc_server_cancel_all_calls(state_->server->c_server());
  state_->server->Shutdown(std::chrono::system_clock::now() + kFlushTime);
}

void GrpcServer::AskClientsToReconnect() {
  state_->tender = {};  // Its channel would not survive.
  state_->tender = std::jthread(Tend, std::ref(state_->host), nullptr);
  if (!SendGoaways(state_->server->c_server())) {
    Log(Severity::kWarning, "this release of gRPC cannot ask clients to reconnect");
  }
}

const Endpoint& GrpcServer::endpoint() const { return state_->endpoint; }

void GrpcServer::SetHealth(const Health& health) {
  grpc::HealthCheckServiceInterface& protocol = *state_->server->GetHealthCheckService();
  protocol.SetServingStatus("liveness", health.is_live());
  for (const char* name : {"", "readiness", kServiceName}) {
    protocol.SetServingStatus(name, health.is_ready());
  }
}

}  // namespace predictd::server
