#include "server/protocol_flags.h"

#include "server/flag_set.h"

namespace predictd::server {
namespace {

constexpr double kLeastTimeoutSeconds = 0.1;

void DeclareProtocols(FlagSet& set, ProtocolFlags& flags) {
  set.BeginGroup("Protocols");
  set.AddText("--host", "HOST", flags.host, "Address to listen on; 0.0.0.0 is every interface");
  set.AddPort("--http-port", flags.http_port, "REST");
  set.AddPort("--grpc-port", flags.grpc_port, "gRPC");
  set.AddPort("--metrics-port", flags.metrics_port, "Prometheus metrics");
  set.AddBoolean("--allow-http", flags.allow_http, "Open the REST port");
  set.AddBoolean("--allow-grpc", flags.allow_grpc, "Open the gRPC port");
  set.AddBoolean("--allow-metrics", flags.allow_metrics, "Open the metrics port");
  set.AddRule([&flags] {
    return flags.allow_http || flags.allow_grpc
               ? ""
               : "one of --allow-http and --allow-grpc must be true";
  });
  set.AddSwitch("--allow-introspection", flags.service.allow_introspection,
                "Open models' internal tensors, graphs and gradients, and single operators");
  set.AddSwitch("--allow-shared-memory,--allow-client-shm", flags.service.allow_shared_memory,
                "Let clients on this machine pass tensors in system shared memory");
  set.AddSwitch("--allow-compression", flags.service.allow_compression,
                "Take requests that are compressed by gzip or deflate");
}

void DeclareLimits(FlagSet& set, ProtocolFlags& flags) {
  set.BeginGroup("Limits on clients");
  set.AddSize("--max-request-bytes", flags.service.max_request_bytes,
              "Largest request with tensors", FlagSet::kMaxCount);
  set.AddSize("--max-receiving-bytes", flags.service.max_receiving_bytes,
              "Requests that are on their way to a model's queue, in all");
  set.AddSize("--max-sending-bytes", flags.service.max_sending_bytes,
              "Replies that their clients have not yet taken, in all");
  set.AddCount("--max-image-pixels", flags.service.max_image_pixels,
               "Pixels in all the pictures of one request");
  set.AddCount("--max-http-connections", flags.http.max_connections,
               "HTTP connections that wait for their clients");
  set.AddCount("--max-grpc-streams", flags.grpc.max_streams, "Open streams of inference requests");
  set.AddSwitch("--grpc-distant-clients", flags.grpc.has_distant_clients,
                "Speed up large requests over long links, at the cost of memory under overload");
  set.AddSeconds("--transfer-timeout-secs", flags.timeouts.transfer,
                 "Time that a handshake, a request or a reply may take to cross",
                 kLeastTimeoutSeconds);
  set.AddSeconds("--idle-timeout-secs", flags.timeouts.idle,
                 "Time that a connection or a stream may go without a request",
                 kLeastTimeoutSeconds);
  set.AddSeconds(
      "--max-connection-age-secs", flags.timeouts.connection_age,
      "Time after which a client must connect again, and so finds new replicas; 0 is never");
}

// An empty path, as from an unset shell variable, must not turn a safeguard off.
std::string CheckNotEmpty(const std::string& path) {
  return path.empty() ? "expected a file, found an empty string" : "";
}

void DeclareSecurity(FlagSet& set, ProtocolFlags& flags) {
  set.BeginGroup("Security");
  set.AddText("--tls-cert", "FILE", flags.tls.certificate,
              "PEM certificate chain; turns on TLS for gRPC and REST", CheckNotEmpty);
  set.AddText("--tls-key", "FILE", flags.tls.key, "PEM key of that certificate", CheckNotEmpty);
  set.AddText("--tls-client-ca", "FILE", flags.tls.client_ca,
              "PEM authorities, one of which must have signed each client's certificate",
              CheckNotEmpty);
  set.AddText("--token-file", "FILE", flags.token_file,
              "Bearer tokens, one on each line with its rights: infer, admin", CheckNotEmpty);
  set.AddRule([&tls = flags.tls] {
    const bool has_any = !(tls.certificate.empty() && tls.key.empty() && tls.client_ca.empty());
    const bool lacks_one = tls.certificate.empty() || tls.key.empty();
    return has_any && lacks_one ? "TLS needs both --tls-cert and --tls-key" : "";
  });
}

}  // namespace

void DeclareFlags(FlagSet& set, ProtocolFlags& flags) {
  DeclareProtocols(set, flags);
  DeclareLimits(set, flags);
  DeclareSecurity(set, flags);
}

}  // namespace predictd::server
