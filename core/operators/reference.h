// The operator reference, from every front end's table.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/graph/catalogue.h"

namespace predictd {

struct ListedOperator : OperatorEntry {
  std::string_view format;   // "mxnet", "onnx" or "tensorflow".
  bool is_callable = false;  // By `CallOperator`, under all its names.

  // {"cpu", "gpu"} or {"host"}.
  std::vector<std::string> Devices() const;
};

// "yes", "zero" or "no".
std::string_view ToString(GradientSupport support);

// Each that is not empty narrows the list.
struct OperatorFilter {
  std::string format;
  std::string category;  // A title, or the start of one, in any letter case.
  std::string name;      // Or an alias.
  bool only_callable = false;
};

// By format, category and name. A filter that nothing passes is an error.
absl::StatusOr<std::vector<ListedOperator>> FindOperators(const OperatorFilter& filter = {});

// These take what `FindOperators` gives.
// A line for each, under its format and category.
std::string OperatorIndex(std::span<const ListedOperator> operators);
// All that is known of each.
std::string OperatorDetails(std::span<const ListedOperator> operators);
// docs/operators.md.
std::string OperatorPage(std::span<const ListedOperator> operators);

}  // namespace predictd
