#include "thanos/grpc_connection.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/text.h"
#include "thanos/grpc_call.h"

namespace millrace::thanos {

GrpcConnection::GrpcConnection(std::shared_ptr<GrpcPort> port, int socket, std::string client,
                               std::shared_ptr<const http::TlsContext> tls)
    : port_(std::move(port)), client_(std::move(client)), channel_(socket) {
  constexpr int64_t kLongestMs = INT32_MAX;
  closes_at_ = last_heard() + std::chrono::milliseconds(
                                  std::min(port_->options().handshake_timeout_ms, kLongestMs));
  if (tls != nullptr) channel_.set_tls(std::make_unique<http::TlsSession>(std::move(tls), socket));
}

void GrpcConnection::Open() {
  const MutexLock lock(mutex_);
  if (!port_->Add(channel_.socket(), shared_from_this())) return Close();
  port_->Watch(channel_.socket(), /*for_output=*/true);  // At once, for the server's opening.
}

void GrpcConnection::Serve(std::span<char> scratch, const RpcHandler& handler, size_t thread) {
  // With this much to handle, the next requests go to another thread. With less, they wait for this
  // one, which costs less than waking another.
  constexpr size_t kLongWorkBytes = 128 << 10;
  std::vector<std::unique_ptr<GrpcCall>> calls;
  bool is_watched = false;
  {
    const MutexLock lock(mutex_);
    size_t bytes = 0;
    // They are counted under the lock, so that the server knows of them all once it has cut this.
    for (std::shared_ptr<GrpcRequest>& request : Advance(scratch)) {
      bytes += request->message().size();
      calls.push_back(std::make_unique<GrpcCall>(shared_from_this(), std::move(request)));
    }
    is_watched = calls.empty() || bytes >= kLongWorkBytes;
    if (is_watched) Watch();
  }
  for (std::unique_ptr<GrpcCall>& call : calls) GrpcCall::Run(std::move(call), handler, thread);
  if (is_watched) return;
  const MutexLock lock(mutex_);
  Watch();
}

GrpcSession::Requests GrpcConnection::Advance(std::span<char> scratch) {
  if (!unsent_.empty()) WriteUnsent();
  if (phase_ == Phase::kShakingHands && unsent_.empty()) ShakeHands();
  GrpcSession::Requests whole;
  if (phase_ == Phase::kOpen && unsent_.empty()) {
    whole = Read(scratch);
    Pump();
  }
  if (phase_ == Phase::kLingering && !channel_.Receive(scratch).ok()) Close();
  return whole;
}

void GrpcConnection::ShakeHands() {
  if (http::TlsSession* const tls = channel_.tls()) {
    const absl::StatusOr<bool> done = tls->Handshake();
    if (!done.ok()) {
      Report(done.status());
      return Linger();  // Which sends the alert that tells the client why.
    }
    if (*done) client_certificates_ = tls->ClientCertificates();
    Write("");
    if (!*done || phase_ == Phase::kClosed) return;
    has_buffered_input_ = true;
  }
  last_heard_ = Time::clock::now();
  session_.emplace(port_->intake());
  phase_ = Phase::kOpen;
}

GrpcSession::Requests GrpcConnection::Read(std::span<char> scratch) {
  const absl::StatusOr<size_t> size = channel_.Receive(scratch);
  has_buffered_input_ =
      size.value_or(0) > 0 && channel_.tls() != nullptr && channel_.tls()->has_buffered_input();
  if (size.ok() && *size == 0) return {};
  absl::StatusOr<GrpcSession::Requests> whole =
      size.ok() ? session_->Receive({scratch.data(), *size}) : size.status();
  if (!whole.ok()) {
    Report(whole.status());
    Close();
    return {};
  }
  last_heard_ = Time::clock::now();
  has_pinged_ = false;
  return *std::move(whole);
}

void GrpcConnection::Pump() {
  std::string out;
  while (session_ && unsent_.empty()) {
    out.clear();
    if (!session_->Produce(out)) return Close();
    if (out.empty()) {
      if (session_->is_over()) Linger();
      break;
    }
    Write(out);
  }
  progressed_.NotifyAll();
}

void GrpcConnection::Write(std::string_view bytes) {
  http::Outgoing outgoing(channel_, {bytes});
  if (!outgoing.SendSome()) return Close();
  if (outgoing.empty()) return;
  unsent_ = outgoing.TakeRest();
  Watch();
}

void GrpcConnection::WriteUnsent() {
  const ssize_t sent =
      send(channel_.socket(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0) {
    if (errno != EAGAIN && errno != EINTR) Close();
    return;
  }
  last_heard_ = Time::clock::now();  // The client has made room.
  unsent_ = unsent_.substr(sent);
  if (unsent_.empty()) unsent_.shrink_to_fit();
}

void GrpcConnection::Watch() {
  // A socket can be written to most of the time, so that also serves to come back at once.
  if (phase_ != Phase::kClosed)
    port_->Watch(channel_.socket(), /*for_output=*/!unsent_.empty() || has_buffered_input_);
}

void GrpcConnection::Linger() {
  constexpr std::chrono::seconds kLastAnswersWait(1);
  if (channel_.tls() != nullptr) {
    if (phase_ == Phase::kOpen) channel_.tls()->QueueCloseNotify();
    http::Outgoing(channel_, {}).SendSome();
    channel_.set_tls(nullptr);
  }
  shutdown(channel_.socket(), SHUT_WR);
  session_.reset();
  has_buffered_input_ = false;
  phase_ = Phase::kLingering;
  closes_at_ = Time::clock::now() + kLastAnswersWait;
}

void GrpcConnection::Close() {
  if (std::exchange(phase_, Phase::kClosed) == Phase::kClosed) return;
  session_.reset();
  channel_.set_tls(nullptr);
  unsent_.clear();
  port_->Remove(channel_.socket());
  close(channel_.socket());
  progressed_.NotifyAll();
}

void GrpcConnection::Report(const absl::Status& why) const {
  const bool has_left = absl::IsCancelled(why) || absl::IsUnavailable(why);
  if (!has_left && port_->options().report)
    port_->options().report(Cat("client ", client_, ": ", why.message()));
}

void GrpcConnection::Check(Time now, bool is_memory_short) {
  constexpr std::chrono::seconds kPingAfter(60);
  constexpr std::chrono::seconds kCloseAfter(79);
  const MutexLock lock(mutex_);
  if (!session_ || !session_->has_begun()) {
    if (now >= closes_at_) Close();
    return;
  }
  const auto silence = now - last_heard();
  if (silence >= kCloseAfter && has_pinged_) return Close();
  if (silence >= kPingAfter && !std::exchange(has_pinged_, true)) session_->Ping();
  session_->Expire(now, is_memory_short);
  Pump();
}

void GrpcConnection::Drain() {
  const MutexLock lock(mutex_);
  if (phase_ == Phase::kLingering) return;
  if (!session_ || !session_->has_begun()) return Close();
  session_->GoAway();
  Pump();
}

void GrpcConnection::Cut() {
  const MutexLock lock(mutex_);
  Close();
}

std::string GrpcConnection::client_certificates() const {
  const MutexLock lock(mutex_);
  return client_certificates_;
}

void GrpcConnection::Reply(int32_t stream, std::string_view message) {
  const MutexLock lock(mutex_);
  if (!session_) return;
  session_->Queue(stream, message);
  session_->End(stream, absl::OkStatus());
  Pump();
}

absl::Status GrpcConnection::Send(int32_t stream, std::string_view message, Time deadline) {
  constexpr size_t kMaxQueuedBytes = 1 << 20;
  constexpr size_t kWorthSendingBytes = 16 << 10;  // Less waits for more, or for Check().
  const MutexLock lock(mutex_);
  MR_TRY(AwaitQueue(stream, kMaxQueuedBytes, deadline));
  session_->Queue(stream, message);
  if (session_->queued_bytes(stream) >= kWorthSendingBytes) Pump();
  return absl::OkStatus();
}

absl::Status GrpcConnection::Flush(int32_t stream, Time deadline) {
  const MutexLock lock(mutex_);
  Pump();
  return AwaitQueue(stream, 0, deadline);
}

void GrpcConnection::Finish(int32_t stream, const absl::Status& status) {
  const MutexLock lock(mutex_);
  if (!session_) return;
  session_->End(stream, status);
  Pump();
}

absl::Status GrpcConnection::AwaitQueue(int32_t stream, size_t max_bytes, Time deadline) {
  for (bool in_time = true;; in_time = progressed_.WaitUntil(mutex_, deadline)) {
    const std::optional<size_t> queued = session_ ? session_->queued_bytes(stream) : std::nullopt;
    if (!queued) return absl::CancelledError("the call was cancelled");
    if (*queued <= max_bytes) return absl::OkStatus();
    if (in_time) continue;
    session_->Reset(stream);  // A status would wait behind what the client does not read.
    Pump();
    return absl::DeadlineExceededError("the client did not read the answer in time");
  }
}

}  // namespace millrace::thanos
