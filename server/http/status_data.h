// What the status page shows. Only that page reads it, so its form may change.
#pragma once

#include <string>
#include <vector>

#include "server/service.h"

namespace predictd::server {

// Every version of every model, as JSON that is also safe inside an HTML script element.
std::string StatusJson(const Service& service);

// The inputs of the model's smallest live predictor that has them all. Empty if there is none.
std::vector<NamedType> SmallestLiveInputs(const Model& model);

}  // namespace predictd::server
