#include "thanos/grpc_server.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "base/machine.h"
#include "base/text.h"
#include "thanos/grpc_acceptor.h"
#include "thanos/grpc_connection.h"
#include "thanos/grpc_tls.h"

namespace millrace::thanos {
namespace {

class Http2Server final : public GrpcServer {
 public:
  using Time = RpcCall::Time;

  Http2Server(std::shared_ptr<GrpcPort> port, RpcHandler handler)
      : port_(std::move(port)), handler_(std::move(handler)) {}

  ~Http2Server() override {
    acceptor_.Stop();
    CutConnections();
    port_->Stop();
    for (std::thread& thread : threads_) thread.join();
  }

  absl::Status LoadTls() { return tls_.Refresh(); }

  absl::Status Listen() {
    MR_ASSIGN(endpoint_, ResolveGrpcAddress(options().address));
    MR_ASSIGN(endpoint_.port, acceptor_.Listen(endpoint_));
    // OpenSSL holds a whole message of a handshake, whose size the client picks.
    const size_t bytes_each = tls_.context() != nullptr ? 256 << 10 : 64 << 10;
    max_connections_ = std::max<size_t>(
        std::min<uint64_t>(options().connection_bytes / bytes_each, OpenFileLimit() / 8), 1);
    for (size_t i = 0; i < options().threads; ++i) threads_.emplace_back([this, i] { Work(i); });
    acceptor_.Start({.adopt = std::bind_front(&Http2Server::Adopt, this),
                     .tick = [this] { CheckConnections(); },
                     .report = std::bind_front(&Http2Server::Report, this)});
    return absl::OkStatus();
  }

  std::string address() const override { return Cat(endpoint_.host, ":", endpoint_.port); }
  bool is_local() const override { return endpoint_.is_loopback; }

  void Drain(Time deadline) override {
    acceptor_.Stop();
    for (const auto& connection : port_->connections()) connection->Drain();
    for (Time now = Time::clock::now(); now < deadline; now = Time::clock::now()) {
      if (port_->AwaitNoConnection(std::min(deadline, now + GrpcAcceptor::kTick))) break;
      CheckConnections();
    }
    CutConnections();
  }

 private:
  const GrpcServerOptions& options() const { return port_->options(); }

  void Report(std::string_view text) const {
    if (options().report) options().report(text);
  }

  void Work(size_t thread) {
    pthread_setname_np(pthread_self(), "grpc");
    ByteBuffer scratch;
    scratch.resize(256 << 10);
    while (const std::shared_ptr<GrpcConnection> connection = port_->Next())
      connection->Serve({scratch.data(), scratch.size()}, handler_, thread);
  }

  void Adopt(int socket, std::string client) {
    if (!MakeRoom()) {
      close(socket);
      return;
    }
    if (const absl::Status fresh = tls_.Refresh(); !fresh.ok())
      Report(Cat("keeping the last certificates: ", fresh.message()));
    std::make_shared<GrpcConnection>(port_, socket, std::move(client), tls_.context())->Open();
  }

  // At the limit, a new connection takes the place of the one that has been silent for longest, if
  // that is a second or more.
  bool MakeRoom() {
    if (port_->connection_count() < max_connections_) return true;
    const std::vector<std::shared_ptr<GrpcConnection>> all = port_->connections();
    if (all.size() < max_connections_) return true;
    Report(Cat("closing a connection to stay within ", max_connections_,
               ", which --memory.limit and the limit on open files allow"));
    GrpcConnection& victim = **std::ranges::min_element(all, {}, &GrpcConnection::last_heard);
    if (Time::clock::now() - victim.last_heard() < std::chrono::seconds(1)) return false;
    victim.Cut();
    return true;
  }

  void CheckConnections() {
    const bool is_memory_short = port_->intake().was_short.exchange(false);
    const Time now = Time::clock::now();
    for (const auto& connection : port_->connections()) connection->Check(now, is_memory_short);
  }

  void CutConnections() {
    for (const auto& connection : port_->connections()) connection->Cut();
    port_->AwaitNoCall();
  }

  const std::shared_ptr<GrpcPort> port_;
  const RpcHandler handler_;
  GrpcTls tls_{options()};
  GrpcEndpoint endpoint_;
  size_t max_connections_ = 0;
  std::vector<std::thread> threads_;
  GrpcAcceptor acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const GrpcServerOptions& options,
                                                              RpcHandler handler) {
  const std::string context =
      Cat("cannot listen on ", Quote(options.address), " (", options.address_flag, ")");
  absl::StatusOr<std::shared_ptr<GrpcPort>> port = GrpcPort::Create(options);
  MR_TRY(Annotate(port.status(), context));
  auto server = std::make_unique<Http2Server>(*std::move(port), std::move(handler));
  MR_TRY(server->LoadTls());
  MR_TRY(Annotate(server->Listen(), context));
  return server;
}

}  // namespace millrace::thanos
