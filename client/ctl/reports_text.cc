#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/ctl/elements.h"
#include "client/ctl/reports.h"

namespace predictd::ctl {
namespace {

constexpr int64_t kMaxListedElements = 100;
constexpr int64_t kElementsPerLine = 10;

// Of the finite elements.
struct Statistics {
  int64_t count = 0;
  double min = INFINITY;
  double max = -INFINITY;
  double sum = 0;
};

// Describes one output, with all its numbers in one notation so that they can be compared by eye.
class TensorText {
 public:
  explicit TensorText(const Tensor& tensor) : tensor_(tensor), count_(tensor.shape().elements()) {
    for (int64_t i = 0; i < count_; ++i) {
      const double value = ElementValue(tensor, i);
      if (!std::isfinite(value)) continue;
      finite_ = {finite_.count + 1, std::min(finite_.min, value), std::max(finite_.max, value),
                 finite_.sum + value};
    }
  }

  std::string Values() const { return count_ <= kMaxListedElements ? List() : Summary(); }

  // Reads a matrix as one row of class scores for each item of the batch.
  std::string LargestOfEachRow() const {
    const Shape& shape = tensor_.shape();
    if (shape.rank() != 2 || shape[1] < 2 || !IsFloat(tensor_.dtype())) return "";
    std::string text;
    for (int64_t row = 0; row < shape[0]; ++row) {
      const int64_t first = row * shape[1];
      const int64_t largest = IndexOfLargest(first, first + shape[1]);
      text += Text("  largest", shape[0] > 1 ? Text(" in row ", row) : "", ": index ",
                   largest - first, " (", Element(largest), ")\n");
    }
    return text;
  }

 private:
  std::string Number(double value) const {
    const double magnitude = std::max(std::abs(finite_.min), std::abs(finite_.max));
    const bool suits_decimals = magnitude == 0 || (magnitude >= 0.01 && magnitude < 1e6);
    return suits_decimals ? absl::StrFormat("%.4f", value) : absl::StrFormat("%.3e", value);
  }

  std::string Element(int64_t index) const {
    return IsFloat(tensor_.dtype()) ? Number(ElementValue(tensor_, index))
                                    : ExactElementText(tensor_, index);
  }

  // As in NumPy, the first NaN counts as the largest, so that it is not hidden.
  int64_t IndexOfLargest(int64_t first, int64_t end) const {
    int64_t largest = first;
    for (int64_t i = first; i < end; ++i) {
      const double value = ElementValue(tensor_, i);
      if (std::isnan(value)) return i;
      if (value > ElementValue(tensor_, largest)) largest = i;
    }
    return largest;
  }

  // Each run of the last axis starts a line, after a blank one if runs need several.
  std::string List() const {
    const int64_t row_length = tensor_.shape().empty() ? 1 : tensor_.shape().back();
    int width = 0;
    for (int64_t i = 0; i < count_; ++i) width = std::max<int>(width, Element(i).size());
    std::string text;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t column = i % row_length;
      const bool wraps = row_length > kElementsPerLine;
      if (wraps && i > 0 && column % kElementsPerLine == 0) text += '\n';
      text += absl::StrFormat("  %*s", width, Element(i));
      if (column + 1 == row_length) text += '\n';
    }
    return text;
  }

  std::string Summary() const {
    std::string text = Text("  ", count_, " values");
    if (finite_.count > 0) {
      text += Text(": min ", Number(finite_.min), ", mean ", Number(finite_.sum / finite_.count),
                   ", max ", Number(finite_.max));
    }
    if (finite_.count < count_) text += Text(" (", count_ - finite_.count, " NaN or infinite)");
    return text + '\n';
  }

  const Tensor& tensor_;
  const int64_t count_;
  Statistics finite_;
};

std::string SpecLines(std::string_view role, std::span<const TensorSpec> specs) {
  std::string text;
  for (const TensorSpec& spec : specs) {
    text += Text("  ", role, "  ", Printable(spec.name), "  ", spec.dtype, spec.shape, "\n");
  }
  return text;
}

std::string ClassLines(std::span<const client::ScoredClass> classes) {
  int score_width = 0;
  int index_width = 0;
  for (const client::ScoredClass& entry : classes) {
    score_width = std::max<int>(score_width, absl::StrFormat("%.4f", entry.score).size());
    index_width = std::max<int>(index_width, Text(entry.index).size());
  }
  std::string text;
  for (const auto& [score, index, label] : classes) {
    text += Text(absl::StrFormat("  %*.4f  %*d", score_width, score, index_width, index),
                 label.empty() ? "" : "  ", Printable(label), "\n");
  }
  return text;
}

std::string RankingText(const client::Ranking& ranking, std::span<const std::string> row_names) {
  std::string text;
  for (size_t row = 0; row < ranking.rows.size(); ++row) {
    text += Printable(ranking.output);
    if (row_names.size() == ranking.rows.size()) {
      text += Text("  ", Printable(row_names[row]));
    } else if (ranking.rows.size() > 1) {
      text += Text("  row ", row);
    }
    text += Text("\n", ClassLines(ranking.rows[row]));
  }
  return text;
}

std::string TensorsText(std::span<const NamedTensor> tensors, std::span<const std::string> paths,
                        bool are_scores = false) {
  std::string text;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, tensor] = tensors[i];
    const TensorText body(tensor);
    text += Text(Printable(name), "  ", tensor.type(), "\n", body.Values(),
                 are_scores ? body.LargestOfEachRow() : "");
    if (!paths.empty()) text += Text("  saved as ", Printable(paths[i]), "\n");
  }
  return text;
}

}  // namespace

std::string AsText(const GradientReport& report) {
  std::string text = TensorsText(report.gradients, report.saved_paths);
  for (const std::string& path : report.heat_maps) {
    text += Text("heat map saved as ", Printable(path), "\n");
  }
  return text;
}

std::string AsText(const OperatorReport& report) {
  return TensorsText(report.outputs, report.saved_paths);
}

std::string AsText(const InferReport& report) {
  std::string text = TensorsText(report.result.outputs, report.saved_paths, /*are_scores=*/true);
  for (const client::Ranking& ranking : report.result.rankings) {
    text += RankingText(ranking, report.row_names);
  }
  return text;
}

std::string AsText(std::span<const ListedModel> models) {
  if (models.empty()) return "The server has no models.\n";
  std::string text;
  for (const ListedModel& model : models) {
    const auto& [name, version, state, reason] = model.status;
    text += Printable(name);
    if (!version.empty()) text += Text("  version ", Printable(version));
    // Triton gives no state to a model that it has not been asked to load.
    text += Text("  ", state.empty() ? "not loaded" : Printable(state), "\n",
                 PrintableLines(reason, "  "), SpecLines("input ", model.metadata.inputs),
                 SpecLines("output", model.metadata.outputs));
    for (const auto& [key, value] : model.metadata.properties) {
      text += PrintableLines(Text(key, ": ", value), "  ");
    }
  }
  return text;
}

std::string AsText(const ControlReport& report) {
  return Text(report.is_loaded ? "loaded " : "unloaded ", Printable(report.model), "\n");
}

std::string AsText(const HealthReport& report) {
  return Text("live: ", report.live ? "yes" : "no", "\nready: ", report.ready ? "yes" : "no", "\n");
}

std::string PrintableLines(std::string_view message, std::string_view indent) {
  const std::vector<std::string> lines =
      absl::StrSplit(std::string(message), '\n', absl::SkipEmpty());
  std::string text;
  for (const std::string& line : lines) text += Text(indent, Printable(line), "\n");
  return text;
}

}  // namespace predictd::ctl
