// What a node's operator and attributes mean to predictd.
#pragma once

#include <vector>

#include "core/frontends/onnx/script_operator.h"

namespace predictd::onnx {

// The versions of the default domain that predictd reads.
inline constexpr int kOldestOperatorSet = 7;
inline constexpr int kNewestOperatorSet = 29;

// At most one is set. A row comes before a function of the same name.
struct Meaning {
  const flow::Operator* plain = nullptr;
  const ScriptOperator* scripted = nullptr;
  const Function* function = nullptr;

  bool is_known() const { return plain != nullptr || scripted != nullptr || function != nullptr; }
};

Meaning FindMeaning(const Document& document, const OperatorId& op);

// The version under which a row reads a node of `domain`.
absl::StatusOr<int> VersionOf(const OperatorSets& sets, const std::string& domain);

// For an attribute that is neither a reference nor a tensor.
flow::AttributeValue PlainValue(const Attribute& attribute);

// Fails if `attributes` has an error, or if the node has one that its row did not read.
absl::Status CheckRead(const flow::Attributes& attributes);

// The row's name and inputs, and no attributes.
flow::Operator PlainRow(const ScriptOperator& row);

// Lists every operator that `nodes` use, in their bodies and functions too, and that predictd
// lacks.
absl::Status RefuseUnknownOperators(const Document& document, std::span<const FileNode> nodes);

}  // namespace predictd::onnx
