#include "server/http/server.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <chrono>
#include <limits>
#include <list>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "server/http/socket.h"
#include "server/protocol/byte_budget.h"

namespace predictd::server {
namespace {

namespace http = boost::beast::http;
using BeastText = boost::beast::string_view;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;

constexpr uint32_t kMaxHeaderBytes = 16 << 10;
constexpr size_t kBodyReadBytes = size_t{64} << 10;
// The parser's limit does not cover the lines between the chunks of a body.
constexpr size_t kMaxUnparsedBytes = size_t{2} * kMaxHeaderBytes;
constexpr std::chrono::milliseconds kRoomCheckInterval{2};
// A body is slow if less than one such part of it comes between two checks, which is about the pace
// that the default timeout demands.
constexpr std::chrono::seconds kPaceCheckInterval{2};
constexpr size_t kPartsOfBody = 16;
// Any longer deadline would overflow the clock.
constexpr std::chrono::hours kForEver{24 * 365 * 100};

// Parses one request. It keeps the body only if told to.
class RequestParser final : public http::basic_parser<true> {
 public:
  RequestParser() {
    header_limit(kMaxHeaderBytes);
    body_limit(std::numeric_limits<uint64_t>::max());
  }

  HttpRequest request;
  bool is_head = false;
  bool is_http_1_1 = false;
  std::optional<std::string> body;

 private:
  void on_request_impl(http::verb verb, BeastText method, BeastText target, int version,
                       ErrorCode&) override {
    is_head = verb == http::verb::head;
    is_http_1_1 = version == 11;
    request.method = is_head ? "GET" : std::string(method);
    request.path = std::string(target.substr(0, target.find('?')));
  }
  void on_field_impl(http::field, BeastText name, BeastText value, ErrorCode&) override {
    std::string& values = request.headers[absl::AsciiStrToLower(std::string(name))];
    values.append(values.empty() ? "" : ", ").append(value.data(), value.size());
  }
  size_t on_body_impl(BeastText bytes, ErrorCode&) override {
    if (body) body->append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t, BeastText bytes, ErrorCode& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int, BeastText, int, ErrorCode&) override {}
  void on_header_impl(ErrorCode&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, ErrorCode&) override {}
  void on_chunk_header_impl(uint64_t, BeastText, ErrorCode&) override {}
  void on_finish_impl(ErrorCode&) override {}
};

std::string HeadOf(const HttpResponse& response, bool is_last) {
  const BeastText reason = http::obsolete_reason(static_cast<http::status>(response.status));
  std::string head = Text("HTTP/1.1 ", response.status, " ", std::string(reason),
                          "\r\nContent-Type: ", response.content_type,
                          "\r\nContent-Length: ", response.body.size(), "\r\n");
  for (const auto& [name, value] : response.headers) head += Text(name, ": ", value, "\r\n");
  return head + (is_last ? "Connection: close\r\n\r\n" : "\r\n");
}

class Connection;

// What the connections of one server share.
struct Port {
  HttpOptions options;
  HttpHandler handler;
  // Those that wait for their clients, from the one that has been quiet for longest.
  std::list<Connection*> waiting;
  size_t awaiting_room = 0;  // These are not among them.
};

// One client. Its deadline keeps it alive, and it is used only on the server's thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(std::unique_ptr<Socket> socket, SocketLoop::Poster post, Port& port)
      : socket_(std::move(socket)), post_(std::move(post)), port_(port) {}
  ~Connection() { LeaveRoster(); }

  void Start() {
    AllowClient(port_.options.timeouts.transfer);
    socket_->Handshake(Then(&Connection::AwaitRequest));
  }

  void Close() {
    is_closed_ = true;
    LeaveRoster();
    socket_->Close();
    cancellation_.request_stop();
  }

 private:
  // How much of a body had come by a certain time.
  struct Pace {
    Clock::time_point time;
    size_t received = 0;
  };

  Socket::Done Then(void (Connection::*next)()) {
    return [self = shared_from_this(), next](bool is_ok, size_t) {
      if (!is_ok || self->is_closed_) return self->Close();
      (self.get()->*next)();
    };
  }

  void SetDeadline(std::chrono::nanoseconds time) {
    socket_->SetDeadline(time, [self = shared_from_this()] { self->Close(); });
  }

  void AllowClient(std::chrono::nanoseconds time) {
    SetDeadline(time);
    MoveToBackOfRoster();
  }

