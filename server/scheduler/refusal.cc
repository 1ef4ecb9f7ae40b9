#include "server/scheduler/refusal.h"

#include <array>

#include "absl/strings/cord.h"

namespace predictd::server {
namespace {

constexpr const char* kMark = "predictd/refusal";

constexpr std::array<std::string_view, kRefusalCount> kNames = {
    "invalid",  "unauthorized", "unknown_model", "not_ready",  "too_large",     "cancelled",
    "deadline", "queue_full",   "queue_timeout", "overloaded", "shutting_down", "device_lost"};

}  // namespace

std::string_view ToString(Refusal reason) { return kNames.at(static_cast<size_t>(reason)); }

absl::Status Refuse(Refusal reason, absl::Status status) {
  const auto mark = static_cast<char>(reason);
  status.SetPayload(kMark, absl::Cord(absl::string_view(&mark, 1)));
  return status;
}

std::optional<Refusal> RefusalOf(const absl::Status& status) {
  if (const auto mark = status.GetPayload(kMark)) return static_cast<Refusal>((*mark)[0]);
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kUnimplemented:
      return Refusal::kInvalid;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return Refusal::kUnauthorized;
    case absl::StatusCode::kNotFound:
      return Refusal::kUnknownModel;
    case absl::StatusCode::kUnavailable:
      return Refusal::kNotReady;
    case absl::StatusCode::kResourceExhausted:
      return Refusal::kTooLarge;
    case absl::StatusCode::kCancelled:
      return Refusal::kCancelled;
    case absl::StatusCode::kDeadlineExceeded:
      return Refusal::kDeadline;
    default:
      return std::nullopt;
  }
}

}  // namespace predictd::server
