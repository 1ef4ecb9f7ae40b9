#pragma once

#include <memory>

#include "server/endpoint.h"
#include "server/security/tls.h"
#include "server/service.h"

namespace predictd::server {

class Introspector;

struct GrpcLimits {
  // Of ModelStreamInfer. Each may be receiving a request at any time.
  int max_streams = 256;
  // Lets gRPC widen its windows, so that clients send before they are admitted.
  bool has_distant_clients = false;
};

struct GrpcOptions {
  Endpoint endpoint;               // Its host is numeric.
  std::shared_ptr<const Tls> tls;  // Null for plain text.
  Timeouts timeouts;
  GrpcLimits limits;
  Introspector* introspector = nullptr;  // Borrowed. Null without --allow-introspection.
};

// Serves the Open Inference Protocol, predictd.v1, grpc.health.v1 and reflection. Thread-safe.
class GrpcServer {
 public:
  // Borrows `service`.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(Service& service,
                                                           const GrpcOptions& options);

  // Closes the port and the connections, and waits for any call that is running on a worker. Calls
  // that are still open get UNAVAILABLE, so drain the service first.
  ~GrpcServer();

  // For a server that is about to stop: ends each connection once its calls are answered, and fails
  // none of them. Only the owner's thread may call it.
  void AskClientsToReconnect();

  // With the port that was really bound.
  const Endpoint& endpoint() const;

  // Tells the health protocol's clients.
  void SetHealth(const Health& health);

 private:
  struct State;
  explicit GrpcServer(std::unique_ptr<State> state);

  const std::unique_ptr<State> state_;
};

}  // namespace predictd::server
