#pragma once

// Tracks the running queries and the recent slow ones, and keeps the query metrics.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "api/json_object.h"
#include "base/log_limiter.h"
#include "base/metrics.h"
#include "base/mutex.h"
#include "base/status.h"
#include "model/time.h"
#include "promql/engine/query_progress.h"
#include "tenancy/scope.h"

namespace millrace::api {

// What a client asked for.
struct QuerySubject {
  std::string_view route;  // As in the route table.
  std::string path;
  std::string query;
  std::string client;
  std::shared_ptr<const tenancy::Scope> scope;
  std::optional<Timestamp> start;
  std::optional<Timestamp> end;
  int64_t step_ms = 0;
  Timestamp received_at = 0;
  std::chrono::steady_clock::time_point received;
};

// Thread-safe. Its memory is bounded by the queries that run at once.
class QueryTracker {
 public:
  using Time = std::chrono::steady_clock::time_point;

  static constexpr size_t kMaxSlowQueries = 100;  // Of one tenant, and in one answer.
  static constexpr size_t kMaxSlowQueriesInAll = 500;
  static constexpr size_t kMaxTextBytes = 4096;

  // A query is slow if it runs for `slow_ms` or longer, without its time in the queue. `routes`
  // lists the routes that are tracked, and its strings must outlive the tracker.
  QueryTracker(MetricRegistry* registry, int64_t slow_ms,
               const std::vector<std::string_view>& routes);

  // Call Arrive() when a query is queued, and then either TurnAway() or Run().
  void Arrive(const tenancy::Scope& scope);
  void TurnAway(const tenancy::Scope& scope);
  // Lists the query as running during `work`, and returns the status of `work`.
  absl::Status Run(QuerySubject subject,
                   absl::FunctionRef<absl::Status(promql::QueryProgress&)> work);

  // The data of /api/v1/status/queries, with the queries whose scope `viewer` covers.
  JsonObject ToJson(const tenancy::Scope& viewer) const;

 private:
  struct Entry {
    uint64_t id = 0;
    QuerySubject subject;
    Time started;
    std::optional<Time> ended;
    std::string_view outcome = "running";
    std::string error;
    promql::QueryProgress progress;

    JsonObject ToJson(Time now) const;
  };

  void StopWaiting(const tenancy::Scope& scope) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void KeepSlow(std::list<Entry>& one);
  void LogSlow(const Entry& entry, Time ended);

  const std::chrono::milliseconds slow_;
  const Time created_ = std::chrono::steady_clock::now();
  std::atomic<size_t> waiting_ = 0;
  std::atomic<size_t> running_count_ = 0;  // For /metrics, which takes no lock.
  LogLimiter slow_log_;

  mutable Mutex mutex_;
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, size_t> waiting_by_scope_ ABSL_GUARDED_BY(mutex_);
  std::list<Entry> running_ ABSL_GUARDED_BY(mutex_);       // The oldest first.
  std::list<Entry> slow_queries_ ABSL_GUARDED_BY(mutex_);  // The newest first.

  // These two maps get no new keys after construction, so they need no lock.
  std::map<std::string_view, LatencyMetric> latency_by_route_;
  std::map<std::string_view, CounterMetric> by_outcome_;
  LatencyMetric wait_;
  CounterMetric slow_count_;
  CounterMetric samples_;
  SampledMetric running_gauge_;
  SampledMetric waiting_gauge_;
};

// A tracker as one request may see it.
class TrackerView {
 public:
  TrackerView(const QueryTracker& tracker, const tenancy::Scope& viewer)
      : tracker_(tracker), viewer_(viewer) {}

  JsonObject ToJson() const { return tracker_.ToJson(viewer_); }

 private:
  const QueryTracker& tracker_;
  const tenancy::Scope& viewer_;
};

}  // namespace millrace::api
