// Loads a server on 127.0.0.1 from one thread. Each client has a connection of its own, and sends
// again once it is answered. The bodies are used in turn.
//
// usage: load_generator grpc|http PORT PATH CLIENTS BODY_FILE...
// For each number on standard input it sends for that many seconds, waits for the last answers, and
// prints: ANSWERS SECONDS P50_SECONDS P99_SECONDS. It exits with 1 if any request fails.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <deque>
#include <iostream>
#include <span>
#include <vector>

#include "client/ctl/latencies.h"
#include "core/base/file.h"
#include "tests/bench/serving/wire_client.h"

namespace predictd::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int kPatienceMs = 60'000;

absl::Status Failed(const char* call) { return absl::ErrnoToStatus(errno, call); }

// Its sockets last as long as the process.
class Generator {
 public:
  explicit Generator(std::vector<std::string> bodies) : bodies_(std::move(bodies)) {}

  absl::Status Connect(int port, std::unique_ptr<WireClient> wire) {
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
      return Failed("connect");
    }
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    Client& client = clients_.emplace_back(Client{fd, std::move(wire)});
    epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.ptr = &client}};
    return epoll_ctl(poller_, EPOLL_CTL_ADD, fd, &event) == 0 ? absl::OkStatus() : Failed("epoll");
  }

  absl::Status RunFor(Seconds time) {
    const Clock::time_point start = Clock::now();
    end_ = start + std::chrono::duration_cast<Clock::duration>(time);
    latencies_ = {};
    for (Client& client : clients_) {
      Ask(client, Clock::now());
      PD_RETURN_IF_ERROR(Write(client));
    }
    std::array<epoll_event, 64> events{};
    while (unanswered_ > 0) {
      const int count = epoll_wait(poller_, events.data(), events.size(), kPatienceMs);
      if (count == 0) return absl::DeadlineExceededError("the server has stopped answering");
      for (int i = 0; i < count; ++i) {
        Client& client = *static_cast<Client*>(events[i].data.ptr);
        if ((events[i].events & EPOLLIN) != 0) PD_RETURN_IF_ERROR(Read(client));
        PD_RETURN_IF_ERROR(Write(client));
      }
    }
    std::cout << latencies_.count() << ' ' << Seconds(Clock::now() - start).count() << ' '
              << latencies_.Percentile(50) << ' ' << latencies_.Percentile(99) << '\n'
              << std::flush;
    return absl::OkStatus();
  }

 private:
  struct Client {
    int fd;
    std::unique_ptr<WireClient> wire;
    Clock::time_point asked;
  };

  void Ask(Client& client, Clock::time_point now) {
    client.asked = now;
    client.wire->Ask(bodies_[next_body_++ % bodies_.size()]);
    ++unanswered_;
  }

  absl::Status Read(Client& client) {
    for (ssize_t size = std::ssize(buffer_); size == std::ssize(buffer_);) {
      size = recv(client.fd, buffer_.data(), buffer_.size(), MSG_DONTWAIT);
      if (size == 0) return absl::UnavailableError("the server closed a connection");
      if (size < 0) return errno == EAGAIN ? absl::OkStatus() : Failed("recv");
      PD_ASSIGN_OR_RETURN(const bool is_answered,
                          client.wire->Hear({buffer_.data(), static_cast<size_t>(size)}));
      if (!is_answered) continue;
      const Clock::time_point now = Clock::now();
      latencies_.Add(now - client.asked);
      --unanswered_;
      if (now < end_) Ask(client, now);
    }
    return absl::OkStatus();
  }

  static absl::Status Write(const Client& client) {
    std::string& outgoing = client.wire->outgoing;
    while (!outgoing.empty()) {
      const ssize_t size =
          send(client.fd, outgoing.data(), outgoing.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (size < 0) return errno == EAGAIN ? absl::OkStatus() : Failed("send");
      outgoing.erase(0, size);
    }
    return absl::OkStatus();
  }

  const std::vector<std::string> bodies_;
  const int poller_ = epoll_create1(0);
  std::deque<Client> clients_;
  std::vector<char> buffer_ = std::vector<char>(size_t{64} << 10);
  size_t next_body_ = 0;
  int unanswered_ = 0;
  Clock::time_point end_;
  ctl::Latencies latencies_;
};

absl::Status Run(std::span<const std::string> arguments) {
  if (arguments.size() < 5) return Invalid("expected grpc|http PORT PATH CLIENTS BODY_FILE...");
  std::vector<std::string> bodies;
  for (const std::string& path : arguments.subspan(4)) {
    PD_ASSIGN_OR_RETURN(bodies.emplace_back(), ReadFile(path));
  }
  Generator generator(std::move(bodies));
  const auto new_client = arguments[0] == "grpc" ? NewGrpcClient : NewHttpClient;
  for (int left = std::stoi(arguments[3]); left > 0; --left) {
    PD_RETURN_IF_ERROR(generator.Connect(std::stoi(arguments[1]), new_client(arguments[2])));
  }
  for (double seconds = 0; std::cin >> seconds;) {
    PD_RETURN_IF_ERROR(generator.RunFor(Seconds(seconds)));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace predictd::bench

int main(int argc, char** argv) {
  const absl::Status status = predictd::bench::Run(std::vector<std::string>(argv + 1, argv + argc));
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
