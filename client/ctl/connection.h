// Turns the flags that say how to reach the server into a client.
#pragma once

#include <string>

#include "client/client.h"

namespace predictd::ctl {

struct ConnectionOptions {
  std::string server = "127.0.0.1:8001";
  double timeout_seconds = 60;
  int retries = 0;
  bool tls = false;  // Each of the other TLS settings implies it.
  std::string tls_ca_path;
  std::string tls_cert_path;
  std::string tls_key_path;
  std::string tls_server_name;
  std::string token_path;
};

// Reads the files that `options` name. Errors name the flag.
absl::StatusOr<client::Client> NewClient(const ConnectionOptions& options);

}  // namespace predictd::ctl
