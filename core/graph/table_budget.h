#pragma once

#include <cstddef>

#include "core/graph/builder.h"

namespace predictd {

// Bounds the literals of one graph, such as the tables of a resize. They are made while lowering,
// outside a run's memory limit, and a few bytes of a file can ask for megabytes of them.
class TableBudget {
 public:
  // Counts the literals that were added up to `value`, and fails its builder if they are too many.
  void ChargeUpTo(Value value);

 private:
  NodeId next_ = 0;
  size_t bytes_ = 0;
};

}  // namespace predictd
