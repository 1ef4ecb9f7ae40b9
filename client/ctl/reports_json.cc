// Field names follow the Open Inference Protocol's JSON.
#include <cmath>
#include <nlohmann/json.hpp>

#include "client/ctl/elements.h"
#include "client/ctl/reports.h"
#include "core/describe/description.h"
#include "core/operators/reference.h"
#include "protos/tensor_codec.h"

namespace predictd::ctl {
namespace {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

// `object`, which is not empty, with one more member whose value is JSON text already.
std::string DumpWith(const Json& object, std::string_view key, const std::string& value) {
  std::string text = Dump(object);
  text.insert(text.size() - 1, Text(",\"", key, "\":") + value);
  return text;
}

Json Describe(const std::string& name, DType dtype, const Shape& shape) {
  return {{"name", name},
          {"datatype", DatatypeName(dtype)},
          {"shape", std::vector<int64_t>(shape.begin(), shape.end())}};
}

Json Describe(std::span<const TensorSpec> specs) {
  Json list = Json::array();
  for (const TensorSpec& spec : specs) list.push_back(Describe(spec.name, spec.dtype, spec.shape));
  return list;
}

// JSON has no NaN or infinity, so they are the strings that protobuf's JSON uses.
Json NumberJson(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

std::string ElementJson(const Tensor& tensor, int64_t index) {
  const double value = ElementValue(tensor, index);
  return std::isfinite(value) ? ExactElementText(tensor, index) : Dump(NumberJson(value));
}

Json Describe(const client::Ranking& ranking) {
  Json rows = Json::array();
  for (const std::vector<client::ScoredClass>& classes : ranking.rows) {
    Json& row = rows.emplace_back(Json::array());
    for (const auto& [score, index, label] : classes) {
      row.push_back({{"score", NumberJson(score)}, {"index", index}, {"label", label}});
    }
  }
  return {{"name", ranking.output}, {"classes", rows}};
}

// Written directly, since the library would widen every float32 to 17 digits.
std::string DataJson(const Tensor& tensor) {
  std::string text = "[";
  for (int64_t i = 0, count = tensor.shape().elements(); i < count; ++i) {
    if (i > 0) text += ',';
    text += ElementJson(tensor, i);
  }
  return text + ']';
}

// The items of a list, without its brackets.
std::string TensorsJson(std::span<const NamedTensor> tensors, std::span<const std::string> paths) {
  std::string items;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, tensor] = tensors[i];
    Json entry = Describe(name, tensor.dtype(), tensor.shape());
    if (!paths.empty()) entry["file"] = paths[i];
    if (i > 0) items += ',';
    items += DumpWith(entry, "data", DataJson(tensor));
  }
  return items;
}

// As in protos/introspection.proto.
Json Describe(const ListedOperator& op) {
  Json attributes = Json::array();
  for (const auto& [name, type, fallback] : op.attributes) {
    attributes.push_back({{"name", name},
                          {"type", type},
                          {"required", !fallback},
                          {"default_value", fallback.value_or("")}});
  }
  return {{"format", op.format},
          {"name", op.name},
          {"aliases", op.aliases},
          {"category", ToString(op.category)},
          {"summary", op.summary},
          {"inputs", op.inputs},
          {"attributes", attributes},
          {"devices", op.Devices()},
          {"gradient", ToString(op.gradient)},
          {"callable", op.is_callable}};
}

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json Describe(const std::vector<describe::TensorRow>& tensors) {
  Json list = Json::array();
  for (const auto& [name, type] : tensors) {
    list.push_back(type ? Describe(name, type->dtype, type->shape)
                        : Json{{"name", name}, {"datatype", nullptr}, {"shape", nullptr}});
  }
  return list;
}

// A count, which is written as an integer unless it is too large for one.
Json FlopsJson(double flops) {
  return flops < 0x1p63 ? Json(static_cast<int64_t>(flops)) : NumberJson(flops);
}

Json Describe(const describe::LayerRow& layer, bool is_profiled) {
  Json row = {{"name", layer.name},
              {"op", layer.op},
              {"summary", layer.summary},
              {"outputs", Describe(layer.outputs)},
              {"parameters", OrNull(layer.parameters)},
              {"shared_parameters", layer.shared_parameters},
              {"flops", layer.flops ? FlopsJson(*layer.flops) : Json()}};
  if (is_profiled) {
    row["seconds"] = OrNull(layer.seconds);
    row["fused"] = layer.is_fused;
  }
  return row;
}

}  // namespace

std::string AsJson(const GradientReport& report) {
  const Json head = {{"model_name", report.model_name},
                     {"model_version", report.model_version},
                     {"heat_maps", report.heat_maps}};
  return DumpWith(head, "gradients",
                  '[' + TensorsJson(report.gradients, report.saved_paths) + ']') +
         '\n';
}

std::string AsJson(const OperatorReport& report) {
  const Json head = {{"op", report.op}};
  return DumpWith(head, "outputs", '[' + TensorsJson(report.outputs, report.saved_paths) + ']') +
         '\n';
}

std::string AsJson(const std::vector<ListedOperator>& operators) {
  Json list = Json::array();
  for (const ListedOperator& op : operators) list.push_back(Describe(op));
  return Dump(list) + '\n';
}

std::string AsJson(const InferReport& report) {
  std::string outputs = TensorsJson(report.result.outputs, report.saved_paths);
  for (const client::Ranking& ranking : report.result.rankings) {
    outputs += Text(outputs.empty() ? "" : ",", Dump(Describe(ranking)));
  }
  const Json head = {{"model_name", report.result.model_name},
                     {"model_version", report.result.model_version}};
  return DumpWith(head, "outputs", '[' + outputs + ']') + '\n';
}

std::string AsJson(const describe::Description& description) {
  Json json = {{"platform", description.platform},
               {"inputs", Describe(description.inputs)},
               {"outputs", Describe(description.outputs)},
               {"layers", Json::array()},
               {"unsupported", Json::array()},
               {"parameters", description.parameters},
               {"parameters_complete", description.parameters_complete},
               {"other_weights", description.other_weights},
               {"flops", FlopsJson(description.flops)},
               {"flops_complete", description.flops_complete},
               {"notes", description.notes}};
  for (const describe::LayerRow& layer : description.layers) {
    json["layers"].push_back(Describe(layer, description.timing.has_value()));
  }
  for (const auto& [op, reason, layers] : description.unsupported) {
    json["unsupported"].push_back({{"op", op}, {"reason", reason}, {"layers", layers}});
  }
  if (const auto& timing = description.timing) {
    json["profile"] = {{"runs", timing->runs}, {"seconds", timing->seconds}};
  }
  return Dump(json) + '\n';
}

std::string AsJson(const PlotReport& report) {
  return Dump({{"format", report.format}, {"file", report.path}}) + '\n';
}

std::string AsJson(std::span<const ListedModel> models) {
  Json list = Json::array();
  for (const ListedModel& model : models) {
    list.push_back({{"name", model.status.name},
                    {"version", model.status.version},
                    {"state", model.status.state},
                    {"reason", model.status.reason},
                    {"inputs", Describe(model.metadata.inputs)},
                    {"outputs", Describe(model.metadata.outputs)},
                    {"properties", model.metadata.properties}});
  }
  return Dump(list) + '\n';
}

std::string AsJson(const ControlReport& report) {
  return Dump({{"name", report.model}, {"loaded", report.is_loaded}}) + '\n';
}

std::string AsJson(const HealthReport& report) {
  return Dump({{"live", report.live}, {"ready", report.ready}}) + '\n';
}

}  // namespace predictd::ctl
