// Unary gRPC over HTTP/2 (RFC 9113). Replies' headers are not decoded: a call that fails brings no
// message, and that is how it is told.
#include <algorithm>
#include <cstdint>
#include <utility>

#include "tests/bench/serving/wire_client.h"

namespace predictd::bench {
namespace {

enum class Frame : uint8_t {
  kData = 0,
  kHeaders = 1,
  kReset = 3,
  kSettings = 4,
  kPing = 6,
  kGoAway = 7,
  kWindowUpdate = 8
};

constexpr uint8_t kEndStream = 1;
constexpr uint8_t kAck = 1;
constexpr uint8_t kEndHeaders = 4;
constexpr uint32_t kWindowSetting = 4;
constexpr uint32_t kFrameSizeSetting = 5;
constexpr size_t kFrameHeaderBytes = 9;
constexpr size_t kSettingBytes = 6;
constexpr uint32_t kOwnWindow = 1 << 30;
constexpr int64_t kFirstWindow = 65535;

std::string BigEndian(uint32_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

uint32_t NumberIn(std::string_view bytes) {
  uint32_t value = 0;
  for (const unsigned char byte : bytes) value = value << 8 | byte;
  return value;
}

// HPACK's literal that enters the table.
std::string NewField(std::string_view name, std::string_view value) {
  std::string field = "@";
  for (const std::string_view text : {name, value}) field.append(BigEndian(text.size(), 1)) += text;
  return field;
}

class GrpcClient final : public WireClient {
 public:
  explicit GrpcClient(const std::string& path)
      : headers_("\x83\x86" + NewField(":path", path) + NewField(":authority", "localhost") +
                 NewField("content-type", "application/grpc") + NewField("te", "trailers")) {
    outgoing = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    Send(Frame::kSettings, 0, 0, BigEndian(kWindowSetting, 2) + BigEndian(kOwnWindow, 4));
    Send(Frame::kWindowUpdate, 0, 0, BigEndian(kOwnWindow, 4));
  }

  void Ask(std::string_view body) override {
    stream_ += 2;
    stream_window_ = first_stream_window_;
    has_message_ = false;
    Send(Frame::kHeaders, kEndHeaders, stream_, headers_);
    headers_ = "\x83\x86\xc1\xc0\xbf\xbe";  // The same six, by their places in the table.
    prefix_ = BigEndian(0, 1) + BigEndian(body.size(), 4);
    unsent_ = body;
    SendData();
  }

  absl::StatusOr<bool> Hear(std::string_view bytes) override {
    incoming_ += bytes;
    std::string_view rest = incoming_;
    bool is_answered = false;
    while (rest.size() >= kFrameHeaderBytes) {
      const size_t size = NumberIn(rest.substr(0, 3));
      if (rest.size() < kFrameHeaderBytes + size) break;
      PD_ASSIGN_OR_RETURN(const bool ends_call,
                          Take(static_cast<Frame>(rest[3]), rest[4], NumberIn(rest.substr(5, 4)),
                               rest.substr(kFrameHeaderBytes, size)));
      is_answered |= ends_call;
      rest.remove_prefix(kFrameHeaderBytes + size);
    }
    incoming_.erase(0, incoming_.size() - rest.size());
    SendData();
    return is_answered;
  }

 private:
  void Send(Frame type, uint8_t flags, uint32_t stream, std::string_view head,
            std::string_view tail = {}) {
    outgoing += BigEndian(head.size() + tail.size(), 3) + static_cast<char>(type) +
                static_cast<char>(flags) + BigEndian(stream, 4);
    outgoing.append(head).append(tail);
  }

  // As much as the server's windows allow.
  void SendData() {
    while (!unsent_.empty()) {
      const int64_t room = std::min({window_, stream_window_, frame_bytes_}) - std::ssize(prefix_);
      if (room <= 0) return;
      const std::string_view part = unsent_.substr(0, room);
      unsent_.remove_prefix(part.size());
      Send(Frame::kData, unsent_.empty() ? kEndStream : 0, stream_, prefix_, part);
      const int64_t sent = std::ssize(std::exchange(prefix_, {})) + std::ssize(part);
      window_ -= sent;
      stream_window_ -= sent;
    }
  }

  // True if the frame ends the call.
  absl::StatusOr<bool> Take(Frame type, uint8_t flags, uint32_t stream, std::string_view payload) {
    if (type == Frame::kHeaders && (flags & kEndStream) != 0) {
      if (!has_message_) return Invalid("a call failed: ", Printable(std::string(payload)));
      return true;
    }
    if (type == Frame::kGoAway || (type == Frame::kReset && stream == stream_ && !has_message_)) {
      return Invalid("the server broke off a call");
    }
    if (type == Frame::kData) TakeData(payload.size());
    if (type == Frame::kSettings && (flags & kAck) == 0) TakeSettings(payload);
    if (type == Frame::kPing && (flags & kAck) == 0) Send(Frame::kPing, kAck, 0, payload);
    if (type == Frame::kWindowUpdate && stream == 0) window_ += NumberIn(payload);
    if (type == Frame::kWindowUpdate && stream == stream_) stream_window_ += NumberIn(payload);
    return false;
  }

  void TakeData(size_t bytes) {
    has_message_ = true;
    received_ += bytes;
    if (received_ < kOwnWindow / 2) return;
    Send(Frame::kWindowUpdate, 0, 0, BigEndian(std::exchange(received_, 0), 4));
  }

  void TakeSettings(std::string_view settings) {
    for (; settings.size() >= kSettingBytes; settings.remove_prefix(kSettingBytes)) {
      const uint32_t name = NumberIn(settings.substr(0, 2));
      const int64_t value = NumberIn(settings.substr(2, 4));
      if (name == kFrameSizeSetting) frame_bytes_ = value;
      if (name != kWindowSetting) continue;
      stream_window_ += value - std::exchange(first_stream_window_, value);
    }
    Send(Frame::kSettings, kAck, 0, {});
  }

  std::string headers_;
  std::string incoming_;
  uint32_t received_ = 0;  // Since the server's window was last widened.
  int64_t frame_bytes_ = 16384;
  int64_t window_ = kFirstWindow;
  int64_t first_stream_window_ = kFirstWindow;

  uint32_t stream_ = UINT32_MAX;  // So that the first is 1.
  int64_t stream_window_ = 0;
  std::string prefix_;
  std::string_view unsent_;
  bool has_message_ = false;
};

}  // namespace

std::unique_ptr<WireClient> NewGrpcClient(const std::string& path) {
  return std::make_unique<GrpcClient>(path);
}

}  // namespace predictd::bench