  // Closes the connection at `end`, and until then calls `check` every so often. Like
  // any deadline, it lasts until the next is set.
  void Watch(Clock::time_point end, const std::function<void()>& check) {
    const auto wait = std::min<Clock::duration>(kPaceCheckInterval, end - Clock::now());
    socket_->SetDeadline(wait, [self = shared_from_this(), end, check] {
      if (Clock::now() >= end) return self->Close();
      check();
      if (!self->is_closed_) self->Watch(end, check);
    });
  }

  void MoveToBackOfRoster() {
    LeaveRoster();
    place_ = port_.waiting.insert(port_.waiting.end(), this);
  }

  void LeaveRoster() {
    if (place_) port_.waiting.erase(*place_);
    place_.reset();
  }

  void Read(size_t most, void (Connection::*next)()) {
    const auto room = buffer_.prepare(most);
    socket_->ReadSome({static_cast<char*>(room.data()), room.size()},
                      [this, then = Then(next)](bool is_ok, size_t bytes) {
                        buffer_.commit(bytes);
                        then(is_ok, bytes);
                      });
  }

  void AwaitRequest() {
    parser_.emplace();
    is_answered_ = false;
    if (buffer_.size() > 0) return OnRequestBegun();
    AllowClient(port_.options.timeouts.idle);
    Read(kMaxHeaderBytes, &Connection::OnRequestBegun);
  }

  void OnRequestBegun() {
    AllowClient(port_.options.timeouts.transfer);
    ReadHeader();
  }

  // Parses up to the end of the header, or else of the body. False if it has refused the request.
  bool Parse() {
    const bool is_in_body = parser_->is_header_done();
    ErrorCode error;
    while (!error && buffer_.size() > 0 && !parser_->is_done() &&
           parser_->is_header_done() == is_in_body) {
      buffer_.consume(parser_->put(buffer_.data(), error));
    }
    if (error == http::error::need_more && buffer_.size() > kMaxUnparsedBytes) {
      error = http::error::header_limit;
    }
    if (!error || error == http::error::need_more) return true;
    if (is_answered_) {
      Close();
    } else if (error == http::error::header_limit) {
      Write(ErrorResponse(431, Text("the headers take more than ", ByteSize(kMaxHeaderBytes))),
            true);
    } else {
      Write(ErrorResponse(400, Text("not an HTTP/1.1 request: ", error.message())), true);
    }
    return false;
  }

  void ReadHeader() {
    if (!Parse()) return;
    if (!parser_->is_header_done()) return Read(kMaxHeaderBytes, &Connection::ReadHeader);

    HttpRouting routing = port_.handler(parser_->request);
    if (auto* response = std::get_if<HttpResponse>(&routing)) return Answer(std::move(*response));
    exchange_ = std::get<std::shared_ptr<HttpExchange>>(std::move(routing));
    AwaitRoom(Clock::now() + ByteBudget::kLongestWait);
  }

  void AwaitRoom(Clock::time_point until) {
    if (port_.awaiting_room >= ByteBudget::kMaxWaiting ||
        !exchange_->MustWait(parser_->content_length().value_or(0)) || Clock::now() >= until) {
      return BeginBody();
    }
    LeaveRoster();
    ++port_.awaiting_room;
    socket_->SetDeadline(kRoomCheckInterval, [self = shared_from_this(), until] {
      --self->port_.awaiting_room;
      self->AllowClient(self->port_.options.timeouts.transfer);
      self->AwaitRoom(until);
    });
  }

  void BeginBody() {
    const size_t length = parser_->content_length().value_or(0);
    if (auto refusal = exchange_->Reserve(length)) return Answer(*std::move(refusal));
    parser_->body.emplace().reserve(length + kBodyPadding);
    if (buffer_.size() < length || parser_->chunked()) WatchUpload();
    if (!ClientAwaitsConsent()) return ReadBody();
    socket_->Write({"HTTP/1.1 100 Continue\r\n\r\n"}, Then(&Connection::ReadBody));
  }

  // A slow body must not keep its room from others until it times out.
  void WatchUpload() {
    pace_ = {Clock::now(), 0};
    Watch(Clock::now() + port_.options.timeouts.transfer, [this] {
      if (!exchange_) return;
      const size_t received = parser_->body->size();
      const Pace last = std::exchange(pace_, {Clock::now(), received});
      const size_t length = parser_->content_length().value_or(received);
      if (received - last.received > length / kPartsOfBody) return;
      refusal_ = exchange_->GiveWay(last.time);
      if (!refusal_) return;
      exchange_ = nullptr;
      parser_->body.reset();
    });
  }

  // Nor may a reply that nobody takes.
  void WatchDownload() {
    const Clock::time_point start = Clock::now();
    Watch(start + port_.options.timeouts.transfer, [this, start] {
      const bool is_slow = response_.room && Clock::now() - start > Timeouts::kReplyInTheWay;
      if (is_slow && response_.room->IsWantedSince(start)) Close();
    });
  }

