#include "http/server/server.h"

#include <pthread.h>

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "http/auth/web_policy.h"
#include "http/server/connection.h"

namespace millrace::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Acceptor = asio::basic_socket_acceptor<tcp, asio::io_context::executor_type>;

// Leaves half of the file descriptors to the store, so that clients cannot starve it.
size_t ConnectionsPerThread(const ServerOptions& options) {
  const size_t limit = std::min<uint64_t>(options.max_connections, OpenFileLimit() / 2);
  return std::max<size_t>(limit / options.threads, 1);
}

// OpenSSL holds a whole message of a handshake, whose size the client picks, beside its read
// buffer.
constexpr size_t kTlsHandshakeBytes = 256 << 10;
constexpr size_t kTlsConnectionBytes = 64 << 10;

size_t TlsBytesPerThread(const ServerOptions& options) {
  if (options.policy == nullptr || options.policy->tls() == nullptr) return SIZE_MAX;
  return std::max(options.connection_bytes / options.threads, 2 * kTlsHandshakeBytes);
}

bool IsLoopback(const asio::ip::address& address) {
  if (address.is_v4() || !address.to_v6().is_v4_mapped()) return address.is_loopback();
  return asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6()).is_loopback();
}

std::string FormatEndpoint(const tcp::endpoint& endpoint) {
  const std::string host = endpoint.address().to_string();
  return Cat(endpoint.address().is_v6() ? Cat("[", host, "]") : host, ":", endpoint.port());
}

// The endpoints to try, IPv4 first for a name.
absl::StatusOr<std::vector<tcp::endpoint>> Resolve(asio::io_context& io, std::string_view address) {
  const std::optional<ListenAddressView> parsed = ParseListenAddress(address);
  if (!parsed) return absl::InvalidArgumentError("an address is host:port, as in 127.0.0.1:9201");
  const auto [host, port] = *parsed;
  if (!host) return std::vector<tcp::endpoint>{{tcp::v6(), port}, {tcp::v4(), port}};

  error_code error;
  std::vector<tcp::endpoint> found;
  for (const auto& entry : tcp::resolver(io).resolve(std::string(*host), Cat(port),
                                                     tcp::resolver::numeric_service, error)) {
    found.insert(entry.endpoint().address().is_v4() ? found.begin() : found.end(),
                 entry.endpoint());
  }
  if (error) return absl::InvalidArgumentError(error.message());
  return found;
}

error_code ListenOn(Acceptor& acceptor, const tcp::endpoint& endpoint) {
  error_code error;
  acceptor.close(error);
  acceptor.open(endpoint.protocol(), error);
  if (!error) acceptor.set_option(Acceptor::reuse_address(true), error);
  if (!error && endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(false), error);
  if (!error) acceptor.bind(endpoint, error);
  if (!error) acceptor.listen(Acceptor::max_listen_connections, error);
  return error;
}

// An event loop and its connections. Any thread may call the public methods.
class IoThread {
 public:
  IoThread(ServerState& server, size_t index)
      : server_(server),
        max_connections_(ConnectionsPerThread(server.options)),
        max_tls_bytes_(TlsBytesPerThread(server.options)) {
    state_.index = index;
    state_.closed = [this](const std::shared_ptr<Connection>& connection) {
      connections_.erase(connection);
      --load_;
      --server_.open_connections;
      EndIfDrained();
    };
    finished_ = std::async(std::launch::async, [this] {
      pthread_setname_np(pthread_self(), "http");
      io_.run();
    });
  }

  asio::io_context& io() { return io_; }

  bool is_full() const { return load_ >= max_connections_; }

  void Adopt(Socket socket) {
    ++load_;
    asio::post(io_, [this, adopted = std::move(socket)]() mutable { Open(std::move(adopted)); });
  }

  // Makes the thread exit once its last connection has closed. No Adopt() may follow.
  void Drain() {
    asio::post(io_, [this] {
      draining_ = true;
      for (const auto& connection : Connections()) connection->Advance();
      EndIfDrained();
    });
  }

  void CutConnections() {
    asio::post(io_, [this] {
      for (const auto& connection : Connections()) connection->Cut();
    });
  }

  bool AwaitEnd(Deadline deadline) const {
    return finished_.wait_until(deadline) == std::future_status::ready;
  }
  void AwaitEnd() const { finished_.wait(); }

