// What each of the two HTTP ports serves. Both handlers borrow `service`.
#pragma once

#include "server/http/message.h"
#include "server/service.h"

namespace predictd::server {

// The Open Inference Protocol over REST, with Triton's extensions, and the status page.
HttpHandler ApiRoutes(Service& service);

// /metrics, and the two health routes for probes that have no client certificate.
HttpHandler MetricsRoutes(const Service& service);

}  // namespace predictd::server
