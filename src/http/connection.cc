#include "http/connection.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include <boost/asio/post.hpp>

#include "base/log.h"
#include "base/text.h"

namespace millrace {
namespace {

// All the buffer that an idle connection holds. A sender's headers fit.
constexpr size_t kHeadReadBytes = 1 << 10;
constexpr size_t kBulkReadBytes = 64 << 10;
constexpr size_t kMostSpareParsers = 4;
constexpr size_t kMostSpareBodyBytes = 1 << 20;
constexpr int64_t kLingerMs = 2'000;

}  // namespace

Connection::Connection(Socket socket, std::string client, ServerState& server,
                       IoThreadState& thread)
    : socket_(std::move(socket)),
      client_(std::move(client)),
      server_(server),
      thread_(thread),
      in_flight_(&server.in_flight),
      exchange_(socket_.native_handle(), std::chrono::milliseconds(server.options.write_timeout_ms),
                server.draining, [this] { OnExchangeEnded(); }) {
  Enter(Phase::kIdle, server_.options.idle_timeout_ms);
}

void Connection::Advance() {
  while (socket_.is_open() && !sending_ && Step()) {
  }
}

void Connection::CheckTimeout(Deadline now) {
  if (phase_ == Phase::kHandling) return Advance();  // A reply may have gone out unnoticed.
  // No 408 is sent: a sender drops its batch on that, and retries on a closed connection.
  if (now >= deadline_) Close();
}

void Connection::Cut() {
  if (phase_ != Phase::kHandling) return Close();
  exchange_.Cancel();
  shutdown(socket_.native_handle(), SHUT_RDWR);
  input_ended_ = true;
  Advance();
}

bool Connection::Step() {
  switch (phase_) {
    case Phase::kIdle:
      return AwaitRequest();
    case Phase::kHead:
      return ReadHead();
    case Phase::kBody:
      return parser_->chunked() ? ReadChunks() : ReadBody();
    case Phase::kHandling:
      return AwaitReply();
    case Phase::kReplied:
      return FinishReply();
    case Phase::kLingering:
      return Linger();
  }
  return false;
}

bool Connection::AwaitRequest() {
  if (input_.empty()) {
    if (!server_.draining) return Await(input_, kHeadReadBytes);
    Close();
    return false;
  }
  if (thread_.spare_parsers.empty()) {
    parser_ = std::make_unique<RequestParser>();
  } else {
    parser_ = std::move(thread_.spare_parsers.back());
    thread_.spare_parsers.pop_back();
  }
  Enter(Phase::kHead, server_.options.header_timeout_ms);
  return true;
}

bool Connection::ReadHead() {
  if (!ParseInput()) return true;
  if (!parser_->has_head()) return Await(input_, std::max(kHeadReadBytes, input_.size()));
  Admit();
  return true;
}

void Connection::Admit() {
  const RequestView request = parser_->request();
  const auto found = FindRoute(server_.routes, request.method, request.path);
  if (const auto* refusal = std::get_if<Response>(&found)) return Refuse(*refusal);
  route_ = std::get<const Route*>(found);
  if (route_->streams_body) return DispatchWithStreamedBody();
  reserved_bytes_ = 0;
  if (!ReserveBody(parser_->content_length())) return;
  Enter(Phase::kBody, server_.options.body_timeout_ms);
  if (parser_->is_http_1_1() && !parser_->has_body() &&
      EqualsInAnyCase(request.header("Expect"), "100-continue")) {
    exchange_.unsent() = "HTTP/1.1 100 Continue\r\n\r\n";
    SendUnsent();
  }
}

bool Connection::ReserveBody(uint64_t bytes) {
  BodyLimit limit = route_->body_limit;
  if (server_.options.max_bytes_in_flight < limit.bytes) {
    limit = {server_.options.max_bytes_in_flight, "--web.max-bytes-in-flight"};
  }
  if (bytes > limit.bytes) {
    // Not 413, which vmagent retries without end.
    Refuse(
        Response::Text(400, Cat("the request's body is over the limit of ", limit.bytes, " bytes",
                                limit.flag.empty() ? "" : Cat(" (", limit.flag, ")"))));
    return false;
  }
  if (!in_flight_.Grow(bytes - reserved_bytes_).ok()) {
    Refuse(Response::TryAgain("too many requests are in flight (--web.max-bytes-in-flight)"));
    return false;
  }
  reserved_bytes_ = bytes;
  return true;
}

bool Connection::ReadBody() {
  ByteBuffer& body = parser_->body();
  const auto missing = [&] { return parser_->content_length() - body.size(); };
  if (receiving_) return false;
  body.reserve(parser_->content_length());
  const size_t buffered = std::min<size_t>(input_.size(), missing());
  body.append({input_.data(), buffered});
  Consume(buffered);
  if (missing() > 0 && std::exchange(last_receive_was_full_, false)) {
    // The rest has most likely arrived, so spare it a turn of the event loop.
    const ssize_t received = recv(socket_.native_handle(), body.end(), missing(), MSG_DONTWAIT);
    if (received > 0) body.Extend(received);
  }
  if (missing() > 0) return Await(body, missing());
  Dispatch();
  return true;
}

bool Connection::ReadChunks() {
  if (!ParseInput() || !ReserveBody(parser_->body().size())) return true;
  if (!parser_->has_body()) return Await(input_, kBulkReadBytes);
  Dispatch();
  return true;
}

bool Connection::ParseInput() {
  if (receiving_ || input_.empty()) return true;
  const absl::StatusOr<size_t> used = parser_->Parse(input_.view());
  if (used.ok()) {
    Consume(*used);
  } else {
    ReturnParser();
    Refuse(Response::Text(400, std::string(used.status().message())));
  }
  return used.ok();
}

void Connection::Refuse(const Response& response) {
  if (const auto suppressed = server_.refusal_log.Admit()) {
    const std::string_view cause = response.body();
    Log(LogLevel::kWarn, "refused a request",
        {{"client", client_},
         {"status", response.status()},
         {"err", cause.substr(0, std::min<size_t>(cause.size() - 1, 200))},
         {"suppressed", *suppressed}});
  }
  BeginExchange(parser_ != nullptr && parser_->has_body());
  ReturnParser();
  exchange_.Reply(response);
}

void Connection::Dispatch() {
  RequestView request = parser_->request();
  request.client = client_;
  request.thread = thread_.index;
  BeginExchange(true);
  route_->handler(request, exchange_);
  ReturnParser();
}

// The connection is kept only if the handler reads the whole body.
void Connection::DispatchWithStreamedBody() {
  RequestView request = parser_->request();
  request.client = client_;
  request.thread = thread_.index;
  BeginExchange(false);
  const auto completed = [this, keep = parser_->keep_alive()] { exchange_.SetKeepAlive(keep); };
  streamed_body_ = std::make_unique<SocketBody>(
      socket_.native_handle(), std::chrono::milliseconds(server_.options.body_timeout_ms),
      std::move(parser_), input_, completed);
  request.streamed_body = streamed_body_.get();
  route_->handler(request, exchange_);
}

void Connection::BeginExchange(bool may_keep_alive) {
  SocketExchange::Terms terms;
  if (parser_ != nullptr) {
    terms = {.http_1_1 = parser_->is_http_1_1(),
             .keep_alive = may_keep_alive && parser_->keep_alive(),
             .head_only = parser_->request().method == "HEAD"};
  }
  exchange_.Begin(terms);
  phase_ = Phase::kHandling;
  exchange_ended_ = false;
  wake_at_end_ = false;
}

// The read that will bring the next request is started before the reply. It tells when the client
// leaves, and it means that nothing has to wake this thread after an ordinary reply.
bool Connection::AwaitReply() {
  const bool can_watch = streamed_body_ == nullptr && input_.empty() && !input_ended_;
  bool ended = false;
  {
    const std::lock_guard lock(mutex_);
    ended = exchange_ended_;
    wake_at_end_ = !can_watch || server_.draining;
  }
  if (ended) {
    streamed_body_ = nullptr;
    Enter(Phase::kReplied, server_.options.write_timeout_ms);
  } else if (can_watch) {
    Receive(input_, kHeadReadBytes);
  }
  return ended;
}

void Connection::OnExchangeEnded() {
  in_flight_.Release();
  const std::lock_guard lock(mutex_);
  exchange_ended_ = true;
  if (wake_at_end_ || exchange_.outcome() != SocketExchange::Outcome::kKeepAlive ||
      !exchange_.unsent().empty()) {
    boost::asio::post(socket_.get_executor(), [self = shared_from_this()] { self->Advance(); });
  }
}

bool Connection::FinishReply() {
  if (exchange_.outcome() == SocketExchange::Outcome::kBroken) {
    // A reset, since to an HTTP/1.0 client an orderly close means that the body is whole.
    boost::system::error_code ignored;
    socket_.set_option(Socket::linger(true, 0), ignored);
    Close();
  } else if (!exchange_.unsent().empty()) {
    SendUnsent();
  } else if (exchange_.outcome() == SocketExchange::Outcome::kKeepAlive) {
    Enter(Phase::kIdle, server_.options.idle_timeout_ms);
  } else {
    shutdown(socket_.native_handle(), SHUT_WR);
    Enter(Phase::kLingering, kLingerMs);
    linger_limit_ = deadline_ + std::chrono::milliseconds(server_.options.body_timeout_ms);
  }
  return true;
}

// Closing a socket with unread input resets the connection, and the client may then never see the
// reply. So input is thrown away until the client closes, falls silent, or has had a body's time.
bool Connection::Linger() {
  if (receiving_) return false;
  if (!input_.empty()) {
    input_.clear();
    Enter(Phase::kLingering, kLingerMs);
    deadline_ = std::min(deadline_, linger_limit_);
  }
  return Await(input_, kBulkReadBytes);
}

void Connection::Enter(Phase phase, int64_t timeout_ms) {
  phase_ = phase;
  deadline_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(timeout_ms);
}

bool Connection::Await(ByteBuffer& into, size_t most) {
  if (input_ended_) {
    Close();
  } else {
    Receive(into, most);
  }
  return false;
}

void Connection::Receive(ByteBuffer& into, size_t most) {
  if (std::exchange(receiving_, true)) return;
  if (input_.empty() && most == kHeadReadBytes && input_.capacity() > most) input_ = ByteBuffer();
  socket_.async_read_some(
      boost::asio::buffer(into.Room(most), most),
      [this, self = shared_from_this(), &into, most](boost::system::error_code error, size_t size) {
        receiving_ = false;
        if (!socket_.is_open()) return;
        into.Extend(size);
        last_receive_was_full_ = size == most;
        if (error) {
          input_ended_ = true;
          exchange_.Cancel();
        }
        Advance();
      });
}

void Connection::SendUnsent() {
  sending_ = true;
  socket_.async_write_some(
      boost::asio::buffer(exchange_.unsent()) + sent_,
      [this, self = shared_from_this()](boost::system::error_code error, size_t size) {
        sending_ = false;
        if (error || !socket_.is_open()) return Close();
        sent_ += size;
        if (phase_ == Phase::kReplied) Enter(phase_, server_.options.write_timeout_ms);
        if (sent_ < exchange_.unsent().size()) return SendUnsent();
        sent_ = 0;
        std::string().swap(exchange_.unsent());
        Advance();
      });
}

void Connection::Consume(size_t bytes) {
  if (bytes == 0) return;
  std::memmove(input_.data(), input_.data() + bytes, input_.size() - bytes);
  input_.resize(input_.size() - bytes);
}

void Connection::ReturnParser() {
  std::unique_ptr<RequestParser> parser = std::move(parser_);
  if (parser == nullptr || thread_.spare_parsers.size() == kMostSpareParsers ||
      parser->body().capacity() > kMostSpareBodyBytes) {
    return;
  }
  parser->Reset();
  thread_.spare_parsers.push_back(std::move(parser));
}

void Connection::Close() {
  if (!socket_.is_open()) return;
  boost::system::error_code ignored;
  socket_.close(ignored);
  in_flight_.Release();
  ReturnParser();
  thread_.closed(shared_from_this());
}

}  // namespace millrace
