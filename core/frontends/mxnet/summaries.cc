#include "core/frontends/mxnet/summaries.h"

#include <algorithm>
#include <functional>

#include "core/frontends/mxnet/operator.h"

namespace predictd::mxnet {
namespace {

// Collects the phrases of one summary.
class Phrases {
 public:
  explicit Phrases(const SymbolNode& node) : list_(node.attributes), attributes_(list_) {}

  std::string Word(std::string_view key, std::string_view fallback = "") const {
    const auto found = std::ranges::find(list_, key, &Attribute::key);
    return std::string(found == list_.end() || found->value == "None" ? fallback : found->value);
  }
  bool Flag(std::string_view key) { return attributes_.Bool(key, false); }

  void Add(std::string phrase) {
    if (!phrase.empty()) phrases_.push_back(std::move(phrase));
  }
  // The attribute's text between two others, unless it is absent or `usual`.
  void Add(std::string_view before, std::string_view key, std::string_view after = "",
           std::string_view usual = "") {
    const std::string word = Word(key, usual);
    if (word != usual) Add(Text(before, word, after));
  }
  void AddKernel() { Add(Joined(attributes_.Tuple("kernel", Shape()))); }
  // "stride 2" or "stride 2x1", unless every entry is 1.
  void AddSteps(std::string_view title, std::string_view key) {
    Shape steps = attributes_.Tuple(key, Shape());
    if (steps == Shape(steps.size(), 1)) return;
    if (steps == Shape(steps.size(), steps[0])) steps.resize(1);
    Add(Text(title, " ", Joined(steps)));
  }

  std::string Finish() const { return CommaList(phrases_, std::identity()); }

 private:
  static std::string Joined(const Shape& sizes) {
    std::string text;
    for (const int64_t size : sizes) text += Text(text.empty() ? "" : "x", size);
    return text;
  }

  const AttributeList& list_;
  Attributes attributes_;
  std::vector<std::string> phrases_;
};

void SummarizeFilters(Phrases& phrases) {
  phrases.AddKernel();
  phrases.AddSteps("stride", "stride");
  phrases.AddSteps("dilation", "dilate");
  phrases.Add("", "num_filter", phrases.Word("num_filter") == "1" ? " filter" : " filters");
  phrases.Add("", "num_group", " groups", "1");
}

void SummarizePooling(Phrases& phrases) {
  const std::string type = phrases.Word("pool_type", "max");
  const bool is_global = phrases.Flag("global_pool");
  phrases.Add(Text(is_global ? "global " : "", type == "avg" ? "average" : type, " pooling"));
  if (is_global) return;
  phrases.AddKernel();
  phrases.AddSteps("stride", "stride");
}

void SummarizeRecurrence(Phrases& phrases) {
  phrases.Add("", "mode");
  phrases.Add("", "state_size", " units");
  phrases.Add("", "num_layers", " layers", "1");
  if (phrases.Flag("bidirectional")) phrases.Add("bidirectional");
}

// For any other operator: the attributes that say most, with the words around their values.
struct Telling {
  std::string_view before;
  std::string_view key;
  std::string_view after = {};
};
constexpr Telling kTellings[] = {
    {"", "op_type"},
    {"", "act_type"},
    {"", "sample_type"},
    {"", "num_hidden", " units"},
    {"", "input_dim", " entries"},
    {"", "output_dim", " wide"},
    {"", "num_outputs", " parts"},
    {"to ", "pooled_size"},
    {"shape ", "shape"},
    {"scale ", "scale"},
    {"", "scalar"},
    {"min ", "a_min"},
    {"max ", "a_max"},
    {"p ", "p"},
    {"k ", "k"},
    {"axis ", "axis"},
    {"axis ", "dim"},
    {"from ", "begin"},
    {"to ", "end"},
};

}  // namespace

std::string Summarize(const SymbolNode& node) {
  const Operator* known = FindOperator(node.op);
  const std::string_view op = known != nullptr ? known->name : node.op;
  Phrases phrases(node);
  if (op.ends_with("onvolution")) {
    SummarizeFilters(phrases);
  } else if (op.starts_with("Pooling")) {
    SummarizePooling(phrases);
  } else if (op == "RNN") {
    SummarizeRecurrence(phrases);
  } else if (op == "LeakyReLU") {
    phrases.Add(phrases.Word("act_type", "leaky"));
  } else if (op == "Cast" || op == "amp_cast") {
    phrases.Add("to ", "dtype");
  } else if (op == "transpose") {
    phrases.Add("axes ", "axes");
  } else if (op != "BatchNorm") {
    for (const auto& [before, key, after] : kTellings) phrases.Add(before, key, after);
  }
  return phrases.Finish();
}

}  // namespace predictd::mxnet
