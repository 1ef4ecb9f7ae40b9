#include "client/ctl/connection.h"

#include "absl/strings/ascii.h"
#include "core/base/file.h"
#include "core/base/saved_text.h"

namespace predictd::ctl {
namespace {

constexpr size_t kMaxTokenBytes = 4096;

// Empty if the flag was not given.
absl::StatusOr<std::string> ReadFlagsFile(std::string_view flag, const std::string& path) {
  if (path.empty()) return "";
  const absl::StatusOr<std::string> bytes = ReadFile(path);
  if (!bytes.ok()) return WithContext(bytes.status(), flag);
  absl::StatusOr<std::string> text = PlainText(*bytes);
  if (!text.ok()) return WithContext(text.status(), Text(flag, ": ", Quoted(path)));
  absl::StripAsciiWhitespace(&*text);
  if (text->empty()) return Invalid(flag, ": ", Quoted(path), " is empty");
  return text;
}

absl::StatusOr<std::optional<client::TlsOptions>> ReadTls(const ConnectionOptions& options) {
  client::TlsOptions tls{.server_name = options.tls_server_name};
  PD_ASSIGN_OR_RETURN(tls.authorities, ReadFlagsFile("--tls-ca", options.tls_ca_path));
  PD_ASSIGN_OR_RETURN(tls.certificate, ReadFlagsFile("--tls-cert", options.tls_cert_path));
  PD_ASSIGN_OR_RETURN(tls.key, ReadFlagsFile("--tls-key", options.tls_key_path));
  if (!options.tls && (tls.server_name + tls.authorities + tls.certificate + tls.key).empty()) {
    return std::nullopt;
  }
  return tls;
}

}  // namespace

absl::StatusOr<client::Client> NewClient(const ConnectionOptions& options) {
  const std::chrono::duration<double> timeout(options.timeout_seconds);
  client::ClientOptions settings{.timeout = std::chrono::round<std::chrono::milliseconds>(timeout),
                                 .retries = options.retries};
  PD_ASSIGN_OR_RETURN(settings.tls, ReadTls(options));
  PD_ASSIGN_OR_RETURN(settings.token, ReadFlagsFile("--token-file", options.token_path));
  if (settings.token.size() > kMaxTokenBytes ||
      settings.token.find_first_of(" \t\n") != std::string::npos) {
    return Invalid("--token-file: expected one token and nothing else in ",
                   Quoted(options.token_path));
  }
  return client::Client::Create(options.server, settings);
}

}  // namespace predictd::ctl