 private:
  void Open(Socket socket) {
    server_.accepted_connections.Add();
    if (!HasRoom() && !MakeRoom()) {
      --load_;
      return;
    }
    ++server_.open_connections;
    error_code ignored;  // The first read will fail too.
    socket.set_option(tcp::no_delay(true), ignored);
    std::string client = FormatEndpoint(socket.remote_endpoint(ignored));
    const auto connection =
        std::make_shared<Connection>(std::move(socket), std::move(client), server_, state_);
    connections_.insert(connection);
    connection->Advance();
    ScheduleSweep();
  }

  bool HasRoom() const {
    const size_t count = connections_.size();
    if (count >= max_connections_) return false;
    if ((count + 1) * kTlsHandshakeBytes <= max_tls_bytes_) return true;
    const size_t shaking = std::ranges::count_if(connections_, &Connection::is_shaking_hands);
    return (shaking + 1) * kTlsHandshakeBytes + (count - shaking) * kTlsConnectionBytes <=
           max_tls_bytes_;
  }

  // Closes connections to make room for a new one. Returns false if all are being handled.
  bool MakeRoom() {
    server_.evicted_connections.Add();
    if (const auto suppressed = server_.eviction_log.Admit()) {
      Log(LogLevel::kWarn,
          connections_.size() >= max_connections_
              ? "closing a connection to stay within --web.max-connections"
              : "closing a TLS connection to stay within --memory.limit",
          {{"suppressed", *suppressed}});
    }
    if (EvictUntilRoom()) return true;
    // An ordinary reply does not wake this thread, so some handlers may have finished.
    for (const auto& connection : Connections()) connection->Advance();
    return EvictUntilRoom();
  }

  bool EvictUntilRoom() {
    while (!HasRoom()) {
      if (!EvictOne()) return false;
    }
    return true;
  }

  bool EvictOne() {
    const Deadline now = std::chrono::steady_clock::now();
    Connection* victim = nullptr;
    Connection::KeepPriority lowest = {};
    for (const auto& connection : connections_) {
      const std::optional<Connection::KeepPriority> keep_priority = connection->keep_priority(now);
      if (!keep_priority || (victim != nullptr && lowest <= *keep_priority)) continue;
      victim = connection.get();
      lowest = *keep_priority;
    }
    if (victim != nullptr) victim->shared_from_this()->Cut();
    return victim != nullptr;
  }

  // A copy, since a connection that closes leaves the set.
  std::vector<std::shared_ptr<Connection>> Connections() const {
    return {connections_.begin(), connections_.end()};
  }

  // One timer checks every connection's timeout. It does not run while there are no connections.
  void ScheduleSweep() {
    if (connections_.empty() || std::exchange(sweep_scheduled_, true)) return;
    const ServerOptions& options = server_.options;
    const int64_t shortest_ms = std::min({options.header_timeout_ms, options.body_timeout_ms,
                                          options.write_timeout_ms, options.idle_timeout_ms});
    sweep_.expires_after(std::chrono::milliseconds(std::clamp<int64_t>(shortest_ms / 4, 1, 1000)));
    sweep_.async_wait([this](error_code) {
      sweep_scheduled_ = false;
      const Deadline now = std::chrono::steady_clock::now();
      for (const auto& connection : Connections()) connection->CheckTimeout(now);
      ScheduleSweep();
    });
  }

  void EndIfDrained() {
    if (!draining_ || !connections_.empty()) return;
    sweep_.cancel();
    keep_running_.reset();
  }

  ServerState& server_;
  const size_t max_connections_;
  const size_t max_tls_bytes_;
  std::atomic<size_t> load_ = 0;  // Its connections, including those being handed to it.
  IoThreadState state_;
  asio::io_context io_{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running_{io_.get_executor()};
  asio::steady_timer sweep_{io_};
  bool sweep_scheduled_ = false;
  bool draining_ = false;
  absl::flat_hash_set<std::shared_ptr<Connection>> connections_;
  std::future<void> finished_;
};

std::vector<std::unique_ptr<IoThread>> StartIoThreads(ServerState& server) {
  std::vector<std::unique_ptr<IoThread>> threads(server.options.threads);
  for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::make_unique<IoThread>(server, i);
  return threads;
}

// The first thread accepts connections, and assigns them round-robin to the threads that have room.
class AsioServer final : public Server {
 public:
  AsioServer(ServerOptions options, std::vector<Route> routes)
      : state_(std::move(options), std::move(routes)), threads_(StartIoThreads(state_)) {}

  // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory can throw.
  ~AsioServer() override {
    StopAccepting();
    for (const auto& thread : threads_) thread->CutConnections();
    for (const auto& thread : threads_) thread->AwaitEnd();
    state_.password_checks.reset();  // It posts to the event loops, so it must stop first.
  }

  absl::Status Listen() {
    MR_ASSIGN(const auto endpoints, Resolve(accepting_io(), state_.options.address));
    error_code error = asio::error::host_not_found;
    for (const tcp::endpoint& endpoint : endpoints) {
      error = ListenOn(acceptor_, endpoint);
      if (!error || error == asio::error::address_in_use) break;
    }
    if (error) return absl::UnavailableError(error.message());
    address_ = FormatEndpoint(acceptor_.local_endpoint());
    const bool on_loopback = IsLoopback(acceptor_.local_endpoint().address());
    state_.authorizer.set_listens_on_loopback(on_loopback);
    const WebPolicy* policy = state_.options.policy.get();
    if (!on_loopback && (policy == nullptr || !policy->is_protected())) {
      Log(LogLevel::kWarn,
          "listening beyond loopback with no authentication: whoever reaches this address can "
          "read and write; see --web.config.file",
          {{"address", address_}});
    }
    asio::post(accepting_io(), [this] { Accept(); });
    return absl::OkStatus();
  }

  std::string address() const override { return address_; }

  std::string url() const override {
    const ServerOptions& options = state_.options;
    if (!options.external_url.empty()) return options.external_url;
    const bool has_tls = options.policy != nullptr && options.policy->tls() != nullptr;
    const bool any_host = address_.starts_with("0.0.0.0:") || address_.starts_with("[::]:");
    return Cat(has_tls ? "https://" : "http://",
               any_host ? "localhost" + address_.substr(address_.rfind(':')) : address_,
               options.route_prefix);
  }

  void SetPolicy(std::shared_ptr<const WebPolicy> policy) override {
    state_.authorizer.SetPolicy(std::move(policy));
  }

  bool Drain(Deadline deadline) override {
    StopAccepting();
    return std::ranges::all_of(threads_, [&](const auto& t) { return t->AwaitEnd(deadline); });
  }

 private:
  asio::io_context& accepting_io() { return threads_.front()->io(); }

  IoThread& NextThread() {
    // If all threads are full, the loop comes full circle, and the next thread in turn is used.
    for (size_t tried = 0; tried < threads_.size(); ++tried, ++turn_) {
      if (!threads_[turn_ % threads_.size()]->is_full()) break;
    }
    return *threads_[turn_++ % threads_.size()];
  }

  void Accept() {
    if (!acceptor_.is_open()) return;
    IoThread& thread = NextThread();
    acceptor_.async_accept(thread.io(), [this, &thread](error_code error, Socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) return AcceptLater(error);
      thread.Adopt(std::move(socket));
      Accept();
    });
  }

  // The process is probably out of file descriptors. Retrying at once would spin.
  void AcceptLater(error_code error) {
    if (const auto suppressed = accept_log_.Admit()) {
      Log(LogLevel::kError, "cannot accept a connection",
          {{"err", error.message()}, {"suppressed", *suppressed}});
    }
    pause_.expires_after(std::chrono::milliseconds(100));
    pause_.async_wait([this](error_code) { Accept(); });
  }

  void StopAccepting() {
    if (state_.draining.exchange(true)) return;
    std::promise<void> stopped;
    const std::future<void> has_stopped = stopped.get_future();
    asio::post(accepting_io(), [this, done = std::move(stopped)]() mutable {
      error_code ignored;
      acceptor_.close(ignored);
      done.set_value();
    });
    has_stopped.wait();
    for (const auto& thread : threads_) thread->Drain();
  }

  ServerState state_;
  std::vector<std::unique_ptr<IoThread>> threads_;
  Acceptor acceptor_{accepting_io()};
  asio::steady_timer pause_{accepting_io()};
  size_t turn_ = 0;
  LogLimiter accept_log_;
  std::string address_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(ServerOptions options,
                                                      std::vector<Route> routes) {
  const std::string context = Cat("cannot listen on ", options.address, " (--web.listen-address)");
  auto server = std::make_unique<AsioServer>(std::move(options), std::move(routes));
  MR_TRY(Annotate(server->Listen(), context));
  return server;
}

}  // namespace millrace::http