  bool ClientAwaitsConsent() const {
    return !parser_->is_done() && parser_->is_http_1_1 &&
           absl::EqualsIgnoreCase(std::string(parser_->request.Header("expect")), "100-continue");
  }

  void ReadBody() {
    if (!Parse()) return;
    if (refusal_) return Answer(*std::exchange(refusal_, std::nullopt));
    if (exchange_ && parser_->chunked()) {
      if (auto refusal = exchange_->Reserve(parser_->body->size())) {
        return Answer(*std::move(refusal));
      }
    }
    if (parser_->is_done()) return is_answered_ ? AwaitRequest() : Serve();
    MoveToBackOfRoster();
    Read(kBodyReadBytes, &Connection::ReadBody);
  }

  void Serve() {
    LeaveRoster();
    SetDeadline(kForEver);
    socket_->WatchForHangUp([source = cancellation_]() mutable { source.request_stop(); });
    const auto respond = [post = post_, weak = weak_from_this()](HttpResponse response) {
      post([weak, response = std::move(response)]() mutable {
        if (const auto self = weak.lock()) self->Answer(std::move(response));
      });
    };
    std::exchange(exchange_, nullptr)
        ->Serve(*std::move(parser_->body), cancellation_.get_token(), respond);
  }

  // What is left of the body is then read and dropped, since most clients send all of it before
  // they look at the response.
  void Answer(HttpResponse response) {
    Write(std::move(response),
          !parser_->is_http_1_1 || !parser_->keep_alive() || ClientAwaitsConsent() || IsOld());
  }

  bool IsOld() const {
    const std::chrono::nanoseconds limit = port_.options.timeouts.connection_age;
    return limit.count() > 0 && Clock::now() - opened_ >= limit;
  }

  void Write(HttpResponse response, bool is_last) {
    is_answered_ = true;
    exchange_ = nullptr;
    parser_->body.reset();
    head_ = HeadOf(response, is_last);
    response_ = std::move(response);
    MoveToBackOfRoster();
    WatchDownload();
    socket_->Write({head_, parser_->is_head ? std::string_view() : response_.body},
                   Then(is_last ? &Connection::OnLastWritten : &Connection::OnWritten));
  }

  // Assigning an empty string would keep the old one's memory.
  void DropResponse() { const HttpResponse dropped = std::exchange(response_, {}); }

  void OnWritten() {
    DropResponse();
    ReadBody();
  }

  // Closing on unread input would reset the connection, and the client could lose the response.
  void OnLastWritten() {
    DropResponse();
    socket_->EndWriting();
    DiscardInput();
  }

  void DiscardInput() {
    buffer_.clear();
    Read(kBodyReadBytes, &Connection::DiscardInput);
  }

  const std::unique_ptr<Socket> socket_;
  const SocketLoop::Poster post_;
  Port& port_;
  const Clock::time_point opened_ = Clock::now();
  std::optional<std::list<Connection*>::iterator> place_;
  bool is_closed_ = false;
  std::stop_source cancellation_;
  boost::beast::flat_buffer buffer_;

  // Of the current request.
  std::optional<RequestParser> parser_;
  std::shared_ptr<HttpExchange> exchange_;
  Pace pace_;
  std::optional<HttpResponse> refusal_;  // Waits for the pending read to end.
  bool is_answered_ = false;
  std::string head_;
  HttpResponse response_;
};

}  // namespace

struct HttpServer::State {
  Port port;
  std::unique_ptr<SocketLoop> loop;  // Last, since its end is that of the connections.
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const HttpOptions& options,
                                                              HttpHandler handler) {
  auto state = std::make_unique<State>(State{.port = {options, std::move(handler)}});
  const auto accept = [&port = state->port](std::unique_ptr<Socket> socket,
                                            const SocketLoop::Poster& post) {
    // Refusing the newcomer instead would let idle connections shut out a health probe.
    while (port.waiting.size() >= port.options.limits.max_connections)
      port.waiting.front()->Close();
    std::make_shared<Connection>(std::move(socket), post, port)->Start();
  };
  PD_ASSIGN_OR_RETURN(state->loop, SocketLoop::Start(options.endpoint, options.tls, accept));
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(state)));
}

HttpServer::HttpServer(std::unique_ptr<State> state) : state_(std::move(state)) {}

HttpServer::~HttpServer() = default;

const Endpoint& HttpServer::endpoint() const { return state_->loop->endpoint(); }

}  // namespace predictd::server
