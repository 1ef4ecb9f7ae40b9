// Which of an outline's nodes are shown, in what order, and by what names.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/describe/describe.h"

namespace predictd::describe {

// The tensor's name, or else its node's.
const std::string& NameOf(const Outline& outline, OutlineEdge edge);

// The layers that have a name of their own.
std::map<std::string_view, int> LayersByName(const Outline& outline);

// TensorFlow's names mean the same with and without ":0".
bool IsSameTensor(const std::string& a, const std::string& b);

// The loaded model's input that `node` stands for, or null.
const TensorSpec* FindInput(const Subject& subject, int node);

// The loaded model's, which a config may have chosen, or else the outline's.
std::vector<OutlineEdge> FindOutputs(const Subject& subject);

// These give `Trace::order` and `Trace::is_weight`.
std::vector<int> OrderNodes(const Subject& subject, std::span<const OutlineEdge> outputs);
std::vector<bool> FindWeights(const Outline& outline, std::span<const int> order,
                              std::span<const OutlineEdge> outputs);

}  // namespace predictd::describe
