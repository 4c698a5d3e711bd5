#include "api/api.h"

#include <map>
#include <string>
#include <utility>

#include "api/envelope.h"
#include "api/openapi.h"
#include "api/rules/history_routes.h"
#include "api/web_ui_routes.h"
#include "base/log.h"
#include "base/text.h"
#include "storage/dedup/replica_labels.h"

namespace millrace::api {
namespace {

using enum http::Permission;

constexpr size_t kAdminThreads = 4;
constexpr size_t kMaxWaitingAdminRequests = 100;
constexpr size_t kMaxRuleFormBytes = 16 << 20;

http::Response NotReady() {
  return http::Response::TryAgain("Millrace is not ready: it is replaying its WAL.");
}

http::Handler Always(http::Response response) {
  return [response = std::move(response)](const http::RequestView&, http::ResponseWriter& writer) {
    writer.Reply(response);
  };
}

absl::Status AdminDisabled() {
  return absl::UnavailableError("admin APIs disabled; start with --web.enable-admin-api");
}

// For a route whose answer has nothing from the store.
http::Route Dataless(http::Route route) {
  route.serves_tenants = true;
  return route;
}

// The server refuses tenants on such a route, but it does not know the parameters of a scope.
http::Handler OnlyForTheWholeStore(http::Handler handler) {
  return [handler = std::move(handler)](const http::RequestView& request,
                                        http::ResponseWriter& writer) {
    // The body of some routes is not a form, whatever its Content-Type says.
    const bool has_form = Parameters::FromFormAndQuery(request).ok();
    const absl::StatusOr<tenancy::Scope> scope =
        ScopeOfRead(request, has_form ? BodyKind::kMayBeForm : BodyKind::kData);
    if (!scope.ok()) return writer.Reply(ApiError(scope.status()));
    if (scope->is_whole_store()) return handler(request, writer);
    writer.Reply(http::Response::Text(
        403, "this route is for the whole store, and takes no extra_label or extra_filters[]"));
  };
}

// Mimir serves Prometheus's read API under /prometheus.
void AddMimirReadRoutes(std::vector<http::Route>& routes) {
  for (size_t i = 0, count = routes.size(); i < count; ++i) {
    if (routes[i].needs != kRead || !routes[i].path.starts_with("/api/v1/")) continue;
    http::Route alias = routes[i];
    alias.path.insert(0, "/prometheus");
    routes.push_back(std::move(alias));
  }
}

}  // namespace

Api::Api(ApiOptions options, size_t io_threads)
    : options_(std::move(options)),
      io_threads_(io_threads),
      replicas_(storage::ReplicaLabelsOfFlag(options_.query_api.replica_labels)),
      replica_watch_(replicas_),
      monitor_(options_.external_url, options_.query_api.version, options_.query_api.start_time,
               replica_watch_, *options_.metrics, *options_.write_stats),
      write_(options_.write, io_threads, *options_.write_stats),
      read_(options_.read, options_.query),
      queries_(options_.query_api, options_.query, options_.resync, replicas_, replica_watch_,
               *options_.metrics),
      import_(options_.spool_dir, options_.write.memory, *options_.write_stats),
      export_(options_.query, replicas_),
      admin_("admin", {kAdminThreads, kMaxWaitingAdminRequests},
             "too many admin requests are waiting") {}

std::vector<http::Route> Api::Routes() {
  const WriteHandler write = std::bind_front(&WriteRoute::Write, &write_);
  const ViewHandler read = std::bind_front(&ReadRoute::Read, &read_);
  const WriteHandler import_data = [this](tenancy::TenantAppender& sink,
                                          const http::RequestView& request,
                                          http::ResponseWriter& writer) {
    const db::Db& db = *db_.load();
    import_.Import(sink,
                   {db.store_id(), options_.query_api.start_time, RetentionOfImport(db, sink)},
                   request, writer);
  };
  const ViewHandler export_data = std::bind_front(&ExportRoute::Export, &export_);
  const ViewHandler store_state = [this](const StoreView& store, const http::RequestView& request,
                                         http::ResponseWriter& writer) {
    if (store.scope().is_whole_store()) return monitor_.AnswerStore(*db_, request, writer);
    monitor_.AnswerScope(store.scope(), writer);
  };
  const DbHandler peer_status = [this](db::Db&, const auto& request, auto& writer) {
    peers_.AnswerStatus(request, writer);
  };
  const DbHandler answer_peer = [this](db::Db& db, const auto& request, auto& writer) {
    peers_.Answer(db, request, writer);
  };
  const ViewHandler delete_series = std::bind_front(&Api::DeleteSeries, this);
  const http::Handler metrics = std::bind_front(&StoreMonitor::AnswerMetrics, &monitor_);
  const http::Handler bucket_state = [this](const http::RequestView&,
                                            http::ResponseWriter& writer) {
    writer.Reply(DescribeBucket(options_.bucket));
  };
  const http::Handler refuse_get = std::bind_front(&WriteRoute::AnswerGet, &write_);
  // A redirect that drops the path sends a remote write to "/". It must get an error, not the web
  // UI.
  const http::Handler root = [this](const http::RequestView& request,
                                    http::ResponseWriter& writer) {
    if (WriteRoute::HasRemoteWriteHeaders(request)) return write_.AnswerGet(request, writer);
    ServeWebUi(request, writer);
  };
  const http::BodyLimit write_limit = {options_.write.max_decoded_bytes,
                                       "--write.max-request-bytes"};
  const http::BodyLimit read_limit = {options_.read.limits.max_request_bytes};
  const std::string tsdb = "/api/v1/admin/tsdb/";
  http::Route writing =
      Writing("/api/v1/write", storage::IngestProtocol::kRemoteWrite, write, write_limit);
  writing.claims_stray = WriteRoute::HasRemoteWriteHeaders;
  http::Route importing = Writing("/api/v1/import", storage::IngestProtocol::kImport, import_data,
                                  /*limit=*/std::nullopt);
  importing.has_waiting = std::bind_front(&ImportRoute::has_waiting, &import_);
  const http::Handler ready = Always(http::Response::Text(200, "Millrace is ready."));
  const AdminPlanner end_resync = std::bind_front(&Api::PlanEndResync, this);
  const AdminPlanner backfill = [this](const http::RequestView& request) {
    return PlanBackfill(options_.query_api.rules, *source_, request);
  };
  std::vector<http::Route> routes = {
      writing,
      Dataless({kWrite, {"GET"}, "/api/v1/write", refuse_get}),
      Writing("/api/v1/push", storage::IngestProtocol::kRemoteWrite, write, write_limit),
      Dataless({kWrite, {"GET"}, "/api/v1/push", refuse_get}),
      OtlpRouteAt("/api/v1/otlp/v1/metrics", io_threads_),
      OtlpRouteAt("/v1/metrics", io_threads_),
      OtlpRouteAt("/otlp/v1/metrics", io_threads_),  // Mimir's.
      Viewing({kRead, {"POST"}, "/api/v1/read", {}, read_limit}, BodyKind::kData, read),
      importing,
      Viewing({kRead, {"GET", "POST"}, "/api/v1/export", {}}, BodyKind::kMayBeForm, export_data),
      Dataless({kRead, {"GET"}, "/", root}),
      Dataless({kRead, {"GET"}, "/assets/*", ServeWebUiAsset}),
      Dataless({kRead, {"GET"}, "/graph", RedirectToQueryView}),
      {kPublic, {"GET"}, "/-/healthy", Always(http::Response::Text(200, "Millrace is healthy."))},
      {kPublic, {"GET"}, "/-/ready", WhenInSync(ready)},
      {kAdmin, {"POST", "PUT"}, "/-/whole", InBackground(end_resync)},
      {kAdmin, {"POST", "PUT"}, "/-/reload", InBackground(std::bind_front(&Api::PlanReload, this))},
      {kRead, {"GET"}, "/metrics", metrics},
      {kRead, {"GET"}, "/api/v1/status/bucket", bucket_state},
      Viewing({kRead, {"GET"}, "/api/v1/status/store", {}}, BodyKind::kData, store_state),
      {kRead, {"GET"}, "/api/v1/status/peers", WhenReady(peer_status)},
      {kRead, {"POST"}, std::string(kPeerPath), WhenReady(answer_peer), {kMaxPeerRequestBytes}},
      Viewing({kAdmin, {"POST", "PUT"}, tsdb + "delete_series", {}}, BodyKind::kMayBeForm,
              delete_series),
      {kAdmin, {"POST", "PUT"}, tsdb + "clean_tombstones", Admin(PlanCleanTombstones)},
      {kAdmin, {"POST", "PUT"}, tsdb + "snapshot", WhenInSync(Admin(PlanSnapshot))},
      {kAdmin, {"GET"}, tsdb + "snapshots", Admin(PlanListSnapshots)},
      {kAdmin, {"DELETE"}, tsdb + "snapshots/*", Admin(PlanDeleteSnapshot)},
      {kAdmin,
       {"POST"},
       tsdb + "backup",
       WhenInSync(Admin(std::bind_front(PlanBeginBackup, options_.backups)))},
      {kAdmin,
       {"POST"},
       tsdb + "backup/end",
       Admin(std::bind_front(PlanEndBackup, options_.backups))},
      {kAdmin, {"GET", "POST"}, tsdb + "retention_dry_run", Admin(PlanRetentionDryRun)},
      {kAdmin,
       {"POST"},
       "/api/v1/admin/rules/backfill",
       InBackground(backfill),
       http::BodyLimit{kMaxRuleFormBytes}},
  };
  AddQueryRoutes(routes);
  const http::Response openapi(200, "application/yaml",
                               DescribeAsOpenApi(routes, options_.query_api.version));
  AddMimirReadRoutes(routes);
  routes.push_back(Dataless({kRead, {"GET"}, "/api/v1/openapi.yaml", Always(openapi)}));
  for (http::Route& route : routes) {
    if (route.needs != kPublic && !route.serves_tenants)
      route.handler = OnlyForTheWholeStore(std::move(route.handler));
  }
  return routes;
}

http::Route Api::OtlpRouteAt(std::string path, size_t threads) {
  OtlpRoute& route = otlp_.emplace_back(options_.write, options_.query_api.lookback_ms,
                                        *options_.otlp, threads, *options_.write_stats);
  return Writing(std::move(path), storage::IngestProtocol::kOtlp,
                 std::bind_front(&OtlpRoute::Export, &route),
                 http::BodyLimit{options_.write.max_decoded_bytes, "--write.max-request-bytes"},
                 AsOtlpFailure);
}

void Api::AddQueryRoutes(std::vector<http::Route>& routes) {
  // URL encoding can turn each byte of a query into three.
  const http::BodyLimit form_limit = {3 * options_.query_api.parse.max_bytes + (64 << 10),
                                      "--query.max-bytes"};
  const http::Handler preflight = std::bind_front(&QueryRoutes::Preflight, &queries_);
  for (const QueryEndpoint& endpoint : QueryRoutes::Endpoints()) {
    const DbHandler serve = [this, &endpoint](db::Db& db, const http::RequestView& request,
                                              http::ResponseWriter& writer) {
      queries_.Serve(endpoint, db, ViewOf(request, BodyKind::kMayBeForm), request, writer);
    };
    const std::string path(endpoint.path);
    routes.push_back({kRead, {"GET"}, path, WhenReady(serve), form_limit});
    if (endpoint.has(QueryEndpoint::kPost)) routes.back().methods.emplace_back("POST");
    routes.back().serves_tenants = endpoint.serves_tenants();
    routes.push_back(Dataless({kRead, {"OPTIONS"}, path, preflight}));
  }
}

http::Handler Api::WhenReady(DbHandler handler) {
  return [this, handler = std::move(handler)](const http::RequestView& request,
                                              http::ResponseWriter& writer) {
    if (db::Db* db = db_) return handler(*db, request, writer);
    writer.Reply(NotReady());
  };
}

http::Route Api::Writing(std::string path, storage::IngestProtocol protocol, WriteHandler handler,
                         std::optional<http::BodyLimit> limit,
                         decltype(http::Route::restate_rejection) restate_rejection) {
  http::Handler when_ready = [this, protocol, restate_rejection, handler = std::move(handler)](
                                 const http::RequestView& request, http::ResponseWriter& writer) {
    const auto refuse = [&](const http::Response& rejection) {
      RecordRefusedRequest(*options_.write_stats,
                           {protocol, request.client, TenantOfWrite(request)}, rejection);
      writer.Reply(restate_rejection != nullptr ? restate_rejection(request, rejection)
                                                : rejection);
    };
    storage::Appender* const db =
        protocol == storage::IngestProtocol::kImport ? db_.load() : sink_.Get();
    if (db == nullptr) return refuse(NotReady());
    absl::StatusOr<tenancy::WriteOrigin> origin = OriginOfWrite(request, *options_.accounts);
    if (!origin.ok())
      return refuse(http::Response::Text(400, std::string(origin.status().message())));
    tenancy::TenantAppender sink(*db, *std::move(origin));
    handler(sink, request, writer);
  };
  http::Route route(kWrite, {"POST"}, std::move(path), std::move(when_ready),
                    limit.value_or(http::BodyLimit()), /*streams=*/!limit);
  route.serves_tenants = true;
  route.restate_rejection = restate_rejection;
  route.on_rejection = [this, protocol](std::string_view client, std::string_view tenant,
                                        const http::Response& rejection) {
    RecordRefusedRequest(*options_.write_stats, {protocol, client, tenant}, rejection);
  };
  return route;
}

// Answers 503 during a resync. Read routes do not need this, because their Queryable refuses reads.
http::Handler Api::WhenInSync(http::Handler handler) const {
  return [this, handler = std::move(handler)](const http::RequestView& request,
                                              http::ResponseWriter& writer) {
    if (db_ == nullptr) return writer.Reply(NotReady());
    const absl::Status sync = options_.resync ? options_.resync->CheckInSync() : absl::OkStatus();
    if (sync.ok()) return handler(request, writer);
    writer.Reply(http::Response::TryAgain(std::string(sync.message())));
  };
}

absl::StatusOr<StoreView> Api::ViewOf(const http::RequestView& request, BodyKind body) const {
  MR_ASSIGN(tenancy::Scope scope, ScopeOfRead(request, body));
  return StoreView(*db_, *source_, *options_.accounts, std::move(scope));
}

http::Route Api::Viewing(http::Route route, BodyKind body, ViewHandler handler) {
  route.handler =
      WhenReady([this, body, handler = std::move(handler)](
                    db::Db&, const http::RequestView& request, http::ResponseWriter& writer) {
        const absl::StatusOr<StoreView> store = ViewOf(request, body);
        if (store.ok()) return handler(*store, request, writer);
        writer.Reply(ApiError(store.status()));
      });
  route.serves_tenants = true;
  return route;
}

void Api::DeleteSeries(const StoreView& store, const http::RequestView& request,
                       http::ResponseWriter& writer) {
  if (!options_.enable_admin) return writer.Reply(ApiError(AdminDisabled()));
  absl::StatusOr<ScopedAction> action = PlanDeleteSeries(replicas_, request);
  if (!action.ok()) return writer.Reply(ApiError(action.status()));
  StartAdminAction([store, run = *std::move(action)](
                       const storage::ReadContext& context) mutable { return run(store, context); },
                   store.requester().lane, store.Limit(options_.query), writer);
}

void Api::MeasureTenants(const db::Db& db) const {
  // A store without tenants is never scanned for them.
  if (options_.accounts->List().empty()) return;
  MemoryBudget memory = options_.query.NewBudget();
  const db::UsageByTenant measured = db.MeasureTenants({.memory = &memory});
  std::map<tenancy::Account*, db::TenantUsage> sums;
  for (tenancy::Account* account : options_.accounts->List()) sums[account];
  for (const auto& [tenant, usage] : measured) {
    db::TenantUsage& sum = sums[&options_.accounts->Of(tenant)];
    sum.series += usage.series;
    sum.block_bytes += usage.block_bytes;
  }
  for (const auto& [account, sum] : sums) {
    account->usage.series = sum.series;
    account->usage.stored_bytes = sum.block_bytes;
  }
}

http::Handler Api::Admin(AdminPlanner plan) {
  if (options_.enable_admin) return InBackground(std::move(plan));
  return InBackground([](const http::RequestView&) { return AdminDisabled(); });
}

http::Handler Api::InBackground(AdminPlanner plan) {
  return WhenReady([this, plan = std::move(plan)](db::Db& db, const http::RequestView& request,
                                                  http::ResponseWriter& writer) {
    absl::StatusOr<AdminAction> action = plan(request);
    if (!action.ok()) return writer.Reply(ApiError(action.status()));
    StartAdminAction([&db, run = *std::move(action)](
                         const storage::ReadContext& context) mutable { return run(db, context); },
                     /*lane=*/"", options_.query, writer);
  });
}

absl::StatusOr<AdminAction> Api::PlanEndResync(const http::RequestView&) const {
  return [this](db::Db& db, const storage::ReadContext&) -> AdminResult {
    if (options_.resync != nullptr) MR_TRY(options_.resync->Finish(db));
    return http::Response(204);
  };
}

absl::StatusOr<AdminAction> Api::PlanReload(const http::RequestView& request) const {
  MR_TRY(Parameters::Strictly(request, {}).status());
  return [this](db::Db& db, const storage::ReadContext&) -> AdminResult {
    const absl::Status reloaded = options_.reload(db);
    if (reloaded.ok()) return http::Response(200);
    return http::Response::Text(500, Cat("failed to reload config: ", reloaded.message()));
  };
}

void Api::StartAdminAction(absl::AnyInvocable<AdminResult(const storage::ReadContext&)> action,
                           const std::string& lane, const QueryLimits& limits,
                           http::ResponseWriter& writer) {
  tenancy::Job run = [limits, &writer, action = std::move(action)](size_t) mutable {
    MemoryBudget memory = limits.NewBudget();
    storage::ReadContext context = limits.NewContext(writer);
    context.memory = &memory;
    const absl::StatusOr<http::Response> response = action(context);
    if (response.ok()) return writer.Reply(*response);
    Log(LogLevel::kWarn, "an admin request failed", {{"err", response.status()}});
    writer.Reply(ApiError(response.status()));
  };
  const absl::Status queued = admin_.Post({lane}, std::move(run));
  if (!queued.ok()) writer.Reply(http::Response::TryAgain(std::string(queued.message())));
}

}  // namespace millrace::api
