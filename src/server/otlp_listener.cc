#include "server/otlp_listener.h"

#include "api/ingest/otlp_route.h"
#include "base/log_limiter.h"
#include "base/text.h"
#include "base/work_queue.h"
#include "http/auth/authorizer.h"
#include "http/auth/web_policy.h"
#include "otlp/gunzip.h"
#include "otlp/replies.h"

namespace millrace::server {
namespace {

constexpr const char* kExportMethod =
    "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";

// Ends a call with the route's reply, and then deletes itself.
class CallReplier final : public http::ResponseWriter {
 public:
  explicit CallReplier(thanos::RpcCall& call) : call_(call), client_(call.client()) {}

  const thanos::RpcCall& call() const { return call_; }
  const std::string& client() const { return client_; }

  void Reply(const http::Response& response) override {
    const std::unique_ptr<CallReplier> self(this);
    response.status() == 200 ? call_.Reply(response.body())
                             : call_.Finish(otlp::DecodeStatus(response.body()));
  }
  const std::atomic<bool>& cancelled() const override { return call_.cancelled(); }

  // The route streams nothing.
  absl::Status Stream(const http::Response&, std::string_view, http::Deadline) override {
    return absl::UnimplementedError("an OTLP reply is one message");
  }
  void EndStream() override { Abort(); }
  void Abort() override {
    Reply(api::AsOtlpFailure({}, http::Response::TryAgain("the reply was abandoned")));
  }

 private:
  thanos::RpcCall& call_;
  const std::string client_;
};

class OtlpListener final : public thanos::GrpcServer {
 public:
  OtlpListener(const ServeOptions& options, api::Api& api, const config::WebConfigFile* web_config)
      : options_(options),
        web_config_(web_config),
        authorizer_({}, {api.OtlpRouteAt(kExportMethod, password_thread() + 1)}) {}

  absl::Status Listen() {
    thanos::GrpcServerOptions grpc = {.address = options_.otlp_grpc_address,
                                      .address_flag = "--otlp.grpc-listen-address",
                                      .encoding = "gzip",
                                      .threads = options_.server.threads,
                                      .max_bytes_in_flight = options_.grpc.max_bytes_in_flight,
                                      .connection_bytes = options_.grpc.connection_bytes,
                                      .handshake_timeout_ms = options_.server.header_timeout_ms};
    if (policy()->tls() != nullptr) grpc.web_tls = [this] { return policy()->tls(); };
    grpc.report = [this](std::string_view text) {
      if (const auto suppressed = connection_log_.Admit())
        Log(LogLevel::kWarn, "a gRPC connection has trouble",
            {{"err", text}, {"suppressed", *suppressed}});
    };
    MR_ASSIGN(server_, GrpcServer::Start(grpc, std::bind_front(&OtlpListener::Handle, this)));
    Log(LogLevel::kInfo, "listening for OTLP", {{"otlp_address", address()}});
    return absl::OkStatus();
  }

  std::string address() const override { return server_->address(); }
  bool is_local() const override { return server_->is_local(); }
  void Drain(thanos::RpcCall::Time deadline) override { server_->Drain(deadline); }

 private:
  // Its number follows those of gRPC's threads.
  size_t password_thread() const { return options_.server.threads; }
  const http::Route& route() const { return authorizer_.routes().front(); }

  std::shared_ptr<const http::WebPolicy> policy() const {
    return web_config_ != nullptr ? web_config_->policy() : open_policy_;
  }

  void Handle(const thanos::RpcRequestView& request, thanos::RpcCall& call) {
    if (request.method == kExportMethod)
      return Export(request.message, request.thread, *new CallReplier(call));
    call.Finish(absl::UnimplementedError(
        Cat("there is no method ", Quote(request.method), "; this server takes only metrics")));
  }

  void Export(std::string_view message, size_t thread, CallReplier& replier) {
    // These come first, so they hide any of the client's.
    std::vector<http::HeaderView> headers = {
        {"Content-Type", "application/x-protobuf"},
        {"Content-Encoding", otlp::LooksLikeGzip(message) ? "gzip" : "identity"}};
    for (const auto& [name, value] : replier.call().headers()) headers.push_back({name, value});
    http::RequestView request = {.method = "POST",
                                 .path = kExportMethod,
                                 .headers = headers,
                                 .body = message,
                                 .client = replier.client(),
                                 .thread = thread};
    const std::shared_ptr<const http::WebPolicy> rules = policy();
    http::Authorizer::Decision decision = Authorize(*rules, request, replier.call());
    while (decision.awaits_password) {
      if (thread != password_thread()) return AwaitPassword(message, replier);
      rules->credentials().Check(request.header("Authorization"));
      decision = Authorize(*rules, request, replier.call());
    }
    if (decision.answer) return Refuse(*decision.answer, replier, decision.tenants);
    request.tenants = decision.tenants;
    route().handler(request, replier);
  }

  http::Authorizer::Decision Authorize(const http::WebPolicy& rules,
                                       const http::RequestView& request,
                                       const thanos::RpcCall& call) const {
    if (rules.tls() == nullptr) return authorizer_.Authorize(rules, request, {});
    const auto names = rules.tls()->CheckClient(call.client_certificates());
    if (names.ok()) return authorizer_.Authorize(rules, request, *names);
    return {.answer = http::Response::Text(401, std::string(names.status().message()))};
  }

  // bcrypt is too slow for an I/O thread.
  void AwaitPassword(std::string_view message, CallReplier& replier) {
    constexpr size_t kMaxWaiting = 64;
    Task again = [this, copy = std::string(message), &replier] {
      Export(copy, password_thread(), replier);
    };
    if (!passwords_.TryPost(std::move(again), kMaxWaiting))
      Refuse(http::Response::TryAgain("too many passwords wait to be checked"), replier);
  }

  void Refuse(const http::Response& rejection, CallReplier& replier,
              std::span<const std::string> tenants = {}) const {
    route().on_rejection(replier.client(), tenants.size() == 1 ? tenants.front() : "", rejection);
    replier.Reply(api::AsOtlpFailure({}, rejection));
  }

  const ServeOptions& options_;
  const config::WebConfigFile* const web_config_;
  const std::shared_ptr<const http::WebPolicy> open_policy_ = std::make_shared<http::WebPolicy>();
  const http::Authorizer authorizer_;
  LogLimiter connection_log_;
  // The server waits for its calls to end, so it must be destroyed first.
  WorkQueue passwords_{"otlp-bcrypt", 1};
  std::unique_ptr<thanos::GrpcServer> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<thanos::GrpcServer>> StartOtlpListener(
    const ServeOptions& options, api::Api& api, const config::WebConfigFile* web_config) {
  if (options.otlp_grpc_address.empty()) return nullptr;
  auto listener = std::make_unique<OtlpListener>(options, api, web_config);
  MR_TRY(listener->Listen());
  return listener;
}

}  // namespace millrace::server
