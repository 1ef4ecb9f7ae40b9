#include "core/operators/reference.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "core/frontends/load.h"
#include "core/frontends/mxnet/direct_call.h"

namespace predictd {
namespace {

struct FrontEnd {
  std::string_view format;
  std::string_view title;
  ModelFormat files;
  bool (*is_callable)(std::string_view name);  // Null if none is.
};

constexpr FrontEnd kFrontEnds[] = {
    {"mxnet", "MXNet", ModelFormat::kMxnet, mxnet::IsCallable},
    {"onnx", "ONNX", ModelFormat::kOnnx, nullptr},
    {"tensorflow", "TensorFlow", ModelFormat::kGraphDef, nullptr},
};

constexpr size_t kNameColumn = 28;

constexpr std::string_view kPreface =
    R"(# Operators

<!-- `./dev operators` writes this page from the front ends' tables. -->

Every operator that predictd runs. `predictctl ops` prints the same: all of it, one `--format`, one
`--category` or one operator. Every MXNet operator here also
[runs directly on tensors](gradients.md#single-operators), and its name may have `_sparse_` in front.
[compatibility.md](compatibility.md) has what is refused, and where predictd differs.

| Column | Meaning |
|---|---|
| Inputs | `bias?` may be absent, and `data...` repeats |
| Attributes | Each has its type, and its default after `=`. One in bold is required. An ignored one is accepted, and cannot change the answer |
| Devices | `host` steers the run or keeps a list, whatever the device. A GPU also hands [a few steps](gpu.md#how-it-runs) of other operators to the host |
| Gradient | `yes`; `zero` if the results are constant between jumps; or `no`, and then a [gradient](gradients.md) through it is an error |
)";

std::string_view TitleOf(std::string_view format) {
  return std::ranges::find(kFrontEnds, format, &FrontEnd::format)->title;
}

void AddOperators(const FrontEnd& front_end, std::vector<ListedOperator>& operators) {
  std::vector<OperatorEntry> entries = ListOperators(front_end.files);
  std::ranges::sort(entries, {}, [](const OperatorEntry& entry) {
    // Those that begin with an underscore are MXNet's internal ones, and come last.
    return std::tuple(entry.category, entry.name.starts_with('_'),
                      absl::AsciiStrToLower(entry.name), entry.name);
  });
  for (OperatorEntry& entry : entries) {
    const auto is_callable = front_end.is_callable;
    const bool by_all_names = is_callable != nullptr && is_callable(entry.name) &&
                              std::ranges::all_of(entry.aliases, is_callable);
    operators.push_back({std::move(entry), front_end.format, by_all_names});
  }
}

absl::StatusOr<Category> ParseCategory(const std::string& text) {
  std::vector<Category> all;
  std::vector<Category> matches;
  for (int index = 1; index < kCategoryCount; ++index) {
    all.push_back(static_cast<Category>(index));
    if (absl::StartsWithIgnoreCase(Text(all.back()), text)) matches.push_back(all.back());
  }
  if (matches.size() == 1) return matches[0];
  const auto quoted = [](Category category) { return Quoted(ToString(category)); };
  return Invalid("expected one of the categories ",
                 CommaList(matches.empty() ? all : matches, quoted), "; found ", Quoted(text));
}

// Calls `visit` with each run of operators that have the same `key`.
template <typename Key, typename Visit>
void ForEachGroup(std::span<const ListedOperator> operators, Key key, Visit visit) {
  while (!operators.empty()) {
    size_t count = 1;
    while (count < operators.size() && operators[count].*key == operators[0].*key) ++count;
    visit(operators.first(count));
    operators = operators.subspan(count);
  }
}

std::string Listed(const std::vector<std::string>& items) {
  return CommaList(items, std::identity());
}

std::string Code(const std::string& text) { return "`" + text + "`"; }

std::string AttributeCell(const AttributeEntry& attribute) {
  const std::string name = Code(attribute.name);
  if (!attribute.fallback) return Text("**", name, "** ", attribute.type);
  const std::string& fallback = *attribute.fallback;
  return Text(name, " ", attribute.type, fallback.empty() ? "" : " = " + Code(fallback));
}

std::string PageRow(const ListedOperator& op) {
  std::string attributes;
  for (const AttributeEntry& attribute : op.attributes) {
    attributes += Text(attributes.empty() ? "" : "<br>", AttributeCell(attribute));
  }
  const std::string aliases = op.aliases.empty() ? "" : "<br>Also " + CommaList(op.aliases, Code);
  const std::string summary = absl::StrReplaceAll(op.summary, {{"*", "\\*"}, {"<", "&lt;"}});
  std::string row = "|";
  for (const std::string& cell :
       {Text("**", Code(op.name), "**", aliases), summary, CommaList(op.inputs, Code), attributes,
        Listed(op.Devices()), Text(op.gradient)}) {
    row += Text(" ", absl::StrReplaceAll(cell, {{"|", "\\|"}}), " |");
  }
  return row + "\n";
}

std::string PageSection(std::span<const ListedOperator> operators) {
  std::string text =
      Text("\n### ", operators[0].category, "\n\n",
           "| Operator | What it does | Inputs | Attributes | Devices | Gradient |\n",
           "|---|---|---|---|---|---|\n");
  for (const ListedOperator& op : operators) text += PageRow(op);
  return text;
}

}  // namespace

std::vector<std::string> ListedOperator::Devices() const {
  if (runs_on_host) return {"host"};
  return {"cpu", "gpu"};
}

std::string_view ToString(GradientSupport support) {
  if (support == GradientSupport::kFull) return "yes";
  return support == GradientSupport::kZero ? "zero" : "no";
}

absl::StatusOr<std::vector<ListedOperator>> FindOperators(const OperatorFilter& filter) {
  std::vector<ListedOperator> operators;
  for (const FrontEnd& front_end : kFrontEnds) {
    if (!filter.format.empty() && filter.format != front_end.format) continue;
    AddOperators(front_end, operators);
  }
  if (operators.empty()) {
    return Invalid("expected one of the formats ",
                   CommaList(kFrontEnds, [](const FrontEnd& known) { return known.format; }),
                   "; found ", Quoted(filter.format));
  }
  if (!filter.category.empty()) {
    PD_ASSIGN_OR_RETURN(const Category category, ParseCategory(filter.category));
    std::erase_if(operators, [&](const ListedOperator& op) { return op.category != category; });
  }
  std::erase_if(operators, [&](const ListedOperator& op) {
    const bool is_named = filter.name.empty() || filter.name == op.name ||
                          std::ranges::count(op.aliases, filter.name) > 0;
    return !is_named || (filter.only_callable && !op.is_callable);
  });
  if (!operators.empty()) return operators;
  return absl::NotFoundError(
      Text("predictd runs no ", filter.format.empty() ? "" : Text(TitleOf(filter.format), " "),
           "operator", filter.name.empty() ? "" : " " + Quoted(filter.name),
           filter.category.empty() ? "" : " of the category " + Quoted(filter.category)));
}

std::string OperatorIndex(std::span<const ListedOperator> operators) {
  std::string text;
  ForEachGroup(operators, &ListedOperator::format, [&](auto of_format) {
    ForEachGroup(of_format, &ListedOperator::category, [&](auto section) {
      text += Text(text.empty() ? "" : "\n", section[0].category, " (", TitleOf(section[0].format),
                   ")\n");
      for (const ListedOperator& op : section) {
        const std::string padding(kNameColumn - std::min(op.name.size(), kNameColumn), ' ');
        text += Text("  ", op.name, padding, "  ", op.summary, "\n");
      }
    });
  });
  return text;
}

std::string OperatorDetails(std::span<const ListedOperator> operators) {
  std::string text;
  for (const ListedOperator& op : operators) {
    text += Text(text.empty() ? "" : "\n", op.name, " (", TitleOf(op.format), ", ", op.category,
                 ")\n  ", op.summary, "\n");
    if (!op.aliases.empty()) text += Text("  aliases    ", Listed(op.aliases), "\n");
    text += Text("  inputs     ", op.inputs.empty() ? "none" : Listed(op.inputs), "\n");
    for (const auto& [name, type, fallback] : op.attributes) {
      text +=
          Text("  attribute  ", name, ": ", type, fallback ? "" : ", required",
               fallback.value_or("").empty() ? "" : ", by default ", fallback.value_or(""), "\n");
    }
    text += Text("  devices    ", Listed(op.Devices()), "\n  gradient   ", op.gradient, "\n");
  }
  return text;
}

std::string OperatorPage(std::span<const ListedOperator> operators) {
  std::string contents;
  std::string sections;
  ForEachGroup(operators, &ListedOperator::format, [&](auto of_format) {
    const std::string_view format = of_format[0].format;
    contents +=
        Text("- [", TitleOf(format), "](#", format, "): ", of_format.size(), " operators\n");
    sections += Text("\n## ", TitleOf(format), "\n");
    ForEachGroup(of_format, &ListedOperator::category,
                 [&](auto section) { sections += PageSection(section); });
  });
  return Text(kPreface, "\n", contents, sections);
}

}  // namespace predictd
