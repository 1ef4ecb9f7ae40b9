#include "core/frontends/mxnet/tensor_names.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace predictd::mxnet {
namespace {

constexpr size_t kMaxSuggestions = 3;
// Bounds the cost of comparing two names. Their ends differ most.
constexpr size_t kComparedLetters = 64;

size_t EditDistance(std::string_view a, std::string_view b) {
  a.remove_prefix(a.size() - std::min(a.size(), kComparedLetters));
  b.remove_prefix(b.size() - std::min(b.size(), kComparedLetters));
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> MxnetNames(const Network& network) {
  std::vector<std::string> names;
  names.reserve(network.tensor_count());
  for (const Variable& variable : network.variables) names.push_back(variable.name);
  for (const Step& step : network.steps) {
    const int count = step.layer.output_count;
    for (int output = 0; output < count; ++output) {
      if (output < step.layer.output_names.size()) {
        names.push_back(Text(step.name, "_", step.layer.output_names[output]));
      } else if (output < step.op->output_names.size()) {
        names.push_back(Text(step.name, "_", step.op->output_names[output]));
      } else {
        names.push_back(Text(step.name, "_output", count > 1 ? Text(output) : ""));
      }
    }
  }
  return names;
}

TensorNames::TensorNames(const Network& network) {
  const std::vector<std::string> mxnet_names = MxnetNames(network);
  std::vector<bool> is_head(mxnet_names.size());
  for (const TensorId head : network.heads) is_head[head] = true;
  std::vector<TensorId> order = network.heads;
  for (TensorId id = 0; id < network.tensor_count(); ++id) {
    if (!is_head[id]) order.push_back(id);
  }

  // Every true name is taken before any is made up.
  std::vector<size_t> duplicates;
  for (size_t place = 0; place < order.size(); ++place) {
    const std::string& name = mxnet_names[order[place]];
    if (!ids_.emplace(name, order[place]).second) duplicates.push_back(place);
    if (place < network.heads.size()) head_names_.push_back(name);
  }
  absl::flat_hash_map<std::string_view, int> last_numbers;
  for (const size_t place : duplicates) {
    const std::string& shared = mxnet_names[order[place]];
    int& number = last_numbers.try_emplace(shared, 1).first->second;
    std::string name;
    do {
      name = Text(shared, "_", ++number);
    } while (!ids_.emplace(name, order[place]).second);
    if (place < head_names_.size()) head_names_[place] = name;
  }
}

std::vector<std::string> TensorNames::All(TensorId count) const {
  std::vector<std::string> names(count);
  for (const auto& [name, id] : ids_) {
    // A tensor that is a head twice has two names, of which the shorter came first.
    if (names[id].empty() || name.size() < names[id].size()) names[id] = name;
  }
  return names;
}

absl::StatusOr<TensorId> TensorNames::Find(const std::string& name) const {
  if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
  // People often give the layer's name alone.
  const std::string as_output = name + "_output";
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const auto& [known, id] : ids_) {
    ranked.emplace_back(std::min(EditDistance(name, known), EditDistance(as_output, known)), known);
  }
  const size_t count = std::min(ranked.size(), kMaxSuggestions);
  std::partial_sort(ranked.begin(), ranked.begin() + count, ranked.end());
  ranked.resize(count);
  return Invalid("the model has no output ", Quoted(name), "; the nearest names are ",
                 CommaList(ranked, [](const auto& near) { return Quoted(near.second); }));
}

}  // namespace predictd::mxnet
