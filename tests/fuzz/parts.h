// Sees an input as nested parts, so that a mutation can leave the rest of it well formed. Neither
// form needs a schema.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace predictd::fuzz {

// A field of a message, or an element of a list or an object.
struct Part {
  enum class Content : uint8_t { kOther, kVarint, kBytes };

  size_t begin = 0;
  size_t end = 0;
  size_t value = 0;  // Where a field's content begins.
  Content content = Content::kOther;
  int parent = -1;
  // Parts with equal places can stand side by side, and those with equal roles for each other.
  size_t place = 0;
  size_t role = 0;
};

// What commas separate within brackets of any kind, inside strings too; and else the lines.
std::vector<Part> TextParts(std::string_view text);

// The fields, and those of each field that parses as a message.
std::vector<Part> MessageParts(std::string_view message);

// `message` with `bytes` in place of `parts[index]`, and the lengths around it put right.
std::string ReplaceField(std::string_view message, const std::vector<Part>& parts, int index,
                         std::string bytes);

// The field `part` of `message`, with other content.
std::string FieldWith(std::string_view message, const Part& part, std::string_view content);

std::string Varint(uint64_t number);

}  // namespace predictd::fuzz
