#include "core/frontends/tensorflow/operators/families.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/frontends/tensorflow/operators/rows.h"

namespace predictd::tensorflow {
namespace {

using flow::AttributeMap;
using flow::Operator;

// Takes from `text` what follows the first `separator`, and gives it.
std::string_view CutAfter(std::string_view& text, char separator) {
  const size_t place = text.find(separator);
  if (place == std::string_view::npos) return {};
  const std::string_view rest = text.substr(place + 1);
  text = text.substr(0, place);
  return rest;
}

std::optional<DType> PartsOfComplex(std::string_view name) {
  if (name == kComplex64) return DType::kFloat32;
  return name == kComplex128 ? std::optional(DType::kFloat64) : std::nullopt;
}

std::optional<DType> PartsOfComplexValue(const flow::AttributeValue& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr ? PartsOfComplex(*text) : std::nullopt;
}

std::optional<DType> DTypeNamed(std::string_view name) {
  for (int code = 0; code <= static_cast<int>(DType::kFloat64); ++code) {
    if (ToString(static_cast<DType>(code)) == name) return static_cast<DType>(code);
  }
  return std::nullopt;
}

// `type` is what follows the colon in one of a row's outputs.
NodeOutput OutputOfType(std::string_view type, const AttributeMap& attributes) {
  const std::string_view fallback = CutAfter(type, '=');
  std::string_view name = fallback.empty() ? type : fallback;
  if (const auto found = attributes.find(type); found != attributes.end()) {
    if (const auto* dtype = std::get_if<DType>(&found->second)) return {.dtype = *dtype};
    const auto* text = std::get_if<std::string>(&found->second);
    name = text != nullptr ? *text : std::string_view();
  }
  const std::optional<DType> parts = PartsOfComplex(name);
  return {.dtype = parts ? parts : DTypeNamed(name), .is_complex = parts.has_value()};
}

// A type follows from the inputs, and so does the length N of a list of them.
absl::Status CheckUnread(const flow::Attributes& attributes, const AttributeMap& values) {
  for (const std::string& name : attributes.Unread()) {
    const flow::AttributeValue& value = values.find(name)->second;
    if (name.starts_with('_') || name == "N" || std::holds_alternative<DType>(value)) continue;
    if (const auto* error = std::get_if<absl::Status>(&value)) {
      return WithContext(*error, Text("attribute ", Quoted(name)));
    }
    return Unsupported("attribute ", Quoted(name), " is not supported");
  }
  return absl::OkStatus();
}

// Gives each result the width that the node declares, whatever its constants were narrowed to.
flow::Formula WithDeclaredTypes(flow::Formula formula, std::vector<NodeOutput> outputs) {
  return [formula = std::move(formula), outputs = std::move(outputs)](const flow::Call& call) {
    Results results = formula(call);
    for (size_t i = 0; i < std::min(results.size(), outputs.size()); ++i) {
      const DType declared = outputs[i].dtype.value_or(results[i].dtype());
      if (operators::AreOfOneKind(declared, results[i].dtype())) {
        results[i] = Cast(results[i], declared);
      }
    }
    return results;
  };
}

}  // namespace

std::span<const Operator* const> AllOperators() {
  static const std::vector<const Operator*> all = [] {
    using namespace operators;
    std::vector<const Operator*> rows;
    for (const std::span<const Operator> family :
         {WindowRows(), LayerRows(), ProductRows(), BoxRows(), ImageRows(), SignalRows(),
          ShapeRows(), SlicingRows(), BlockRows(), IndexingRows(), ElementwiseRows(),
          ReductionRows()}) {
      for (const Operator& row : family) rows.push_back(&row);
    }
    return rows;
  }();
  return all;
}

const Operator* FindOperator(std::string_view name) {
  static const auto by_name = [] {
    absl::flat_hash_map<std::string_view, const Operator*> rows;
    for (const Operator* row : AllOperators()) {
      for (const std::string_view one_name : row->Names()) rows.emplace(one_name, row);
    }
    return rows;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

absl::StatusOr<std::vector<NodeOutput>> OutputsOf(const Operator& row,
                                                  const AttributeMap& attributes) {
  std::vector<NodeOutput> outputs;
  for (std::string_view rest = row.outputs; !rest.empty();) {
    std::string_view name = rest;
    rest = CutAfter(name, ' ');
    const std::string_view type = CutAfter(name, ':');
    const std::string_view counter = CutAfter(name, '[');
    int64_t count = 1;
    if (!counter.empty()) {
      flow::Attributes reader(attributes, /*version=*/0, /*output_count=*/0);
      count = operators::OutputCount(reader, counter.substr(0, counter.size() - 1));
      PD_RETURN_IF_ERROR(reader.status());
    }
    NodeOutput output = OutputOfType(type.empty() ? "T" : type, attributes);
    output.name = name;
    for (; output.index < count; ++output.index) outputs.push_back(output);
  }
  return outputs;
}

absl::StatusOr<flow::Formula> Configure(const Operator& row, const AttributeMap& attributes,
                                        int input_count) {
  PD_RETURN_IF_ERROR(row.CheckInputs(std::vector<bool>(input_count, true)));
  PD_ASSIGN_OR_RETURN(std::vector<NodeOutput> outputs, OutputsOf(row, attributes));

  AttributeMap of_parts = attributes;
  std::vector<std::string> complex_types;
  for (auto& [name, value] : of_parts) {
    if (const std::optional<DType> parts = PartsOfComplexValue(value)) {
      value = *parts;
      complex_types.push_back(name);
    }
  }
  flow::Attributes reader(of_parts, /*version=*/0, static_cast<int>(outputs.size()));
  flow::Formula formula = row.configure(reader);
  PD_RETURN_IF_ERROR(reader.status());
  PD_RETURN_IF_ERROR(CheckUnread(reader, of_parts));
  if (!complex_types.empty()) {
    formula = operators::OnComplexNumbers(row, complex_types, std::move(formula));
    if (!formula) return Unsupported(row.name, " of complex numbers is not supported");
  }
  return WithDeclaredTypes(std::move(formula), std::move(outputs));
}

}  // namespace predictd::tensorflow
