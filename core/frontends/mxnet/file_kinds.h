// Recognises the files that people mistake for a symbol or params file.
#pragma once

#include <string_view>

#include "core/base/status.h"

namespace predictd::mxnet {

// Says what `bytes` is and what to do about it, if its start gives it away.
absl::Status RefuseForeignFile(std::string_view bytes);

}  // namespace predictd::mxnet
