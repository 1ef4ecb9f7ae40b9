// What the HTTP server and its routes hand each other.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>

#include "core/base/status.h"
#include "server/protocol/byte_budget.h"

namespace predictd::server {

// Spare capacity after a request's body, which lets simdjson read it in place.
inline constexpr size_t kBodyPadding = 64;

// A request whose body has not been read yet.
struct HttpRequest {
  std::string method;  // HEAD arrives as GET, and the server leaves the body out.
  std::string path;    // Without the query, and still percent-encoded.
  std::map<std::string, std::string, std::less<>> headers;  // Their names are in lower case.

  // Empty if it is absent.
  std::string_view Header(std::string_view name) const;
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::map<std::string, std::string> headers;
  std::string body;
  std::shared_ptr<const void> kept_until_sent;
  std::shared_ptr<const ByteBudget::Ticket> room;  // What the body is charged, if anything.
};

// {"error": ...}
HttpResponse ErrorResponse(int status, std::string_view message);
// With the HTTP status that Triton gives for the code.
HttpResponse ErrorResponse(const absl::Status& error);

// Call it once, from any thread. It does nothing if the client or the server has gone.
using HttpRespond = std::function<void(HttpResponse)>;

// A route's side of a request that it wants the body of. It is called on the server's thread, and
// must not block.
class HttpExchange {
 public:
  virtual ~HttpExchange() = default;

  // Whether all that would refuse the body now is the room that others will soon give up.
  virtual bool MustWait(size_t /*body_bytes*/) { return false; }
  // Asked before any of the body is kept, and again as one of unknown length grows. A response
  // refuses the request.
  virtual std::optional<HttpResponse> Reserve(size_t body_bytes) = 0;
  // For a body that has been slow to come since `time`. A response refuses the request, because
  // others have lacked its room meanwhile.
  virtual std::optional<HttpResponse> GiveWay(ByteBudget::Clock::time_point /*time*/) {
    return std::nullopt;
  }
  // `cancellation` tells that the client has gone.
  virtual void Serve(std::string body, std::stop_token cancellation, HttpRespond respond) = 0;
};

using HttpRouting = std::variant<HttpResponse, std::shared_ptr<HttpExchange>>;
// Runs on the server's thread, and must not block.
using HttpHandler = std::function<HttpRouting(const HttpRequest&)>;

}  // namespace predictd::server
