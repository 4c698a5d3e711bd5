#pragma once

// For the server's own files only: this header brings in Asio.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/memory_budget.h"
#include "base/mutex.h"
#include "http/net/async_socket.h"
#include "http/server/request_parser.h"
#include "http/server/server_state.h"
#include "http/server/socket_body.h"
#include "http/server/socket_response_writer.h"

namespace millrace::http {

class Connection;

// What the connections of one I/O thread share.
struct IoThreadState {
  size_t index = 0;
  // A connection holds a parser, and with it a body buffer, only while it receives a request.
  std::vector<std::unique_ptr<RequestParser>> spare_parsers;
  std::function<void(const std::shared_ptr<Connection>&)> closed;
};

// One client's connection: a state machine that passes its requests to their handlers, one at a
// time. Advance() runs the current phase until it has to wait, and each socket event calls it
// again. A remote write on an open connection goes through these phases:
//
//   kIdle      waits for the first byte
//   kHead      parses the request line and headers, and asks the Authorizer
//   kBody      reserves memory for the body, and reads it
//   kHandling  the handler has the request, and replies from any thread
//   kReplied   sends what the socket did not accept at once, and returns to kIdle
//
// With TLS, kHandshake comes first. A password that is not cached waits in kCheckingPassword after
// kHead. A connection that is not kept alive ends in kLingering.
//
// Every call is made on the connection's I/O thread, by a caller that holds a shared_ptr to it.
class Connection final : public AsyncSocket::Owner,
                         public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, std::string client, ServerState& server, IoThreadState& thread);

  // Does all that can be done without waiting. May be called at any time.
  void Advance();
  // Closes the connection if it has waited too long. No operation has a timer of its own.
  void CheckTimeout(Deadline now);
  // Closes the connection. If a handler has its request, cancels that and closes when it has ended.
  void Cut();

  // At --web.max-connections, the connection with the lowest priority is closed. Those that have
  // kept the server waiting go first, then those that were never authorized, then the longest
  // waiting.
  struct KeepPriority {
    bool is_prompt;
    bool was_admitted;
    Deadline waiting_since;

    auto operator<=>(const KeepPriority&) const = default;
  };
  // Returns nullopt while a handler has the request: such a connection is not evicted.
  std::optional<KeepPriority> keep_priority(Deadline now) const;
  bool is_shaking_hands() const { return phase_ == Phase::kHandshake; }

 private:
  enum class Phase {
    kHandshake,
    kIdle,
    kHead,
    kCheckingPassword,
    kBody,
    kHandling,
    kReplied,
    kLingering
  };

  void OnInput() override;
  void OnSent() override;
  void OnBroken() override { Close(); }

  // The steps of the phases. Each returns false if it has to wait.
  bool Step();
  bool ShakeHands();
  bool AwaitRequest();
  bool ReadHead();
  bool ReadBody();
  bool ReadChunks();
  bool AwaitReply();
  bool FinishReply();
  bool Linger();

  void FailHandshake(const absl::Status& status);
  void Admit();
  void CheckPassword(std::string_view authorization);
  // Reserves memory for a body of `bytes`, or rejects the request and returns false.
  bool ReserveBody(uint64_t bytes);
  // Returns false if it has refused the request.
  bool ParseInput();
  void Refuse(const Response& response, bool may_keep_alive = true);
  RequestView RequestForHandler() const;
  void Dispatch();
  void DispatchWithStreamedBody();
  void BeginResponse(bool may_keep_alive);
  void OnResponseEnded();  // On any thread.
  void BeginLingering();

  void Enter(Phase phase, int64_t timeout_ms);
  // Waits for up to `max_bytes` more in `into`, or closes if the input has ended. Always returns
  // false.
  bool Await(ByteBuffer& into, size_t max_bytes);
  void Receive(ByteBuffer& into, size_t max_bytes);
  // Starts to send TLS's pending records and then `texts`. Returns false if there is nothing to
  // send.
  bool Send(std::initializer_list<std::string_view> texts);
  void ReturnParser();
  void Close();

  AsyncSocket socket_;
  const std::string client_;
  ServerState& server_;
  IoThreadState& thread_;

  Phase phase_ = Phase::kIdle;
  Deadline deadline_;
  Deadline linger_limit_;
  bool was_admitted_ = false;  // Has been authorized for a route that is not public.
  // Stays at the time of connecting until `was_admitted_`, so that trickling bytes or sending
  // rejected requests cannot renew it.
  Deadline waiting_since_ = std::chrono::steady_clock::now();
  ByteBuffer input_;  // Received and not parsed.
  std::unique_ptr<RequestParser> parser_;
  MemoryReservation long_head_;
  std::shared_ptr<const WebPolicy> policy_;  // Changes only between requests.
  std::vector<std::string> certificate_names_;
  const Route* route_ = nullptr;
  std::vector<std::string> tenants_;  // Of the request.
  Deadline request_began_;

  // In the handling phase, these belong to the thread that replies.
  MemoryReservation in_flight_;
  SocketResponseWriter writer_;
  std::unique_ptr<SocketBody> streamed_body_;  // While it exists, it alone uses `input_`.

  Mutex mutex_;  // Hands the connection back from the replying thread to the I/O thread.
  bool writer_ended_ ABSL_GUARDED_BY(mutex_) = false;
  bool wake_at_end_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace millrace::http
