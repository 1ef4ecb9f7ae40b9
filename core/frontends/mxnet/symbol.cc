#include "core/frontends/mxnet/symbol.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/base/json_nesting.h"
#include "core/base/saved_text.h"
#include "core/frontends/mxnet/file_kinds.h"
#include "core/frontends/mxnet/open_ranges.h"

namespace predictd::mxnet {
namespace {

using Json = nlohmann::json;

// Each level of subgraphs takes four.
constexpr int kMaxNesting = 256;
// Lowering and running recurse into subgraphs, and a loop's body may be lowered twice.
constexpr int kMaxSubgraphDepth = 8;
// What MXNet assumes of a file that states no version.
constexpr int64_t kOldestVersion = 800;
// From here on, `axis=-1` in argmin and argmax means the last axis and not all of them.
constexpr int64_t kNegativeArgAxisVersion = 905;

absl::StatusOr<Json> ParseJson(std::string_view text) {
  PD_RETURN_IF_ERROR(RefuseForeignFile(text));
  if (text.starts_with("\x12\x01") || text.starts_with("PK\x03\x04")) {
    return Invalid("this is a params file or an archive; expected the model's symbol JSON");
  }
  // Brackets alone would take a hundred times their size in memory.
  PD_RETURN_IF_ERROR(CheckJsonNesting(text, kMaxNesting));
  Json json = Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) PD_RETURN_IF_ERROR(CheckJsonSyntax(text));
  return json;
}

// Null unless `object` is an object that has `key`.
const Json* Find(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? nullptr : &*found;
}

absl::StatusOr<std::string> ReadString(const Json& object, const char* key) {
  const Json* value = Find(object, key);
  if (value == nullptr || !value->is_string()) return Invalid("expected a string '", key, "'");
  return value->get<std::string>();
}

// `node_count` is how many nodes the entries may refer to.
absl::StatusOr<std::vector<Entry>> ReadEntries(const Json& object, const char* key,
                                               size_t node_count) {
  const Json* list = Find(object, key);
  if (list == nullptr || !list->is_array()) return Invalid("expected a list '", key, "'");
  const auto is_index = [](const Json& number) {
    return number.is_number_unsigned() && number.get<uint64_t>() <= std::numeric_limits<int>::max();
  };
  std::vector<Entry> entries;
  for (const Json& item : *list) {
    if (!item.is_array() || item.size() < 2 || item.size() > 3 || !is_index(item[0]) ||
        !is_index(item[1])) {
      return Invalid("expected [node, output] or [node, output, version] as entry ", entries.size(),
                     " of '", key, "'");
    }
    const Entry& entry = entries.emplace_back(Entry{item[0].get<int>(), item[1].get<int>()});
    if (entry.node >= node_count) {
      return Invalid("'", key, "' refers to node ", entry.node, ", but only ", node_count,
                     " nodes come before it");
    }
  }
  return entries;
}

absl::StatusOr<AttributeList> ReadAttributes(const Json& node) {
  AttributeList attributes;
  // Newest first, since the first of two equal keys counts.
  for (const char* generation : {"attrs", "attr", "param"}) {
    const Json* object = Find(node, generation);
    if (object == nullptr) continue;
    if (!object->is_object()) return Invalid("expected an object '", generation, "'");
    for (const auto& [key, value] : object->get_ref<const Json::object_t&>()) {
      if (!value.is_string()) {
        return Invalid("attribute ", Quoted(key), ": expected a string, found ", value.type_name());
      }
      attributes.push_back({key, value.get<std::string>()});
    }
  }
  return attributes;
}

// What a graph has from those around it.
struct Scope {
  bool numpy_shapes = false;
  int depth = 0;
};

absl::StatusOr<Symbol> ReadGraph(const Json& graph, Scope scope);

absl::StatusOr<std::vector<Symbol>> ReadSubgraphs(const Json& node, Scope scope) {
  std::vector<Symbol> subgraphs;
  const Json* list = Find(node, "subgraphs");
  if (list == nullptr) return subgraphs;
  if (!list->is_array()) return Invalid("expected a list 'subgraphs'");
  ++scope.depth;
  for (const Json& item : *list) {
    if (scope.depth > kMaxSubgraphDepth) {
      return Unsupported("subgraphs may nest at most ", kMaxSubgraphDepth, " deep");
    }
    absl::StatusOr<Symbol> subgraph = ReadGraph(item, scope);
    if (!subgraph.ok()) return WithContext(subgraph.status(), Text("subgraph ", subgraphs.size()));
    subgraphs.push_back(*std::move(subgraph));
  }
  return subgraphs;
}

absl::Status ReadNode(const Json& json, size_t index, Scope scope, SymbolNode& node) {
  PD_ASSIGN_OR_RETURN(node.name, ReadString(json, "name"));
  PD_ASSIGN_OR_RETURN(node.op, ReadString(json, "op"));
  PD_ASSIGN_OR_RETURN(node.attributes, ReadAttributes(json));
  PD_ASSIGN_OR_RETURN(node.inputs, ReadEntries(json, "inputs", index));
  if (node.is_variable() && !node.inputs.empty()) return Invalid("a variable cannot have inputs");
  PD_ASSIGN_OR_RETURN(node.subgraphs, ReadSubgraphs(json, scope));
  return absl::OkStatus();
}

absl::StatusOr<Symbol> ReadGraph(const Json& graph, Scope scope) {
  const Json* nodes = Find(graph, "nodes");
  if (nodes == nullptr || !nodes->is_array()) return Invalid("expected a list 'nodes'");
  Symbol symbol{.numpy_shapes = scope.numpy_shapes};
  for (const Json& item : *nodes) {
    const size_t index = symbol.nodes.size();
    SymbolNode& node = symbol.nodes.emplace_back();
    if (const absl::Status status = ReadNode(item, index, scope, node); !status.ok()) {
      return WithContext(status, Text("node ", index, " (", Quoted(node.name), ")"));
    }
  }
  PD_ASSIGN_OR_RETURN(symbol.heads, ReadEntries(graph, "heads", symbol.nodes.size()));
  if (symbol.heads.empty()) return Invalid("the symbol has no outputs: 'heads' is empty");
  return SizeOpenRanges(std::move(symbol));
}

// One of the whole graph's attributes, which are [type, value] pairs.
int64_t ReadGraphInteger(const Json& root, const char* key, int64_t fallback) {
  const Json* attributes = Find(root, "attrs");
  const Json* pair = attributes != nullptr ? Find(*attributes, key) : nullptr;
  if (pair == nullptr || !pair->is_array() || pair->size() != 2) return fallback;
  return (*pair)[1].is_number_integer() ? (*pair)[1].get<int64_t>() : fallback;
}

// The state that `node` needs and that files before MXNet 0.9 left out. The count of its inputs
// decides, since converters write whatever version they like.
std::vector<const char*> OmittedState(const SymbolNode& node) {
  const bool is_batch_norm =
      node.op == "BatchNorm" || node.op == "BatchNorm_v1" || node.op == "CuDNNBatchNorm";
  if (is_batch_norm && node.inputs.size() == 3) return {"moving_mean", "moving_var"};
  if (node.op == "IdentityAttachKLSparseReg" && node.inputs.size() == 1) return {"moving_avg"};
  return {};
}

Symbol Upgrade(Symbol old, int64_t version) {
  Symbol symbol{.heads = std::move(old.heads), .numpy_shapes = old.numpy_shapes};
  std::vector<int> new_ids;
  for (SymbolNode& node : old.nodes) {
    for (Entry& input : node.inputs) input.node = new_ids[input.node];
    for (const char* state : OmittedState(node)) {
      node.inputs.push_back({.node = static_cast<int>(symbol.nodes.size())});
      symbol.nodes.push_back({.op = "null", .name = Text(node.name, "_", state)});
    }
    if (version < kNegativeArgAxisVersion && (node.op == "argmax" || node.op == "argmin")) {
      std::erase(node.attributes, Attribute{"axis", "-1"});
    }
    new_ids.push_back(static_cast<int>(symbol.nodes.size()));
    symbol.nodes.push_back(std::move(node));
  }
  for (Entry& head : symbol.heads) head.node = new_ids[head.node];
  return symbol;
}

}  // namespace

absl::StatusOr<Symbol> ParseSymbol(std::string_view json) {
  PD_ASSIGN_OR_RETURN(const Json root, ParseJson(json));
  const Json* nodes = Find(root, "nodes");
  if (nodes == nullptr || !nodes->is_array() || Find(root, "heads") == nullptr) {
    return Invalid(
        "this is JSON but not an MXNet symbol, which lists 'nodes' and 'heads'; use the ",
        "-symbol.json file that `save_checkpoint` or Gluon's `export` wrote");
  }
  const Scope scope{.numpy_shapes = ReadGraphInteger(root, "is_np_shape", 0) != 0};
  PD_ASSIGN_OR_RETURN(Symbol symbol, ReadGraph(root, scope));
  return Upgrade(std::move(symbol), ReadGraphInteger(root, "mxnet_version", kOldestVersion));
}

}  // namespace predictd::mxnet
