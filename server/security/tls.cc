#include "server/security/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <string_view>

#include "core/base/file.h"
#include "core/base/saved_text.h"

namespace predictd::server {
namespace {

constexpr size_t kMaxFileBytes = size_t{4} << 20;
// With client certificates, OpenSSL resumes only sessions that have such a name.
constexpr unsigned char kSessionName[] = "predictd";

absl::StatusOr<std::string> ReadFor(std::string_view flag, const std::string& path) {
  const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxFileBytes);
  PD_RETURN_IF_ERROR(WithContext(bytes.status(), flag));
  absl::StatusOr<std::string> text = PlainText(*bytes);
  PD_RETURN_IF_ERROR(WithContext(text.status(), Text(flag, ": ", Printable(path))));
  return text;
}

absl::Status Unusable(std::string_view flag, const std::string& path, std::string_view expected) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return Invalid(flag, ": expected ", expected, " in ", Printable(path),
                 reason != nullptr ? Text(" (", reason, ")") : "");
}

absl::Status UseIdentity(const TlsFiles& files, SSL_CTX* context) {
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1) {
    return Unusable("--tls-cert", files.certificate, "a PEM certificate");
  }
  // By default OpenSSL would ask at the terminal for an encrypted key's password.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Unusable("--tls-key", files.key, "the certificate's own PEM key, not encrypted,");
  }
  return absl::OkStatus();
}

absl::Status RequireClientCertificates(const std::string& path, SSL_CTX* context) {
  if (SSL_CTX_load_verify_locations(context, path.c_str(), nullptr) != 1) {
    return Unusable("--tls-client-ca", path, "PEM certificates");
  }
  SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(path.c_str()));
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_session_id_context(context, kSessionName, sizeof(kSessionName));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Tls>> LoadTls(const TlsFiles& files) {
  if (files.certificate.empty() && files.key.empty() && files.client_ca.empty()) return nullptr;
  auto tls = std::make_shared<Tls>();
  PD_ASSIGN_OR_RETURN(tls->certificate, ReadFor("--tls-cert", files.certificate));
  PD_ASSIGN_OR_RETURN(tls->key, ReadFor("--tls-key", files.key));
  tls->context.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!tls->context) return absl::InternalError("cannot start OpenSSL");
  SSL_CTX_set_min_proto_version(tls->context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(tls->context.get(), SSL_OP_NO_RENEGOTIATION);
  PD_RETURN_IF_ERROR(UseIdentity(files, tls->context.get()));
  if (!files.client_ca.empty()) {
    PD_ASSIGN_OR_RETURN(tls->client_ca, ReadFor("--tls-client-ca", files.client_ca));
    PD_RETURN_IF_ERROR(RequireClientCertificates(files.client_ca, tls->context.get()));
  }
  return tls;
}

}  // namespace predictd::server
