#include "server/http/routes.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <charconv>
#include <utility>

#include "core/base/guarded.h"
#include "server/calls.h"
#include "server/http/infer_exchange.h"
#include "server/http/json_messages.h"
#include "server/http/json_text.h"
#include "server/http/status_page.h"

namespace predictd::server {
namespace {

// For any call but inference.
constexpr size_t kMaxCallBytes = size_t{1} << 20;

struct Route {
  std::string_view method;  // Empty means any.
  // A part in braces matches any text, and names the field of the request that gets it.
  std::string_view path;
  std::string_view call;
};

// The first that matches is taken.
constexpr Route kRoutes[] = {
    {"POST", "/v2/models/{name}/infer", "ModelInfer"},
    {"POST", "/v2/models/{name}/versions/{version}/infer", "ModelInfer"},
    {"GET", "/v2/health/live", "ServerLive"},
    {"GET", "/v2/health/ready", "ServerReady"},
    {"GET", "/v2", "ServerMetadata"},
    {"GET", "/v2/models/stats", "ModelStatistics"},
    {"GET", "/v2/models/{name}", "ModelMetadata"},
    {"GET", "/v2/models/{name}/versions/{version}", "ModelMetadata"},
    {"GET", "/v2/models/{name}/ready", "ModelReady"},
    {"GET", "/v2/models/{name}/versions/{version}/ready", "ModelReady"},
    {"GET", "/v2/models/{name}/config", "ModelConfig"},
    {"GET", "/v2/models/{name}/versions/{version}/config", "ModelConfig"},
    {"GET", "/v2/models/{name}/stats", "ModelStatistics"},
    {"GET", "/v2/models/{name}/versions/{version}/stats", "ModelStatistics"},
    {"POST", "/v2/repository/index", "RepositoryIndex"},
    {"POST", "/v2/repository/models/{model_name}/load", "RepositoryModelLoad"},
    {"POST", "/v2/repository/models/{model_name}/unload", "RepositoryModelUnload"},
    {"GET", "/v2/systemsharedmemory/status", "SystemSharedMemoryStatus"},
    {"GET", "/v2/systemsharedmemory/region/{name}/status", "SystemSharedMemoryStatus"},
    {"POST", "/v2/systemsharedmemory/region/{name}/register", "SystemSharedMemoryRegister"},
    {"POST", "/v2/systemsharedmemory/unregister", "SystemSharedMemoryUnregister"},
    {"POST", "/v2/systemsharedmemory/region/{name}/unregister", "SystemSharedMemoryUnregister"},
    {"GET", "/v2/cudasharedmemory/status", "CudaSharedMemoryStatus"},
    {"GET", "/v2/cudasharedmemory/region/{name}/status", "CudaSharedMemoryStatus"},
    {"POST", "/v2/cudasharedmemory/region/{name}/register", "CudaSharedMemoryRegister"},
    {"POST", "/v2/cudasharedmemory/unregister", "CudaSharedMemoryUnregister"},
    {"POST", "/v2/cudasharedmemory/region/{name}/unregister", "CudaSharedMemoryUnregister"},
    {"", "/v2/trace/setting", "TraceSetting"},
    {"", "/v2/models/{name}/trace/setting", "TraceSetting"},
    {"", "/v2/logging", "LogSettings"},
    {"", "/v2/models/{name}/generate", "Generate"},
    {"", "/v2/models/{name}/generate_stream", "Generate"},
    {"", "/v2/models/{name}/versions/{version}/generate", "Generate"},
    {"", "/v2/models/{name}/versions/{version}/generate_stream", "Generate"},
};

// The fields of a request that its path gives.
using PathFields = std::map<std::string, std::string>;

// A '%' that begins no escape stands for itself.
std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const bool is_escape =
        text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(&text[i + 1], &text[i + 1] + 2, byte, 16).ptr == &text[i + 1] + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

// Removes "/part" from the start of `path`, and returns the part.
std::string_view TakePart(std::string_view& path) {
  const std::string_view part = path.substr(1, path.find('/', 1) - 1);
  path.remove_prefix(1 + part.size());
  return part;
}

std::optional<PathFields> Match(std::string_view pattern, std::string_view path) {
  PathFields fields;
  while (!pattern.empty() && path.starts_with('/')) {
    const std::string_view wanted = TakePart(pattern);
    const std::string_view part = TakePart(path);
    if (wanted.starts_with('{') && !part.empty()) {
      fields.emplace(wanted.substr(1, wanted.size() - 2), PercentDecoded(part));
    } else if (wanted != part) {
      return std::nullopt;
    }
  }
  if (pattern.empty() && (path.empty() || path == "/")) return fields;
  return std::nullopt;
}

// Triton answers a probe with the status alone, and the protocol's text with the body.
HttpResponse Verdict(bool is_good, const std::string& fields) {
  return {.status = is_good ? 200 : 400, .body = Text("{", fields, "}")};
}

std::string Flag(std::string_view name, bool value) {
  return Text(JsonString(name), ":", value ? "true" : "false");
}

HttpResponse Live(const Service& service) {
  const bool is_live = service.health().is_live();
  return Verdict(is_live, Flag("live", is_live));
}

HttpResponse Ready(const Service& service) {
  const bool is_ready = service.health().is_ready();
  return Verdict(is_ready,
                 Text(Flag("live", service.health().is_live()), ",", Flag("ready", is_ready)));
}

HttpResponse ModelReady(const Service& service, PathFields fields) {
  const bool is_ready = service.repository().FindServed(fields["name"], fields["version"]).ok();
  return Verdict(is_ready,
                 Text(R"("name":)", JsonString(fields["name"]), ",", Flag("ready", is_ready)));
}

HttpResponse WrongMethod(std::string_view method) {
  HttpResponse response = ErrorResponse(405, Text("expected ", method));
  response.headers["Allow"] = method == "GET" ? "GET, HEAD" : method;
  return response;
}

// Any call but inference and the probes.
class RestCall final : public HttpExchange {
 public:
  RestCall(Service& service, const Call& call, PathFields fields, Admission::InFlight in_flight)
      : service_(service),
        call_(call),
        fields_(std::move(fields)),
        in_flight_(std::move(in_flight)),
        ticket_(service.admission().NewTicket()) {}

