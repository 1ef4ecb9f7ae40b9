// Triton's fields that predictd does not act on.
#include <algorithm>

#include "protos/model_config.pb.h"
#include "server/repository/config_fields.h"

namespace predictd::server {
namespace {

// Sets aside fields by name, so that one table serves for each kind of message.
class Sieve {
 public:
  explicit Sieve(std::vector<std::string>& warnings) : warnings_(warnings) {}

  template <typename Message>
  void Ignore(Message& message, const std::string& where,
              std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (!IsSet(message, name)) continue;
      warnings_.push_back(Text(where, name, " has no effect in predictd"));
      message.GetReflection()->ClearField(&message, message.GetDescriptor()->FindFieldByName(name));
    }
  }

  template <typename Message>
  void Refuse(const Message& message, const std::string& where,
              std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (IsSet(message, name)) Refuse(Text(where, name));
    }
  }

  void Refuse(const std::string& what) {
    status_.Update(
        Unsupported(what, " is not supported, and ignoring it could change the model's answers"));
  }

  const absl::Status& status() const { return status_; }

 private:
  template <typename Message>
  static bool IsSet(const Message& message, const char* name) {
    const auto* field = message.GetDescriptor()->FindFieldByName(name);
    return field->is_repeated() ? message.GetReflection()->FieldSize(message, field) > 0
                                : message.GetReflection()->HasField(message, field);
  }

  std::vector<std::string>& warnings_;
  absl::Status status_;
};

void SiftTensors(inference::ModelConfig& message, Sieve& sieve) {
  for (inference::ModelInput& input : *message.mutable_input()) {
    const std::string where = Text("input ", Quoted(input.name()), ": ");
    sieve.Refuse(input, where,
                 {"is_shape_tensor", "allow_ragged_batch", "is_non_linear_format_io"});
    sieve.Ignore(input, where, {"optional"});
  }
  for (const inference::ModelOutput& output : message.output()) {
    sieve.Refuse(output, Text("output ", Quoted(output.name()), ": "),
                 {"is_shape_tensor", "is_non_linear_format_io"});
  }
}

// These run the user's own code, which may do anything to the model or its tensors.
void SiftCode(const inference::ModelConfig& message, Sieve& sieve) {
  if (message.backend() == "python") sieve.Refuse("backend 'python'");
  if (message.platform() == "ensemble") sieve.Refuse("platform 'ensemble'");
  for (const auto& agent : message.model_repository_agents().agents()) {
    if (agent.name() == "checksum") continue;  // It only reads.
    sieve.Refuse(Text("model_repository_agents: the agent ", Quoted(agent.name())));
  }
}

}  // namespace

absl::Status SetAsideUnusedFields(inference::ModelConfig& message,
                                  std::vector<std::string>& warnings) {
  Sieve sieve(warnings);
  sieve.Refuse(message, "",
               {"sequence_batching", "ensemble_scheduling", "batch_input", "batch_output",
                "cc_model_filenames"});
  sieve.Refuse(message.model_transaction_policy(), "model_transaction_policy: ", {"decoupled"});
  SiftCode(message, sieve);
  SiftTensors(message, sieve);

  if (!message.response_cache().enable()) message.clear_response_cache();
  for (const char* served : {"mxnet", "onnxruntime", "tensorflow"}) {
    if (message.backend() == served) message.clear_backend();
  }
  sieve.Ignore(message, "",
               {"backend", "runtime", "optimization", "model_operations", "model_repository_agents",
                "response_cache", "metric_tags", "model_metrics"});
  if (message.has_dynamic_batching()) {
    sieve.Ignore(*message.mutable_dynamic_batching(), "dynamic_batching: ", {"preserve_ordering"});
  }
  for (inference::ModelInstanceGroup& group : *message.mutable_instance_group()) {
    sieve.Ignore(group, "instance_group: ",
                 {"profile", "rate_limiter", "passive", "secondary_devices", "host_policy"});
  }
  return sieve.status();
}

}  // namespace predictd::server
