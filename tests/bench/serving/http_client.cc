// HTTP/1.1 on a connection that stays open, for a server that has no gRPC.
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "tests/bench/serving/wire_client.h"

namespace predictd::bench {
namespace {

constexpr std::string_view kEndOfHead = "\r\n\r\n";
constexpr std::string_view kLength = "\r\ncontent-length:";

class HttpClient final : public WireClient {
 public:
  explicit HttpClient(std::string path) : path_(std::move(path)) {}

  void Ask(std::string_view body) override {
    outgoing += Text("POST ", path_, " HTTP/1.1\r\nhost: localhost\r\n",
                     "content-type: application/octet-stream", kLength, body.size(), kEndOfHead);
    outgoing += body;
  }

  absl::StatusOr<bool> Hear(std::string_view bytes) override {
    incoming_ += bytes;
    const size_t head_bytes = incoming_.find(kEndOfHead);
    if (head_bytes == std::string::npos) return false;
    const std::string head = absl::AsciiStrToLower(incoming_.substr(0, head_bytes));
    const size_t length = head.find(kLength);
    if (!head.starts_with("http/1.1 200") || length == std::string::npos) {
      return Invalid("a request failed: ", Printable(incoming_));
    }
    const size_t body_bytes = std::strtoul(&head[length + kLength.size()], nullptr, 10);
    if (incoming_.size() < head_bytes + kEndOfHead.size() + body_bytes) return false;
    incoming_.clear();
    return true;
  }

 private:
  const std::string path_;
  std::string incoming_;
};

}  // namespace

std::unique_ptr<WireClient> NewHttpClient(const std::string& path) {
  return std::make_unique<HttpClient>(path);
}

}  // namespace predictd::bench