  std::optional<HttpResponse> Reserve(size_t body_bytes) override {
    if (body_bytes > kMaxCallBytes) {
      return ErrorResponse(413, Text("the body takes more than ", ByteSize(kMaxCallBytes)));
    }
    if (body_bytes == 0) return std::nullopt;
    const absl::Status status = service_.admission().Reserve(ticket_, body_bytes);
    if (status.ok()) return std::nullopt;
    return ErrorResponse(status);
  }

  std::optional<HttpResponse> GiveWay(ByteBudget::Clock::time_point time) override {
    const absl::Status status = service_.admission().CheckNotInTheWay(ticket_, time);
    if (status.ok()) return std::nullopt;
    return ErrorResponse(status);
  }

  void Serve(std::string body, std::stop_token, HttpRespond respond) override {
    const std::unique_ptr<google::protobuf::Message> request(call_.request->New());
    const absl::Status status = Guarded([&] { return ReadCallBody(body, *request); });
    if (!status.ok()) return respond(ErrorResponse(status));
    for (const auto& [name, value] : fields_) {
      request->GetReflection()->SetString(request.get(),
                                          request->GetDescriptor()->FindFieldByName(name), value);
    }
    call_.run(service_, *request, [respond, in_flight = in_flight_](const CallResult& reply) {
      HttpResponse response =
          reply.ok() ? HttpResponse{.body = CallReplyJson(**reply)} : ErrorResponse(reply.status());
      response.kept_until_sent = in_flight;
      respond(std::move(response));
    });
  }

 private:
  Service& service_;
  const Call& call_;
  const PathFields fields_;
  const Admission::InFlight in_flight_;
  ByteBudget::Ticket ticket_;
};

HttpRouting Dispatch(Service& service, const HttpRequest& request, const Call& call,
                     PathFields fields) {
  const absl::Status allowed =
      service.admission().Authorize(request.Header("authorization"), call.right);
  if (!allowed.ok()) return ErrorResponse(allowed);
  if (!call.refusal.empty()) return ErrorResponse(Unsupported(call.refusal));
  if (call.name == "ModelInfer") {
    return BeginInfer(service, request, std::move(fields["name"]), std::move(fields["version"]));
  }
  if (call.name == "ServerLive") return Live(service);
  if (call.name == "ServerReady") return Ready(service);
  if (call.name == "ModelReady") return ModelReady(service, std::move(fields));

  absl::StatusOr<Admission::InFlight> in_flight = service.admission().Admit();
  if (!in_flight.ok()) return ErrorResponse(in_flight.status());
  return std::make_shared<RestCall>(service, call, std::move(fields), *std::move(in_flight));
}

// Nothing unless the path is one of the status page's.
std::optional<HttpRouting> RouteToPage(StatusPage& page, const HttpRequest& request) {
  const std::optional<PathFields> fields =
      Match("/ui/models/{name}/versions/{version}/{part}", request.path);
  if (request.path != "/" && request.path != "/ui/status" && !fields) return std::nullopt;
  if (request.method != "GET") return WrongMethod("GET");
  if (!fields) return request.path == "/" ? page.Html(request) : page.Data(request);
  return page.Part(request, fields->at("name"), fields->at("version"), fields->at("part"));
}

}  // namespace

HttpHandler ApiRoutes(Service& service) {
  const auto page = std::make_shared<StatusPage>(service);
  return [&service, page](const HttpRequest& request) -> HttpRouting {
    for (const Route& route : kRoutes) {
      std::optional<PathFields> fields = Match(route.path, request.path);
      if (!fields) continue;
      if (!route.method.empty() && route.method != request.method) return WrongMethod(route.method);
      return Dispatch(service, request, CallNamed(route.call), *std::move(fields));
    }
    if (std::optional<HttpRouting> routing = RouteToPage(*page, request))
      return *std::move(routing);
    return ErrorResponse(404, Text("no route is ", Quoted(request.path), "; this port serves /, ",
                                   "/v2/models/NAME/infer, /v2/health/ready and the rest of /v2"));
  };
}

HttpHandler MetricsRoutes(const Service& service) {
  return [&service](const HttpRequest& request) -> HttpRouting {
    if (request.method != "GET") return WrongMethod("GET");
    if (request.path == "/v2/health/live") return Live(service);
    if (request.path == "/v2/health/ready") return Ready(service);
    if (request.path != "/metrics") {
      return ErrorResponse(404,
                           "this port serves only /metrics, /v2/health/live and /v2/health/ready");
    }
    return HttpResponse{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                        .body = service.RenderMetrics()};
  };
}

}  // namespace predictd::server
