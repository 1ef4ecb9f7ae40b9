#pragma once

#include <functional>
#include <memory>

#include "server/flags.h"
#include "server/grpc/server.h"
#include "server/http/server.h"
#include "server/repository/loader.h"
#include "server/scheduler/scheduler.h"

namespace predictd::server {

// The parts of the server, put together.
class Daemon {
 public:
  // Returns once the ports are listening and the models are listed. They load in the background.
  // `on_failure` is called, on any thread, if a device is lost; the daemon is then no longer live.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(const Flags& flags,
                                                       std::unique_ptr<Scheduler> scheduler,
                                                       std::function<void()> on_failure);

  // Turns unready, answers the requests in flight, and closes the ports. Blocks.
  ~Daemon();

  // For good. It goes on answering, but loads nothing more.
  void TurnUnready();
  // So that a balancer of connections sends them to another replica.
  void AskClientsToReconnect();
  bool has_failed() const { return !health_.is_live(); }

 private:
  Daemon(const Flags& flags, std::unique_ptr<Scheduler> scheduler, Tokens tokens);

  absl::Status Listen(const ProtocolFlags& flags);

  const Duration drain_limit_;
  // Each part uses only those above it, and so goes before them.
  Metrics metrics_;
  const std::unique_ptr<Scheduler> scheduler_;
  Repository repository_;
  Health health_;
  Loader loader_;
  Service service_;
  std::unique_ptr<Introspector> introspector_;  // Null without --allow-introspection.
  std::unique_ptr<HttpServer> http_server_;
  std::unique_ptr<HttpServer> metrics_server_;
  std::unique_ptr<GrpcServer> grpc_server_;
};

}  // namespace predictd::server
