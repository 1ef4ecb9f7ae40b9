#include "core/frontends/tensorflow/builtins.h"

#include <algorithm>
#include <map>

namespace predictd::tensorflow {
namespace {

constexpr Builtin kStructure[] = {
    {.name = "Const",
     .summary = "A stored tensor.",
     .kind = Kind::kConst,
     .category = Category::kCreation,
     .attributes = "value:tensor"},
    {.name = "Placeholder",
     .summary = "An input of the model.",
     .aliases = "PlaceholderV2",
     .kind = Kind::kPlaceholder,
     .category = Category::kCreation,
     .attributes = "dtype:dtype"},
    {.name = "PlaceholderWithDefault",
     .summary = "Its default, unless the signature or the config lists it as an input.",
     .inputs = "default",
     .kind = Kind::kPlaceholderWithDefault,
     .category = Category::kCreation},
    {.name = "Identity",
     .summary = "Hands on a tensor or a list.",
     .inputs = "input",
     .aliases = "RefIdentity Snapshot DeepCopy",
     .kind = Kind::kIdentity,
     .category = Category::kMiscellaneous},
    {.name = "Print",
     .summary = "Hands on its first input, and prints nothing.",
     .inputs = "input...",
     .kind = Kind::kIdentity,
     .category = Category::kMiscellaneous},
    {.name = "IdentityN",
     .summary = "Hands on each of its inputs.",
     .inputs = "inputs...",
     .kind = Kind::kIdentityN,
     .category = Category::kMiscellaneous},
    {.name = "NoOp",
     .summary = "Does nothing. An assertion is not checked.",
     .aliases =
         "Assert PrintV2 ControlTrigger TensorArrayCloseV3 TensorArrayCloseV2 TensorArrayClose",
     .kind = Kind::kNoOp,
     .category = Category::kMiscellaneous},
    {.name = "PartitionedCall",
     .summary = "Calls a function of the graph's library.",
     .inputs = "arguments...?",
     .aliases = "StatefulPartitionedCall",
     .kind = Kind::kCall,
     .category = Category::kControlFlow,
     .attributes = "f:function"},
    {.name = "If",
     .summary = "Calls one of two functions.",
     .inputs = "condition arguments...?",
     .aliases = "StatelessIf",
     .kind = Kind::kIf,
     .category = Category::kControlFlow,
     .attributes = "then_branch:function else_branch:function"},
    {.name = "Case",
     .summary = "Calls the function that an index picks, or the last if it is out of range.",
     .inputs = "index arguments...?",
     .aliases = "StatelessCase",
     .kind = Kind::kCase,
     .category = Category::kControlFlow,
     .attributes = "branches:functions"},
    {.name = "While",
     .summary = "Applies a function to its states for as long as another says so.",
     .inputs = "states...",
     .aliases = "StatelessWhile",
     .kind = Kind::kWhile,
     .category = Category::kControlFlow,
     .attributes = "cond:function body:function"},
    {.name = "Switch",
     .summary = "Sends a value into the false or the true branch.",
     .inputs = "data predicate",
     .outputs = "output_false output_true",
     .aliases = "RefSwitch",
     .kind = Kind::kSwitch,
     .category = Category::kControlFlow},
    {.name = "_SwitchN",
     .summary = "Sends a value into the branch that an index picks, or else the last.",
     .inputs = "data index",
     .kind = Kind::kSwitchN,
     .category = Category::kControlFlow,
     .attributes = "num_outs:int"},
    {.name = "Merge",
     .summary = "Gives the input whose branch was taken, and its position.",
     .inputs = "inputs...",
     .outputs = "output value_index",
     .aliases = "RefMerge",
     .kind = Kind::kMerge,
     .category = Category::kControlFlow},
    {.name = "Enter",
     .summary = "Brings a value into a loop.",
     .inputs = "data",
     .aliases = "RefEnter",
     .kind = Kind::kEnter,
     .category = Category::kControlFlow,
     .attributes = "frame_name:string"},
    {.name = "Exit",
     .summary = "Takes the last value of a state out of a loop.",
     .inputs = "data",
     .aliases = "RefExit",
     .kind = Kind::kExit,
     .category = Category::kControlFlow},
    {.name = "NextIteration",
     .summary = "Hands a state to a loop's next iteration.",
     .inputs = "data",
     .aliases = "RefNextIteration",
     .kind = Kind::kNextIteration,
     .category = Category::kControlFlow},
    {.name = "LoopCond",
     .summary = "Marks the condition of a loop.",
     .inputs = "condition",
     .kind = Kind::kLoopCond,
     .category = Category::kControlFlow},
};

// Known only to be refused with advice, so the reference leaves it out.
constexpr Builtin kVariable = {.name = "VariableV2",
                               .aliases = "Variable VarHandleOp ReadVariableOp",
                               .kind = Kind::kVariable,
                               .category = Category::kCreation};

}  // namespace

std::vector<TypedName> TypedNames(std::string_view words) {
  std::vector<TypedName> names;
  while (!words.empty()) {
    const std::string_view word = words.substr(0, words.find(' '));
    const size_t colon = word.find(':');
    names.push_back(
        {word.substr(0, colon), colon == std::string_view::npos ? "" : word.substr(colon + 1)});
    words.remove_prefix(std::min(word.size() + 1, words.size()));
  }
  return names;
}

flow::Operator Builtin::Row() const {
  return {.name = name, .category = category, .inputs = inputs, .aliases = aliases};
}

OperatorEntry Builtin::Entry() const {
  const bool runs_on_host =
      kind == Kind::kHost || (category == Category::kControlFlow && kind != Kind::kCall);
  OperatorEntry entry{.name = std::string(name),
                      .category = category,
                      .summary = std::string(summary),
                      .gradient = runs_on_host ? GradientSupport::kNone : GradientSupport::kFull,
                      .runs_on_host = runs_on_host};
  for (const TypedName& alias : TypedNames(aliases)) entry.aliases.emplace_back(alias.name);
  for (const TypedName& input : TypedNames(inputs)) entry.inputs.emplace_back(input.name);
  for (const TypedName& attribute : TypedNames(attributes)) {
    entry.attributes.push_back({std::string(attribute.name), std::string(attribute.type)});
  }
  if (configure != nullptr) {
    const flow::AttributeMap none;
    flow::Attributes read(none, /*version=*/0, /*output_count=*/1);
    configure(read, ListRules::kTensorFlow);
    entry.attributes = read.entries();
  }
  return entry;
}

std::span<const Builtin* const> AllBuiltins() {
  static const auto* const all = [] {
    auto* rows = new std::vector<const Builtin*>;
    for (const auto table : {std::span<const Builtin>(kStructure), RandomOperators(),
                             TensorArrayOperators(), TensorListOperators()}) {
      for (const Builtin& row : table) rows->push_back(&row);
    }
    return rows;
  }();
  return *all;
}

const Builtin* FindBuiltin(std::string_view name) {
  static const auto* const by_name = [] {
    auto* rows = new std::map<std::string_view, const Builtin*>;
    const auto add = [rows](const Builtin* row) {
      for (const std::string_view spelling : row->Row().Names()) rows->emplace(spelling, row);
    };
    std::ranges::for_each(AllBuiltins(), add);
    add(&kVariable);
    return rows;
  }();
  const auto found = by_name->find(name);
  return found == by_name->end() ? nullptr : found->second;
}

}  // namespace predictd::tensorflow
