#pragma once

#include <string_view>

#include "core/base/status.h"

namespace predictd {

// For protobuf's parser, whose time grows with the square of the depth of lists.
inline constexpr int kMaxNestingInMessage = 32;

// Fails if lists and objects nest more than `most` deep. It does not check the syntax.
absl::Status CheckJsonNesting(std::string_view text, int most);

}  // namespace predictd
