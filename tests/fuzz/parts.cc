#include "tests/fuzz/parts.h"

#include <functional>
#include <optional>

namespace predictd::fuzz {
namespace {

constexpr int kMaxDepth = 16;

size_t Mix(size_t hash, size_t more) { return hash * 1'000'003 + more + 1; }

// What comes before a member's colon, or nothing for an element of a list.
size_t KeyHash(std::string_view element) {
  element.remove_prefix(std::min(element.find_first_not_of(" \n"), element.size()));
  const size_t end = element.find_first_of(":{[(,");
  const bool has_key =
      end != std::string_view::npos && (element[end] == ':' || element[end] == '{');
  return std::hash<std::string_view>()(has_key ? element.substr(0, end) : "");
}

std::optional<uint64_t> ReadVarint(std::string_view bytes, size_t& at) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && at < bytes.size(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[at++]);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

// Reads the field at `part.begin`, which must end where `message` does or before.
bool ReadField(std::string_view message, Part& part) {
  size_t at = part.begin;
  const uint64_t tag = ReadVarint(message, at).value_or(0);
  part.role = Mix(part.place, tag);
  part.value = at;
  uint64_t size = tag % 8 == 1 ? 8 : 4;
  if (tag % 8 == 0 || tag % 8 == 2) {
    const std::optional<uint64_t> number = ReadVarint(message, at);
    if (!number) return false;
    part.content = tag % 8 == 0 ? Part::Content::kVarint : Part::Content::kBytes;
    size = tag % 8 == 0 ? 0 : *number;
    if (tag % 8 == 2) part.value = at;
  } else if (tag % 8 != 1 && tag % 8 != 5) {
    return false;
  }
  part.end = at + size;
  return tag >= 8 && size <= message.size() - at;
}

// Adds nothing unless all from `begin` on is fields.
void AddFields(std::string_view message, size_t begin, int parent, int depth,
               std::vector<Part>& parts) {
  const size_t count = parts.size();
  for (size_t at = begin; at < message.size();) {
    Part part{.begin = at, .parent = parent, .place = parent < 0 ? 0 : parts[parent].role};
    if (!ReadField(message, part)) return parts.resize(count);
    parts.push_back(part);
    if (part.content == Part::Content::kBytes && depth < kMaxDepth) {
      AddFields(message.substr(0, part.end), part.value, static_cast<int>(parts.size()) - 1,
                depth + 1, parts);
    }
    at = part.end;
  }
}

}  // namespace

std::vector<Part> TextParts(std::string_view text) {
  std::vector<Part> parts;
  std::vector<Part> open;
  const auto begin = [&](size_t at, size_t place) {
    const size_t key = KeyHash(text.substr(at, 64));
    open.push_back({.begin = at, .place = place, .role = Mix(place, key)});
  };
  const auto end = [&](size_t at) {
    open.back().end = at;
    parts.push_back(open.back());
    open.pop_back();
    return parts.back().place;
  };
  begin(0, 0);
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const bool is_nested = open.size() > 1;
    if (letter == '[' || letter == '{' || letter == '(') {
      begin(at + 1, open.back().role);
    } else if (letter == (is_nested ? ',' : '\n')) {
      begin(at + 1, end(at));
    } else if (is_nested && (letter == ']' || letter == '}' || letter == ')')) {
      end(at);
    }
  }
  end(text.size());
  return parts;
}

std::vector<Part> MessageParts(std::string_view message) {
  std::vector<Part> parts;
  AddFields(message, 0, -1, 0, parts);
  return parts;
}

std::string ReplaceField(std::string_view message, const std::vector<Part>& parts, int index,
                         std::string bytes) {
  for (const Part* part = &parts[index];; part = &parts[part->parent]) {
    const Part outer = part->parent < 0 ? Part{.end = message.size()} : parts[part->parent];
    bytes.insert(0, message.substr(outer.value, part->begin - outer.value));
    bytes += message.substr(part->end, outer.end - part->end);
    if (part->parent < 0) return bytes;
    bytes = FieldWith(message, outer, bytes);
  }
}

std::string FieldWith(std::string_view message, const Part& part, std::string_view content) {
  size_t at = part.begin;
  std::string field = Varint(ReadVarint(message, at).value_or(0));
  if (part.content == Part::Content::kBytes) field += Varint(content.size());
  return field.append(content);
}

std::string Varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

}  // namespace predictd::fuzz
