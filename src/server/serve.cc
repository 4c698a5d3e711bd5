#include "server/serve.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <future>
#include <initializer_list>
#include <memory>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "arrow/directory/arrow_directory.h"
#include "backup/backup_tracker.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/mutex.h"
#include "base/periodic_task.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "config/config_file.h"
#include "config/web_config_file.h"
#include "db/db.h"
#include "http/auth/local_names.h"
#include "http/auth/web_policy.h"
#include "http/net/url.h"
#include "notifier/notifier.h"
#include "rules/manager.h"
#include "server/bucket_link.h"
#include "server/grpc_node.h"
#include "server/memory_limit.h"
#include "server/otlp_listener.h"
#include "server/peer_node.h"
#include "storage/dedup/replica_labels.h"

namespace millrace::server {
namespace {

// One writes the WAL, one applies, and the others send replies.
constexpr size_t kMaxCommitThreads = 4;
constexpr size_t kMaxApplyThreads = 8;
constexpr std::chrono::seconds kAlertDrainTime(5);

sigset_t SignalSet(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

// Threads inherit the mask, so these signals reach only the main thread, when it asks for them.
void HoldSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  const sigset_t held = SignalSet({SIGTERM, SIGINT, SIGHUP});
  pthread_sigmask(SIG_BLOCK, &held, nullptr);
}

// A stop signal during `step` ends the process at once. Each acknowledged write is synced, and the
// data directory survives a kill at any point.
absl::Status RunUnlessStopped(absl::FunctionRef<absl::Status()> step) {
  auto opening = std::async(std::launch::async, step);
  const sigset_t stop = SignalSet({SIGTERM, SIGINT});
  const timespec no_wait = {};
  while (opening.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    if (sigtimedwait(&stop, nullptr, &no_wait) > 0) {
      Log(LogLevel::kInfo, "stopped during the replay");
      std::_Exit(EXIT_SUCCESS);
    }
  }
  return opening.get();
}

// Returns null if `dir` is empty.
absl::StatusOr<std::unique_ptr<arrow::ArrowDirectory>> OpenArrowDirectory(const std::string& dir) {
  if (dir.empty()) return nullptr;
  absl::StatusOr<std::unique_ptr<arrow::ArrowDirectory>> files = arrow::ArrowDirectory::Open(dir);
  MR_TRY(Annotate(files.status(), "--arrow.path"));
  Log(LogLevel::kInfo, "serving Arrow files", {{"path", dir}, {"files", (*files)->file_count()}});
  return files;
}

// The link in a notification is opened on another machine, so it must name this one.
std::string UrlForAlerts(const http::ServerOptions& server, bool has_tls) {
  if (!server.external_url.empty()) return server.external_url;
  const ListenAddressView bound = ParseListenAddress(server.address).value_or(ListenAddressView());
  const bool is_any_host = !bound.host || bound.host == "0.0.0.0" || bound.host == "::";
  return Cat(has_tls ? "https://" : "http://",
             is_any_host ? Cat(http::HostName(), ":", bound.port) : server.address,
             server.route_prefix);
}

std::vector<rules::ServedFile> ServedFilesOf(const arrow::ArrowDirectory* directory) {
  std::vector<rules::ServedFile> files;
  if (directory == nullptr) return files;
  directory->ForEachFile([&](std::string_view metric, std::string version) {
    files.push_back({std::move(version), std::string(metric)});
  });
  return files;
}

void AnnounceReady(const http::Server& server) {
  Log(LogLevel::kInfo,
      "ready; add the write entry to prometheus.yml, and give Grafana the URL as a Prometheus "
      "data source",
      {{"write", Cat("remote_write: [{url: '", server.url(),
                     "/api/v1/write', send_native_histograms: true}]")},
       {"url", server.url()}});
}

absl::Status ApplyConfigFile(const std::string& config_file, db::Db& db, const api::ApiOptions& api,
                             notifier::Notifier& notifier) {
  MR_ASSIGN(const config::Config config, config::LoadConfig(config_file));
  MR_ASSIGN(std::vector<rules::GroupSpec> rule_groups,
            config::LoadRuleFiles(config.rules, config_file, api.query_api.parse));
  db::RetentionPolicy policy = db.retention();
  policy.rules = config.retention;
  MR_TRY(db.SetRetention(std::move(policy)));
  db.SetSeriesRules(config.series);
  api.accounts->SetRules(config.tenants);
  api.otlp->Set(config.otlp);
  notifier.Apply(config.alerting);
  api.query_api.rules->Apply(std::move(rule_groups), config.rules.globals);
  api.query_api.config->Set(config::FormatShownConfig(config));
  Log(LogLevel::kInfo, "reloaded the config file",
      {{"retention_rules", config.retention.size()},
       {"drop_rules", config.series.drop.size()},
       {"active_series", db.stats().active_series}});
  return absl::OkStatus();
}

// Reads both config files again, for SIGHUP and POST /-/reload. Logs its errors. Thread-safe.
class Reloader {
 public:
  Reloader(std::string config_file, config::WebConfigFile* web_config, const api::ApiOptions& api,
           notifier::Notifier& notifier, MetricRegistry* registry)
      : config_file_(std::move(config_file)),
        web_config_(web_config),
        api_(api),
        notifier_(notifier),
        metric_(registry,
                {"millrace_config_last_reload_successful",
                 "0 if --config.file was refused at the last reload, and the old rules stay."},
                [this] { return is_in_force_.load(); }) {}

