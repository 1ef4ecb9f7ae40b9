// The operators that are not formulas: those that shape the script, and those that the host runs.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/flow/datum.h"
#include "core/flow/operator.h"
#include "core/frontends/tensorflow/tensorflow.h"

namespace predictd::tensorflow {

enum class Kind : uint8_t {
  kOther,  // A formula, a function of the library, or unknown.
  kGiven,  // A function's argument or a model's input.
  kConst,
  kPlaceholder,
  kPlaceholderWithDefault,
  kVariable,
  kIdentity,
  kIdentityN,
  kNoOp,
  kHost,
  kCall,
  kIf,
  kCase,
  kWhile,
  kSwitch,
  kSwitchN,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopCond,
};

struct Builtin {
  std::string_view name;
  std::string_view summary;
  std::string_view inputs;  // Spelled as in a flow::Operator.
  // Names, separated by spaces. A host step's tensors are "name:dtype", where the dtype is int32,
  // int64, float32 or the name of an attribute.
  std::string_view outputs;
  flow::HostStep (*configure)(flow::Attributes&, ListRules) = nullptr;
  std::string_view aliases;
  Kind kind = Kind::kHost;
  Category category = Category::kList;
  std::string_view attributes;  // "name:type", for a row without `configure`.

  // The part of it that a formula's row has too.
  flow::Operator Row() const;
  OperatorEntry Entry() const;
};

std::span<const Builtin> RandomOperators();
std::span<const Builtin> TensorArrayOperators();
std::span<const Builtin> TensorListOperators();
std::span<const Builtin* const> AllBuiltins();

// By name or alias. Null if there is none.
const Builtin* FindBuiltin(std::string_view name);

// One word of a row's `outputs` or `attributes`.
struct TypedName {
  std::string_view name;
  std::string_view type;
};
std::vector<TypedName> TypedNames(std::string_view words);

}  // namespace predictd::tensorflow
