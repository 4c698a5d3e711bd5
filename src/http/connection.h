#pragma once

// For the server's own files only: this header brings in Asio.

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "base/buffer.h"
#include "base/memory_budget.h"
#include "http/channel.h"
#include "http/gate.h"
#include "http/log_limiter.h"
#include "http/request_meter.h"
#include "http/request_parser.h"
#include "http/server.h"
#include "http/socket_body.h"
#include "http/socket_exchange.h"
#include "http/work_queue.h"

namespace millrace {

// Names its executor's type, which spares each operation the cost of a type-erased one.
using Socket =
    boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

// What all the connections of a server share.
struct ServerState {
  ServerState(ServerOptions server_options, std::vector<Route> route_table)
      : options(std::move(server_options)), gate(options, std::move(route_table)) {}

  const ServerOptions options;
  Gate gate;
  RequestMeter meter{gate.routes()};
  MemoryBudget in_flight{options.max_bytes_in_flight, "--web.max-bytes-in-flight"};
  // Long heads that are still arriving, which take memory before any credential is seen.
  MemoryBudget long_heads{32 << 20, ""};
  // One thread, so that guessing can never take more than one core.
  std::optional<WorkQueue> password_checks{std::in_place, "bcrypt", 1};
  std::atomic<bool> draining = false;
  LogLimiter refusal_log;
  LogLimiter handshake_log;
  LogLimiter crowd_log;
};

class Connection;

// What the connections of one I/O thread share.
struct IoThreadState {
  size_t index = 0;
  // A connection has a parser, and with it a body buffer, only while it receives a request.
  std::vector<std::unique_ptr<RequestParser>> spare_parsers;
  std::function<void(const std::shared_ptr<Connection>&)> closed;
};

// Takes one client's requests to their handlers, one at a time. Every call is made on the
// connection's I/O thread, by a caller that shares its ownership.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, std::string client, ServerState& server, IoThreadState& thread);

  // Does all that can be done without waiting. May be called at any time.
  void Advance();
  // Closes the connection if it has waited too long. No operation has a timer of its own.
  void CheckTimeout(Deadline now);
  // Closes the connection, or if a handler has its exchange, as soon as that ends.
  void Cut();

  // What it would cost to close a connection to make room. Those that have kept the server waiting
  // go first; then, and among those, the ones that have never been let in.
  struct Worth {
    bool is_prompt;
    bool was_admitted;
    Deadline waiting_since;

    auto operator<=>(const Worth&) const = default;
  };
  // Nothing while a handler has the exchange.
  std::optional<Worth> worth(Deadline now) const;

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
  // Counts the body as `bytes` long, or refuses the request and returns false.
  bool ReserveBody(uint64_t bytes);
  // Returns false if it has refused the request.
  bool ParseInput();
  void Refuse(const Response& response, bool may_keep_alive = true);
  RequestView RequestForHandler() const;
  void Dispatch();
  void DispatchWithStreamedBody();
  void BeginExchange(bool may_keep_alive);
  void OnExchangeEnded();  // On any thread.
  void BeginLingering();

  void Enter(Phase phase, int64_t timeout_ms);
  // Waits for up to `most` bytes more in `into`, or closes if none can come. Returns false.
  bool Await(ByteBuffer& into, size_t most);
  void Receive(ByteBuffer& into, size_t most);
  void ReceiveByTls(ByteBuffer& into, size_t most, bool is_buffered);
  void OnReceived(ByteBuffer& into, size_t most, size_t size, bool ended);
  // Starts to send `texts`, after what TLS has to say. Returns false if that comes to nothing.
  bool Send(std::initializer_list<std::string_view> texts);
  void SendUnsent();
  void Consume(size_t bytes);
  void ReturnParser();
  void Close();

  Socket socket_;
  Channel channel_;
  const std::string client_;
  ServerState& server_;
  IoThreadState& thread_;

  Phase phase_ = Phase::kIdle;
  Deadline deadline_;
  Deadline linger_limit_;
  bool was_admitted_ = false;  // To a route that is not public.
  // Until then, the time of connecting, which no trickle of bytes or refused requests renews.
  Deadline waiting_since_ = std::chrono::steady_clock::now();
  ByteBuffer input_;  // Received and not parsed.
  bool receiving_ = false;
  bool last_receive_was_full_ = false;
  bool input_ended_ = false;
  bool sending_ = false;
  size_t sent_ = 0;  // Of the exchange's unsent bytes.

  std::unique_ptr<RequestParser> parser_;
  MemoryLease long_head_;
  std::shared_ptr<const WebPolicy> policy_;  // Changes only between exchanges.
  const Route* route_ = nullptr;
  Deadline request_began_;

  // In the handling phase, these belong to the thread that replies.
  MemoryLease in_flight_;
  SocketExchange exchange_;
  std::unique_ptr<SocketBody> streamed_body_;  // While it exists, so does `input_`.

  std::mutex mutex_;  // Guards the hand-over at the end of an exchange: the two flags below.
  bool exchange_ended_ = false;
  bool wake_at_end_ = false;
};

}  // namespace millrace
