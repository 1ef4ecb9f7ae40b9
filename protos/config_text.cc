#include "protos/config_text.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "core/base/json_nesting.h"
#include "core/base/saved_text.h"
#include "protos/model_config.pb.h"

namespace predictd {
namespace {

namespace pb = google::protobuf;

constexpr size_t kMaxReasonBytes = 400;
// What a config picks up from a web page or a word processor.
constexpr const char* kTypography =
    "expected only ASCII outside strings and comments; retype any curly quotes or no-break spaces";

std::string Shortened(std::string_view reason) {
  return Printable(reason.substr(0, kMaxReasonBytes));
}

// The parser blames the token after a wrong name or value, which may be lines below it.
int LineOfPreviousToken(std::string_view text, int line, int column) {
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  struct : pb::io::ErrorCollector {
    void AddError(int /*line*/, int /*column*/, const std::string& /*message*/) override {}
  } ignored;
  pb::io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  int previous = line;
  while (tokens.Next() &&
         std::pair(tokens.current().line, tokens.current().column) < std::pair(line, column)) {
    previous = tokens.current().line;
  }
  return previous;
}

class FirstError : public pb::io::ErrorCollector {
 public:
  explicit FirstError(std::string_view text) : text_(text) {}

  void AddError(int line, int column, const std::string& message) override {
    if (!status_.ok()) return;
    for (const char* about_previous : {"Message type", "Unknown enumeration", "Invalid value",
                                       "Non-repeated field", "Field \""}) {
      if (message.starts_with(about_previous)) line = LineOfPreviousToken(text_, line, column);
    }
    const bool is_typography = message.starts_with("Interpreting non ascii");
    status_ = Invalid("line ", line + 1, ": ", is_typography ? kTypography : Shortened(message));
  }

  const absl::Status& status() const { return status_; }

 private:
  const std::string_view text_;
  absl::Status status_;
};

// The text parser lets any bytes into a string, and clients would refuse the config in a reply.
absl::Status CheckIsUtf8(const inference::ModelConfig& config) {
  const pb::LogSilencer silencer;
  if (inference::ModelConfig().ParseFromString(config.SerializeAsString())) return absl::OkStatus();
  return Invalid("a string is not UTF-8; save the file in that encoding");
}

}  // namespace

absl::Status ParseConfigText(std::string_view text, inference::ModelConfig& config) {
  PD_ASSIGN_OR_RETURN(const std::string lines, PlainText(text));
  FirstError error(lines);
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(lines, &config)) error.AddError(0, 0, "malformed");
  PD_RETURN_IF_ERROR(error.status());
  return CheckIsUtf8(config);
}

absl::Status ParseConfigJson(const std::string& json, inference::ModelConfig& config) {
  PD_RETURN_IF_ERROR(CheckJsonNesting(json, kMaxNestingInMessage));
  const auto parsed =
      pb::util::JsonStringToMessage(std::string(WithoutByteOrderMark(json)), &config);
  if (parsed.ok()) return absl::OkStatus();
  if (!json.empty()) PD_RETURN_IF_ERROR(CheckJsonSyntax(json));
  return Invalid(Shortened(parsed.message().as_string()));
}

}  // namespace predictd
