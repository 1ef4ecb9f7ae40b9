// Text as people's editors save it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace predictd {

std::string_view WithoutByteOrderMark(std::string_view text);

// Without a byte order mark, and with a line feed at the end of each line but perhaps the last. A
// carriage return may stand before it. Refuses lookalikes, such as UTF-16, but not an empty text.
absl::StatusOr<std::string> PlainText(std::string_view bytes);

// "line 3 goes wrong at 'what is there'".
std::string DescribeFault(std::string_view text, size_t offset);

// Says where `text` is not JSON, or what it is instead. For when a parser has refused it.
absl::Status CheckJsonSyntax(std::string_view text);

}  // namespace predictd
