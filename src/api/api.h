#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "api/admin/admin_routes.h"
#include "api/admin/bucket_status.h"
#include "api/admin/peer_routes.h"
#include "api/admin/store_monitor.h"
#include "api/ingest/awaited_sink.h"
#include "api/ingest/import_route.h"
#include "api/ingest/otlp_route.h"
#include "api/ingest/write_route.h"
#include "api/query/query_routes.h"
#include "api/read/export_route.h"
#include "api/read/read_route.h"
#include "api/tenants/request_scope.h"
#include "api/tenants/store_view.h"
#include "base/clock.h"
#include "db/db.h"
#include "db/tools/resync.h"
#include "http/server/route.h"

namespace millrace::api {

struct ApiOptions {
  remote::WriteLimits write;
  ReadOptions read;
  QueryLimits query;
  QueryApiOptions query_api;
  bool enable_admin = false;                    // --web.enable-admin-api
  std::function<absl::Status(db::Db&)> reload;  // Reads the config files again. It may block.
  std::string external_url;                     // --web.external-url
  db::Resync* resync = nullptr;                 // May be null: no resync.
  backup::BackupTracker* backups = nullptr;     // Required. Must outlive the routes.
  BucketParts bucket;
  std::string spool_dir;  // For the temporary files of imports.
  std::shared_ptr<otlp::CurrentSettings> otlp = std::make_shared<otlp::CurrentSettings>();
  // These are required, and must outlive the routes.
  MetricRegistry* metrics = nullptr;
  storage::WriteStats* write_stats = nullptr;
  tenancy::Accounts* accounts = nullptr;
};

// All of Millrace's HTTP routes. It owns the objects that answer them, and must outlive the server.
//
// Routes() is the route table. Each row has the permission that the route needs, its methods, its
// path and its handler:
//
//   {kRead, {"GET"}, "/metrics", metrics},
//
// The server starts listening before the database is open, so a handler that needs data is wrapped.
// WhenReady() answers 503 until the WAL is replayed, WhenInSync() also during a resync,
// InBackground() runs the work on an admin thread, and Admin() also requires
// --web.enable-admin-api. The routes of Prometheus's query API have a table of their own, in
// api/query/query_routes.cc.
//
// Such a row is for the whole store: a request with a tenant, extra_label or extra_filters[] gets
// 403. A route serves those only if it is made by Writing() or Viewing(), whose handlers get the
// request's part of the store in place of the database, or by Dataless().
class Api {
 public:
  Api(ApiOptions options, size_t io_threads);

  // The route table.
  std::vector<http::Route> Routes();
  // A route that takes OTLP at `path`. Its requests must number their threads below `threads`.
  http::Route OtlpRouteAt(std::string path, size_t threads);

  // Remote write and OTLP go to `sink` from now on. It must outlive this object.
  void SetWritable(storage::Appender& sink) { sink_.Set(sink); }
  // Until this call, the routes that need data answer 503. Reads go to `source`, which is `db` plus
  // the files of --arrow.path. Both must outlive this object.
  void SetReady(db::Db& db, const storage::Queryable& source) {
    source_ = &source;
    monitor_.Watch(db);
    db_ = &db;
    SetWritable(db);
  }
  // Call it before SetReady().
  void SetPeers(peers::Node& node) { peers_.Serve(node); }
  // The owner calls it about once a second.
  void Tick(const db::Db& db) {
    monitor_.Tick(db);
    queries_.Tick();
  }
  size_t cached_bytes() const { return queries_.cached_bytes(); }
  // Updates the series and bytes of each tenant's account. It reads from the store too.
  void MeasureTenants(const db::Db& db) const;
  // Called about once a second after SetReady(). It reads from the store, so it may take a while.
  void WatchReplicas() { replica_watch_.CheckRecent(*source_, SystemClock().NowMs()); }

 private:
  using DbHandler = std::function<void(db::Db&, const http::RequestView&, http::ResponseWriter&)>;
  using ViewHandler =
      std::function<void(const StoreView&, const http::RequestView&, http::ResponseWriter&)>;
  // The appender lives until the handler returns. A handler that writes later must copy it.
  using WriteHandler = std::function<void(tenancy::TenantAppender&, const http::RequestView&,
                                          http::ResponseWriter&)>;
  using AdminPlanner = std::function<absl::StatusOr<AdminAction>(const http::RequestView&)>;

  void AddQueryRoutes(std::vector<http::Route>& routes);
  http::Handler WhenReady(DbHandler handler);
  // A POST route that stores data, and records its rejections. Without `limit`, the body is
  // streamed.
  http::Route Writing(std::string path, storage::IngestProtocol protocol, WriteHandler handler,
                      std::optional<http::BodyLimit> limit,
                      decltype(http::Route::restate_rejection) restate_rejection = nullptr);
  http::Handler WhenInSync(http::Handler handler) const;
  // `route`, with `handler` as its handler.
  http::Route Viewing(http::Route route, BodyKind body, ViewHandler handler);
  absl::StatusOr<StoreView> ViewOf(const http::RequestView& request, BodyKind body) const;
  void DeleteSeries(const StoreView& store, const http::RequestView& request,
                    http::ResponseWriter& writer);
  http::Handler Admin(AdminPlanner plan);
  http::Handler InBackground(AdminPlanner plan);
  absl::StatusOr<AdminAction> PlanEndResync(const http::RequestView& request) const;
  absl::StatusOr<AdminAction> PlanReload(const http::RequestView& request) const;
  void StartAdminAction(absl::AnyInvocable<AdminResult(const storage::ReadContext&)> action,
                        const std::string& lane, const QueryLimits& limits,
                        http::ResponseWriter& writer);

  const ApiOptions options_;
  const size_t io_threads_;
  AwaitedSink sink_;
  std::atomic<db::Db*> db_ = nullptr;
  const storage::Queryable* source_ = nullptr;  // Set before `db_`.
  const storage::ReplicaJoiner replicas_;
  storage::ReplicaWatch replica_watch_;
  StoreMonitor monitor_;
  WriteRoute write_;
  std::deque<OtlpRoute> otlp_;
  ReadRoute read_;
  QueryRoutes queries_;
  ImportRoute import_;
  ExportRoute export_;
  PeerRoutes peers_;
  tenancy::FairQueue admin_;
};

}  // namespace millrace::api
