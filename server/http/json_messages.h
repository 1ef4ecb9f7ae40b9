// The JSON of every call but inference, to and from the protocol's messages.
#pragma once

#include <string>

#include "core/base/status.h"

namespace google::protobuf {
class Message;
}

namespace predictd::server {

// An empty body sets nothing.
absl::Status ReadCallBody(const std::string& bytes, google::protobuf::Message& request);

// As Triton writes it, and not as protobuf would: fields at their defaults are present, 64-bit
// integers have no quotes, and some replies are given without their wrapper.
std::string CallReplyJson(const google::protobuf::Message& reply);

}  // namespace predictd::server
