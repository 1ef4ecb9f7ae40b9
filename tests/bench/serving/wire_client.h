// The client's side of one connection, without its socket. A stock gRPC client takes more CPU than
// the servers that are measured, so these speak just enough of each protocol.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace predictd::bench {

// One request at a time.
class WireClient {
 public:
  virtual ~WireClient() = default;

  // `body` must stay until it is answered.
  virtual void Ask(std::string_view body) = 0;
  // Takes bytes from the server. True once they complete an answer, and an error for a refusal.
  virtual absl::StatusOr<bool> Hear(std::string_view bytes) = 0;

  // What both have left to be sent. The caller removes what it sends.
  std::string outgoing;
};

// `path` has fewer than 127 bytes.
std::unique_ptr<WireClient> NewGrpcClient(const std::string& path);
std::unique_ptr<WireClient> NewHttpClient(const std::string& path);

}  // namespace predictd::bench
