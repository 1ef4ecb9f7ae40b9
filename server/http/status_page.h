// The page at `/`, and the routes under /ui that feed it. Those are no public interface.
#pragma once

#include <atomic>
#include <string_view>

#include "server/http/message.h"
#include "server/service.h"

namespace predictd::server {

// Its methods are for the HTTP server's thread, and never block. Each needs the right to infer.
class StatusPage {
 public:
  // Borrows `service`.
  explicit StatusPage(Service& service) : service_(service) {}

  // With the data in it. A client that may not see that gets a page which asks for a token.
  HttpResponse Html(const HttpRequest& request) const;
  HttpResponse Data(const HttpRequest& request) const;
  // What takes time to work out: "example", "graph.svg" or "graph.dot".
  HttpRouting Part(const HttpRequest& request, std::string_view model, std::string_view version,
                   std::string_view part);

 private:
  class PartExchange;

  absl::Status Authorize(const HttpRequest& request) const;

  Service& service_;
  std::atomic<int> parts_in_hand_ = 0;
  WorkPool pool_{1};  // Last, so that its work ends before the rest goes.
};

}  // namespace predictd::server
