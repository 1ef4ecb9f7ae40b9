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

constexpr int kMaxDrawings = 4;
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

absl::StatusOr<std::string> Draw(const ServedModel& served, describe::PlotOptions options) {
  PD_RETURN_IF_ERROR(options.interrupt());
  for (NamedType& input : SmallestLiveInputs(served.model())) {
    options.shapes.push_back({std::move(input.name), std::move(input.type.shape)});
  }
  return describe::PlotModel({served.outline(), served.shared_model()}, options);
}

}  // namespace

class StatusPage::Drawing final : public HttpExchange {
 public:
  Drawing(StatusPage& page, Repository::Entry entry, describe::PlotFormat format,
          Admission::InFlight in_flight)
      : page_(page), entry_(std::move(entry)), format_(format), in_flight_(std::move(in_flight)) {}

  std::optional<HttpResponse> Reserve(size_t body_bytes) override {
    if (body_bytes == 0) return std::nullopt;
    return ErrorResponse(413, "this route takes no body");
  }

  void Serve(std::string, std::stop_token cancellation, HttpRespond respond) override {
    if (page_.drawings_ >= kMaxDrawings) {
      return respond(ErrorResponse(503, Text(kMaxDrawings, " graphs are being drawn; try again")));
    }
    ++page_.drawings_;
    const auto interrupt = [cancellation] {
      return cancellation.stop_requested() ? absl::CancelledError("the client has gone")
                                           : absl::OkStatus();
    };
    const describe::PlotOptions options{
        .format = format_, .max_seconds = kMaxDrawingSeconds, .interrupt = interrupt};
    page_.drawer_->Post([&drawings = page_.drawings_, entry = entry_, in_flight = in_flight_,
                         options, respond] {
      absl::StatusOr<std::string> file = Guarded([&] { return Draw(*entry->served, options); });
      const bool is_svg = options.format == describe::PlotFormat::kSvg;
      HttpResponse response =
          file.ok() ? HttpResponse{.content_type = is_svg ? "image/svg+xml" : "text/vnd.graphviz",
                                   .body = *std::move(file)}
                    : ErrorResponse(file.status());
      response.kept_until_sent = in_flight;
      --drawings;
      respond(Confined(std::move(response)));
    });
  }

 private:
  StatusPage& page_;
  const Repository::Entry entry_;
  const describe::PlotFormat format_;
  const Admission::InFlight in_flight_;
};

StatusPage::StatusPage(Service& service)
    : service_(service),
      drawer_(service.options().allow_introspection ? std::make_unique<WorkPool>(1) : nullptr) {}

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

HttpRouting StatusPage::Graph(const HttpRequest& request, std::string_view model,
                              std::string_view version, std::string_view format) {
  if (const absl::Status allowed = Authorize(request); !allowed.ok()) return ErrorResponse(allowed);
  if (drawer_ == nullptr) return ErrorResponse(403, "a model's graph needs --allow-introspection");
  if (format != "svg" && format != "dot") {
    return ErrorResponse(404, Text("expected svg or dot, found ", Quoted(format)));
  }
  absl::StatusOr<Repository::Entry> entry = service_.repository().FindServed(model, version);
  if (!entry.ok()) return ErrorResponse(entry.status());
  absl::StatusOr<Admission::InFlight> in_flight = service_.admission().Admit();
  if (!in_flight.ok()) return ErrorResponse(in_flight.status());
  return std::make_shared<Drawing>(
      *this, *std::move(entry),
      format == "svg" ? describe::PlotFormat::kSvg : describe::PlotFormat::kDot,
      *std::move(in_flight));
}

}  // namespace predictd::server
