// Every call of the protocol, who may make it, and how all but inference are answered.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "server/service.h"

namespace google::protobuf {
class Message;
}

namespace predictd::server {

using CallResult = absl::StatusOr<std::shared_ptr<const google::protobuf::Message>>;
using CallDone = std::function<void(const CallResult&)>;

struct Inspection;

struct Call {
  std::string_view name;  // gRPC's.
  Right right = Right::kInfer;
  bool has_tensors = false;  // So its request may be as large as --max-request-bytes.
  // Why a call of Triton's is not served. Empty if it is.
  std::string_view refusal;

  // All three are null for inference, and for a call that is refused.
  // An empty message of the request's type.
  const google::protobuf::Message* request = nullptr;
  // Never blocks. Calls `done` once, inline or on another thread.
  void (*run)(Service&, const google::protobuf::Message& request, const CallDone& done) = nullptr;
  // In place of `run`, for a call that the Introspector answers. Blocks.
  CallResult (*inspect)(const Inspection&, const google::protobuf::Message& request) = nullptr;
};

std::span<const Call> Calls();

// There must be one.
const Call& CallNamed(std::string_view name);

}  // namespace predictd::server
