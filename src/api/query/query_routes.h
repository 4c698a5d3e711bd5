#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "api/query/query_call.h"
#include "api/query/query_tracker.h"
#include "api/query_limits.h"
#include "base/log_limiter.h"
#include "base/work_queue.h"
#include "db/tools/resync.h"
#include "storage/dedup/replica_watch.h"

namespace millrace::api {

struct QueryEndpoint {
  enum Trait : unsigned {
    kPost = 1,       // Takes POST as well as GET.
    kEvaluates = 2,  // Evaluates PromQL, and takes a `timeout`.
    kQuick = 4,      // Answered on the I/O thread, with no queue and no tracking.
    kNeedsSync = 8,  // Reads the Db directly, so it must be refused during a resync.
  };
  bool has(Trait trait) const { return (traits & trait) != 0; }
  bool serves_tenants() const { return !std::holds_alternative<StoreHandler>(handler); }
  bool is(QueryHandler other) const { return handler == Handler(other); }

  // Null if the reply is always `fixed_data`.
  using Handler = std::variant<std::nullptr_t, QueryHandler, StoreHandler>;

  std::string_view path;
  Handler handler;
  unsigned traits = 0;
  std::string_view fixed_data;
};

// Serves Prometheus's query API. Each route is a row of the table in query_routes.cc:
//
//   {"/api/v1/labels", AnswerLabelNames, kPost},
//
// Serve() parses the parameters on the I/O thread, and queues the request for a query thread. That
// thread pins a snapshot of the store, sets the deadline and the memory budget, and calls the
// handler, which writes to a ReplyBody. The destructor waits for the requests that were accepted.
class QueryRoutes {
 public:
  // `options.cors_origin` must be a valid regular expression. `resync` may be null.
  QueryRoutes(QueryApiOptions options, const QueryLimits& limits, const db::Resync* resync,
              const storage::ReplicaJoiner& replicas, storage::ReplicaWatch& replica_watch,
              MetricRegistry& registry);

  static std::span<const QueryEndpoint> Endpoints();

  // Only a StoreHandler gets `db`.
  void Serve(const QueryEndpoint& endpoint, const db::Db& db, absl::StatusOr<StoreView> store,
             const http::RequestView& request, http::ResponseWriter& writer);
  // The owner calls it about once a second.
  void Tick() { queries_.Tick(); }
  size_t cached_bytes() const { return cache_.bytes(); }
  // Answers a browser's CORS preflight request.
  void Preflight(const http::RequestView& request, http::ResponseWriter& writer) const;

 private:
  ResponseOptions ResponseOptionsOf(const http::RequestView& request) const;
  absl::Status Run(const QueryEndpoint& endpoint, const db::Db& db, const StoreView& store,
                   const QueryRequest& request, storage::ReadContext context, size_t cores,
                   promql::QueryProgress& progress, ReplyBody& out);
  void LogFailure(const absl::Status& status, std::string_view path, std::string_view client);

  const QueryApiOptions options_;
  const QueryLimits limits_;
  const db::Resync* const resync_;
  const storage::ReplicaJoiner& replicas_;
  storage::ReplicaWatch& replica_watch_;
  const MetricRegistry& registry_;
  std::optional<Matcher> allowed_origins_;  // Absent if no origin is allowed.
  LogLimiter failure_log_;
  QueryTracker tracker_;
  query_cache::ResultCache cache_;
  WorkQueue helpers_;
  tenancy::FairQueue queries_;
};

}  // namespace millrace::api
