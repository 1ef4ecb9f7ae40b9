#include "server/daemon.h"

#include <cstdlib>
#include <utility>

#include "server/http/routes.h"
#include "server/introspection/introspector.h"
#include "server/log.h"

namespace predictd::server {
namespace {

template <typename Server>
std::string AddressOf(const std::unique_ptr<Server>& server) {
  return server ? ToString(server->endpoint()) : "off";
}

// Triton listens on every interface, so a manifest that was written for it names no host.
void WarnIfUnreachableInPod(const std::string& host) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment.
  if (std::getenv("KUBERNETES_SERVICE_HOST") == nullptr || host != ProtocolFlags().host) return;
  Log(Severity::kWarning, "probes and other pods cannot reach ", host, ": pass --host 0.0.0.0");
}

}  // namespace

Daemon::Daemon(const Flags& flags, std::unique_ptr<Scheduler> scheduler, Tokens tokens)
    : drain_limit_(flags.repository.drain_limit),
      metrics_(flags.scheduler.metrics),
      scheduler_(std::move(scheduler)),
      loader_(repository_, *scheduler_, metrics_, flags.repository.loader,
              {flags.repository.model, flags.scheduler.queue, flags.scheduler.batch,
               flags.protocol.service.allow_introspection}),
      service_(repository_, loader_, health_, metrics_, flags.protocol.service, std::move(tokens)) {
  metrics_.WatchDevices(*scheduler_);
  if (flags.protocol.service.allow_introspection) {
    introspector_ = std::make_unique<Introspector>(service_, *scheduler_, flags.repository.model);
  }
}

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(const Flags& flags,
                                                      std::unique_ptr<Scheduler> scheduler,
                                                      std::function<void()> on_failure) {
  const std::string& token_file = flags.protocol.token_file;
  absl::StatusOr<Tokens> tokens = token_file.empty() ? Tokens() : Tokens::Load(token_file);
  PD_RETURN_IF_ERROR(WithContext(tokens.status(), "--token-file"));
  std::unique_ptr<Daemon> daemon(new Daemon(flags, std::move(scheduler), *std::move(tokens)));
  PD_RETURN_IF_ERROR(daemon->Listen(flags.protocol));
  daemon->scheduler_->ObserveLostDevice(
      [&health = daemon->health_, on_failure = std::move(on_failure)](const absl::Status& cause) {
        Log(Severity::kError, "not live: only a new process can use the device: ", cause.message());
        health.MarkFailed();
        on_failure();
      });
  PD_RETURN_IF_ERROR(daemon->loader_.Start(daemon->health_));
  return daemon;
}

absl::Status Daemon::Listen(const ProtocolFlags& flags) {
  PD_ASSIGN_OR_RETURN(const std::shared_ptr<const Tls> tls, LoadTls(flags.tls));
  // The first server resolves it, so that all the ports are on one address.
  std::string host = flags.host;
  if (flags.allow_http) {
    auto http = HttpServer::Start({{host, flags.http_port}, tls, flags.timeouts, flags.http},
                                  ApiRoutes(service_));
    PD_RETURN_IF_ERROR(WithContext(http.status(), "--http-port"));
    http_server_ = *std::move(http);
    host = http_server_->endpoint().host;
  }
  if (flags.allow_metrics) {
    auto metrics =
        HttpServer::Start({.endpoint = {host, flags.metrics_port}, .timeouts = flags.timeouts},
                          MetricsRoutes(service_));
    PD_RETURN_IF_ERROR(WithContext(metrics.status(), "--metrics-port"));
    metrics_server_ = *std::move(metrics);
    host = metrics_server_->endpoint().host;
  }
  if (flags.allow_grpc) {
    auto grpc = GrpcServer::Start(
        service_, {{host, flags.grpc_port}, tls, flags.timeouts, flags.grpc, introspector_.get()});
    PD_RETURN_IF_ERROR(WithContext(grpc.status(), "--grpc-port"));
    grpc_server_ = *std::move(grpc);
    health_.Observe([this](const Health& health) { grpc_server_->SetHealth(health); });
  }
  WarnIfUnreachableInPod(host);
  Log(Severity::kInfo, "listening: gRPC ", AddressOf(grpc_server_), ", HTTP ",
      AddressOf(http_server_), ", metrics ", AddressOf(metrics_server_));
  return absl::OkStatus();
}

void Daemon::TurnUnready() {
  health_.MarkStopping();
  loader_.RequestStop();
}

void Daemon::AskClientsToReconnect() {
  if (grpc_server_) grpc_server_->AskClientsToReconnect();
}

Daemon::~Daemon() {
  TurnUnready();
  if (!service_.admission().Drain(drain_limit_)) {
    Log(Severity::kWarning, "cancelling the requests still in flight (--exit-timeout-secs)");
  }
  // Each of these could still call a part that is about to go.
  loader_.Stop();
  scheduler_->ObserveLostDevice(nullptr);
  health_.Observe(nullptr);
}

}  // namespace predictd::server
