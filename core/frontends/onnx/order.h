// Which nodes of a graph are needed, and in what order.
#pragma once

#include <string_view>
#include <vector>

#include "core/frontends/onnx/document.h"

namespace predictd::onnx {

// The node's inputs that are present, then what its branches or its body read from outside.
std::vector<std::string_view> NamesRead(const FileNode& node);

// Drops the nodes and initializers that no output needs, here and in every branch and body, and the
// inputs that an initializer stands in for. Puts each node after those that it reads from, and
// otherwise keeps the file's order. Fails on a cycle, and on a name that is defined twice.
absl::Status Arrange(FileGraph& graph);

}  // namespace predictd::onnx
