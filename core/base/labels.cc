#include "core/base/labels.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/base/lookalikes.h"
#include "core/base/saved_text.h"

namespace predictd {
namespace {

constexpr int64_t kMaxLabels = int64_t{1} << 22;

bool IsUtf8(std::string label) {
  std::ranges::replace_if(label, absl::ascii_iscntrl, ' ');
  return Printable(label) == label;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseLabels(std::string_view bytes) {
  PD_RETURN_IF_ERROR(RefuseLookalikes(bytes));
  PD_ASSIGN_OR_RETURN(std::string text, PlainText(bytes));
  if (text.find('\0') != std::string::npos) return Invalid("it is not UTF-8 text");
  absl::StripTrailingAsciiWhitespace(&text);
  if (std::ranges::count(text, '\n') >= kMaxLabels) {
    return Invalid("it has more than ", kMaxLabels, " lines");
  }
  std::vector<std::string> labels = absl::StrSplit(text, '\n');
  for (std::string& label : labels) absl::StripAsciiWhitespace(&label);
  return labels;
}

std::vector<std::string> DoubtsAboutLabels(const std::string& path,
                                           std::span<const std::string> labels,
                                           std::span<const LabelledOutput> outputs) {
  std::vector<std::string> doubts;
  if (const auto other = std::ranges::find_if_not(labels, IsUtf8); other != labels.end()) {
    doubts.push_back(Text(Quoted(path), " has ", Quoted(*other), " on line ",
                          other - labels.begin() + 1, "; save it as UTF-8"));
  }
  const auto has_other_count = [&](const LabelledOutput& output) {
    return output.shape.size() == 2 && output.shape[1] >= 0 &&
           output.shape[1] != std::ssize(labels);
  };
  if (!outputs.empty() && std::ranges::all_of(outputs, has_other_count)) {
    const bool has_blanks = std::ranges::any_of(labels, &std::string::empty);
    doubts.push_back(Text(Quoted(path), " has ", labels.size(), " labels, but ",
                          Quoted(outputs[0].name), " has ", outputs[0].shape[1], " classes",
                          has_blanks ? "; a blank line counts as a label" : ""));
  }
  return doubts;
}

}  // namespace predictd
