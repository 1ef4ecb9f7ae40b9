#include "server/http/status_page.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/guarded.h"
#include "core/describe/describe.h"
#include "server/http/status_data.h"
#include "status_page_files.h"

namespace predictd::server {
namespace {

constexpr int kMaxPartsInHand = 8;
constexpr double kMaxDrawingSeconds = 20;

std::string NewNonce() {
  std::random_device random;
  std::string nonce;
  for (int word = 0; word < 4; ++word)
    absl::StrAppend(&nonce, absl::Hex(random(), absl::kZeroPad8));
  return nonce;
}

// A browser may load and run only what `allowed` adds.
HttpResponse Confined(HttpResponse response, std::string_view allowed = "; sandbox") {
  response.headers["Content-Security-Policy"] = Text(
      "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'", allowed);
  response.headers["X-Content-Type-Options"] = "nosniff";
  response.headers["Cache-Control"] = "no-store";
  return response;
}

absl::StatusOr<HttpResponse> MakePart(const ServedModel& served, std::string_view part,
                                      const std::stop_token& cancellation) {
  const auto interrupt = [&] {
    return cancellation.stop_requested() ? absl::CancelledError("the client has gone")
                                         : absl::OkStatus();
  };
  PD_RETURN_IF_ERROR(interrupt());
  const Example example = FindExample(served);
  if (part == "example") return HttpResponse{.body = ExampleJson(example)};

  const bool is_svg = part == "graph.svg";
  describe::PlotOptions options{
      .format = is_svg ? describe::PlotFormat::kSvg : describe::PlotFormat::kDot,
      .max_seconds = kMaxDrawingSeconds,
      .interrupt = interrupt};
  for (const auto& [name, type] : example.inputs) options.shapes.push_back({name, type.shape});
  HttpResponse response{.content_type = is_svg ? "image/svg+xml" : "text/vnd.graphviz"};
  PD_ASSIGN_OR_RETURN(response.body,
                      describe::PlotModel({served.outline(), served.shared_model()}, options));
  return response;
}

}  // namespace

class StatusPage::PartExchange final : public HttpExchange {
 public:
  PartExchange(StatusPage& page, Repository::Entry entry, std::string_view part,
               Admission::InFlight in_flight)
      : page_(page), entry_(std::move(entry)), part_(part), in_flight_(std::move(in_flight)) {}

  std::optional<HttpResponse> Reserve(size_t body_bytes) override {
    if (body_bytes == 0) return std::nullopt;
    return ErrorResponse(413, "this route takes no body");
  }

  void Serve(std::string, std::stop_token cancellation, HttpRespond respond) override {
    if (page_.parts_in_hand_ >= kMaxPartsInHand) {
      return respond(ErrorResponse(
          503, Text(kMaxPartsInHand, " graphs and examples are being made; try again")));
    }
    ++page_.parts_in_hand_;
    page_.pool_.Post([&in_hand = page_.parts_in_hand_, entry = entry_, part = part_,
                      in_flight = in_flight_, cancellation, respond] {
      absl::StatusOr<HttpResponse> made =
          Guarded([&] { return MakePart(*entry->served, part, cancellation); });
      HttpResponse response = made.ok() ? *std::move(made) : ErrorResponse(made.status());
      response.kept_until_sent = in_flight;
      --in_hand;
      respond(Confined(std::move(response)));
    });
  }

 private:
  StatusPage& page_;
  const Repository::Entry entry_;
  const std::string part_;
  const Admission::InFlight in_flight_;
};

absl::Status StatusPage::Authorize(const HttpRequest& request) const {
  return service_.admission().Authorize(request.Header("authorization"), Right::kInfer);
}

HttpResponse StatusPage::Html(const HttpRequest& request) const {
  const absl::Status allowed = Authorize(request);
  const std::string nonce = NewNonce();
  HttpResponse response = allowed.ok() ? HttpResponse() : ErrorResponse(allowed);
  response.content_type = "text/html; charset=utf-8";
  // In one pass, so that no model's name is taken for a placeholder.
  response.body =
      absl::StrReplaceAll(kPageHtml, {{"{{nonce}}", nonce},
                                      {"{{style}}", kPageCss},
                                      {"{{script}}", kPageJs},
                                      {"{{data}}", allowed.ok() ? StatusJson(service_) : "null"}});
  return Confined(std::move(response), Text("; script-src 'nonce-", nonce, "'; style-src 'nonce-",
                                            nonce, "'; connect-src 'self'; img-src blob: data:"));
}

HttpResponse StatusPage::Data(const HttpRequest& request) const {
  if (const absl::Status allowed = Authorize(request); !allowed.ok()) return ErrorResponse(allowed);
  return Confined({.body = StatusJson(service_)});
}

HttpRouting StatusPage::Part(const HttpRequest& request, std::string_view model,
                             std::string_view version, std::string_view part) {
  if (const absl::Status allowed = Authorize(request); !allowed.ok()) return ErrorResponse(allowed);
  const bool is_graph = part == "graph.svg" || part == "graph.dot";
  if (!is_graph && part != "example") {
    return ErrorResponse(404,
                         Text("expected example, graph.svg or graph.dot, found ", Quoted(part)));
  }
  if (is_graph && !service_.options().allow_introspection) {
    return ErrorResponse(403, "a model's graph needs --allow-introspection");
  }
  absl::StatusOr<Repository::Entry> entry = service_.repository().FindServed(model, version);
  if (!entry.ok()) return ErrorResponse(entry.status());
  absl::StatusOr<Admission::InFlight> in_flight = service_.admission().Admit();
  if (!in_flight.ok()) return ErrorResponse(in_flight.status());
  return std::make_shared<PartExchange>(*this, *std::move(entry), part, *std::move(in_flight));
}

}  // namespace predictd::server