  void set_server(http::Server& server) { server_ = &server; }

  absl::Status Reload(db::Db& db) {
    const MutexLock lock(mutex_);
    absl::Status status = web_config_ != nullptr ? web_config_->Reload(*server_) : absl::OkStatus();
    if (config_file_.empty()) {
      if (web_config_ == nullptr) Log(LogLevel::kWarn, "there is no --config.file to reload");
      return status;
    }
    const absl::Status applied = ApplyConfigFile(config_file_, db, api_, notifier_);
    is_in_force_ = applied.ok();
    if (!applied.ok())
      Log(LogLevel::kError, "cannot reload the config file; the old rules stay",
          {{"err", applied}});
    status.Update(applied);
    return status;
  }

 private:
  const std::string config_file_;
  config::WebConfigFile* const web_config_;
  const api::ApiOptions& api_;
  notifier::Notifier& notifier_;
  http::Server* server_ = nullptr;
  Mutex mutex_;
  std::atomic<bool> is_in_force_ = true;
  const SampledMetric metric_;
};

// Sets `bucket`, which has work to do after the database has closed.
absl::Status Serve(ServeOptions options, MetricRegistry& registry,
                   std::unique_ptr<BucketLink>& bucket) {
  // Each of these uses those above it, so it must be destroyed before them.
  storage::WriteStats write_stats(&registry);
  options.server.metrics = options.api.metrics = options.resync.metrics = &registry;
  options.db.metrics = std::make_shared<db::DbMetrics>(&registry);
  options.api.write.memory_rejections = &options.db.metrics->memory_rejections;
  options.api.write_stats = &write_stats;
  tenancy::Accounts accounts(&registry, options.api.query.shared_memory);
  accounts.SetRules(options.tenant_rules);
  options.api.accounts = &accounts;
  MR_ASSIGN(bucket, BucketLink::Open(options, registry));
  const std::unique_ptr<Executor> commits =
      NewThreadPool("commit", std::clamp<size_t>(UsableCores(), 2, kMaxCommitThreads) +
                                  options.db.apply_threads - 1);
  MR_ASSIGN(const std::unique_ptr<arrow::ArrowDirectory> arrow_files,
            OpenArrowDirectory(options.arrow_dir));
  MR_ASSIGN(const std::unique_ptr<db::Resync> resync,
            db::Resync::Open(io::PosixFileSystem(), options.db.dir, options.resync));
  options.api.resync = resync.get();
  backup::BackupTracker backups(io::PosixFileSystem(), options.db.dir, SystemClock(), &registry);
  options.api.backups = &backups;
  notifier::Notifier notifier(&registry);
  notifier.Apply(std::move(options.alerting));
  options.api.query_api.notifier = &notifier;
  const PeriodicTask alert_targets("alert-targets", [&] {
    notifier.RefreshTargets();
    return absl::OkStatus();
  });
  MR_ASSIGN(const auto web_config, config::WebConfigFile::Open(options.web_config_file, &registry));
  const bool has_tls = web_config != nullptr && web_config->policy()->tls() != nullptr;
  options.rules.external_url = UrlForAlerts(options.server, has_tls);
  rules::Manager rule_manager({io::PosixFileSystem(), options.db.dir, SystemClock(), &registry,
                               std::bind_front(&notifier::Notifier::Send, &notifier)},
                              options.rules);
  rule_manager.Apply(std::move(options.rule_groups), options.rule_globals);
  options.db.observer = options.api.query_api.rules = &rule_manager;
  options.peers.is_recorded = std::bind_front(&rules::Manager::HasRecorded, &rule_manager);
  options.peers.on_repaired_series = std::bind_front(&rules::Manager::AfterRepair, &rule_manager);
  std::unique_ptr<db::Db> db;
  MR_ASSIGN(const std::unique_ptr<PeerNode> peer_node, PeerNode::Prepare(options));
  std::unique_ptr<storage::Queryable> with_arrow_files;
  std::unique_ptr<storage::Queryable> source;
  const auto is_protected = [&] {
    return web_config != nullptr && web_config->policy()->is_protected();
  };
  if (is_protected()) MR_TRY(CheckGrpcIsProtected(options));
  Reloader reloader(options.config_file, web_config.get(), options.api, notifier, &registry);
  options.api.reload = std::bind_front(&Reloader::Reload, &reloader);
  api::Api api(options.api, options.server.threads);
  http::ServerOptions listening = options.server;
  if (web_config != nullptr) listening.policy = web_config->policy();
  MR_ASSIGN(const std::unique_ptr<http::Server> server,
            http::Server::Start(listening, api.Routes()));
  reloader.set_server(*server);
  const auto web_config_watch = web_config != nullptr ? web_config->Watch(*server) : nullptr;
  Log(LogLevel::kInfo, "listening",
      {{"address", server->address()}, {"version", MILLRACE_VERSION}, {"path", options.db.dir}});

  // A flush that is due wakes maintenance at once. Otherwise a backfill would stall before each
  // flush.
  const auto maintenance_pause = std::make_shared<TaskPause>();
  options.db.on_flush_due = [maintenance_pause] { maintenance_pause->Skip(); };
  MR_TRY(RunUnlessStopped([&] {
    if (bucket != nullptr) MR_TRY(bucket->Join());
    MR_ASSIGN(db,
              db::Db::OpenForWrites({io::PosixFileSystem(), SystemClock(), *commits}, options.db));
    return absl::OkStatus();
  }));
  const MemoryWatch memory_watch(*options.db.memory, *db, [&api] { return api.cached_bytes(); });
  // Peers must hear of every write, and series limits must know every series.
  if (peer_node == nullptr && options.db.series_rules.limits.empty()) api.SetWritable(*db);
  MR_TRY(RunUnlessStopped([&] { return db->Replay(); }));
  MR_TRY(resync->FindInheritedMarker());
  auto uploads = bucket != nullptr ? bucket->StartUploads(*db) : nullptr;
  if (peer_node != nullptr) {
    MR_TRY(
        peer_node->Start({io::PosixFileSystem(), SystemClock(), *commits}, *db, options, *resync));
    api.SetPeers(peer_node->node());
  }
  const PeriodicTask tick("tick", [&] {
    api.Tick(*db);
    return db->Tick();
  });
  const PeriodicTask maintenance(
      "maintenance", [&] { return db->Maintain(); }, maintenance_pause);
  const PeriodicTask head_image("head-image", [&] { return db->SaveHeadImage(); });
  if (arrow_files != nullptr) with_arrow_files = arrow_files->Beside(*db);
  source = resync->Guard(with_arrow_files != nullptr ? *with_arrow_files : *db);
  MR_TRY(rule_manager.Start(*db, *source, ServedFilesOf(arrow_files.get())));
  const absl::Cleanup stop_rules = [&] { rule_manager.Stop(); };
  MR_ASSIGN(const std::unique_ptr<thanos::GrpcServer> grpc,
            StartGrpcNode(options, *db, *source, *resync, MakeGrpcGate(options, is_protected)));
  MR_ASSIGN(const std::unique_ptr<thanos::GrpcServer> otlp,
            StartOtlpListener(options, api, web_config.get()));
  api.SetReady(*db, *source);
  if (peer_node != nullptr) peer_node->BeginRepairs();
  const PeriodicTask replica_watch("replica-watch", [&] {
    api.WatchReplicas();
    return absl::OkStatus();
  });
  const PeriodicTask tenant_usage("tenant-usage", [&] {
    api.MeasureTenants(*db);
    return absl::OkStatus();
  });
  if (resync->awaits_operator())
    Log(LogLevel::kWarn, "refilling: writes are taken, and reads refused until POST /-/whole");
  AnnounceReady(*server);

  const sigset_t awaited = SignalSet({SIGTERM, SIGINT, SIGHUP});
  for (int signal = 0; sigwait(&awaited, &signal) == 0 && signal == SIGHUP;)
    reloader.Reload(*db).IgnoreError();

  Log(LogLevel::kInfo, "stopping");
  if (peer_node != nullptr) peer_node->Stop();
  const std::chrono::milliseconds timeout(options.shutdown_timeout_ms);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const auto grpc_drained = std::async(std::launch::async, [&] {
    if (grpc != nullptr) grpc->Drain(deadline);
  });
  const auto otlp_drained = std::async(std::launch::async, [&] {
    if (otlp != nullptr) otlp->Drain(deadline);
  });
  if (!server->Drain(deadline)) {
    Log(LogLevel::kWarn, "cancelling the requests that outlasted --web.shutdown-timeout");
  }
  uploads.reset();
  if (bucket != nullptr) bucket->CatchUp(*db, deadline);
  db->StopMaintenance();
  rule_manager.Stop();
  notifier.Drain(std::chrono::steady_clock::now() + kAlertDrainTime);
  return absl::OkStatus();
}

absl::Status CompleteQueryApi(ServeOptions& options) {
  api::QueryApiOptions& query = options.api.query_api;
  query.parse.max_bytes = options.api.read.limits.max_query_bytes;
  query.version = MILLRACE_VERSION;
  query.serves_admin = options.api.enable_admin;
  query.start_time = SystemClock().NowMs();
  for (const std::string& name : options.features) {
    // An unknown name is only a warning, as in Prometheus, so that its list of features can be
    // copied. Search is always on.
    if (query.parse.features.Enable(name) || name == "search-api") continue;
    Log(LogLevel::kWarn, "--enable-feature ignores an unknown name", {{"name", name}});
  }
  return Annotate(Matcher::Create(MatchType::kRegex, "origin", query.cors_origin).status(),
                  "--web.cors.origin");
}

// Rules have the settings and the limits of queries.
void CompleteRules(ServeOptions& options) {
  const api::QueryApiOptions& query = options.api.query_api;
  options.rules.parse = query.parse;
  options.rules.lookback_ms = query.lookback_ms;
  options.rules.subquery_step_ms = query.subquery_step_ms;
  options.rules.max_samples = query.max_samples;
  options.rules.timeout_ms = options.api.query.timeout_ms;
  options.rules.max_memory_bytes = options.api.query.max_memory_bytes;
  options.rules.replica_labels = storage::ReplicaLabelsOfFlag(query.replica_labels);
}

// Fills in the options that no flag sets by itself.
absl::Status Complete(ServeOptions& options) {
  if (options.db.dir.find("://") != std::string::npos) {
    return absl::InvalidArgumentError(
        "--storage.tsdb.path is a local directory, not a URL. To keep the store in a bucket, name "
        "that in the file of --objstore.config-file");
  }
  MR_TRY(http::NormalizeWebRoot(options.server.external_url, options.server.route_prefix));
  options.server.threads = UsableCores();
  // Applying is a tenth of a write's work, so one thread keeps up with a few cores.
  options.db.apply_threads = std::clamp<size_t>(UsableCores() / 4, 1, kMaxApplyThreads);
  options.api.write.labels = options.db.label_limits;
  options.api.external_url = options.server.external_url;
  options.api.spool_dir = options.db.dir;
  MR_TRY(CompleteQueryApi(options));
  CompleteRules(options);
  if (options.config_file.empty()) return absl::OkStatus();
  MR_ASSIGN(config::Config config, config::LoadConfig(options.config_file));
  options.api.query_api.config->Set(config::FormatShownConfig(config));
  options.db.retention.rules = std::move(config.retention);
  options.db.series_rules = std::move(config.series);
  options.tenant_rules = std::move(config.tenants);
  options.api.otlp->Set(config.otlp);
  options.alerting = std::move(config.alerting);
  options.rule_globals = config.rules.globals;
  MR_ASSIGN(options.rule_groups,
            config::LoadRuleFiles(config.rules, options.config_file, options.rules.parse));
  return absl::OkStatus();
}

}  // namespace

absl::Status RunServe(ServeOptions options) {
  HoldSignals();
  // Each core's threads keep buffers, which would leave a small limit no room for writes.
  constexpr uint64_t kMemoryForACore = 16 << 20;
  SetUsableCores(std::min<uint64_t>(options.cores > 0 ? options.cores : UsableCores(),
                                    options.memory_limit_bytes / kMemoryForACore));
  MetricRegistry registry;
  db::MemoryGuard memory(options.memory_limit_bytes, &registry);
  absl::Status status = ShareOutMemory(memory, options);
  if (status.ok()) status = Complete(options);
  std::unique_ptr<BucketLink> bucket;
  if (status.ok()) status = Serve(std::move(options), registry, bucket);
  absl::Status shipped = bucket != nullptr ? bucket->Finish() : absl::OkStatus();
  if (status.ok() && !shipped.ok()) {
    Log(LogLevel::kError, "stopped, but the bucket may lack data", {{"err", shipped}});
    return shipped;
  }
  if (status.ok()) {
    Log(LogLevel::kInfo, "stopped");
  } else {
    Log(LogLevel::kError, "cannot start", {{"err", status}});
  }
  return status;
}

}  // namespace millrace::server
