#pragma once

// The handlers of Prometheus's query API, and what they are given.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "api/envelope.h"
#include "api/parameters.h"
#include "api/reply_body.h"
#include "api/tenants/store_view.h"
#include "base/metrics.h"
#include "base/mutex.h"
#include "db/db.h"
#include "notifier/notifier.h"
#include "promql/engine/engine.h"
#include "promql/parser/parser.h"
#include "query_cache/result_cache.h"
#include "storage/dedup/replica_watch.h"

namespace millrace::rules {
class Manager;
}

namespace millrace::api {

class TrackerView;

// The YAML of /api/v1/status/config, which a reload replaces. Thread-safe.
class ShownConfig {
 public:
  std::string Get() const {
    const MutexLock lock(mutex_);
    return yaml_;
  }
  void Set(std::string yaml) {
    const MutexLock lock(mutex_);
    yaml_ = std::move(yaml);
  }

 private:
  mutable Mutex mutex_;
  std::string yaml_ ABSL_GUARDED_BY(mutex_) = "{}\n";
};

// What any handler may know.
struct QuerySettings {
  promql::ParseOptions parse;
  int64_t lookback_ms = promql::QueryOptions().lookback_ms;            // --query.lookback-delta
  int64_t subquery_step_ms = promql::QueryOptions().subquery_step_ms;  // --query.subquery-step
  uint64_t max_samples = promql::QueryOptions().max_samples;           // --query.max-samples
  uint64_t cache_bytes = 64 << 20;                                     // --query.cache-bytes
  size_t concurrency = 20;                                             // --query.max-concurrency
  size_t max_waiting = 1000;                                           // --query.queue-limit
  int64_t slow_ms = kSecondMs;                                         // --query.slow-threshold
  std::vector<std::string> replica_labels;  // --query.replica-label, as given
  std::string cors_origin;                  // --web.cors.origin
  uint64_t max_search_limit = 10'000;       // --web.search.max-limit

  // For the status routes.
  std::string version;
  Timestamp start_time = 0;
  bool serves_admin = false;
  const notifier::Notifier* notifier = nullptr;
  rules::Manager* rules = nullptr;  // Null means no rules.
};

struct QueryApiOptions : QuerySettings {
  std::map<std::string, std::string> flags;
  std::shared_ptr<ShownConfig> config = std::make_shared<ShownConfig>();
};

struct QueryRequest {
  Parameters parameters;
  std::string path;
  std::string accept;
  Timestamp now = 0;  // When the request arrived.
  http::Deadline received;
};

// Reaches only the series in the request's scope.
struct QueryCall {
  const QueryRequest& request;
  const Parameters& parameters;
  const QuerySettings& options;
  const StoreView& store;
  // With deltas as totals, and with replicas joined unless the request says otherwise.
  const storage::Queryable& source;
  // Watches a PromQL query's selections for replica labels that are not joined.
  const storage::WatchedSource& watched;
  const PinnedView& pinned;                // What `watched` reads.
  const storage::ReplicaJoiner* replicas;  // Null if `source` is not joined.
  query_cache::ResultCache& cache;
  storage::ReadContext context;
  promql::QueryProgress& progress;
  const TrackerView& tracker;
  Executor& helpers;
  ReplyBody& out;

  // Writes a whole successful reply. `data` is JSON.
  absl::Status Succeed(std::string_view data) const { return out.Write(SuccessJson(data)); }
};

// For a route that describes the whole store. A handler that takes this is never called for a
// tenant.
struct StoreCall : QueryCall {
  const db::Db& db;
  const QueryApiOptions& server;
  const MetricRegistry& metrics;
};

// Writes the whole body. If it fails, what it has written is discarded, or the connection is reset.
using QueryHandler = absl::Status (*)(const QueryCall& call);
using StoreHandler = absl::Status (*)(const StoreCall& call);

absl::Status AnswerInstantQuery(const QueryCall& call);
absl::Status AnswerRangeQuery(const QueryCall& call);
absl::Status AnswerFormatQuery(const QueryCall& call);
absl::Status AnswerParseQuery(const QueryCall& call);

absl::Status AnswerSeries(const QueryCall& call);
absl::Status AnswerLabelNames(const QueryCall& call);
absl::Status AnswerLabelValues(const QueryCall& call);
absl::Status AnswerMetadata(const QueryCall& call);
absl::Status AnswerExemplars(const QueryCall& call);

absl::Status AnswerMetricNameSearch(const QueryCall& call);
absl::Status AnswerLabelNameSearch(const QueryCall& call);
absl::Status AnswerLabelValueSearch(const QueryCall& call);

absl::Status AnswerFederation(const QueryCall& call);

absl::Status AnswerRules(const QueryCall& call);
absl::Status AnswerAlerts(const QueryCall& call);
absl::Status AnswerBacktest(const QueryCall& call);

absl::Status AnswerBuildInfo(const QueryCall& call);
absl::Status AnswerTsdbStatus(const QueryCall& call);
absl::Status AnswerCardinality(const QueryCall& call);
absl::Status AnswerQueryStatus(const QueryCall& call);
absl::Status AnswerTenantUsage(const QueryCall& call);
absl::Status AnswerFeatures(const QueryCall& call);
absl::Status AnswerAlertmanagers(const QueryCall& call);
absl::Status AnswerRelabelSteps(const QueryCall& call);
absl::Status AnswerNoContent(const QueryCall& call);

absl::Status AnswerFlags(const StoreCall& call);
absl::Status AnswerRuntimeInfo(const StoreCall& call);
absl::Status AnswerConfig(const StoreCall& call);
absl::Status AnswerSelfMetrics(const StoreCall& call);
absl::Status AnswerBlocks(const StoreCall& call);

}  // namespace millrace::api
