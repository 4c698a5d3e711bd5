#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/work_queue.h"
#include "db/tools/resync.h"
#include "base/log_limiter.h"
#include "api/query/query_call.h"
#include "api/query_limits.h"
#include "api/query/query_tracker.h"
#include "storage/dedup/replica_watch.h"

namespace millrace {

struct QueryEndpoint {
  std::string_view path;
  QueryHandler handler;
  bool takes_post = false;
  bool takes_timeout = false;
  bool is_quick = false;  // Small and at hand, so it does not wait for a turn, and is not tracked.
  bool counts_series = false;  // Asks the database itself, so no source refuses it during a refill.
};

// Prometheus's query API, on threads of its own. Destroying it finishes the calls that it has
// taken.
class QueryRoutes {
 public:
  // `options.cors_origin` must be a valid regular expression. `resync` may be null.
  QueryRoutes(QueryApiOptions options, const QueryLimits& limits, const Resync* resync,
              const ReplicaJoiner& replicas, ReplicaWatch& replica_watch);

  static std::span<const QueryEndpoint> Endpoints();

  // Reads samples and labels from `source`, and the status from `db`.
  void Serve(const QueryEndpoint& endpoint, const Db& db, const Queryable& source,
             const RequestView& request, ResponseWriter& writer);
  // Answers a browser's OPTIONS.
  void Preflight(const RequestView& request, ResponseWriter& writer) const;

 private:
  ResponseOptions ResponseOptionsOf(const RequestView& request) const;
  absl::Status Run(const QueryEndpoint& endpoint, const Db& db, const Queryable& source,
                   const QueryRequest& request, ReadContext context, QueryProgress& progress,
                   ReplyBody& out);
  void LogFailure(const absl::Status& status, std::string_view path, std::string_view client);

  const QueryApiOptions options_;
  const QueryLimits limits_;
  const Resync* const resync_;
  const ReplicaJoiner& replicas_;
  ReplicaWatch& replica_watch_;
  std::optional<Matcher> allowed_origins_;  // Absent if none is.
  LogLimiter failure_log_;
  QueryTracker tracker_;
  WorkQueue helpers_;
  WorkQueue queries_;
};

}  // namespace millrace
