#include "http/server.h"

#include <pthread.h>

#include <algorithm>
#include <charconv>
#include <future>
#include <thread>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/log.h"
#include "base/text.h"
#include "http/connection.h"

namespace millrace {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Acceptor = asio::basic_socket_acceptor<tcp, asio::io_context::executor_type>;

std::string FormatEndpoint(const tcp::endpoint& endpoint) {
  const std::string host = endpoint.address().to_string();
  return Cat(endpoint.address().is_v6() ? Cat("[", host, "]") : host, ":", endpoint.port());
}

// The endpoints to try, IPv4 first for a name.
absl::StatusOr<std::vector<tcp::endpoint>> Resolve(asio::io_context& io, std::string_view address) {
  const size_t colon = address.rfind(':');
  const std::string_view digits = address.substr(colon + 1);
  uint16_t port = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), port);
  if (colon == std::string_view::npos || fault != std::errc() || end != digits.end()) {
    return absl::InvalidArgumentError("an address is host:port, as in 127.0.0.1:9201");
  }
  std::string_view host = address.substr(0, colon);
  if (host.empty()) return std::vector<tcp::endpoint>{{tcp::v6(), port}, {tcp::v4(), port}};
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  error_code error;
  std::vector<tcp::endpoint> found;
  for (const auto& entry : tcp::resolver(io).resolve(std::string(host), std::string(digits),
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

// An event loop and its connections. The public calls are for any thread.
class IoThread {
 public:
  IoThread(ServerState& server, size_t index) : server_(server) {
    state_.index = index;
    state_.closed = [this](const std::shared_ptr<Connection>& connection) {
      connections_.erase(connection);
      EndIfDrained();
    };
    finished_ = std::async(std::launch::async, [this] {
      pthread_setname_np(pthread_self(), "http");
      io_.run();
    });
  }

  asio::io_context& io() { return io_; }

  void Adopt(Socket socket) {
    asio::post(io_, [this, adopted = std::move(socket)]() mutable { Open(std::move(adopted)); });
  }

  // Makes the thread end when its last connection has. No Adopt() may follow.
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
    error_code ignored;  // The first read will fail too.
    socket.set_option(tcp::no_delay(true), ignored);
    std::string client = FormatEndpoint(socket.remote_endpoint(ignored));
    const auto connection =
        std::make_shared<Connection>(std::move(socket), std::move(client), server_, state_);
    connections_.insert(connection);
    connection->Advance();
    ScheduleSweep();
  }

  // A copy, since a connection that closes leaves the set.
  std::vector<std::shared_ptr<Connection>> Connections() const {
    return {connections_.begin(), connections_.end()};
  }

  // One timer serves every timeout, and stands still while there is no connection.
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

// The first thread accepts, and deals the connections out in turn.
class AsioServer final : public Server {
 public:
  AsioServer(ServerOptions options, std::vector<Route> routes)
      : state_(std::move(options), std::move(routes)), threads_(StartIoThreads(state_)) {}

  // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory can throw.
  ~AsioServer() override {
    StopAccepting();
    for (const auto& thread : threads_) thread->CutConnections();
    for (const auto& thread : threads_) thread->AwaitEnd();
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
    asio::post(accepting_io(), [this] { Accept(); });
    return absl::OkStatus();
  }

  std::string address() const override { return address_; }

  bool Drain(Deadline deadline) override {
    StopAccepting();
    return std::ranges::all_of(threads_, [&](const auto& t) { return t->AwaitEnd(deadline); });
  }

 private:
  asio::io_context& accepting_io() { return threads_.front()->io(); }

  void Accept() {
    if (!acceptor_.is_open()) return;
    IoThread& thread = *threads_[accepted_++ % threads_.size()];
    acceptor_.async_accept(thread.io(), [this, &thread](error_code error, Socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) return AcceptLater(error);
      thread.Adopt(std::move(socket));
      Accept();
    });
  }

  // Out of file descriptors, most likely. Trying again at once would spin.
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
  size_t accepted_ = 0;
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

}  // namespace millrace
