#include "thanos/grpc_server.h"

#include <pthread.h>

#include <algorithm>
#include <climits>
#include <future>
#include <thread>
#include <vector>

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "base/machine.h"
#include "base/mutex.h"
#include "base/text.h"
#include "thanos/grpc_acceptor.h"
#include "thanos/grpc_call.h"
#include "thanos/grpc_listener.h"
#include "thanos/grpc_sanitizer.h"

namespace millrace::thanos {
namespace {

// The library has one log for the process.
class GrpcLibraryLog {
 public:
  using Report = std::function<void(std::string_view)>;

  static void SendTo(Report report) {
    const MutexLock lock(mutex_);
    report_ = std::move(report);
    gpr_set_log_function(Write);
  }

 private:
  static void Write(gpr_log_func_args* entry) {
    const std::string_view text = entry->message;
    // It does not know this encoding, says so, and passes the message on as it came.
    if (text.ends_with("key=grpc-encoding value=snappy")) return;
    const MutexLock lock(mutex_);
    if (report_) report_(text);
  }

  static inline Mutex mutex_;
  static inline Report report_ ABSL_GUARDED_BY(mutex_);
};

// gRPC's C++ interface can renew a certificate only from files. This must outlive the server.
class FetchedCredentials final : public grpc::ServerCredentials {
 public:
  explicit FetchedCredentials(std::function<GrpcIdentity()> fetch)
      : fetch_(std::move(fetch)),
        native_(grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(
                GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_BUT_DONT_VERIFY, Renew, this))) {}
  ~FetchedCredentials() override { grpc_server_credentials_release(native_); }

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), native_);
  }

  static grpc_ssl_certificate_config_reload_status Renew(
      void* credentials, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<FetchedCredentials*>(credentials);
    const MutexLock lock(self.mutex_);
    const GrpcIdentity identity = self.fetch_();
    if (std::exchange(self.in_use_, identity) == identity)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair = {identity.key.c_str(), identity.certificate.c_str()};
    // The library insists on an authority, although it verifies nothing here.
    const std::string& named =
        identity.client_authorities.empty() ? identity.certificate : identity.client_authorities;
    *config = grpc_ssl_server_certificate_config_create(named.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const std::function<GrpcIdentity()> fetch_;
  Mutex mutex_;
  GrpcIdentity in_use_ ABSL_GUARDED_BY(mutex_);
  grpc_server_credentials* const native_;
};

std::shared_ptr<grpc::ServerCredentials> GrpcCredentials(const GrpcServerOptions& server) {
  constexpr unsigned kSecondsBetweenReads = 5;
  if (server.identity) return std::make_shared<FetchedCredentials>(server.identity);
  const GrpcTlsFiles& files = server.tls;
  if (files.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          files.key, files.certificate, files.client_ca, kSecondsBetweenReads));
  options.watch_identity_key_cert_pairs();
  if (!files.client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

void ConfigureGrpc(const GrpcServerOptions& options, grpc::ServerBuilder& builder) {
  constexpr int kMaxCallsOnAConnection = 1000;
  constexpr int kPingAfterMs = 60'000;
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsOnAConnection);
  builder.AddChannelArgument(
      GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
      static_cast<int>(std::min<int64_t>(options.handshake_timeout_ms, INT_MAX)));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingAfterMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // Thanos Query pings more often than gRPC allows by default.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // The library expands these with no bound, so that is left to a handler that wants them.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, options.takes_gzip);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);

  // Services refuse a large message themselves, with a code of their choice, but see it only once
  // it is whole. Past the quota, the library cancels calls whose messages are still arriving.
  constexpr size_t kUsualMaxBytes = 256 << 20;
  constexpr size_t kMinQuota = 16 << 20;
  const size_t max_bytes = std::clamp<size_t>(options.max_bytes_in_flight, kUsualMaxBytes, INT_MAX);
  builder.SetMaxReceiveMessageSize(static_cast<int>(max_bytes));
  const size_t wanted = 4 * std::min(options.max_bytes_in_flight, max_bytes);
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(std::clamp(wanted, kMinQuota, 2 * max_bytes)));
}

