#include "core/frontends/mxnet/attributes.h"

#include <algorithm>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/frontends/mxnet/dtypes.h"

namespace predictd::mxnet {
namespace {

using OptionalInts = std::vector<std::optional<int64_t>>;

constexpr std::string_view kNone = "None";
// Past the end of every axis, and still safe to add to a size.
constexpr int64_t kFarBound = int64_t{1} << 60;

absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool Fits32Bits(int64_t number) { return number == static_cast<int32_t>(number); }

std::optional<int64_t> ParseLong(std::string_view text) {
  if (text.ends_with('L')) text.remove_suffix(1);  // Python 2.
  int64_t number = 0;
  if (!absl::SimpleAtoi(ToAbsl(text), &number)) return std::nullopt;
  return number;
}

std::optional<int64_t> ParseInt(std::string_view text) {
  const std::optional<int64_t> number = ParseLong(text);
  return number && Fits32Bits(*number) ? number : std::nullopt;
}

std::optional<double> ParseFloat(std::string_view text) {
  double number = 0;
  if (!absl::SimpleAtod(ToAbsl(text), &number)) return std::nullopt;
  return number;
}

std::optional<bool> ParseBool(std::string_view text) {
  if (text == "1" || absl::EqualsIgnoreCase(ToAbsl(text), "true")) return true;
  if (text == "0" || absl::EqualsIgnoreCase(ToAbsl(text), "false")) return false;
  return std::nullopt;
}

// What lies between the commas of a tuple. Text without brackets is one item.
std::vector<std::string_view> SplitTuple(std::string_view text) {
  if (!(text.starts_with('(') && text.ends_with(')')) &&
      !(text.starts_with('[') && text.ends_with(']'))) {
    return {text};
  }
  std::vector<std::string_view> items;
  for (text = Trim(text.substr(1, text.size() - 2)); !text.empty();) {
    const size_t end = std::min(text.find(','), text.size());
    items.push_back(Trim(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return items;
}

std::optional<std::vector<double>> ParseFloats(std::string_view text) {
  std::vector<double> numbers;
  for (std::string_view item : SplitTuple(text)) {
    if (item.ends_with('L')) item.remove_suffix(1);
    const std::optional<double> number = ParseFloat(item);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

std::optional<OptionalInts> ParseBounds(std::string_view text) {
  OptionalInts items;
  for (const std::string_view item : SplitTuple(text)) {
    const std::optional<int64_t> number = ParseLong(item);
    if (!number && item != kNone) return std::nullopt;
    items.push_back(number ? std::optional(std::clamp(*number, -kFarBound, kFarBound)) : number);
  }
  return items;
}

std::optional<Shape> ParseTuple(std::string_view text) {
  const std::optional<OptionalInts> items = ParseBounds(text);
  if (!items) return std::nullopt;
  Shape tuple;
  for (const std::optional<int64_t>& item : *items) {
    if (!item || !Fits32Bits(*item)) return std::nullopt;
    tuple.push_back(*item);
  }
  return tuple;
}

std::optional<Shape> ParseNestedTuple(std::string_view text) {
  std::string numbers(text);
  std::erase_if(numbers, [](char letter) { return absl::StrContains("()[] ", letter); });
  return ParseTuple(Text("(", numbers, ")"));
}

std::optional<DType> ParseDType(std::string_view text) {
  for (const DType dtype : kDTypes) {
    if (text == ToString(dtype)) return dtype;
  }
  return std::nullopt;
}

// Settings of MXNet's libraries, its optimisers and its placement of nodes.
bool IsHint(std::string_view key) {
  if (key.size() > 4 && key.starts_with("__") && key.ends_with("__")) return true;
  if (key == "workspace" || key.starts_with("cudnn_") || key.starts_with("cublas_")) return true;
  // Old files spell these without underscores, and may put an input's name in front.
  constexpr std::string_view kAnnotations[] = {"ctx_group", "lr_mult", "wd_mult", "force_mirroring",
                                               "mirror_stage"};
  return std::ranges::any_of(kAnnotations, [&](auto ending) { return key.ends_with(ending); });
}

// A default as Python spells it.
template <typename T>
std::string Spell(const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "True" : "False";
  } else if constexpr (std::is_same_v<T, Shape> || std::is_same_v<T, std::vector<double>>) {
    return Text("(", CommaList(value, std::identity()), value.size() == 1 ? ",)" : ")");
  } else {
    return Text(value);
  }
}

}  // namespace

void Attributes::Record(std::string_view key, std::string_view type) const {
  if (reads_ != nullptr) reads_->push_back({std::string(key), std::string(type), ""});
}

bool Attributes::Has(std::string_view key) const {
  Record(key, "");
  return std::ranges::find(list_, key, &Attribute::key) != list_.end();
}

std::optional<std::string_view> Attributes::Take(std::string_view key) {
  std::optional<std::string_view> text;
  for (size_t i = 0; i < list_.size(); ++i) {
    if (list_[i].key != key) continue;
    is_read_[i] = true;
    if (!text) text = Trim(list_[i].value);
  }
  return text == kNone ? std::nullopt : text;
}

void Attributes::Reject(std::string_view key, std::string_view expected) {
  Fail(Invalid("attribute '", key, "': expected ", expected, ", found ",
               Quoted(Take(key).value_or(kNone))));
}

template <typename T>
std::optional<T> Attributes::Parse(std::string_view key, std::string_view type,
                                   std::string_view expected,
                                   std::optional<T> (*parse)(std::string_view)) {
  Record(key, type);
  const std::optional<std::string_view> text = Take(key);
  if (!text) return std::nullopt;
  std::optional<T> value = parse(*text);
  if (!value) Reject(key, expected);
  return value;
}

template <typename T>
T Attributes::Require(std::string_view key, const std::optional<T>& value,
                      const std::optional<T>& fallback) {
  if (reads_ != nullptr) {
    reads_->back().fallback = fallback ? std::optional(Spell(*fallback)) : std::nullopt;
  }
  if (value) return *value;
  if (fallback) return *fallback;
  Fail(Invalid("attribute '", key, "' is required"));
  return T();
}

std::optional<int64_t> Attributes::OptionalInt(std::string_view key) {
  return Parse(key, "int", "a 32-bit integer", ParseInt);
}

int64_t Attributes::Int(std::string_view key, std::optional<int64_t> fallback) {
  return Require(key, OptionalInt(key), fallback);
}

std::optional<int64_t> Attributes::IntOrNone(std::string_view key, int64_t fallback) {
  const std::optional<int64_t> value = Parse(key, "int | None", "a 32-bit integer", ParseInt);
  const int64_t number = Require<int64_t>(key, value, fallback);
  return Has(key) ? value : number;
}

int64_t Attributes::Count(std::string_view key, std::optional<int64_t> fallback) {
  const int64_t count = Int(key, fallback);
  if (count < 1) Reject(key, "at least 1");
  return std::max<int64_t>(count, 1);
}

std::optional<double> Attributes::OptionalFloat(std::string_view key) {
  return Parse(key, "float", "a number", ParseFloat);
}

double Attributes::Float(std::string_view key, std::optional<double> fallback) {
  return Require(key, OptionalFloat(key), fallback);
}

bool Attributes::Bool(std::string_view key, bool fallback) {
  return Require<bool>(key, Parse(key, "bool", "True or False", ParseBool), fallback);
}

std::vector<double> Attributes::Floats(std::string_view key,
                                       const std::optional<std::vector<double>>& fallback) {
  return Require(key, Parse(key, "floats", "a tuple of numbers", ParseFloats), fallback);
}

std::optional<Shape> Attributes::OptionalTuple(std::string_view key) {
  return Parse(key, "ints", "a tuple of 32-bit integers", ParseTuple);
}

Shape Attributes::Tuple(std::string_view key, const std::optional<Shape>& fallback) {
  return Require(key, OptionalTuple(key), fallback);
}

Shape Attributes::NestedTuple(std::string_view key) {
  return Require<Shape>(key,
                        Parse(key, "tuples of ints", "tuples of 32-bit integers", ParseNestedTuple),
                        std::nullopt);
}

Shape Attributes::PerAxis(std::string_view key, int count, int64_t least) {
  Shape values = Tuple(key, Shape());
  if (values.rank() == count && std::ranges::all_of(values, [&](auto n) { return n >= least; })) {
    return values;
  }
  if (!values.empty()) Reject(key, Text(count, " values of at least ", least));
  values.assign(count, least);
  return values;
}

OptionalInts Attributes::Bounds(std::string_view key) {
  return Parse(key, "ints or None", "a tuple of integers and None", ParseBounds)
      .value_or(OptionalInts());
}

std::string_view Attributes::Choice(std::string_view key,
                                    std::initializer_list<std::string_view> choices,
                                    std::optional<std::string_view> fallback) {
  if (reads_ != nullptr) {
    std::string type;
    for (const std::string_view choice : choices) type += Text(type.empty() ? "" : " | ", choice);
    Record(key, type);
  }
  const std::optional<std::string_view> text = Take(key);
  const std::string_view chosen = Require(key, text, fallback);
  if (!text) return chosen;
  const auto* found = std::ranges::find(choices, chosen);
  if (found != choices.end()) return *found;
  Reject(key, Text("one of ", CommaList(choices, [](auto choice) { return choice; })));
  return *choices.begin();
}

std::string_view Attributes::Raw(std::string_view key) {
  Record(key, "string");
  return Require<std::string_view>(key, Take(key), std::nullopt);
}

std::optional<DType> Attributes::OptionalDType(std::string_view key) {
  return Parse(key, "dtype", "a dtype such as float32", ParseDType);
}

DType Attributes::RequiredDType(std::string_view key) {
  return Require<DType>(key, OptionalDType(key), std::nullopt);
}

void Attributes::Ignore(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    Record(key, kIgnored);
    Take(key);
  }
}

absl::Status Attributes::Finish() const {
  PD_RETURN_IF_ERROR(status_);
  for (size_t i = 0; i < list_.size(); ++i) {
    if (is_read_[i] || IsHint(list_[i].key)) continue;
    return Unsupported("unknown attribute ", Quoted(list_[i].key), " = ", Quoted(list_[i].value),
                       ", which could change the result");
  }
  return absl::OkStatus();
}

}  // namespace predictd::mxnet
