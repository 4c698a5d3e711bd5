#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/work_queue.h"
#include "db/db.h"
#include "db/tools/resync.h"
#include "api/admin/admin_routes.h"
#include "api/read/export_route.h"
#include "api/ingest/import_route.h"
#include "api/query/query_routes.h"
#include "api/read/read_route.h"
#include "http/server/route.h"
#include "api/admin/store_monitor.h"
#include "api/ingest/write_route.h"

namespace millrace {

struct ApiOptions {
  WriteLimits write;
  ReadOptions read;
  QueryLimits query;
  QueryApiOptions query_api;
  bool enable_admin = false;  // --web.enable-admin-api
  std::function<absl::Status(Db&)> reload;  // Reads the config files again. It may block.
  std::string external_url;                 // --web.external-url
  Resync* resync = nullptr;                 // Null for a folder that is always whole.
  std::string spool_dir;                    // Where an upload may wait.
};

// Every route that Millrace serves. Must outlive the server that has its routes.
class Api {
 public:
  Api(ApiOptions options, size_t io_threads);

  // The route table.
  std::vector<Route> Routes();

  // Until this call, the routes that need data answer 503. Reads go to `source`, which is `db` and
  // whatever is served beside it. Both must outlive this object.
  void SetReady(Db& db, const Queryable& source) {
    source_ = &source;
    monitor_.Watch(db);
    db_ = &db;
  }
  // The owner calls it about once a second.
  void Tick(const Db& db) { monitor_.Tick(db); }
  // Likewise, after SetReady(). It reads from the store, so it may take a while.
  void WatchReplicas() { replica_watch_.CheckRecent(*source_, SystemClock().NowMs()); }

 private:
  using DbHandler = std::function<void(Db&, const RequestView&, ResponseWriter&)>;
  using QueryableHandler = std::function<void(const Queryable&, const RequestView&, ResponseWriter&)>;
  using AdminPlanner = std::function<absl::StatusOr<AdminAction>(const RequestView&)>;

  void AddQueryRoutes(std::vector<Route>& routes);
  Handler WhenReady(DbHandler handler);
  // Without a limit, the body is streamed.
  Route Writing(std::string path, IngestProtocol channel, DbHandler handler,
                std::optional<BodyLimit> limit);
  Handler WhenInSync(Handler handler) const;
  Handler Reading(QueryableHandler handler);
  Handler Admin(AdminPlanner plan);
  void FinishResync(Db& db, const RequestView& request, ResponseWriter& writer);
  void Reload(Db& db, const RequestView& request, ResponseWriter& writer);
  void StartAdminAction(AdminAction action, Db& db, ResponseWriter& writer);

  const ApiOptions options_;
  std::atomic<Db*> db_ = nullptr;
  const Queryable* source_ = nullptr;  // Set before `db_`.
  const ReplicaJoiner replicas_;
  ReplicaWatch replica_watch_;
  StoreMonitor monitor_;
  WriteRoute write_;
  ReadRoute read_;
  QueryRoutes queries_;
  ImportRoute import_;
  ExportRoute export_;
  WorkQueue admin_;
};

}  // namespace millrace
