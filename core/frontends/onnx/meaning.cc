#include "core/frontends/onnx/meaning.h"

#include <algorithm>
#include <set>

#include "core/frontends/onnx/onnx.h"
#include "core/frontends/onnx/operators/families.h"

namespace predictd::onnx {
namespace {

constexpr size_t kMaxListedOperators = 100;

struct Uses {
  const FileNode* first = nullptr;
  int count = 0;
};

std::map<OperatorId, Uses> FindUnknown(const Document& document, std::span<const FileNode> roots) {
  std::map<OperatorId, Uses> unknown;
  std::set<const Function*> called;
  std::vector<std::span<const FileNode>> pending{roots};
  const auto add_bodies = [&](const std::vector<Attribute>& attributes) {
    for (const Attribute& attribute : attributes) {
      if (const FileGraph* body = attribute.graph()) pending.emplace_back(body->nodes);
    }
  };
  for (size_t next = 0; next < pending.size(); ++next) {
    for (const FileNode& node : std::span(pending[next])) {
      const Meaning meaning = FindMeaning(document, node.op);
      if (!meaning.is_known()) ++unknown.try_emplace(node.op, Uses{&node}).first->second.count;
      if (meaning.function != nullptr && called.insert(meaning.function).second) {
        pending.emplace_back(meaning.function->body.nodes);
        add_bodies(meaning.function->defaults);
      }
      add_bodies(node.attributes);
    }
  }
  return unknown;
}

OperatorEntry EntryOf(const ScriptOperator& row) {
  OperatorEntry entry = PlainRow(row).Entry(kNewestOperatorSet);
  const flow::AttributeMap none;
  flow::Attributes attributes(none, kNewestOperatorSet, /*output_count=*/1);
  row.configure(attributes);
  entry.attributes = attributes.entries();
  for (const std::string_view name : row.graphs) {
    if (!name.empty()) entry.attributes.push_back({std::string(name), "graph"});
  }
  entry.runs_on_host = row.runs_on_host;
  return entry;
}

}  // namespace

Meaning FindMeaning(const Document& document, const OperatorId& op) {
  const std::string name = ToString(op);
  for (const auto rows : {ControlOperators(), RandomOperators(), SequenceOperators()}) {
    const auto found = std::ranges::find(rows, name, &ScriptOperator::name);
    if (found != rows.end()) return {.scripted = &*found};
  }
  if (const flow::Operator* row = FindOperator(name)) return {.plain = row};
  const auto found = document.functions.find(op);
  return {.function = found == document.functions.end() ? nullptr : &found->second};
}

absl::StatusOr<int> VersionOf(const OperatorSets& sets, const std::string& domain) {
  if (!domain.empty()) return kNewestOperatorSet;
  const auto found = sets.find(domain);
  if (found == sets.end()) return Invalid("no version of the default operator set is imported");
  if (found->second >= kOldestOperatorSet && found->second <= kNewestOperatorSet) {
    return static_cast<int>(found->second);
  }
  return Unsupported("operator set ", found->second, " is not supported, only ", kOldestOperatorSet,
                     " to ", kNewestOperatorSet, ": convert the model with onnx.version_converter");
}

flow::AttributeValue PlainValue(const Attribute& attribute) {
  return std::visit(
      []<typename T>(const T& value) -> flow::AttributeValue {
        if constexpr (std::is_constructible_v<flow::AttributeValue, const T&>) return value;
        return Invalid("expected numbers, strings or a tensor");
      },
      attribute.value);
}

absl::Status CheckRead(const flow::Attributes& attributes) {
  PD_RETURN_IF_ERROR(attributes.status());
  std::vector<std::string> unread = attributes.Unread();
  // The standard leaves these names to tools, for their own notes.
  std::erase_if(unread, [](const std::string& name) { return name.starts_with("__"); });
  if (unread.empty()) return absl::OkStatus();
  return Unsupported("attribute ", Quoted(unread[0]), " is not supported in operator set ",
                     attributes.version());
}

flow::Operator PlainRow(const ScriptOperator& row) {
  return {.name = row.name,
          .category = row.category,
          .summary = row.summary,
          .inputs = row.inputs,
          .configure = [](flow::Attributes&) { return flow::Formula(); },
          .gradient = row.gradient};
}

absl::Status RefuseUnknownOperators(const Document& document, std::span<const FileNode> nodes) {
  const std::map<OperatorId, Uses> unknown = FindUnknown(document, nodes);
  if (unknown.empty()) return absl::OkStatus();
  std::vector<std::string> items;
  for (const auto& [op, uses] : unknown) {
    if (items.size() == kMaxListedOperators) {
      items.push_back(Text("and ", unknown.size() - kMaxListedOperators, " more"));
      break;
    }
    items.push_back(Text(Quoted(ToString(op)), " (node ", Quoted(uses.first->name),
                         uses.count > 1 ? Text(" and ", uses.count - 1, " more") : "", ")"));
  }
  return Unsupported(unknown.size() == 1 ? "unsupported operator " : "unsupported operators ",
                     CommaList(items, std::identity()));
}

std::vector<OperatorEntry> ListOperators() {
  std::vector<OperatorEntry> entries;
  for (const flow::Operator& row : AllOperators()) entries.push_back(row.Entry(kNewestOperatorSet));
  for (const auto rows : {ControlOperators(), RandomOperators(), SequenceOperators()}) {
    for (const ScriptOperator& row : rows) entries.push_back(EntryOf(row));
  }
  return entries;
}

}  // namespace predictd::onnx
