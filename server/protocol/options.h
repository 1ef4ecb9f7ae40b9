// What clients may do, over either protocol.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace predictd::server {

struct ServiceOptions {
  // Opens a model's internal tensors, its graph, and the calls of predictd.v1.
  bool allow_introspection = false;
  bool allow_shared_memory = false;
  bool allow_compression = false;

  size_t max_request_bytes = size_t{64} << 20;
  // Of all the requests that have not yet reached a model's queue.
  size_t max_receiving_bytes = size_t{96} << 20;
  // Of all the replies that their clients have not yet taken.
  size_t max_sending_bytes = size_t{1} << 30;
  int64_t max_image_pixels = 64'000'000;
};

struct Timeouts {
  // For a reply to be taken, in place of `transfer`, once others have been refused for its room.
  static constexpr std::chrono::seconds kReplyInTheWay{5};

  // For a handshake, for a request to arrive, and for its reply to be taken.
  std::chrono::nanoseconds transfer = std::chrono::seconds(30);
  // For a connection or a stream with no request. Longer than load balancers keep theirs.
  std::chrono::nanoseconds idle = std::chrono::seconds(650);
  // A connection this old is closed once its requests are answered, so that its client chooses a
  // replica again. Zero is for ever.
  std::chrono::nanoseconds connection_age{0};
};

}  // namespace predictd::server
