#include "server/grpc_node.h"

#include "base/log_limiter.h"
#include "base/work_queue.h"
#include "db/inspect/store_state.h"
#include "storage/deltas/delta_totals.h"
#include "thanos/grpc_acceptor.h"
#include "thanos/node.h"

namespace millrace::server {
namespace {

class GrpcNode final : public thanos::GrpcServer, private thanos::ThanosHost {
 public:
  GrpcNode(const ServeOptions& options, db::Db& db, const storage::Queryable& source,
           const db::Resync& resync)
      : options_(options),
        db_(db),
        source_(source),
        resync_(resync),
        node_({.external_labels = options.external_labels,
               .write = options.api.write,
               .max_read_request_bytes = options.api.read.limits.max_query_bytes,
               .read_timeout_ms = options.api.query.timeout_ms,
               .io_threads = options.server.threads,
               .metrics = options.api.metrics,
               .accounts = options.api.accounts},
              *this, *options.api.write_stats),
        readers_("grpc-read", options.api.query_api.concurrency) {}

  absl::Status Listen(GrpcGate gate) {
    thanos::GrpcServerOptions options = options_.grpc;
    options.threads = options_.server.threads;
    options.handshake_timeout_ms = options_.server.header_timeout_ms;
    options.report = [this](std::string_view text) {
      if (const auto suppressed = connection_log_.Admit())
        Log(LogLevel::kWarn, "a gRPC connection has trouble",
            {{"err", text}, {"suppressed", *suppressed}});
    };
    const auto handle = [this, gate = std::move(gate)](const thanos::RpcRequestView& request,
                                                       thanos::RpcCall& call) {
      const absl::Status admitted = gate();
      if (admitted.ok()) return node_.Handle(request, call);
      LogFailure("", call.client(), admitted);
      call.Finish(admitted);
    };
    MR_ASSIGN(server_, thanos::GrpcServer::Start(options, handle));
    Log(LogLevel::kInfo, "listening for Thanos",
        {{"grpc_address", address()}, {"labels", FormatLabels(options_.external_labels.view())}});
    if (!is_local() && options.tls.client_ca.empty()) {
      Log(LogLevel::kWarn,
          "gRPC listens beyond loopback without --grpc.tls-client-ca-file: whoever reaches it can "
          "read and write every tenant's data");
    }
    return absl::OkStatus();
  }

  std::string address() const override { return server_->address(); }
  bool is_local() const override { return server_->is_local(); }
  void Drain(thanos::RpcCall::Time deadline) override { server_->Drain(deadline); }

 private:
  storage::Appender& sink() override { return db_; }
  const storage::Queryable& source() const override { return source_; }

  bool is_resyncing() const override { return !resync_.CheckInSync().ok(); }

  Timestamp OldestSample() const override {
    // The range of the Arrow files is unknown until a query reads them. An empty node also reports
    // all of time, or Thanos Query would skip it for some seconds after its first write.
    if (!options_.arrow_dir.empty()) return kMinTime;
    const db::StoreState state = db_.state();
    TimeRange held = state.head_range;
    for (const db::PartitionState& partition : state.partitions) held.Extend(partition.range);
    return held.empty() ? kMinTime : held.min;
  }

  absl::Status PostRead(Task read) override {
    if (readers_.TryPost(std::move(read), options_.api.query_api.max_waiting))
      return absl::OkStatus();
    return absl::UnavailableError("too many reads are waiting (--query.queue-limit)");
  }

  MemoryBudget NewReadBudget() const override { return options_.api.query.NewBudget(); }

  void LogFailure(std::string_view method, std::string_view client,
                  const absl::Status& status) override {
    if (const auto suppressed = failure_log_.Admit()) {
      Log(absl::IsDataLoss(status) ? LogLevel::kError : LogLevel::kWarn, "a gRPC call failed",
          {{"method", method}, {"client", client}, {"err", status}, {"suppressed", *suppressed}});
    }
  }

  const ServeOptions& options_;
  db::Db& db_;
  const storage::DeltaTotals source_;
  const db::Resync& resync_;
  LogLimiter connection_log_;
  LogLimiter failure_log_;
  // Each of these uses those above it, so it must be destroyed before them.
  thanos::ThanosNode node_;
  WorkQueue readers_;
  std::unique_ptr<thanos::GrpcServer> server_;
};

}  // namespace

absl::Status CheckGrpcIsProtected(const ServeOptions& options) {
  if (options.grpc.address.empty() || !options.grpc.tls.client_ca.empty() ||
      options.allow_open_grpc)
    return absl::OkStatus();
  const auto endpoint = thanos::ResolveGrpcAddress(options.grpc.address);
  MR_TRY(Annotate(endpoint.status(), "--grpc.listen-address"));
  if (endpoint->is_loopback) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--web.config.file asks for credentials, but anyone who reaches --grpc.listen-address could "
      "read and write all data. Give --grpc.tls-client-ca-file, or --grpc.allow-unauthenticated if "
      "a firewall protects that port");
}

GrpcGate MakeGrpcGate(const ServeOptions& options, std::function<bool()> web_is_protected) {
  return [checked = CheckGrpcIsProtected(options), is_protected = std::move(web_is_protected)] {
    return checked.ok() || !is_protected() ? absl::OkStatus()
                                           : absl::UnavailableError(checked.message());
  };
}

absl::StatusOr<std::unique_ptr<thanos::GrpcServer>> StartGrpcNode(const ServeOptions& options,
                                                                  db::Db& db,
                                                                  const storage::Queryable& source,
                                                                  const db::Resync& resync,
                                                                  GrpcGate gate) {
  if (options.grpc.address.empty()) return nullptr;
  auto node = std::make_unique<GrpcNode>(options, db, source, resync);
  MR_TRY(node->Listen(std::move(gate)));
  return node;
}

}  // namespace millrace::server
