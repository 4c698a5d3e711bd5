#pragma once

// A client's socket, its TLS and its GrpcSession, under one lock. No thread owns it: any I/O thread
// reads from it, and the thread that ends a call writes the answer to the socket itself.

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "http/net/channel.h"
#include "thanos/grpc_port.h"
#include "thanos/grpc_session.h"

namespace millrace::thanos {

// Thread-safe. The caller of a method holds a reference, since the port drops its own at the close.
class GrpcConnection : public std::enable_shared_from_this<GrpcConnection> {
 public:
  using Time = RpcCall::Time;

  // Takes the socket. `tls` may be null.
  GrpcConnection(std::shared_ptr<GrpcPort> port, int socket, std::string client,
                 std::shared_ptr<const http::TlsContext> tls);

  // Joins the port. Call it once.
  void Open();
  // For an I/O thread: does what the socket allows, and handles the requests that are then whole.
  void Serve(std::span<char> scratch, const RpcHandler& handler, size_t thread);
  // Applies the timeouts. Call it a few times a second.
  void Check(Time now, bool is_memory_short);
  // Takes no more calls, and closes once the open ones have ended.
  void Drain();
  // Closes it at once, which cancels its calls.
  void Cut();

  GrpcPort& port() const { return *port_; }
  const std::string& client() const { return client_; }
  std::string client_certificates() const;
  Time last_heard() const { return last_heard_; }

  // As RpcCall's.
  void Reply(int32_t stream, std::string_view message);
  absl::Status Send(int32_t stream, std::string_view message, Time deadline);
  absl::Status Flush(int32_t stream, Time deadline);
  void Finish(int32_t stream, const absl::Status& status);

 private:
  enum class Phase : uint8_t {
    kShakingHands,
    kOpen,
    kLingering,  // It only discards input. A close with unread input would drop the last answers.
    kClosed,
  };

  GrpcSession::Requests Advance(std::span<char> scratch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ShakeHands() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  GrpcSession::Requests Read(std::span<char> scratch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Sends what the session has, as far as the socket takes it.
  void Pump() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Write(std::string_view bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WriteUnsent() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AwaitQueue(int32_t stream, size_t max_bytes, Time deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Watch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Linger() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Close() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Report(const absl::Status& why) const;

  const std::shared_ptr<GrpcPort> port_;
  const std::string client_;
  std::atomic<Time> last_heard_ = Time::clock::now();

  mutable Mutex mutex_;
  CondVar progressed_;  // A stream's queue is shorter, or its call is cancelled.
  http::Channel channel_ ABSL_GUARDED_BY(mutex_);
  Phase phase_ ABSL_GUARDED_BY(mutex_) = Phase::kShakingHands;
  std::optional<GrpcSession> session_ ABSL_GUARDED_BY(mutex_);  // While it is open.
  // What the socket did not take, already encrypted. Meanwhile nothing is read or produced, so a
  // client that does not read cannot make answers pile up.
  std::string unsent_ ABSL_GUARDED_BY(mutex_);
  bool has_buffered_input_ ABSL_GUARDED_BY(mutex_) = false;  // In TLS, where epoll cannot see it.
  bool has_pinged_ ABSL_GUARDED_BY(mutex_) = false;
  Time closes_at_ ABSL_GUARDED_BY(mutex_);  // Unless the session has begun, and is not over.
  std::string client_certificates_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::thanos
