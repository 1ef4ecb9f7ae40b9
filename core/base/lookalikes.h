// Recognises what is often found under a file's name in place of the file. Each error says what the
// bytes are, and what to do about it.
#pragma once

#include <cstddef>
#include <string_view>

#include "core/base/status.h"

namespace predictd {

// So much of a file's start is enough for both functions.
inline constexpr size_t kLookalikeBytes = 64;

// A Git LFS pointer or a web page. Raw numbers do not begin like these by chance.
absl::Status RefuseFailedDownload(std::string_view start);

// Also an empty file, an AppleDouble file and UTF-16. Not for raw numbers, which may begin anyhow.
absl::Status RefuseLookalikes(std::string_view start);

}  // namespace predictd
