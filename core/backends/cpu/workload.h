// Decides how a graph uses the cores.
#pragma once

#include <cstdint>
#include <optional>

#include "core/graph/graph.h"

namespace predictd::cpu {

// Whether the other threads are worth waking.
bool IsWorthThreads(const Graph& graph);

// How many of a batch's independent rows each of `threads` threads should run at a time, by itself.
// Nothing if they should rather share each op of the whole batch.
std::optional<int64_t> ChoosePartRows(const Graph& batch, int64_t rows, int threads);

}  // namespace predictd::cpu
