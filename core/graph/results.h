#pragma once

#include <initializer_list>
#include <vector>

#include "core/graph/builder.h"

namespace predictd {

// The outputs of a front end's operator. Most lowerings just return a Value.
class Results : public absl::InlinedVector<Value, 3> {
 public:
  Results() = default;
  Results(Value only) { push_back(only); }
  Results(std::initializer_list<Value> values) : InlinedVector(values) {}
  Results(const std::vector<Value>& values) : InlinedVector(values.begin(), values.end()) {}
};

}  // namespace predictd
