#include "core/flow/operator.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_split.h"

namespace predictd::flow {
namespace {

std::vector<std::string_view> Words(std::string_view text) {
  std::vector<std::string_view> words;
  for (const absl::string_view word :
       absl::StrSplit(absl::string_view(text.data(), text.size()), ' ', absl::SkipEmpty())) {
    words.emplace_back(word.data(), word.size());
  }
  return words;
}

std::string_view KindOf(const AttributeValue& value) {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"int", "float", "string", "ints", "floats", "strings", "dtype", "tensor", ""});
  return kKinds[value.index()];
}

template <typename T>
constexpr bool kIsList = std::same_as<T, Shape> || std::same_as<T, std::vector<double>> ||
                         std::same_as<T, std::vector<std::string>>;

bool IsEmptyList(const AttributeValue& value) {
  return std::visit(
      []<typename T>(const T& held) {
        if constexpr (kIsList<T>) return held.empty();
        return false;
      },
      value);
}

template <typename T>
std::optional<std::string> Spelled(const std::optional<T>& fallback) {
  if (!fallback) return std::nullopt;
  return Text(*fallback);
}

}  // namespace

template <typename T>
std::optional<T> Attributes::Find(std::string_view name, std::string_view type,
                                  std::optional<std::string> fallback) {
  const bool is_required = !fallback;
  if (std::ranges::find(entries_, name, &AttributeEntry::name) == entries_.end()) {
    entries_.push_back({std::string(name), std::string(type), std::move(fallback)});
  }
  const auto found = values_.find(name);
  if (found == values_.end()) {
    Require(!is_required, "attribute ", Quoted(name), " is missing");
    return std::nullopt;
  }
  const AttributeValue& value = found->second;
  if (const T* held = std::get_if<T>(&value)) return *held;
  if (kIsList<T> && IsEmptyList(value)) return T();
  if (const auto* error = std::get_if<absl::Status>(&value)) {
    Fail(WithContext(*error, Text("attribute ", Quoted(name))));
  } else {
    Fail(Invalid("attribute ", Quoted(name), ": expected ", type, ", found ", KindOf(value)));
  }
  return std::nullopt;
}

int64_t Attributes::Int(std::string_view name, std::optional<int64_t> fallback) {
  return Find<int64_t>(name, "int", Spelled(fallback)).value_or(fallback.value_or(1));
}

double Attributes::Float(std::string_view name, std::optional<double> fallback) {
  return Find<double>(name, "float", Spelled(fallback)).value_or(fallback.value_or(1));
}

bool Attributes::Bool(std::string_view name, bool fallback) {
  return Find<int64_t>(name, "bool", fallback ? "true" : "false").value_or(fallback) != 0;
}

std::string Attributes::String(std::string_view name, std::optional<std::string> fallback) {
  const std::string otherwise = fallback.value_or("");
  return Find<std::string>(name, "string", std::move(fallback)).value_or(otherwise);
}

std::string_view Attributes::Choice(std::string_view name,
                                    std::initializer_list<std::string_view> choices,
                                    std::optional<std::string_view> fallback) {
  std::string type;
  for (const std::string_view choice : choices) type += Text(type.empty() ? "" : " | ", choice);
  const std::optional<std::string> given = Find<std::string>(name, type, Spelled(fallback));
  if (given) {
    const auto* const chosen = std::ranges::find(choices, *given);
    if (chosen != choices.end()) return *chosen;
    Fail(Unsupported("attribute ", Quoted(name), ": expected ", type, ", found ", Quoted(*given)));
  }
  return fallback.value_or(*choices.begin());
}

Shape Attributes::Ints(std::string_view name, const std::optional<Shape>& fallback) {
  return Find<Shape>(name, "ints", Spelled(fallback)).value_or(fallback.value_or(Shape()));
}

std::vector<double> Attributes::Floats(std::string_view name) {
  return Find<std::vector<double>>(name, "floats", "").value_or(std::vector<double>());
}

std::vector<std::string> Attributes::Strings(std::string_view name) {
  return Find<std::vector<std::string>>(name, "strings", "").value_or(std::vector<std::string>());
}

DType Attributes::Type(std::string_view name, std::optional<DType> fallback) {
  return Find<DType>(name, "dtype", Spelled(fallback)).value_or(fallback.value_or(DType::kFloat32));
}

std::optional<int64_t> Attributes::OptionalInt(std::string_view name) {
  return Find<int64_t>(name, "int", "");
}

std::optional<double> Attributes::OptionalFloat(std::string_view name) {
  return Find<double>(name, "float", "");
}

std::optional<Shape> Attributes::OptionalInts(std::string_view name) {
  return Find<Shape>(name, "ints", "");
}

std::optional<DType> Attributes::OptionalType(std::string_view name) {
  return Find<DType>(name, "dtype", "");
}

std::optional<Tensor> Attributes::OptionalTensor(std::string_view name) {
  return Find<Tensor>(name, "tensor", "");
}

std::vector<std::string> Attributes::Unread() const {
  std::vector<std::string> unread;
  for (const auto& [name, value] : values_) {
    const bool is_read = std::ranges::find(entries_, name, &AttributeEntry::name) != entries_.end();
    if (!is_read && !ignored_.contains(name)) unread.push_back(name);
  }
  return unread;
}

std::vector<std::string_view> Operator::Names() const {
  std::vector<std::string_view> names = Words(aliases);
  names.insert(names.begin(), name);
  return names;
}

absl::Status Operator::CheckInputs(const std::vector<bool>& is_present) const {
  const std::vector<std::string_view> slots = Words(inputs);
  const bool repeats = inputs.find("...") != std::string_view::npos;
  for (size_t slot = 0; slot < std::max(slots.size(), is_present.size()); ++slot) {
    const bool is_given = slot < is_present.size() && is_present[slot];
    if (slot >= slots.size()) {
      if (!is_given || repeats) continue;
      return Invalid("expected at most ", slots.size(), " inputs, found ", is_present.size());
    }
    if (!is_given && !slots[slot].ends_with('?')) {
      return Invalid("input ", slot, " (", slots[slot], ") is missing");
    }
  }
  return absl::OkStatus();
}

OperatorEntry Operator::Entry(int version) const {
  const AttributeMap none;
  Attributes attributes(none, version, /*output_count=*/1);
  configure(attributes);
  const std::vector<std::string_view> other_names = Words(aliases);
  const std::vector<std::string_view> slots = Words(inputs);
  return {.name = std::string(name),
          .aliases = {other_names.begin(), other_names.end()},
          .category = category,
          .summary = std::string(summary),
          .inputs = {slots.begin(), slots.end()},
          .attributes = attributes.entries(),
          .gradient = gradient};
}

}  // namespace predictd::flow
