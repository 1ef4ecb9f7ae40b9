#include "core/base/saved_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/lookalikes.h"

namespace predictd {
namespace {

using Json = nlohmann::json;

constexpr size_t kShownBytes = 24;

// Beside line feeds, a carriage return ends no line: it may be an entry in a list of characters.
char LineEndOf(std::string_view text) {
  return text.find('\n') == std::string_view::npos ? '\r' : '\n';
}

// Keeps no value, so that deep or long JSON takes little memory.
class FaultFinder final : public nlohmann::json_sax<Json> {
 public:
  explicit FaultFinder(std::string_view text) : text_(text) {}

  const absl::Status& fault() const { return fault_; }

  bool parse_error(size_t bytes_read, const std::string& /*token*/,
                   const Json::exception& error) override {
    if (dynamic_cast<const Json::out_of_range*>(&error) != nullptr) {
      fault_ = Invalid("the JSON holds a number that is too large");
    } else if (bytes_read > text_.size()) {
      fault_ = Invalid("this is not valid JSON: it is truncated, and breaks off after ",
                       text_.size(), " bytes; copy or download it again");
    } else {
      fault_ = Invalid("this is not valid JSON in UTF-8: ",
                       DescribeFault(text_, std::max<size_t>(bytes_read, 1) - 1));
    }
    return false;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool key(string_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return true; }
  bool end_object() override { return true; }
  bool start_array(size_t /*size*/) override { return true; }
  bool end_array() override { return true; }

 private:
  std::string_view text_;
  absl::Status fault_;
};

}  // namespace

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

absl::StatusOr<std::string> PlainText(std::string_view bytes) {
  std::string text(WithoutByteOrderMark(bytes));
  if (!text.empty()) PD_RETURN_IF_ERROR(RefuseLookalikes(text));
  std::ranges::replace(text, LineEndOf(text), '\n');
  return text;
}

std::string DescribeFault(std::string_view text, size_t offset) {
  const std::string_view rest = text.substr(std::min(offset, text.size()), kShownBytes);
  return Text("line ", 1 + std::ranges::count(text.substr(0, offset), LineEndOf(text)),
              " goes wrong at ", Quoted(rest.substr(0, rest.find_first_of("\r\n", 1))));
}

absl::Status CheckJsonSyntax(std::string_view text) {
  PD_RETURN_IF_ERROR(RefuseLookalikes(text));
  FaultFinder finder(text);
  Json::sax_parse(text.begin(), text.end(), &finder);
  return finder.fault();
}

}  // namespace predictd
