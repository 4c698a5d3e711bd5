#include "api/api.h"

#include <string>
#include <utility>

#include "api/envelope.h"
#include "api/openapi.h"
#include "api/web_ui_routes.h"
#include "base/log.h"
#include "base/text.h"
#include "storage/dedup/replica_labels.h"

namespace millrace::api {
namespace {

using enum http::Permission;

constexpr size_t kAdminThreads = 4;
constexpr size_t kMaxWaitingAdminRequests = 100;

http::Response NotReady() {
  return http::Response::TryAgain("Millrace is not ready: it is replaying its WAL.");
}

http::Handler Always(http::Response response) {
  return [response = std::move(response)](const http::RequestView&, http::ResponseWriter& writer) {
    writer.Reply(response);
  };
}

}  // namespace

Api::Api(ApiOptions options, size_t io_threads)
    : options_(std::move(options)),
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
      admin_("admin", kAdminThreads) {}

std::vector<http::Route> Api::Routes() {
  const DbHandler write = std::bind_front(&WriteRoute::Write, &write_);
  const QueryableHandler read = std::bind_front(&ReadRoute::Read, &read_);
  const DbHandler import_data = [this](db::Db& db, const http::RequestView& request,
                                       http::ResponseWriter& writer) {
    import_.Import(db, {db.store_id(), options_.query_api.start_time}, request, writer);
  };
  const QueryableHandler export_data = std::bind_front(&ExportRoute::Export, &export_);
  const DbHandler store_state = std::bind_front(&StoreMonitor::AnswerStore, &monitor_);
  const http::Handler metrics = std::bind_front(&StoreMonitor::AnswerMetrics, &monitor_);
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
  std::vector<http::Route> routes = {
      writing,
      {kWrite, {"GET"}, "/api/v1/write", refuse_get},
      {kRead, {"POST"}, "/api/v1/read", Reading(read), read_limit},
      importing,
      {kRead, {"GET", "POST"}, "/api/v1/export", Reading(export_data)},
      {kRead, {"GET"}, "/", root},
      {kRead, {"GET"}, "/assets/*", ServeWebUiAsset},
      {kPublic, {"GET"}, "/-/healthy", Always(http::Response::Text(200, "Millrace is healthy."))},
      {kPublic, {"GET"}, "/-/ready", WhenInSync(ready)},
      {kAdmin, {"POST", "PUT"}, "/-/whole", InBackground(end_resync)},
      {kAdmin, {"POST", "PUT"}, "/-/reload", InBackground(std::bind_front(&Api::PlanReload, this))},
      {kRead, {"GET"}, "/metrics", metrics},
      {kRead, {"GET"}, "/api/v1/status/store", WhenReady(store_state)},
      {kAdmin,
       {"POST", "PUT"},
       tsdb + "delete_series",
       Admin(std::bind_front(PlanDeleteSeries, std::cref(replicas_)))},
      {kAdmin, {"POST", "PUT"}, tsdb + "clean_tombstones", Admin(PlanCleanTombstones)},
      {kAdmin, {"POST", "PUT"}, tsdb + "snapshot", WhenInSync(Admin(PlanSnapshot))},
      {kAdmin, {"GET"}, tsdb + "snapshots", Admin(PlanListSnapshots)},
      {kAdmin, {"DELETE"}, tsdb + "snapshots/*", Admin(PlanDeleteSnapshot)},
      {kAdmin, {"GET", "POST"}, tsdb + "retention_dry_run", Admin(PlanRetentionDryRun)},
  };
  AddQueryRoutes(routes);
  const http::Response openapi(200, "application/yaml",
                               DescribeAsOpenApi(routes, options_.query_api.version));
  routes.push_back({kRead, {"GET"}, "/api/v1/openapi.yaml", Always(openapi)});
  return routes;
}

void Api::AddQueryRoutes(std::vector<http::Route>& routes) {
  // URL encoding can turn each byte of a query into three.
  const http::BodyLimit form_limit = {3 * options_.query_api.parse.max_bytes + (64 << 10),
                                      "--query.max-bytes"};
  const http::Handler preflight = std::bind_front(&QueryRoutes::Preflight, &queries_);
  for (const QueryEndpoint& endpoint : QueryRoutes::Endpoints()) {
    const DbHandler serve = [this, &endpoint](db::Db& db, const http::RequestView& request,
                                              http::ResponseWriter& writer) {
      queries_.Serve(endpoint, db, *source_, request, writer);
    };
    const std::string path(endpoint.path);
    routes.push_back({kRead, {"GET"}, path, WhenReady(serve), form_limit});
    if (endpoint.has(QueryEndpoint::kPost)) routes.back().methods.emplace_back("POST");
    routes.push_back({kRead, {"OPTIONS"}, path, preflight});
  }
}

http::Handler Api::WhenReady(DbHandler handler) {
  return [this, handler = std::move(handler)](const http::RequestView& request,
                                              http::ResponseWriter& writer) {
    if (db::Db* db = db_) return handler(*db, request, writer);
    writer.Reply(NotReady());
  };
}

http::Route Api::Writing(std::string path, storage::IngestProtocol protocol, DbHandler handler,
                         std::optional<http::BodyLimit> limit) {
  http::Handler when_ready = [this, protocol, handler = std::move(handler)](
                                 const http::RequestView& request, http::ResponseWriter& writer) {
    if (db::Db* db = db_) return handler(*db, request, writer);
    RecordRefusedRequest(*options_.write_stats, protocol, request.client, NotReady());
    writer.Reply(NotReady());
  };
  http::Route route(kWrite, {"POST"}, std::move(path), std::move(when_ready),
                    limit.value_or(http::BodyLimit()), /*streams=*/!limit);
  route.on_rejection =
      std::bind_front(RecordRefusedRequest, std::ref(*options_.write_stats), protocol);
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

http::Handler Api::Reading(QueryableHandler handler) {
  return WhenReady([this, handler = std::move(handler)](db::Db&, const http::RequestView& request,
                                                        http::ResponseWriter& writer) {
    handler(*source_, request, writer);
  });
}

http::Handler Api::Admin(AdminPlanner plan) {
  if (options_.enable_admin) return InBackground(std::move(plan));
  return InBackground([](const http::RequestView&) {
    return absl::UnavailableError("admin APIs disabled; start with --web.enable-admin-api");
  });
}

http::Handler Api::InBackground(AdminPlanner plan) {
  return WhenReady([this, plan = std::move(plan)](db::Db& db, const http::RequestView& request,
                                                  http::ResponseWriter& writer) {
    absl::StatusOr<AdminAction> action = plan(request);
    if (!action.ok()) return writer.Reply(ApiError(action.status()));
    StartAdminAction(*std::move(action), db, writer);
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

void Api::StartAdminAction(AdminAction action, db::Db& db, http::ResponseWriter& writer) {
  Task run = [this, &db, &writer, action = std::move(action)]() mutable {
    MemoryBudget memory = options_.query.NewBudget();
    storage::ReadContext context = options_.query.NewContext(writer);
    context.memory = &memory;
    const absl::StatusOr<http::Response> response = action(db, context);
    if (response.ok()) return writer.Reply(*response);
    Log(LogLevel::kWarn, "an admin request failed", {{"err", response.status()}});
    writer.Reply(ApiError(response.status()));
  };
  if (!admin_.TryPost(std::move(run), kMaxWaitingAdminRequests)) {
    writer.Reply(http::Response::TryAgain("too many admin requests are waiting"));
  }
}

}  // namespace millrace::api
