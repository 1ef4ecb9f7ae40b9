#include "server/http/status_data.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_replace.h"
#include "protos/tensor_codec.h"
#include "server/http/json_text.h"
#include "server/repository/describe.h"

namespace predictd::server {
namespace {

using Clock = RecentTraffic::Clock;
using Member = std::pair<std::string_view, std::string>;  // A key, and its value as JSON.

constexpr size_t kMaxPredictorsListed = 12;

std::string Object(std::initializer_list<Member> members) {
  const auto write = [](const Member& member) {
    return Text("\"", member.first, "\":", member.second);
  };
  return Text("{", CommaList(members, write), "}");
}

template <typename Range, typename Write>
std::string List(const Range& items, Write write) {
  return Text("[", CommaList(items, write), "]");
}

std::string Bool(bool value) { return value ? "true" : "false"; }

std::string Milliseconds(Duration duration) {
  return Text(std::chrono::duration<double, std::milli>(duration).count());
}

std::string TensorJson(const std::string& name, DType dtype, const Shape& shape) {
  return Object({{"name", JsonString(name)},
                 {"datatype", JsonString(DatatypeName(dtype))},
                 {"shape", ToString(shape)}});
}

std::string TensorsJson(const std::vector<NamedType>& tensors) {
  return List(tensors, [](const NamedType& tensor) {
    return TensorJson(tensor.name, tensor.type.dtype, tensor.type.shape);
  });
}

std::string TensorsJson(const std::vector<PublicTensor>& tensors) {
  return List(tensors,
              [](const TensorSpec& spec) { return TensorJson(spec.name, spec.dtype, spec.shape); });
}

std::string ServedJson(const ServedModel& served) {
  const Model& model = served.model();
  const auto property = [](const auto& entry) {
    return Text(JsonString(entry.first), ":", JsonString(entry.second));
  };
  const auto predictor = [](const CachedPlan& plan) {
    return Object({{"device", JsonString(plan.device)},
                   {"inputs", TensorsJson(plan.inputs)},
                   {"bytes", Text(plan.bytes)}});
  };
  const PlanCacheStats plans = model.plan_cache_stats();
  const std::vector<CachedPlan> listed = model.ListPlans(kMaxPredictorsListed);
  return Object({{"platform", JsonString(model.program().platform)},
                 {"properties", Text("{", CommaList(served.Properties(), property), "}")},
                 {"weight_bytes", Text(model.weight_bytes())},
                 {"plan_bytes", Text(plans.bytes)},
                 {"inputs", TensorsJson(served.interface().inputs)},
                 {"outputs", TensorsJson(served.interface().outputs)},
                 {"predictor_count", Text(plans.plans)},
                 {"predictors", List(listed, predictor)}});
}

// Most periods of most models are empty, and are left out.
std::string TrafficJson(const ModelMetrics& metrics, Clock::time_point now) {
  const std::vector<RecentTraffic::Period> periods = metrics.RecentPeriods(now);
  std::vector<size_t> busy;
  for (size_t index = 0; index < periods.size(); ++index) {
    if (periods[index].successes + periods[index].failures > 0) busy.push_back(index);
  }
  return List(busy, [&](size_t index) {
    const RecentTraffic::Period& period = periods[index];
    return Object({{"index", Text(index)},
                   {"ok", Text(period.successes)},
                   {"failed", Text(period.failures)},
                   {"total_ms", Milliseconds(period.total_latency)},
                   {"longest_ms", Milliseconds(period.longest_latency)}});
  });
}

std::string VersionJson(const ModelEntry& entry, Clock::time_point now) {
  return Object({{"name", JsonString(entry.name)},
                 {"version", JsonString(Text(entry.version))},
                 {"state", JsonString(entry.state())},
                 {"reason", JsonString(entry.reason())},
                 {"served", entry.served ? ServedJson(*entry.served) : "null"},
                 {"traffic", entry.metrics ? TrafficJson(*entry.metrics, now) : "[]"}});
}

// Of the smallest live predictor that has them all. Empty if there is none.
std::vector<NamedType> SmallestLiveInputs(const Model& model) {
  const std::vector<TensorSpec>& specs = model.program().inputs;
  std::vector<NamedType> smallest;
  size_t least_bytes = std::numeric_limits<size_t>::max();
  for (CachedPlan& plan : model.ListPlans(kMaxPredictorsListed)) {
    size_t bytes = 0;
    for (const NamedType& input : plan.inputs) bytes += input.type.bytes();
    const bool has_all =
        std::ranges::equal(plan.inputs, specs, {}, &NamedType::name, &TensorSpec::name);
    if (!has_all || bytes == 0 || bytes >= least_bytes) continue;
    least_bytes = bytes;
    smallest = std::move(plan.inputs);
  }
  return smallest;
}

// With one row, and `size` along each other open axis.
Shape Filled(Shape shape, int64_t size) {
  if (!shape.empty() && shape[0] == TensorSpec::kAnySize) shape[0] = 1;
  std::ranges::replace(shape, TensorSpec::kAnySize, size);
  return shape;
}

Example ExampleOfSize(const ServedModel& served, int64_t size) {
  Example example;
  for (const PublicTensor& input : served.interface().inputs) {
    example.request.push_back({input.name, {input.dtype, Filled(input.shape, size)}});
    example.inputs.push_back({input.name, {input.dtype, Filled(input.inner_shape(), size)}});
  }
  const absl::StatusOr<Signature> signature = served.model().Normalize({example.inputs});
  if (!signature.ok() || !OutputTypes(served.model().program(), *signature).ok()) {
    example.inputs.clear();
  }
  return example;
}

}  // namespace

Example FindExample(const ServedModel& served) {
  const std::vector<PublicTensor>& specs = served.interface().inputs;
  const auto is_reshaped = [](const PublicTensor& input) { return input.reshape.has_value(); };
  const std::vector<NamedType> live = SmallestLiveInputs(served.model());
  if (!live.empty() && std::ranges::none_of(specs, is_reshaped)) return {live, live};

  const auto is_image = [](const PublicTensor& input) { return input.shape.rank() > 3; };
  Example usual = ExampleOfSize(served, std::ranges::any_of(specs, is_image) ? 224 : 16);
  if (!usual.inputs.empty()) return usual;
  for (const int64_t size : {32, 28, 8, 64, 96, 112, 128, 227, 256, 299, 384, 512, 1}) {
    Example other = ExampleOfSize(served, size);
    if (!other.inputs.empty()) return other;
  }
  return usual;
}

std::string ExampleJson(const Example& example) {
  return Object({{"inputs", TensorsJson(example.request)},
                 {"fits", Bool(example.inputs.size() == example.request.size())}});
}

std::string StatusJson(const Service& service) {
  const Clock::time_point now = Clock::now();
  const std::string json =
      Object({{"release", JsonString(PREDICTD_VERSION)},
              {"live", Bool(service.health().is_live())},
              {"ready", Bool(service.health().is_ready())},
              {"introspection", Bool(service.options().allow_introspection)},
              {"periods", Text(RecentTraffic::kPeriods)},
              {"period_ms", Milliseconds(RecentTraffic::kPeriod)},
              {"last_period_ms", Milliseconds(now.time_since_epoch() % RecentTraffic::kPeriod)},
              {"versions", List(service.repository().List(), [&](const Repository::Entry& entry) {
                 return VersionJson(*entry, now);
               })}});
  return absl::StrReplaceAll(json, {{"<", "\\u003c"}});
}

}  // namespace predictd::server
