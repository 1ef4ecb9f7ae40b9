#include "core/frontends/mxnet/survey.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <set>

#include "absl/strings/str_split.h"

namespace predictd::mxnet {
namespace {

// Values of the attribute's type that between them take each way through an operator's function.
std::vector<std::string> TrialValues(const AttributeEntry& attribute) {
  const std::string& type = attribute.type;
  if (type == Attributes::kIgnored) return {};
  if (type == "bool") return {"True", "False"};
  if (type == "dtype") return {"float32"};
  if (type.starts_with("ints")) return {"(1,)", "(1, 1)"};
  if (type.find('|') != std::string::npos && !type.starts_with("int ")) {
    return absl::StrSplit(type, " | ");
  }
  return {"1", "2", "9"};
}

class Surveyor {
 public:
  explicit Surveyor(const Operator& op) : op_(op) {
    // Each value of each attribute is tried once, beside the values that brought it to light.
    for (pending_.emplace_back(); !pending_.empty(); pending_.pop_front()) Try(pending_.front());
  }

  std::vector<AttributeEntry> AttributesRead() const {
    std::vector<AttributeEntry> attributes = attributes_;
    for (AttributeEntry& attribute : attributes) {
      const auto required = times_required_.find(attribute.name);
      if (!attribute.fallback && required->second < trials_) attribute.fallback = "";
    }
    std::ranges::stable_partition(attributes, [](const AttributeEntry& attribute) {
      return attribute.type != Attributes::kIgnored;
    });
    return attributes;
  }

  std::vector<std::string> Inputs() const {
    if (op_.slots.empty() && (most_inputs_ > 0 || op_.category == Category::kControlFlow)) {
      return {"data..."};
    }
    std::vector<std::string> inputs;
    for (const Slot& slot : op_.slots) {
      const bool repeats = &slot == &op_.slots.back() && most_inputs_ > op_.slots.size();
      const bool is_optional = inputs.size() >= fewest_inputs_ || slot.role == Slot::kUnused;
      inputs.push_back(Text(slot.name, repeats ? "..." : is_optional ? "?" : ""));
    }
    return inputs;
  }

 private:
  void Try(const AttributeList& given) {
    std::vector<AttributeEntry> reads;
    Attributes attributes(given);
    attributes.RecordIn(reads);
    const size_t inputs = op_.configure(attributes).input_count.value_or(op_.slots.size());
    fewest_inputs_ = std::min(fewest_inputs_, inputs);
    most_inputs_ = std::max(most_inputs_, inputs);
    ++trials_;

    std::set<std::string> required;
    for (const AttributeEntry& read : reads) {
      Note(read);
      if (!read.fallback && required.insert(read.name).second) ++times_required_[read.name];
      if (std::ranges::count(given, read.name, &Attribute::key) > 0) continue;
      for (std::string& value : TrialValues(read)) {
        if (!tried_.emplace(read.name, value).second) continue;
        pending_.emplace_back(given).push_back({read.name, std::move(value)});
      }
    }
  }

  // The first read that takes a value gives the type and the default.
  void Note(const AttributeEntry& read) {
    const auto known = std::ranges::find(attributes_, read.name, &AttributeEntry::name);
    if (known == attributes_.end()) return attributes_.push_back(read);
    const bool is_vague = known->type.empty() || known->type == Attributes::kIgnored;
    if (is_vague && !read.type.empty()) *known = read;
  }

  const Operator& op_;
  std::deque<AttributeList> pending_;
  std::set<std::pair<std::string, std::string>> tried_;
  std::vector<AttributeEntry> attributes_;
  std::map<std::string, int> times_required_;
  int trials_ = 0;
  size_t fewest_inputs_ = std::numeric_limits<size_t>::max();
  size_t most_inputs_ = 0;
};

}  // namespace

OperatorEntry Survey(const Operator& op) {
  const Surveyor surveyor(op);
  const std::vector<std::string_view> names = op.Names();
  return {.name = std::string(op.name),
          .aliases = {names.begin() + 1, names.end()},
          .category = op.category,
          .summary = std::string(op.summary),
          .inputs = surveyor.Inputs(),
          .attributes = surveyor.AttributesRead(),
          .gradient = op.gradient,
          .runs_on_host = op.category == Category::kControlFlow};
}

}  // namespace predictd::mxnet
