// A few words on a node, for plots and layer tables.
#pragma once

#include <string>

#include "core/frontends/mxnet/symbol.h"

namespace predictd::mxnet {

// "3x3, stride 2, 64 filters". An attribute that is absent or unreadable is left out, or stands for
// its default.
std::string Summarize(const SymbolNode& node);

}  // namespace predictd::mxnet
