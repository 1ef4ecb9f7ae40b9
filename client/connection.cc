#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <future>
#include <mutex>
#include <random>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/messages.h"

namespace predictd::client {
namespace {

constexpr int kMaxErrorBytes = 1 << 20;

// How soon a replica that has come back, or has joined a name, is noticed. gRPC would wait for up
// to two minutes, and for 30 seconds.
constexpr int kRediscoveryMs = 5000;

// Before the first retry. Each later one waits twice as long.
constexpr std::chrono::duration<double> kFirstPause{0.05};
constexpr std::chrono::duration<double> kLongestPause{1};

std::vector<std::string> SplitAddresses(const std::string& addresses) {
  std::vector<std::string> each = absl::StrSplit(addresses, ',');
  for (std::string& address : each) absl::StripAsciiWhitespace(&address);
  return each;
}

bool IsLoopback(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("localhost:") ||
         address.starts_with("[::1]:");
}

absl::Status CheckPem(const std::string& text, std::string_view kind, const char* role) {
  if (text.empty() || text.find(Text(kind, "-----")) != std::string::npos) return absl::OkStatus();
  return Invalid("TLS: expected a PEM ", kind, " as ", role);
}

absl::Status CheckTls(const TlsOptions& tls) {
  if (tls.certificate.empty() != tls.key.empty()) {
    return Invalid("mutual TLS needs both the client's certificate and its key");
  }
  if (tls.key.find("ENCRYPTED") != std::string::npos) {
    return Invalid("TLS: the client's key has a passphrase; remove it with `openssl pkey`");
  }
  PD_RETURN_IF_ERROR(CheckPem(tls.authorities, "CERTIFICATE", "the authority"));
  PD_RETURN_IF_ERROR(CheckPem(tls.certificate, "CERTIFICATE", "the client's certificate"));
  return CheckPem(tls.key, "PRIVATE KEY", "the client's key");
}

// Finds a replica that has gone silent, while its calls still have time to go to another. A stock
// gRPC server, such as Triton's, drops a client at the third ping since it last answered a call. At
// half the timeout apart, that comes only once the call has timed out.
void SetKeepalive(grpc::ChannelArguments& arguments, std::chrono::milliseconds timeout) {
  constexpr int64_t kLeastMs = 1000;
  constexpr int64_t kLongestPeriodMs = 600'000;  // Stock servers accept any number of these.
  constexpr int64_t kLongestWaitMs = 10'000;
  const int64_t ms = timeout.count();
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS,
                   static_cast<int>(std::clamp(ms / 2, kLeastMs, kLongestPeriodMs)));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS,
                   static_cast<int>(std::clamp(ms / 4, kLeastMs, kLongestWaitMs)));
}

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address,
                                          const ClientOptions& options) {
  const std::optional<TlsOptions>& tls = options.tls;
  grpc::ChannelArguments arguments;
  SetKeepalive(arguments, options.timeout);
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // An error's text travels as metadata, which is otherwise limited to 8 KiB.
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, kMaxErrorBytes);
  // gRPC resends a call that a closing connection never delivered only if it has kept the request.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, kMaxMessageBytes);
  arguments.SetLoadBalancingPolicyName("round_robin");
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kRediscoveryMs);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, kRediscoveryMs);
  // gRPC would otherwise send even these through $http_proxy.
  if (IsLoopback(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!tls)
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  if (!tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  const auto credentials = grpc::SslCredentials({.pem_root_certs = tls->authorities,
                                                 .pem_private_key = tls->key,
                                                 .pem_cert_chain = tls->certificate});
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

// gRPC's connection errors are chains of causes, of which the last tells the most.
std::string LastCause(const std::string& message) {
  const size_t colon = message.rfind(": ");
  return Printable(colon == std::string::npos ? message : message.substr(colon + 2));
}

const char* TlsQuestion(const std::optional<TlsOptions>& tls) {
  if (!tls) return "does it want TLS?";
  return tls->key.empty()
             ? "does it use TLS, with a trusted certificate and without asking for the client's?"
             : "does it use TLS, and does each side trust the other's certificate?";
}

// Of a call that this client still wants, CANCELLED means that the server or a proxy was closing.
bool IsPassing(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

// From half to all of `pause`, so that clients which failed together do not return together.
std::chrono::duration<double> Jittered(std::chrono::duration<double> pause) {
  std::random_device entropy;
  return pause * std::uniform_real_distribution(0.5, 1.0)(entropy);
}

// False if it is stopped.
bool Sleep(std::chrono::duration<double> time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

}  // namespace

absl::Status CheckAddress(const std::string& addresses) {
  for (const std::string& address : SplitAddresses(addresses)) {
    const size_t colon = address.rfind(':');
    int port = 0;
    if (colon == std::string::npos || colon == 0 ||
        address.find_first_of("/ ") != std::string::npos ||
        !absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 1 || port > 65535) {
      return Invalid("expected HOST:PORT, such as 127.0.0.1:8001, found ", Quoted(address));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Connection>> Connection::Create(const std::string& addresses,
                                                                     const ClientOptions& options) {
  PD_RETURN_IF_ERROR(CheckAddress(addresses));
  if (options.tls) PD_RETURN_IF_ERROR(CheckTls(*options.tls));
  // gRPC aborts on other bytes in a header. The token is a secret, so it is not quoted.
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return Invalid("a token must be one word of printable ASCII");
  }
  if (options.retries < 0) return Invalid("expected 0 or more retries, found ", options.retries);
  return std::make_shared<const Connection>(addresses, options);
}

// The first turn is random, or else programs that make one call would all go to the first address.
Connection::Connection(const std::string& addresses, ClientOptions options)
    : options_(std::move(options)), turn_(std::random_device()()) {
  for (const std::string& address : SplitAddresses(addresses)) {
    const std::shared_ptr<grpc::Channel> channel = NewChannel(address, options_);
    replicas_.push_back({Printable(address), channel, std::make_unique<InferenceStub>(channel)});
  }
}

std::string Connection::server() const {
  return "the server at " + CommaList(replicas_, [](const Replica& each) { return each.address; });
}

// Those that are connected come first, then those that may yet be, then those that have failed.
// Each group rotates by itself, so that a dead replica's share is spread over all the others.
std::vector<const Connection::Replica*> Connection::NextTurn() const {
  std::array<std::vector<const Replica*>, 3> groups;
  for (const Replica& replica : replicas_) {
    const grpc_connectivity_state state = replica.channel->GetState(/*try_to_connect=*/true);
    const int doubt = (state != GRPC_CHANNEL_READY) + (state == GRPC_CHANNEL_TRANSIENT_FAILURE);
    groups[doubt].push_back(&replica);
  }
  const size_t turn = turn_++;
  std::vector<const Replica*> order;
  for (const std::vector<const Replica*>& group : groups) {
    for (size_t i = 0; i < group.size(); ++i) order.push_back(group[(turn + i) % group.size()]);
  }
  return order;
}

// Or until all have failed. A call that was given to a silent address would wait for it alone.
void Connection::AwaitAnyConnected(Clock::time_point deadline) const {
  constexpr std::chrono::milliseconds kLookPeriod{2};
  while (Clock::now() < deadline) {
    grpc::Channel* connecting = nullptr;
    for (const Replica& replica : replicas_) {
      const grpc_connectivity_state state = replica.channel->GetState(/*try_to_connect=*/true);
      if (state == GRPC_CHANNEL_READY) return;
      if (state != GRPC_CHANNEL_TRANSIENT_FAILURE) connecting = replica.channel.get();
    }
    if (connecting == nullptr) return;
    // Waiting on one channel lets gRPC work on all.
    connecting->WaitForConnected(Clock::now() + kLookPeriod);
  }
}

absl::Status Connection::SendToAny(Attempt attempt) const {
  return WithRetries([&](Clock::time_point deadline) {
    if (replicas_.size() > 1) AwaitAnyConnected(deadline);
    absl::Status first_failure;  // Of the likeliest replica, so the one that tells the most.
    for (const Replica* replica : NextTurn()) {
      absl::Status status = Send(*replica, attempt, deadline);
      if (!IsPassing(status)) return status;
      first_failure.Update(status);
    }
    return first_failure;
  });
}

std::vector<absl::Status> Connection::SendToEach(Attempt attempt,
                                                 const std::stop_token& stop) const {
  const auto send = [&](const Replica& replica) {
    const absl::Status status = WithRetries(
        [&](Clock::time_point deadline) { return Send(replica, attempt, deadline); }, stop);
    return replicas_.size() == 1 ? status : WithContext(status, replica.address);
  };
  std::vector<std::future<absl::Status>> others;
  for (size_t i = 1; i < replicas_.size(); ++i) {
    others.push_back(std::async(std::launch::async, send, std::cref(replicas_[i])));
  }
  std::vector<absl::Status> statuses = {send(replicas_[0])};
  for (std::future<absl::Status>& other : others) statuses.push_back(other.get());
  return statuses;
}

absl::Status Connection::WithRetries(
    absl::FunctionRef<absl::Status(Clock::time_point deadline)> send,
    const std::stop_token& stop) const {
  const Clock::time_point deadline = Clock::now() + options_.timeout;
  std::chrono::duration<double> pause = kFirstPause;
  for (int retry = 0;; ++retry) {
    absl::Status status = send(deadline);
    if (!IsPassing(status) || retry == options_.retries || deadline - Clock::now() <= pause ||
        !Sleep(Jittered(pause), stop)) {
      return status;
    }
    pause = std::min(2 * pause, kLongestPause);
  }
}

absl::Status Connection::Send(const Replica& replica, Attempt attempt,
                              Clock::time_point deadline) const {
  grpc::ClientContext context;
  context.set_deadline(deadline);
  if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
  const grpc::Status status = attempt(replica, context);
  return status.ok() ? absl::OkStatus() : Explain(replica, status);
}

absl::Status Connection::Explain(const Replica& replica, const grpc::Status& status) const {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const std::string who = "the server at " + replica.address;
  std::string message = status.error_message();
  if (code == absl::StatusCode::kDeadlineExceeded) {
    message = Text(who, " did not answer within ", options_.timeout.count() / 1e3, " s");
  } else if (code == absl::StatusCode::kUnavailable &&
             replica.channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY) {
    message = Text("cannot reach ", who, " (", LastCause(message),
                   "); is it running, is that its gRPC port, and ", TlsQuestion(options_.tls));
  } else if (message.empty()) {
    message = Text(who, " answered ", absl::StatusCodeToString(code));
  }
  return {code, message};
}

}  // namespace predictd::client