// OpenSSL's memory is outside the library's quota, and a handshake may take most of this.
size_t MaxGrpcConnections(const GrpcServerOptions& options) {
  const bool has_tls = options.identity || !options.tls.certificate.empty();
  const size_t bytes_each = has_tls ? 256 << 10 : 64 << 10;
  return std::max<size_t>(
      std::min<uint64_t>(options.connection_bytes / bytes_each, OpenFileLimit() / 8), 1);
}

class QueueingGrpcServer final : public GrpcServer {
 public:
  ~QueueingGrpcServer() override {
    acceptor_.Stop();
    if (server_ != nullptr) ShutDown(std::chrono::seconds(0));
    calls_.AwaitNone();
    calls_.shifts.End();
    if (queue_ != nullptr) queue_->Shutdown();
    for (std::thread& thread : threads_) thread.join();
    if (queue_ != nullptr) RunGrpcCalls(calls_, *queue_, 0);  // In case it had no thread.
    intake_.reset();
    server_.reset();
    GrpcLibraryLog::SendTo(nullptr);
  }

  absl::Status Listen(const GrpcServerOptions& options, RpcHandler handler) {
    MR_ASSIGN(endpoint_, ResolveGrpcAddress(options.address));
    calls_.handler = std::move(handler);
    calls_.max_bytes_in_flight = options.max_bytes_in_flight;
    calls_.max_kept_bytes = options.max_bytes_in_flight / options.threads;
    MR_ASSIGN(endpoint_.port, acceptor_.Listen(endpoint_));

    GrpcLibraryLog::SendTo(options.report);
    grpc::ServerBuilder builder;
    ConfigureGrpc(options, builder);
    credentials_ = GrpcCredentials(options);
    intake_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials_);
    builder.RegisterAsyncGenericService(&calls_.service);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("the gRPC library did not start");

    for (size_t i = 0; i < options.threads; ++i) {
      OfferGrpcCall(calls_, *queue_);
      threads_.emplace_back([this, i] {
        pthread_setname_np(pthread_self(), "grpc");
        RunGrpcCalls(calls_, *queue_, i);
      });
    }
    const auto adopt = [this](int socket) {
      const InsideGrpc inside;
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
      connection.fd = socket;
      intake_->HandleNewConnection(&connection);
    };
    const auto report = [log = options.report](std::string_view text) {
      if (log) log(text);
    };
    acceptor_.Start(MaxGrpcConnections(options), {adopt, report});
    return absl::OkStatus();
  }

  std::string address() const override { return Cat(endpoint_.host, ":", endpoint_.port); }
  bool is_local() const override { return endpoint_.is_loopback; }

  void Drain(RpcCall::Time deadline) override {
    // For the last answers to reach their clients.
    constexpr std::chrono::seconds kLastRepliesWait(1);
    acceptor_.Stop();
    const std::future<void> shutdown =
        std::async(std::launch::async, [&] { ShutDown(deadline - RpcCall::Time::clock::now()); });
    // The library also waits for each connection to answer a ping, and a silent one never does.
    calls_.AwaitNone();
    if (shutdown.wait_for(kLastRepliesWait) != std::future_status::ready) {
      const InsideGrpc inside;
      grpc_server_cancel_all_calls(server_->c_server());
    }
  }

 private:
  void ShutDown(std::chrono::nanoseconds patience) {
    const InsideGrpc inside;
    server_->Shutdown(std::chrono::system_clock::now() + patience);
  }

  GrpcEndpoint endpoint_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  GrpcCalls calls_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> intake_;
  std::vector<std::thread> threads_;
  GrpcAcceptor acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const GrpcServerOptions& options,
                                                              RpcHandler handler) {
  MR_TRY(CheckGrpcTlsFiles(options.tls));
  // Debian's Abseil is built to trace every lock, and gRPC takes many.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  auto server = std::make_unique<QueueingGrpcServer>();
  MR_TRY(
      Annotate(server->Listen(options, std::move(handler)),
               Cat("cannot listen on ", Quote(options.address), " (", options.address_flag, ")")));
  return server;
}

}  // namespace millrace::thanos
