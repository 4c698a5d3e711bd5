#include "http/server/connection.h"

#include <algorithm>

#include <boost/asio/post.hpp>

#include "base/buffer_steps.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "http/auth/web_policy.h"

namespace millrace::http {
namespace {

// The only buffer that an idle connection holds. A remote-write client's headers fit in it.
constexpr size_t kHeadReadBytes = 1 << 10;
constexpr size_t kBulkReadBytes = 64 << 10;
constexpr int64_t kLingerMs = 2'000;
constexpr size_t kLongHeadBytes = 8 << 10;
constexpr size_t kMaxWaitingPasswords = 256;
constexpr std::chrono::seconds kPromptness(1);

}  // namespace

Connection::Connection(Socket socket, std::string client, ServerState& server,
                       IoThreadState& thread)
    : socket_(std::move(socket)),
      client_(std::move(client)),
      server_(server),
      thread_(thread),
      long_head_(&server.long_heads),
      in_flight_(&server.in_flight),
      writer_(socket_.channel(), std::chrono::milliseconds(server.options.write_timeout_ms),
              server.draining, [this] { OnResponseEnded(); }) {
  server_.authorizer.Refresh(policy_);
  if (policy_->tls() == nullptr) {
    Enter(Phase::kIdle, server_.options.idle_timeout_ms);
  } else {
    socket_.channel().set_tls(
        std::make_unique<TlsSession>(policy_->tls(), socket_.channel().socket()));
    Enter(Phase::kHandshake, server_.options.header_timeout_ms);
  }
}

void Connection::Advance() {
  while (socket_.is_open() && !socket_.is_sending() && Step()) {
  }
}

void Connection::CheckTimeout(Deadline now) {
  // An ordinary reply does not wake this thread, so the handler may have finished.
  if (phase_ == Phase::kHandling) return Advance();
  // A slow upload keeps only the memory that it has filled, and reserves the rest as it arrives.
  const std::chrono::milliseconds slow(server_.options.body_timeout_ms / 10);
  if (phase_ == Phase::kBody && now - request_began_ > slow) {
    in_flight_.Release();
    in_flight_.GrowTo(parser_->body().size()).IgnoreError();  // The next read tries again.
  }
  if (now < deadline_) return;
  if (phase_ != Phase::kIdle && phase_ != Phase::kLingering) server_.stalled_connections.Add();
  // No 408 is sent: a remote-write client drops its batch on 408, but retries on a closed
  // connection.
  Close();
}

std::optional<Connection::KeepPriority> Connection::keep_priority(Deadline now) const {
  if (phase_ == Phase::kHandling) return std::nullopt;
  return KeepPriority{now - waiting_since_ < kPromptness, was_admitted_, waiting_since_};
}

void Connection::Cut() {
  if (phase_ != Phase::kHandling) return Close();
  writer_.Cancel();
  socket_.Sever();
  Advance();
}

bool Connection::Step() {
  switch (phase_) {
    case Phase::kHandshake:
      return ShakeHands();
    case Phase::kIdle:
      return AwaitRequest();
    case Phase::kHead:
      return ReadHead();
    case Phase::kCheckingPassword:
      return false;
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

bool Connection::ShakeHands() {
  if (server_.draining) {
    Close();
    return false;
  }
  if (socket_.is_receiving()) return false;
  const absl::StatusOr<bool> done = socket_.channel().tls()->Handshake();
  if (!done.ok()) {
    FailHandshake(done.status());
    return true;
  }
  if (*done) {
    certificate_names_ = socket_.channel().tls()->VerifiedClientNames();
    Enter(Phase::kIdle, server_.options.idle_timeout_ms);
  }
  if (Send({}) || *done) return true;
  socket_.AwaitInput(shared_from_this());
  return false;
}

void Connection::FailHandshake(const absl::Status& status) {
  const bool is_plain_http = absl::IsInvalidArgument(status);
  // A client that just disconnects is usually a port probe, and is not logged.
  if (!is_plain_http && !absl::IsPermissionDenied(status)) return Close();
  server_.failed_handshakes.Add();
  if (const auto suppressed = server_.handshake_log.Admit()) {
    Log(LogLevel::kWarn, "a TLS handshake failed",
        {{"client", client_}, {"err", status}, {"suppressed", *suppressed}});
  }
  // Sends the TLS alert that tells the client why.
  if (!is_plain_http) Outgoing(socket_.channel(), {}).SendSome();
  socket_.channel().set_tls(nullptr);
  if (!is_plain_http) return BeginLingering();
  request_began_ = std::chrono::steady_clock::now();
  BeginResponse(false);
  writer_.Reply(Response::Text(400, "this server speaks only TLS: use https://"));
}

bool Connection::AwaitRequest() {
  if (input_.empty()) {
    if (!server_.draining) return Await(input_, kHeadReadBytes);
    Close();
    return false;
  }
  auto& spare = thread_.spare_parsers;
  if (spare.empty()) spare.push_back(std::make_unique<RequestParser>());
  parser_ = std::move(spare.back());
  spare.pop_back();
  route_ = nullptr;
  tenants_.clear();
  Enter(Phase::kHead, server_.options.header_timeout_ms);
  return true;
}

bool Connection::ReadHead() {
  if (!ParseInput()) return true;
  if (parser_->has_head()) {
    request_began_ = std::chrono::steady_clock::now();
    Admit();
    return true;
  }
  if (!socket_.is_receiving() && parser_->head_bytes() + input_.size() > kLongHeadBytes &&
      !long_head_.GrowTo(2 * RequestParser::kMaxHeadBytes).ok()) {
    ReturnParser();
    Refuse(Response::TryAgain("too many requests with long headers are arriving"));
    return true;
  }
  return Await(input_, std::max(kHeadReadBytes, input_.size()));
}

void Connection::Admit() {
  server_.authorizer.Refresh(policy_);
  const TlsSession* tls = socket_.channel().tls();
  if (tls != nullptr && &tls->context() != policy_->tls().get() &&
      tls->context().clients() != policy_->tls()->clients()) {
    return Refuse(
        Response::TryAgain("the rules for client certificates have changed: connect again"),
        /*may_keep_alive=*/false);
  }
  const RequestView request = parser_->request();
  Authorizer::Decision decision =
      server_.authorizer.Authorize(*policy_, request, certificate_names_);
  route_ = decision.route;
  tenants_ = std::move(decision.tenants);
  if (decision.awaits_password) return CheckPassword(request.header("Authorization"));
  if (decision.answer) return Refuse(*decision.answer);
  if (route_->needs != Permission::kPublic) was_admitted_ = true;
  if (route_->streams_body) return DispatchWithStreamedBody();
  if (!ReserveBody(parser_->content_length())) return;
  Enter(Phase::kBody, server_.options.body_timeout_ms);
  if (parser_->is_http_1_1() && !parser_->has_body() &&
      EqualsIgnoreCase(request.header("Expect"), "100-continue")) {
    Send({"HTTP/1.1 100 Continue\r\n\r\n"});
  }
}

// The body is not read until the check has finished.
void Connection::CheckPassword(std::string_view authorization) {
  Task check = [weak = weak_from_this(), io_thread = socket_.executor(), policy = policy_,
                header = std::string(authorization)] {
    if (weak.expired()) return;
    policy->credentials().Check(header);
    boost::asio::post(io_thread, [weak] {
      const std::shared_ptr<Connection> self = weak.lock();
      if (self == nullptr || !self->socket_.is_open()) return;
      self->Admit();
      self->Advance();
    });
  };
  Enter(Phase::kCheckingPassword, server_.options.body_timeout_ms);
  if (!server_.password_checks->TryPost(std::move(check), kMaxWaitingPasswords)) {
    Refuse(Response::TryAgain("too many passwords are waiting to be checked"));
  }
}

bool Connection::ReserveBody(uint64_t bytes) {
  BodyLimit limit = route_->body_limit;
  // Otherwise an unauthenticated client could use up --web.max-bytes-in-flight, and block writes.
  if (route_->needs == Permission::kPublic && policy_->needs_credential()) limit = {.bytes = 0};
  if (bytes > limit.bytes) {
    // Not 413, which vmagent retries without end.
    Refuse(
        Response::Text(400, Cat("the request's body is over the limit of ", limit.bytes, " bytes",
                                limit.flag.empty() ? "" : Cat(" (", limit.flag, ")"))));
    return false;
  }
  if (!in_flight_.GrowTo(bytes).ok()) {
    Refuse(Response::TryAgain(
        bytes > server_.options.max_bytes_in_flight
            ? "this server has no room for a body of this size; raise --memory.limit or "
              "--web.max-bytes-in-flight, or send smaller batches"
            : "too many requests are in flight (--web.max-bytes-in-flight)"));
    return false;
  }
  return true;
}

bool Connection::ReadBody() {
  ByteBuffer& body = parser_->body();
  const auto missing = [&] { return parser_->content_length() - body.size(); };
  if (socket_.is_receiving()) return false;
  body.reserve(parser_->content_length());
  const size_t buffered = std::min<size_t>(input_.size(), missing());
  body.append({input_.data(), buffered});
  DropFirst(input_, buffered);
  if (missing() > 0) socket_.ReceiveAtOnceIfLikely(body, missing());
  if (body.size() > in_flight_.bytes() && !ReserveBody(body.size())) return true;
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
  if (socket_.is_receiving() || input_.empty()) return true;
  const absl::StatusOr<size_t> used = parser_->Parse(input_.view());
  if (used.ok()) {
    DropFirst(input_, *used);
  } else {
    ReturnParser();
    Refuse(Response::Text(400, std::string(used.status().message())));
  }
  return used.ok();
}

void Connection::Refuse(const Response& response, bool may_keep_alive) {
  if (phase_ == Phase::kHead && route_ == nullptr)
    request_began_ = std::chrono::steady_clock::now();
  if (route_ != nullptr && route_->on_rejection)
    route_->on_rejection(client_, tenants_.size() == 1 ? tenants_.front() : "", response);
  const bool is_redirect = response.status() < 400;
  if (const auto suppressed = is_redirect ? std::nullopt : server_.rejection_log.Admit()) {
    const std::string_view cause = response.body();
    Log(LogLevel::kWarn, "refused a request",
        {{"client", client_},
         {"status", response.status()},
         {"err", cause.substr(0, std::min<size_t>(cause.size() - 1, 200))},
         {"suppressed", *suppressed}});
  }
  const bool restates = route_ != nullptr && route_->restate_rejection != nullptr && !is_redirect;
  const Response reply =
      restates ? route_->restate_rejection(parser_ != nullptr ? parser_->request() : RequestView(),
                                           response)
               : response;
  BeginResponse(may_keep_alive && parser_ != nullptr && parser_->has_body());
  ReturnParser();
  writer_.Reply(reply);
}

RequestView Connection::RequestForHandler() const {
  RequestView request = parser_->request();
  request.path = server_.authorizer.WithoutPrefix(request.path);
  request.client = client_;
  request.thread = thread_.index;
  request.tenants = tenants_;
  return request;
}

void Connection::Dispatch() {
  BeginResponse(true);
  route_->handler(RequestForHandler(), writer_);
  ReturnParser();
}

// The connection is kept only if the handler reads the whole body.
void Connection::DispatchWithStreamedBody() {
  RequestView request = RequestForHandler();
  BeginResponse(false);
  const auto completed = [this, keep = parser_->keep_alive()] { writer_.SetKeepAlive(keep); };
  streamed_body_ = std::make_unique<SocketBody>(
      socket_.channel(), std::chrono::milliseconds(server_.options.body_timeout_ms),
      std::move(parser_), input_, completed, route_->has_waiting);
  request.streamed_body = streamed_body_.get();
  route_->handler(request, writer_);
}

void Connection::BeginResponse(bool may_keep_alive) {
  SocketResponseWriter::Options options;
  if (parser_ != nullptr) {
    options = {.http_1_1 = parser_->is_http_1_1(),
               .keep_alive = may_keep_alive && parser_->keep_alive(),
               .head_only = parser_->request().method == "HEAD"};
  }
  options.header_lines = policy_->header_lines();
  writer_.Begin(options);
  long_head_.Release();
  phase_ = Phase::kHandling;
  const MutexLock lock(mutex_);
  writer_ended_ = false;
  wake_at_end_ = false;
}

// Starts reading the next request before the reply is sent. That read detects a client that
// disconnects, and it means that nothing has to wake this thread after an ordinary reply.
bool Connection::AwaitReply() {
  const bool can_watch = streamed_body_ == nullptr && input_.empty() && !socket_.input_ended();
  bool ended = false;
  {
    const MutexLock lock(mutex_);
    ended = writer_ended_;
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

void Connection::OnResponseEnded() {
  in_flight_.Release();
  server_.meter.Count(route_, writer_.status(), request_began_);
  const MutexLock lock(mutex_);
  writer_ended_ = true;
  if (wake_at_end_ || writer_.outcome() != SocketResponseWriter::Outcome::kKeepAlive ||
      !writer_.unsent().empty()) {
    boost::asio::post(socket_.executor(), [self = shared_from_this()] { self->Advance(); });
  }
}

bool Connection::FinishReply() {
  if (writer_.outcome() == SocketResponseWriter::Outcome::kBroken) {
    // Sends a reset, because an HTTP/1.0 client takes an orderly close to mean that the body is
    // complete.
    socket_.ResetOnClose();
    Close();
  } else if (!writer_.unsent().empty()) {
    socket_.Send(shared_from_this(), writer_.unsent());
  } else if (writer_.outcome() == SocketResponseWriter::Outcome::kKeepAlive) {
    Enter(Phase::kIdle, server_.options.idle_timeout_ms);
  } else {
    if (socket_.channel().tls() != nullptr) socket_.channel().tls()->QueueCloseNotify();
    if (!Send({})) BeginLingering();
  }
  return true;
}

void Connection::BeginLingering() {
  socket_.EndOutput();
  Enter(Phase::kLingering, kLingerMs);
  linger_limit_ = deadline_ + std::chrono::milliseconds(server_.options.body_timeout_ms);
}

// Closing a socket with unread input resets the connection, and the client may then never see the
// reply. So input is discarded until the client closes or goes silent, or --web.read-timeout
// passes.
bool Connection::Linger() {
  if (socket_.is_receiving()) return false;
  if (!input_.empty()) {
    input_.clear();
    Enter(Phase::kLingering, kLingerMs);
    deadline_ = std::min(deadline_, linger_limit_);
  }
  return Await(input_, kBulkReadBytes);
}

void Connection::Enter(Phase phase, int64_t timeout_ms) {
  phase_ = phase;
  const Deadline now = std::chrono::steady_clock::now();
  deadline_ = now + std::chrono::milliseconds(timeout_ms);
  if (was_admitted_ && phase != Phase::kLingering) waiting_since_ = now;
}

bool Connection::Await(ByteBuffer& into, size_t max_bytes) {
  if (socket_.input_ended()) {
    Close();
  } else {
    Receive(into, max_bytes);
  }
  return false;
}

void Connection::Receive(ByteBuffer& into, size_t max_bytes) {
  if (socket_.is_receiving()) return;
  if (input_.empty() && max_bytes == kHeadReadBytes && input_.capacity() > max_bytes)
    input_ = ByteBuffer();
  socket_.Receive(shared_from_this(), into, max_bytes);
}

void Connection::OnInput() {
  if (socket_.input_ended()) writer_.Cancel();
  Advance();
}

void Connection::OnSent() {
  if (phase_ == Phase::kReplied) Enter(phase_, server_.options.write_timeout_ms);
  Advance();
}

bool Connection::Send(std::initializer_list<std::string_view> texts) {
  writer_.unsent() = Outgoing(socket_.channel(), texts).TakeRest();
  if (!writer_.unsent().empty()) socket_.Send(shared_from_this(), writer_.unsent());
  return socket_.is_sending();
}

void Connection::ReturnParser() {
  constexpr size_t kMaxSpareParsers = 4;
  constexpr size_t kMaxSpareBodyBytes = 1 << 20;
  std::unique_ptr<RequestParser> parser = std::move(parser_);
  if (parser == nullptr || thread_.spare_parsers.size() == kMaxSpareParsers ||
      parser->body().capacity() > kMaxSpareBodyBytes)
    return;
  parser->Reset();
  thread_.spare_parsers.push_back(std::move(parser));
}

void Connection::Close() {
  if (!socket_.is_open()) return;
  if (phase_ == Phase::kIdle && !socket_.is_sending() && socket_.channel().tls() != nullptr) {
    socket_.channel().tls()->QueueCloseNotify();
    Outgoing(socket_.channel(), {}).SendSome();
  }
  socket_.Close();
  long_head_.Release();
  in_flight_.Release();
  ReturnParser();
  thread_.closed(shared_from_this());
}

}  // namespace millrace::http
