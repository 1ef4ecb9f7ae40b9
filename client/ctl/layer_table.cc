// A model's description as text for people.
#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "client/ctl/reports.h"
#include "core/describe/description.h"

namespace predictd::ctl {
namespace {

using describe::Description;
using describe::LayerRow;
using describe::TensorRow;

constexpr const char* kUnknown = "?";
// One long cell pushes only its own row out of line.
constexpr size_t kMaxColumnWidth = 56;
constexpr size_t kMaxListed = 3;

// "1,234,567".
std::string Grouped(std::string digits) {
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string Count(int64_t count) { return Grouped(Text(count)); }

// "81.9 M".
std::string Rounded(double number) {
  constexpr std::array kUnits = {"", " k", " M", " G", " T", " P"};
  size_t unit = 0;
  for (; number >= 999.5 && unit + 1 < kUnits.size(); ++unit) number /= 1000;
  return absl::StrFormat("%.3g%s", number, kUnits[unit]);
}

std::string TimeText(double seconds) {
  return seconds < 1e-3 ? absl::StrFormat("%.1f us", seconds * 1e6)
                        : absl::StrFormat("%.2f ms", seconds * 1e3);
}

std::string ShapeText(const TensorRow& tensor) {
  if (!tensor.type) return kUnknown;
  std::string sizes;
  for (const int64_t size : tensor.type->shape) {
    sizes += Text(sizes.empty() ? "" : ",", size < 0 ? kUnknown : Text(size));
  }
  return Text("[", sizes, "]");
}

std::string TypeText(const TensorRow& tensor) {
  return tensor.type ? Text(tensor.type->dtype, ShapeText(tensor)) : kUnknown;
}

template <typename Item, typename Write>
std::string FirstFew(const std::vector<Item>& items, Write write) {
  const size_t listed = std::min(items.size(), kMaxListed);
  return Text(CommaList(std::span(items).first(listed), write),
              listed < items.size() ? Text(" and ", items.size() - listed, " more") : "");
}

using Row = std::vector<std::string>;

size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

// `alignment` has an 'l' or an 'r' for each column.
std::string Aligned(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      const size_t width = Width(row[column]);
      if (width <= kMaxColumnWidth) widths[column] = std::max(widths[column], width);
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string gap(widths[column] - std::min(widths[column], Width(row[column])), ' ');
      line += (alignment[column] == 'r' ? gap + row[column] : row[column] + gap) + "  ";
    }
    text += PrintableLines(line.erase(line.find_last_not_of(' ') + 1));
  }
  return text;
}

std::string Ends(const Description& description) {
  std::vector<Row> rows;
  rows.reserve(description.inputs.size() + description.outputs.size());
  for (const TensorRow& input : description.inputs) {
    rows.push_back({"Input", input.name, TypeText(input)});
  }
  for (const TensorRow& output : description.outputs) {
    rows.push_back({"Output", output.name, TypeText(output)});
  }
  return Aligned(rows, "lll");
}

Row LayerCells(const LayerRow& layer, const std::optional<describe::Timing>& timing) {
  Row row = {layer.name, layer.op, FirstFew(layer.outputs, ShapeText),
             Text(layer.shared_parameters > 0 ? "*" : "",
                  layer.parameters ? Count(*layer.parameters) : kUnknown),
             layer.flops ? Grouped(absl::StrFormat("%.0f", *layer.flops)) : kUnknown};
  if (timing && layer.seconds) {
    row.push_back(TimeText(*layer.seconds));
    row.push_back(absl::StrFormat("%.1f%%", 100 * *layer.seconds / timing->seconds));
  } else if (timing) {
    row.insert(row.end(), {layer.is_fused ? "fused" : "-", ""});
  }
  row.push_back(layer.summary);
  return row;
}

std::string Layers(const Description& description) {
  Row titles = {"Layer", "Operator", "Output shape", "Parameters", "FLOPs", "Settings"};
  if (description.timing) titles.insert(titles.end() - 1, {"Time", "Share"});
  std::vector<Row> rows = {titles};
  for (const LayerRow& layer : description.layers) {
    rows.push_back(LayerCells(layer, description.timing));
  }
  return Aligned(rows, description.timing ? "lllrrrrl" : "lllrrl");
}

std::string Totals(const Description& description) {
  const auto total = [](bool is_complete, bool is_zero, const std::string& figure) {
    if (is_complete) return figure;
    return is_zero ? std::string("unknown") : "at least " + figure;
  };
  std::string parameters = total(description.parameters_complete, description.parameters == 0,
                                 Count(description.parameters));
  if (description.other_weights > 0) {
    parameters += Text(" (and ", Count(description.other_weights), " stored but not trained)");
  }
  if (std::ranges::any_of(description.layers, &LayerRow::shared_parameters)) {
    parameters += "; * marks a layer that shares weights, which count once";
  }
  std::vector<Row> rows = {{"Layers", Count(std::ssize(description.layers))},
                           {"Parameters", parameters},
                           {"FLOPs", total(description.flops_complete, description.flops == 0,
                                           Rounded(description.flops))}};
  if (const auto& timing = description.timing) {
    rows.push_back({"Time", Text(TimeText(timing->seconds), ", the median of ", timing->runs,
                                 timing->runs == 1 ? " run" : " runs")});
  }
  return Aligned(rows, "ll");
}

}  // namespace

std::string AsText(const Description& description) {
  std::string text = Text(Ends(description), "\n", Layers(description), "\n", Totals(description));
  if (!description.unsupported.empty()) text += "\nUnsupported operators\n";
  for (const auto& [op, reason, layers] : description.unsupported) {
    text += PrintableLines(Text(op, " in ", FirstFew(layers, Quoted), ": ", reason), "  ");
  }
  if (!description.notes.empty()) text += "\n";
  for (const std::string& note : description.notes) text += PrintableLines(note, "Note: ");
  return text;
}

}  // namespace predictd::ctl
