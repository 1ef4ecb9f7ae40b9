// A client for predictd, or for any server of the Open Inference Protocol over gRPC.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/graph/program.h"
#include "core/tensor/tensor.h"

namespace predictd::client {

class Connection;

// Certificates and keys are PEM text, not paths.
struct TlsOptions {
  std::string authorities;  // Who may vouch for the server. Empty means the system's authorities.
  std::string server_name;  // What its certificate must say, if that is not the address's host.
  // For mutual TLS, both of these.
  std::string certificate;
  std::string key;
};

struct ClientOptions {
  // The longest that one call may take, with all its retries.
  std::chrono::milliseconds timeout = std::chrono::seconds(60);
  std::optional<TlsOptions> tls;
  std::string token;  // A bearer token for every call. Without TLS it travels in the clear.
  // How many more times a call is tried, after a growing pause, once every address has been found
  // UNAVAILABLE.
  int retries = 0;
};

struct ModelStatus {
  std::string name;
  std::string version;
  std::string state;   // Such as READY, LOADING or UNAVAILABLE.
  std::string reason;  // Why it is not ready.

  bool ready() const { return state == "READY"; }
};

struct ModelMetadata {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::map<std::string, std::string> properties;  // Such as "device".
};

struct InferRequest {
  std::string model;
  std::string version;  // Empty leaves the choice to the server.
  std::vector<NamedTensor> inputs;
  // JPEG or PNG files' contents, one for each row, by the name of an input that takes pictures.
  std::map<std::string, std::vector<std::string>> pictures;
  std::vector<std::string> outputs;  // Empty means the model's own.
  // Above 0, asks for that many of each row's best classes in place of the outputs' values, and
  // `outputs` must then name them.
  int top = 0;
};

struct ScoredClass {
  double score = 0;
  int64_t index = 0;
  std::string label;  // Empty if the model has none.
};

struct Ranking {
  std::string output;
  std::vector<std::vector<ScoredClass>> rows;  // The best first.
};

struct InferResult {
  std::string model_name;
  std::string model_version;
  std::vector<NamedTensor> outputs;
  std::vector<Ranking> rankings;  // In place of `outputs`, if the request has `top`.
};

// OK if `addresses` is HOST:PORT, or several of those with commas between them.
absl::Status CheckAddress(const std::string& addresses);

// Thread-safe, and copies share their connections. Every call blocks until it is answered or times
// out. The server's errors come back unchanged; failures to reach it name its address.
//
// Calls take turns among the addresses, and among the machines that a name stands for. One that
// finds an address UNAVAILABLE goes on to the next.
class Client {
 public:
  // Does not connect: the first call does.
  static absl::StatusOr<Client> Create(const std::string& addresses,
                                       const ClientOptions& options = {});

  // Whether the server at any of the addresses is.
  absl::StatusOr<bool> IsLive() const;
  absl::StatusOr<bool> IsReady() const;

  // Every version of every model that the server knows of, the broken ones included.
  absl::StatusOr<std::vector<ModelStatus>> ListModels() const;
  absl::StatusOr<ModelMetadata> Metadata(const std::string& model,
                                         const std::string& version = "") const;
  // The `parameters` of a model's configuration.
  absl::StatusOr<std::map<std::string, std::string>> Parameters(
      const std::string& model, const std::string& version = "") const;

  // Both go to every address, and need servers in explicit mode. `Load` waits until the model is
  // ready or has failed.
  absl::Status Load(const std::string& model) const;
  absl::Status Unload(const std::string& model) const;

  // A request and a reply may each be just under 2 GiB.
  absl::StatusOr<InferResult> Infer(const InferRequest& request) const;
  absl::StatusOr<InferResult> Infer(const std::string& model, std::span<const NamedTensor> inputs,
                                    std::span<const std::string> outputs = {}) const;

 private:
  friend class Introspection;

  explicit Client(std::shared_ptr<const Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<const Connection> connection_;
};

}  // namespace predictd::client
