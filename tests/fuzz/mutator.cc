#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace predictd::fuzz {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNul{"\0", 1};

std::string_view Whole(std::string_view input, const Part& part) {
  return input.substr(part.begin, part.end - part.begin);
}

std::string Replaced(std::string_view text, size_t begin, size_t end, std::string_view other) {
  return std::string(text).replace(begin, end - begin, other);
}

std::string_view Separator(const Part& part) { return part.place == 0 ? "\n" : ","; }

}  // namespace

int64_t Mutator::AwkwardInteger() {
  if (OneIn(2)) return static_cast<int64_t>(Below(OneIn(4) ? 40 : 8)) - 2;
  // The ends of the types, which pass a reader's check of range and then overflow.
  constexpr int64_t kEnds[] = {INT32_MAX, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MAX, INT64_MIN};
  if (OneIn(2)) return kEnds[Below(std::size(kEnds))];
  constexpr int kPowers[] = {7, 8, 16, 22, 30, 31, 32, 43, 62, 63};
  const uint64_t large = (uint64_t{1} << kPowers[Below(std::size(kPowers))]) + 1 - Below(3);
  return static_cast<int64_t>(OneIn(4) ? -large : large);
}

float Mutator::AwkwardFloat() {
  using Limits = std::numeric_limits<float>;
  constexpr float kFloats[] = {0,
                               0.5,
                               1,
                               2.5,
                               1e-9,
                               1e-40,
                               3e9,
                               1e19,
                               Limits::max(),
                               Limits::infinity(),
                               Limits::quiet_NaN()};
  return kFloats[Below(std::size(kFloats))] * (OneIn(4) ? -1.0F : 1.0F);
}

// What is short may be an axis, and is then also repeated up to and past the limit on those.
std::string Mutator::Repeated(std::string_view part) {
  std::string copies(part);
  if (part.size() > 12 || OneIn(2)) return copies;
  for (size_t more = 26 + Below(8); more > 0; --more) copies += part;
  return copies;
}

std::string Mutator::ChangeWord(std::string_view bytes) {
  const size_t size = OneIn(2) ? 4 : 8;
  if (bytes.size() < size) return mutate_bytes_(bytes);
  int64_t word = AwkwardInteger();
  if (size == 4 && OneIn(3)) word = std::bit_cast<int32_t>(AwkwardFloat());
  const size_t at = Below(bytes.size() - size + 1);
  std::string changed(bytes);
  std::memcpy(&changed[OneIn(4) ? at : at / 4 * 4], &word, size);
  return changed;
}

std::string Mutator::ChangeNumeral(std::string_view text) {
  std::vector<std::pair<size_t, size_t>> numerals;
  for (size_t at = 0; (at = text.find_first_of(kDigits, at)) != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_not_of("0123456789.e-", at), text.size());
    const char before = at > 0 ? text[at - 1] : ' ';
    // One that is part of a name would only stop the name from matching.
    if (std::isalpha(static_cast<unsigned char>(before)) == 0 && before != '_') {
      numerals.emplace_back(before == '-' ? at - 1 : at, end);
    }
    at = end;
  }
  if (numerals.empty()) return mutate_bytes_(text);
  // Those in quotes are attributes and sizes. Most others only wire a graph together.
  const auto is_quoted = [&](size_t at) { return std::ranges::count(text.substr(0, at), '"') % 2; };
  auto numeral = numerals[Below(numerals.size())];
  for (size_t tries = Below(8); tries > 0 && is_quoted(numeral.first) == 0; --tries) {
    numeral = numerals[Below(numerals.size())];
  }
  const auto [begin, end] = numeral;
  const bool is_float = Whole(text, {begin, end}).find('.') != std::string_view::npos || OneIn(16);
  return Replaced(text, begin, end, is_float ? Text(AwkwardFloat()) : Text(AwkwardInteger()));
}

std::string Mutator::ChangeText(std::string_view text) {
  if (!OneIn(3)) return ChangeNumeral(text);
  const std::vector<Part> parts = TextParts(text);
  const Part& part = parts[Below(parts.size())];
  const std::string_view whole = Whole(text, part);
  if (OneIn(2)) return Replaced(text, part.begin, part.end, mutate_bytes_(whole));
  if (OneIn(2))
    return Replaced(text, part.begin, part.begin, Repeated(Text(whole, Separator(part))));
  // With the separator on one of its sides.
  const bool is_first = part.begin == 0 || text[part.begin - 1] != Separator(part)[0];
  const bool is_last = !text.substr(part.end).starts_with(Separator(part));
  return Replaced(text, part.begin - !is_first, part.end + (is_first && !is_last), "");
}

