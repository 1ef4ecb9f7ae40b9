#include "server/security/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/file.h"
#include "core/base/saved_text.h"

namespace predictd::server {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;

// 0 if the word names no right.
unsigned RightNamed(const std::string& word) {
  if (absl::EqualsIgnoreCase(word, "infer")) return static_cast<unsigned>(Right::kInfer);
  if (absl::EqualsIgnoreCase(word, "admin")) return static_cast<unsigned>(Right::kAdmin);
  return 0;
}

// As RFC 6750 has it.
bool IsTokenLetter(char letter) {
  return absl::ascii_isalnum(letter) || absl::StrContains("-._~+/=", letter);
}

}  // namespace

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::StatusOr<Tokens> Tokens::Load(const std::string& path) {
  PD_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxFileBytes + 1));
  if (bytes.size() > kMaxFileBytes) {
    return Invalid(Printable(path), " takes more than ", ByteSize(kMaxFileBytes));
  }
  const absl::StatusOr<std::string> text = PlainText(bytes);
  PD_RETURN_IF_ERROR(WithContext(text.status(), Printable(path)));

  Tokens tokens;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(*text, '\n')) {
    PD_RETURN_IF_ERROR(WithContext(tokens.AddLine({line.data(), line.size()}),
                                   Text(Printable(path), ", line ", ++number)));
  }
  if (tokens.grants_.empty()) return Invalid(Printable(path), " holds no token");
  return tokens;
}

absl::Status Tokens::AddLine(std::string_view line) {
  const std::vector<std::string> words = absl::StrSplit(
      std::string(line.substr(0, line.find('#'))), absl::ByAnyChar(" \t\r,"), absl::SkipEmpty());
  // Otherwise a token with a '#' in it would be taken for its first few letters.
  if (const size_t mark = line.find('#');
      mark != std::string_view::npos && mark > 0 && !absl::ascii_isspace(line[mark - 1])) {
    return Invalid("expected a space before the '#' of a comment; a token cannot have one");
  }
  if (words.empty()) return absl::OkStatus();
  if (RightNamed(words[0]) != 0) return Invalid("expected the token first, and then its rights");
  if (!std::ranges::all_of(words[0], IsTokenLetter)) {
    return Invalid("expected a token of ASCII letters, digits and -._~+/=");
  }
  unsigned rights = words.size() == 1 ? static_cast<unsigned>(Right::kInfer) : 0;
  for (size_t i = 1; i < words.size(); ++i) {
    const unsigned right = RightNamed(words[i]);
    if (right == 0) return Invalid("expected 'infer' or 'admin' as word ", i + 1);
    rights |= right;
  }
  grants_.push_back({DigestOf(words[0]), rights});
  return absl::OkStatus();
}

absl::Status Tokens::Check(std::string_view authorization, Right needed) const {
  if (grants_.empty() || needed == Right::kNone) return absl::OkStatus();
  constexpr absl::string_view kScheme = "Bearer ";
  const absl::string_view header(authorization.data(), authorization.size());
  if (!absl::StartsWithIgnoreCase(header, kScheme)) {
    return absl::UnauthenticatedError("expected the header 'authorization: Bearer TOKEN'");
  }
  const absl::string_view token = absl::StripAsciiWhitespace(header.substr(kScheme.size()));
  const Digest digest = DigestOf({token.data(), token.size()});
  unsigned rights = 0;
  for (const Grant& grant : grants_) {
    const bool matches = CRYPTO_memcmp(grant.digest.data(), digest.data(), digest.size()) == 0;
    rights |= grant.rights * static_cast<unsigned>(matches);
  }
  if (rights == 0) return absl::UnauthenticatedError("the bearer token is not known");
  if ((rights & static_cast<unsigned>(needed)) != 0) return absl::OkStatus();
  return absl::PermissionDeniedError(
      Text("the bearer token lacks the right ", needed == Right::kAdmin ? "'admin'" : "'infer'"));
}

}  // namespace predictd::server
