#include "core/base/lookalikes.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace predictd {

absl::Status RefuseFailedDownload(std::string_view start) {
  if (start.starts_with("version https://git-lfs")) {
    return Invalid(
        "this is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository");
  }
  const absl::string_view text = absl::StripLeadingAsciiWhitespace({start.data(), start.size()});
  // Object stores write their errors in XML.
  for (const char* opening : {"<!doctype", "<html>", "<html ", "<?xml "}) {
    if (!absl::StartsWithIgnoreCase(text, opening)) continue;
    return Invalid(
        "this is a web page, which was probably saved in place of the download; fetch the raw "
        "file");
  }
  return absl::OkStatus();
}

absl::Status RefuseLookalikes(std::string_view start) {
  using std::string_view_literals::operator""sv;
  if (start.empty()) return Invalid("the file is empty; copy or download it again");
  if (start.starts_with("\x00\x05\x16\x07"sv)) {
    return Invalid(
        "this is an AppleDouble file, in which macOS keeps another file's metadata; use the file "
        "whose name lacks the leading '._'");
  }
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    return Invalid("this is UTF-16 text; save it as UTF-8");
  }
  return RefuseFailedDownload(start);
}

}  // namespace predictd