// It may be a name, an attribute's text, packed varints or an array.
std::string Mutator::ChangeContent(std::string_view bytes) {
  if (OneIn(4)) return mutate_bytes_(bytes);
  const auto is_text = [](char letter) { return letter >= ' '; };
  if (std::ranges::all_of(bytes, is_text)) return ChangeText(bytes);
  if (bytes.size() % 4 == 0 && !OneIn(4)) return ChangeWord(bytes);
  size_t begin = Below(bytes.size());
  size_t end = begin;
  const auto goes_on = [&](size_t at) { return static_cast<uint8_t>(bytes[at]) >= 0x80; };
  while (begin > 0 && goes_on(begin - 1)) --begin;
  while (end + 1 < bytes.size() && goes_on(end)) ++end;
  return Replaced(bytes, begin, OneIn(8) ? begin : end + 1,
                  OneIn(8) ? "" : Varint(AwkwardInteger()));
}

std::string Mutator::ChangeMessage(std::string_view message) {
  const std::vector<Part> parts = MessageParts(message);
  if (parts.empty()) return mutate_bytes_(message);
  const auto content = [&](const Part& part) { return Whole(message, {part.value, part.end}); };
  const auto holds_numbers = [&](size_t index) {
    if (parts[index].content != Part::Content::kBytes) return true;
    const bool is_leaf = index + 1 == parts.size() || parts[index + 1].parent != index;
    const auto is_not_name = [](char letter) { return letter < '/'; };
    return is_leaf && std::ranges::any_of(content(parts[index]), is_not_name);
  };
  size_t index = Below(parts.size());
  for (int tries = 0; tries < 4 && !holds_numbers(index); ++tries) index = Below(parts.size());

  const Part& part = parts[index];
  std::string field;
  if (OneIn(10)) {
    field = Text(Whole(message, part), Repeated(Whole(message, part)));
  } else if (OneIn(10)) {
    field = "";
  } else if (part.content == Part::Content::kVarint) {
    field = FieldWith(message, part, Varint(AwkwardInteger()));
  } else if (part.content == Part::Content::kBytes) {
    field = FieldWith(message, part, ChangeContent(content(part)));
  } else {
    const auto number = std::bit_cast<std::array<char, 4>>(AwkwardFloat());
    field = Replaced(Whole(message, part), part.end - part.begin - 4, part.end - part.begin,
                     {number.data(), number.size()});
  }
  return ReplaceField(message, parts, static_cast<int>(index), std::move(field));
}

std::string Mutator::Mutate(Syntax syntax, std::string_view input) {
  if (OneIn(syntax == Syntax::kBinary ? 2 : 16)) return mutate_bytes_(input);
  switch (syntax) {
    case Syntax::kBinary:
      return OneIn(4) ? ChangeNumeral(input) : ChangeWord(input);
    case Syntax::kText:
      return ChangeText(input);
    case Syntax::kTextAndBinary: {
      const auto [text, bytes] = Cut(input);
      if (!bytes.empty() && OneIn(6)) return Text(text, kNul, ChangeWord(bytes));
      return Text(ChangeText(text), kNul, bytes);
    }
    case Syntax::kProtobuf:
      break;
  }
  return ChangeMessage(input);
}

std::string Mutator::Cross(Syntax syntax, std::string_view input, std::string_view donor) {
  // The fuzzer asks for this every other time, but few parts make sense in another input.
  if (OneIn(2)) return Mutate(syntax, input);
  return Graft(syntax, input, donor);
}

std::string Mutator::Graft(Syntax syntax, std::string_view input, std::string_view donor) {
  if (syntax == Syntax::kBinary) {
    return Text(input.substr(0, Below(input.size() + 1)), donor.substr(Below(donor.size() + 1)));
  }
  if (syntax == Syntax::kTextAndBinary) {
    const auto [text, bytes] = Cut(input);
    return Text(Graft(Syntax::kText, text, Cut(donor).first), kNul, bytes);
  }
  const auto parse = syntax == Syntax::kText ? TextParts : MessageParts;
  if (OneIn(3)) donor = input;
  const std::vector<Part> parts = parse(input);
  const std::vector<Part> gifts = parse(donor);
  if (parts.empty() || gifts.empty()) return Mutate(syntax, input);

  const Part& gift = gifts[Below(gifts.size())];
  const size_t first = Below(parts.size());
  for (const bool replaces : {!OneIn(4), false}) {
    for (size_t step = 0; step < parts.size(); ++step) {
      const size_t index = (first + step) % parts.size();
      const Part& part = parts[index];
      if (replaces ? part.role != gift.role : part.place != gift.place) continue;
      std::string bytes(Whole(donor, gift));
      if (!replaces) {
        bytes += Text(syntax == Syntax::kText ? Separator(part) : "", Whole(input, part));
      }
      return syntax == Syntax::kText
                 ? Replaced(input, part.begin, part.end, bytes)
                 : ReplaceField(input, parts, static_cast<int>(index), std::move(bytes));
    }
  }
  return Mutate(syntax, input);
}

}  // namespace predictd::fuzz
