#include "cli/flags/serve_flags.h"

#include <absl/strings/str_split.h>

#include "base/machine.h"
#include "base/text.h"
#include "cli/flags/client_flags.h"
#include "server/memory_limit.h"
#include "thanos/external_labels.h"

namespace millrace::cli {
namespace {

void AddWebFlags(FlagGroup flags, server::ServeOptions& options) {
  http::ServerOptions& server = options.server;
  flags.AddText("--web.listen-address", "HOST:PORT", server.address,
                "Where to listen. No host means every interface; port 0 any free port");
  flags.AddText("--web.config.file", "FILE", options.web_config_file,
                "YAML with TLS, users and tokens, in Prometheus's format; followed as it changes");
  flags.AddText("--otlp.grpc-listen-address", "HOST:PORT", options.otlp_grpc_address,
                "Where to take OTLP over gRPC, under --web.config.file; off by default");
  flags.AddText("--web.external-url", "URL", server.external_url,
                "The URL at which a proxy offers this server; its path is the route prefix");
  flags.AddText("--web.route-prefix", "PATH", server.route_prefix,
                "The path that all routes are under; by default that of --web.external-url");
  flags.AddList("--web.allowed-host", "NAME", server.allowed_hosts,
                "Another name at which a server without credentials may be read, such as "
                "millrace.monitoring or *.example.com; with commas or repeated");
  flags.AddSwitch("--web.enable-admin-api", options.api.enable_admin,
                  "Serve the routes that delete series and make snapshots");
  flags.Add("--web.max-connections", kPositiveCount, server.max_connections,
            "Open connections; past it, a new one takes the place of an idle or a slow one");
  flags.Add("--web.read-header-timeout", kTimeout, server.header_timeout_ms,
            "How long a TLS handshake or a request's headers may take");
  flags.Add("--web.read-timeout", kTimeout, server.body_timeout_ms,
            "How long a request's body, or each piece of an import, may take to arrive");
  flags.Add("--web.write-timeout", kTimeout, server.write_timeout_ms,
            "How long a client may read nothing of a reply");
  flags.Add("--web.idle-timeout", kTimeout, server.idle_timeout_ms,
            "How long an unused connection stays open");
  flags.Add("--web.shutdown-timeout", kTimeout, options.shutdown_timeout_ms,
            "How long a shutdown waits for the requests in flight");
}

void AddStorageFlags(FlagGroup flags, server::ServeOptions& options) {
  db::DbOptions& db = options.db;
  flags.AddText("--storage.tsdb.path", "DIR", db.dir,
                "The data directory, which is created if it is missing");
  flags.AddChoice(
      "--storage.wal.sync",
      {{"always", db::SyncMode::kAlways}, {"interval", db::SyncMode::kInterval}}, db.sync,
      "Sync the WAL before each reply, or each second; a power cut can lose that second");
  flags.Add("--storage.tsdb.min-block-duration", kPositiveDuration, db.head_max_age_ms,
            "Flush the head to blocks at this age");
  flags.Add(
      "--storage.tsdb.max-block-duration", kAnyDuration, db.partition_ms,
      "The widest block; 0 is 4d and up to 256d for cold data, or less for a short retention");
  flags.Add("--storage.tsdb.disk-reserve", kAnySize, db.disk_reserve_bytes,
            "Writes get 503 while less is free; at most a twentieth of the file system");
  flags.AddOptional("--objstore.cache-size", kPositiveSize, db.bucket_cache.max_bytes,
                    "With a bucket, the disk space for blocks; by default half of the room on the "
                    "disk. The last day stays local even beyond it");
  flags.AddText("--arrow.path", "DIR", options.arrow_dir,
                "A directory of Arrow files to answer reads from, beside the stored data");
}

absl::StatusOr<int64_t> ParseShipInterval(std::string_view text) {
  MR_ASSIGN(const int64_t ms, ParseDurationMs(text));
  if (ms >= kSecondMs && ms <= 15 * kSecondMs) return ms;
  return absl::InvalidArgumentError("must be from 1s to 15s");
}

constexpr ValueKind<int64_t> kShipInterval = {"DURATION", ParseShipInterval, FormatDuration};

void AddBucketFlags(FlagGroup flags, server::ServeOptions& options) {
  flags.AddText("--objstore.config-file", "FILE", options.objstore_config_file,
                "Keep the store in this bucket, named in the form of Thanos's file");
  flags.Add("--objstore.ship-interval", kShipInterval, options.ship_interval_ms,
            "How often the WAL goes to the bucket; a shorter one loses less with the disk, and "
            "takes more requests");
}

void AddRetentionFlags(FlagGroup flags, server::ServeOptions& options) {
  flags.Add("--storage.tsdb.retention.time", kAnyDuration, options.db.retention.keep_ms,
            "Delete samples older than this; 0 keeps them for ever");
  flags.Add("--storage.tsdb.retention.size", kAnySize, options.db.retention.max_bytes,
            "Delete the oldest blocks past this size; 0 has no limit");
  flags.Add("--storage.tsdb.retention.grace-period", kAnyDuration, options.db.retention_grace_ms,
            "After a change of retention, how long the data that the old one keeps stays on disk; "
            "also how far back a bucket can be restored");
  flags.AddSwitch("--storage.tsdb.retention.end-grace", options.db.end_retention_grace,
                  "End that wait at this start, and delete the data now; "
                  "ignored if the last start had this flag too");
  flags.AddText("--config.file", "FILE", options.config_file,
                "YAML with retention by selector, series limits, series to drop, rule files, "
                "Alertmanagers and OTLP's settings; read again on SIGHUP or POST /-/reload");
}

absl::StatusOr<uint64_t> ParseMemoryLimit(std::string_view text) {
  MR_ASSIGN(const uint64_t bytes, ParseBytes(text));
  if (bytes < server::kMinMemoryLimit) return absl::InvalidArgumentError("the least is 64MB");
  return bytes;
}

constexpr ValueKind<uint64_t> kMemorySize = {"SIZE", ParseMemoryLimit, nullptr};

absl::StatusOr<uint64_t> ParseCores(std::string_view text) {
  constexpr uint64_t kMaxCores = 1024;
  MR_ASSIGN(const uint64_t cores, kPositiveCount.parse(text));
  if (cores > kMaxCores) return absl::InvalidArgumentError(Cat("the most is ", kMaxCores));
  return cores;
}

constexpr ValueKind<uint64_t> kCoreCount = {"N", ParseCores, nullptr};

void AddCpuFlags(FlagGroup flags, server::ServeOptions& options) {
  flags.AddOptional("--cpu.cores", kCoreCount, options.cores,
                    "Start threads for this many cores; by default those that the process may run "
                    "on, or the cgroup's CPU quota if that is less. Never more than one for each "
                    "16MB of --memory.limit");
}

void AddMemoryFlags(FlagGroup flags, server::ServeOptions& options) {
  const auto add = [&](const char* flag, const ValueKind<uint64_t>& kind, uint64_t& target,
                       const char* help) {
    target = server::kFollowsMemory;
    flags.AddOptional(flag, kind, target, help);
  };
  options.memory_limit_bytes = UsableMemoryBytes();
  flags.AddOptional("--memory.limit", kMemorySize, options.memory_limit_bytes,
                    "Flush early, and then answer 503, to stay under this; by default the cgroup's "
                    "limit, or else the machine's memory");
  add("--storage.tsdb.head-max-bytes", kPositiveSize, options.db.head_max_bytes,
      "Flush the head at this size; by default a sixth of --memory.limit");
  add("--storage.tsdb.block-cache-bytes", kAnySize, options.db.block_cache_bytes,
      "Memory for the parts of blocks that were read last; by default an eighth of "
      "--memory.limit, of which samples take at most 64MB");
  add("--write.max-request-bytes", kPositiveSize, options.api.write.max_decoded_bytes,
      "The size of a write request, as sent and as decompressed; the latter never over 256MB. By "
      "default 64MB, and a request that is too large for --memory.limit gets 503");
  add("--web.max-bytes-in-flight", kPositiveSize, options.server.max_bytes_in_flight,
      "The bodies of all unanswered requests; past it, requests get 503. By default 256MB, or a "
      "16th of --memory.limit if that is less");
  add("--grpc.max-bytes-in-flight", kPositiveSize, options.grpc.max_bytes_in_flight,
      "The messages of all unanswered gRPC calls; past it, calls get Unavailable. By default "
      "256MB, or a 16th of --memory.limit if that is less");
  add("--query.cache-bytes", kAnySize, options.api.query_api.cache_bytes,
      "Memory for the results of range queries; 0 turns the cache off. By default 64MB, or a 32nd "
      "of --memory.limit if that is less, and never more than a 16th");
  add("--query.max-memory", kPositiveSize, options.api.query.max_memory_bytes,
      "The memory of one read; by default 2GB, and never more than the quarter of --memory.limit "
      "that all reads share");
}

void AddWriteFlags(FlagGroup flags, server::ServeOptions& options) {
  db::DbOptions& db = options.db;
  flags.Add("--write.max-labels", kPositiveCount, db.label_limits.max_labels,
            "The labels of a series");
  flags.Add("--write.max-label-bytes", kPositiveSize, db.label_limits.max_label_bytes,
            "A label's name and value together");
  flags.Add("--write.max-future", kAnyDuration, db.max_future_ms,
            "How far ahead of the clock a sample may be");
  flags.AddOptional("--storage.tsdb.out-of-order-time-window", kAnyDuration, db.late_window_ms,
                    "How far behind the newest sample a write may be; by default any amount");
}

void AddReadFlags(FlagGroup flags, api::ApiOptions& api) {
  flags.Add("--query.timeout", kTimeout, api.query.timeout_ms,
            "How long a read may take, including its time in the queue");
  flags.Add("--query.max-bytes", kPositiveSize, api.read.limits.max_query_bytes,
            "The text of one query, or the matchers of a remote read's");
  flags.Add("--storage.remote.read-concurrent-limit", kPositiveCount, api.read.concurrency,
            "Remote reads that run at once");
  flags.Add("--storage.remote.read-queue-limit", kAnyCount, api.read.max_waiting,
            "Remote reads that may wait in the queue; more get 503");
  flags.Add("--storage.remote.read-sample-limit", kAnyCount, api.read.limits.max_samples,
            "The samples of one query that is not streamed; 0 has no limit");
  flags.Add("--storage.remote.read-max-bytes-in-frame", kPositiveCount,
            api.read.limits.max_frame_bytes, "Split a streamed series only past this many bytes");
  flags.AddSwitch("--storage.remote.read-start-timestamps", api.read.limits.send_start_times,
                  "Stream start timestamps, in chunks that only Prometheus 3.11 (floats) or 3.14 "
                  "(histograms) and later read");
}

void AddQueryFlags(FlagGroup flags, server::ServeOptions& options) {
  api::QueryApiOptions& query = options.api.query_api;
  flags.Add("--query.max-concurrency", kPositiveCount, query.concurrency,
            "Queries and lookups that run at once");
  flags.Add("--query.queue-limit", kAnyCount, query.max_waiting,
            "Queries and lookups that may wait in the queue; more get 503");
  flags.Add("--query.slow-threshold", kAnyDuration, query.slow_ms,
            "Log a query or lookup that runs this long, and list it at /api/v1/status/queries");
  flags.Add("--query.max-samples", kPositiveCount, query.max_samples,
            "The samples that one query holds at once");
  flags.Add("--query.max-depth", kPositiveCount, query.parse.max_depth,
            "The levels of nesting in one query");
  flags.Add("--query.lookback-delta", kTimeout, query.lookback_ms,
            "How far back a selector looks for a sample");
  flags.Add("--query.subquery-step", kTimeout, query.subquery_step_ms,
            "The step of a subquery that names none");
  flags.AddRepeated("--query.replica-label", "NAME",
                    "Also join on this label, besides prometheus_replica and __replica__; may be "
                    "repeated. An empty value turns those two off",
                    [&](const std::string& names) {
                      for (const absl::string_view name : absl::StrSplit(names, ',')) {
                        if (name.empty() && !names.empty()) continue;
                        if (name == "__name__") {
                          return absl::InvalidArgumentError("__name__ cannot be a replica label");
                        }
                        query.replica_labels.emplace_back(name);
                      }
                      return absl::OkStatus();
                    });
  flags.AddList("--enable-feature", "NAME", options.features,
                "Prometheus's names of experimental PromQL, with commas or repeated");
  flags.AddText("--web.cors.origin", "REGEX", query.cors_origin,
                "The origins of other web pages that may read the query API; by default none");
  flags.Add("--web.search.max-limit", kAnyCount, query.max_search_limit,
            "The largest limit of a search; 0 has none");
}

void AddRuleFlags(FlagGroup flags, rules::Options& options) {
  flags.Add("--rules.max-concurrency", kPositiveCount, options.threads,
            "Groups of rules that are evaluated at once");
  flags.Add("--rules.mend-window", kAnyDuration, options.mend_window_ms,
            "How far back recorded series follow late samples and outages; 0 turns that off");
  flags.Add("--rules.alert.resend-delay", kTimeout, options.resend_delay_ms,
            "The least time before an alert is sent again");
}

void AddClusterFlags(FlagGroup flags, server::ServeOptions& options) {
  thanos::GrpcServerOptions& grpc = options.grpc;
  flags.AddText("--grpc.listen-address", "HOST:PORT", grpc.address,
                "Where to serve Thanos's Info, Store and WriteableStore; off by default");
  flags.AddText("--grpc.tls-cert-file", "FILE", grpc.tls.certificate,
                "The PEM certificate chain that turns on TLS for gRPC");
  flags.AddText("--grpc.tls-key-file", "FILE", grpc.tls.key, "The PEM key of that certificate");
  flags.AddText("--grpc.tls-client-ca-file", "FILE", grpc.tls.client_ca,
                "Take only gRPC clients with a certificate from one of these authorities");
  flags.AddSwitch(
      "--grpc.allow-unauthenticated", options.allow_open_grpc,
      "Serve gRPC to anyone on the network, though the web config asks for credentials");
  flags.AddRepeated("--label", "NAME=VALUE",
                    "An external label, which only gRPC shows; may be repeated",
                    [&](const std::string& text) {
                      return thanos::AddExternalLabel(text, options.external_labels);
                    });
  flags.AddSwitch("--refilling", options.resync.start,
                  "Take writes but refuse reads, across restarts, until POST /-/whole");
  flags.AddSwitch("--refilling-if-new", options.resync.start_if_new,
                  "As --refilling, but only if the data directory holds no database yet");
}

void AddPeerFlags(FlagGroup flags, server::ServeOptions& options) {
  flags.AddRepeated("--peer.url", "URL", options.peer_urls,
                    "A node that should hold the same data, to repair this one from; may be "
                    "repeated, and may be this node");
  flags.AddText("--peer.group", "NAME", options.peers.group, "A peer of another group is refused");
  flags.Add("--peer.interval", kTimeout, options.peers.interval_ms,
            "How often to compare with each peer; younger samples are left to their senders");
  AddAccessFlags(flags, "peer.", options.peer_client);
}

void AddLogFlags(FlagGroup flags, server::ServeOptions& options) {
  flags.AddChoice("--log.level",
                  {{"debug", LogLevel::kDebug},
                   {"info", LogLevel::kInfo},
                   {"warn", LogLevel::kWarn},
                   {"error", LogLevel::kError}},
                  options.log_level, "The least severe level to log");
  flags.AddChoice("--log.format", {{"logfmt", LogFormat::kLogfmt}, {"json", LogFormat::kJson}},
                  options.log_format, "The form of a log line");
}

}  // namespace

void AddServeFlags(CLI::App& command, server::ServeOptions& options) {
  options.db.dir = "data";
  AddWebFlags({command, "Web"}, options);
  AddStorageFlags({command, "Storage"}, options);
  AddBucketFlags({command, "Bucket"}, options);
  AddRetentionFlags({command, "Retention"}, options);
  AddCpuFlags({command, "CPU"}, options);
  AddMemoryFlags({command, "Memory"}, options);
  AddWriteFlags({command, "Limits on writes"}, options);
  AddReadFlags({command, "Limits on reads"}, options.api);
  AddQueryFlags({command, "Queries"}, options);
  AddRuleFlags({command, "Rules"}, options.rules);
  AddClusterFlags({command, "Thanos and replicas"}, options);
  AddPeerFlags({command, "Peers"}, options);
  AddLogFlags({command, "Log"}, options);
}

}  // namespace millrace::cli
