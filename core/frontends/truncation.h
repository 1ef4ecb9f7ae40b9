#pragma once

#include <string_view>

#include "core/frontends/model_files.h"

namespace predictd {

// Whether files that load could yet be the start of a larger model, which has `tensor`. Only a
// GraphDef can: cut after any node, it is a sound graph. It reads all of the graph's file.
bool MayBeTruncatedBefore(const ModelFiles& files, std::string_view tensor);

}  // namespace predictd
