// Changes an input where it matters: a number becomes an awkward one, and a whole field or element
// is dropped, repeated or taken from another input. Most changes of single bytes would only break
// the syntax, which other people's libraries check.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>

#include "tests/fuzz/parts.h"
#include "tests/fuzz/targets.h"

namespace predictd::fuzz {

class Mutator {
 public:
  // `mutate_bytes` is the fuzzer's own mutation.
  Mutator(uint32_t seed, std::string (*mutate_bytes)(std::string_view))
      : random_(seed), mutate_bytes_(mutate_bytes) {}

  std::string Mutate(Syntax syntax, std::string_view input);
  // `input` with a part of `donor`.
  std::string Cross(Syntax syntax, std::string_view input, std::string_view donor);

 private:
  size_t Below(size_t count) { return random_() % count; }
  bool OneIn(size_t count) { return Below(count) == 0; }
  int64_t AwkwardInteger();
  float AwkwardFloat();
  std::string Repeated(std::string_view part);

  std::string ChangeWord(std::string_view bytes);
  std::string ChangeNumeral(std::string_view text);
  std::string ChangeText(std::string_view text);
  std::string ChangeContent(std::string_view bytes);
  std::string ChangeMessage(std::string_view message);
  std::string Graft(Syntax syntax, std::string_view input, std::string_view donor);

  std::minstd_rand random_;
  std::string (*mutate_bytes_)(std::string_view);
};

}  // namespace predictd::fuzz
