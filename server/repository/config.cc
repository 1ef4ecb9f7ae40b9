#include "server/repository/config.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "protos/config_text.h"
#include "protos/model_config.pb.h"
#include "server/repository/config_fields.h"

namespace predictd::server {
namespace {

using Parameters = std::map<std::string, std::string>;

// Configs write the largest number to mean "for ever", which would overflow a clock.
std::chrono::microseconds Microseconds(uint64_t count) {
  constexpr std::chrono::microseconds kYear = std::chrono::years(1);
  return std::chrono::microseconds(std::min<uint64_t>(count, kYear.count()));
}

absl::StatusOr<VersionPolicy> ReadVersionPolicy(const inference::ModelVersionPolicy& message) {
  if (message.has_all()) return VersionPolicy{.count = VersionPolicy::kAll};
  if (!message.has_specific()) {
    return VersionPolicy{.count = std::max<int64_t>(message.latest().num_versions(), 1)};
  }
  const auto& versions = message.specific().versions();
  if (versions.empty() || *std::ranges::min_element(versions) < 1) {
    return Invalid("version_policy: specific needs versions, each from 1");
  }
  return VersionPolicy{.count = VersionPolicy::kAll, .only = {versions.begin(), versions.end()}};
}

QueuePolicy ReadQueuePolicy(const inference::ModelQueuePolicy& message) {
  return {.max_requests = message.max_queue_size(),
          .timeout = Microseconds(message.default_timeout_microseconds()),
          .allow_timeout_override = message.allow_timeout_override(),
          .delay_on_timeout = message.timeout_action() == inference::ModelQueuePolicy::DELAY};
}

absl::StatusOr<Priorities> ReadPriorities(const inference::ModelDynamicBatching& message) {
  Priorities priorities;
  if (message.priority_levels() > 0) {
    priorities.levels = message.priority_levels();
    priorities.default_level = priorities.levels - priorities.levels / 2;
  }
  const auto check_level = [&](const char* field, uint64_t level) {
    if (level >= 1 && level <= priorities.levels) return absl::OkStatus();
    return Invalid(field, ": expected a level from 1 to ", priorities.levels,
                   " (priority_levels), found ", level);
  };
  if (message.default_priority_level() > 0) {
    PD_RETURN_IF_ERROR(check_level("default_priority_level", message.default_priority_level()));
    priorities.default_level = message.default_priority_level();
  }
  if (message.has_default_queue_policy()) {
    priorities.default_policy = ReadQueuePolicy(message.default_queue_policy());
  }
  for (const auto& [level, policy] : message.priority_queue_policy()) {
    PD_RETURN_IF_ERROR(check_level("priority_queue_policy", level));
    priorities.policy_by_level[level] = ReadQueuePolicy(policy);
  }
  return priorities;
}

absl::Status ReadBatching(const inference::ModelDynamicBatching& message, ModelConfig& config) {
  PD_ASSIGN_OR_RETURN(config.priorities, ReadPriorities(message));
  if (config.max_batch_size == 0) {
    if (message.max_queue_delay_microseconds() > 0 || !message.preferred_batch_size().empty()) {
      config.warnings.emplace_back("dynamic_batching joins nothing, since max_batch_size is 0");
    }
    return absl::OkStatus();
  }
  config.max_queue_delay = Microseconds(message.max_queue_delay_microseconds());
  for (const int64_t size : message.preferred_batch_size()) {
    if (size < 1 || size > config.max_batch_size.value_or(size)) {
      return Invalid("preferred_batch_size: expected 1 to max_batch_size, found ", size);
    }
    config.preferred_batch_sizes.push_back(size);
  }
  std::ranges::sort(config.preferred_batch_sizes);
  return absl::OkStatus();
}

absl::StatusOr<InstanceGroup> ReadInstanceGroup(const inference::ModelInstanceGroup& message) {
  InstanceGroup group{.count = message.count(),
                      .gpus = {message.gpus().begin(), message.gpus().end()}};
  if (message.kind() == inference::ModelInstanceGroup::KIND_GPU) {
    group.kind = InstanceGroup::Kind::kGpu;
  } else if (message.kind() == inference::ModelInstanceGroup::KIND_CPU) {
    group.kind = InstanceGroup::Kind::kCpu;
    if (!group.gpus.empty()) return Invalid("instance_group: KIND_CPU cannot list gpus");
  }
  if (group.count < 0) {
    return Invalid("instance_group: expected a count from 1, found ", group.count);
  }
  return group;
}

absl::Status ReadParameter(const std::string& key, const std::string& value, ModelConfig& config) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(value));
  const auto wrong = [&](const char* expected) {
    return Invalid("parameter ", Quoted(key), ": expected ", expected, ", found ", Quoted(value));
  };
  if (key == "precision") {
    config.precision = ParsePrecision(word);
    if (!config.precision) return wrong("fp32, tf32, fp16 or bf16");
  } else if (key == "cross_check") {
    if (!absl::SimpleAtob(word, &config.cross_check.emplace())) return wrong("true or false");
  } else if (key == "independent_rows") {
    if (!absl::SimpleAtob(word, &config.independent_rows)) return wrong("true or false");
  } else if (key == "list_rules") {
    if (word != "tensorflow" && word != "tfjs") return wrong("tensorflow or tfjs");
    using Rules = LoadOptions::ListRules;
    config.list_rules = word == "tfjs" ? Rules::kTfjs : Rules::kTensorFlow;
  } else if (!key.starts_with(image::kParameterPrefix)) {
    config.warnings.push_back(
        Text("parameter ", Quoted(key),
             " has no effect in predictd, whose own are precision, cross_check, independent_rows, "
             "list_rules and image_*"));
  }
  return absl::OkStatus();
}

