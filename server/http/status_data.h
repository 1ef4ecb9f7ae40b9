// What the status page shows. Only that page reads it, so its form may change.
#pragma once

#include <string>
#include <vector>

#include "server/service.h"

namespace predictd::server {

// Every version of every model, as JSON that is also safe inside an HTML script element.
std::string StatusJson(const Service& service);

// Inputs for a request to copy, and for the shapes on a graph's edges.
struct Example {
  std::vector<NamedType> request;  // As a client sends them.
  std::vector<NamedType> inputs;   // As the model gets them. Empty if it refuses them.
};

// Those of a live predictor, or else common sizes that the model takes. Blocks to try them.
Example FindExample(const ServedModel& served);
std::string ExampleJson(const Example& example);

}  // namespace predictd::server
