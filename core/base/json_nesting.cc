#include "core/base/json_nesting.h"

#include <cstdint>

namespace predictd {

absl::Status CheckJsonNesting(std::string_view text, int most) {
  int64_t depth = 0;
  char quote = 0;  // That of the open string. Protobuf takes either kind.
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (quote != 0) {
      if (letter == '\\') ++i;
      if (letter == quote) quote = 0;
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
    if (depth > most) return Invalid("the JSON nests more than ", most, " deep");
  }
  return absl::OkStatus();
}

}  // namespace predictd
