#include <future>

#include "absl/strings/numbers.h"
#include "nlohmann/json.hpp"
#include "server/http/routes.h"
#include "tests/fuzz/stage.h"
#include "tests/fuzz/targets.h"

namespace predictd::fuzz {
namespace {

using server::HttpResponse;

server::HttpRequest ParseHead(std::string_view head) {
  auto [first_line, lines] = Cut(head, "\n");
  const auto [method, path] = Cut(first_line, " ");
  server::HttpRequest request{std::string(method), std::string(path)};
  while (!lines.empty()) {
    const auto [line, rest] = Cut(lines, "\n");
    request.headers.emplace(Cut(line, ": "));
    lines = rest;
  }
  return request;
}

HttpResponse Send(const server::HttpRequest& request, std::string_view body) {
  static const server::HttpHandler routes = server::ApiRoutes(Stage::Get().service());
  server::HttpRouting routing = routes(request);
  if (auto* response = std::get_if<HttpResponse>(&routing)) return std::move(*response);
  server::HttpExchange& exchange = *std::get<1>(routing);
  if (std::optional<HttpResponse> refusal = exchange.Reserve(body.size())) return *refusal;
  const auto answered = std::make_shared<std::promise<HttpResponse>>();
  exchange.Serve(std::string(body), {},
                 [answered](HttpResponse response) { answered->set_value(std::move(response)); });
  return answered->get_future().get();
}

bool IsJson(std::string text) {
  // Outputs are written so, as Python's clients read them.
  for (const std::string_view word : {"NaN", "Infinity"}) {
    for (size_t at = 0; (at = text.find(word, at)) != std::string::npos;) {
      text.replace(at, word.size(), "0");
    }
  }
  return nlohmann::json::accept(text);
}

}  // namespace

absl::Status CallRest(std::string_view request) {
  const auto [head, body] = Cut(request, "\n\n");
  // Those would open other programs' shared memory, or close the stage's. A plot starts Graphviz.
  if (head.find("register") != std::string::npos || head.find("/plot") != std::string::npos) {
    return absl::CancelledError("not sent");
  }
  HttpResponse response = Send(ParseHead(head), body);
  Require(response.status != 500, Text("bad input is never an internal error: ", response.body));

  size_t json_bytes = response.content_type == "application/json" ? response.body.size() : 0;
  const std::string& announced = response.headers["Inference-Header-Content-Length"];
  Require(announced.empty() || absl::SimpleAtoi(announced, &json_bytes), "a length is a number");
  const std::string json = response.body.substr(0, json_bytes);
  Require(json.empty() || IsJson(json), Text("a reply is JSON: ", json));
  return response.status == 200 ? absl::OkStatus() : Invalid(response.body);
}

}  // namespace predictd::fuzz