absl::Status ReadParameters(const inference::ModelConfig& message, ModelConfig& config) {
  Parameters parameters;
  for (const auto& [key, value] : message.parameters()) parameters[key] = value.string_value();
  for (const auto& [key, value] : parameters) PD_RETURN_IF_ERROR(ReadParameter(key, value, config));
  PD_ASSIGN_OR_RETURN(config.image, image::ParsePreprocessing(parameters));
  if (!config.image || parameters.contains("image_layout")) return absl::OkStatus();
  for (const inference::ModelInput& input : message.input()) {
    const bool takes_pictures = config.image->input.empty() || config.image->input == input.name();
    if (takes_pictures && input.format() == inference::ModelInput::FORMAT_NHWC) {
      config.image->layout = image::Layout::kNhwc;
    }
  }
  return absl::OkStatus();
}

}  // namespace

LoadOptions ModelConfig::load_options() const {
  LoadOptions options{.list_rules = list_rules};
  for (const TensorConfig& output : outputs) options.outputs.push_back(output.name);
  for (const TensorConfig& input : inputs) options.inputs.push_back(input.name);
  return options;
}

std::vector<std::string> ModelConfig::NamedFiles() const {
  std::vector<std::string> files;
  files.reserve(outputs.size());
  for (const TensorConfig& output : outputs) files.push_back(output.labels_file);
  for (const WarmUpConfig& warm_up : warm_ups) {
    for (const WarmUpInput& input : warm_up.inputs) files.push_back(input.file);
  }
  std::erase(files, "");
  return files;
}

absl::StatusOr<ModelConfig> ParseConfig(const std::string& text, ConfigSyntax syntax) {
  const auto message = std::make_shared<inference::ModelConfig>();
  PD_RETURN_IF_ERROR(syntax == ConfigSyntax::kText ? ParseConfigText(text, *message)
                                                   : ParseConfigJson(text, *message));
  ModelConfig config{.name = message->name(),
                     .platform = message->platform(),
                     .model_file = message->default_model_filename(),
                     .message = message};
  PD_RETURN_IF_ERROR(SetAsideUnusedFields(*message, config.warnings));
  if (message->has_max_batch_size()) config.max_batch_size = message->max_batch_size();
  if (message->max_batch_size() < 0) {
    return Invalid("max_batch_size: expected 0 or more, found ", message->max_batch_size());
  }
  PD_ASSIGN_OR_RETURN(config.versions, ReadVersionPolicy(message->version_policy()));
  PD_RETURN_IF_ERROR(ReadTensors(*message, config));
  PD_RETURN_IF_ERROR(
      WithContext(ReadBatching(message->dynamic_batching(), config), "dynamic_batching"));
  for (const inference::ModelInstanceGroup& group : message->instance_group()) {
    PD_ASSIGN_OR_RETURN(config.instance_groups.emplace_back(), ReadInstanceGroup(group));
  }
  PD_RETURN_IF_ERROR(ReadParameters(*message, config));
  return config;
}

}  // namespace predictd::server
