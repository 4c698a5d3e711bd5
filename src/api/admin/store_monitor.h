#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <string>

#include "api/admin/ingest_history.h"
#include "base/metrics.h"
#include "base/process_metrics.h"
#include "db/db.h"
#include "http/server/route.h"
#include "storage/dedup/replica_watch.h"
#include "tenancy/scope.h"

namespace millrace::api {

// Serves /metrics and /api/v1/status/store. Its handlers read no block and wait for no query.
class StoreMonitor {
 public:
  // `external_url` is empty if it is not known.
  StoreMonitor(std::string external_url, const std::string& version, Timestamp start_time,
               const storage::ReplicaWatch& replica_watch, MetricRegistry& registry,
               const storage::WriteStats& writes);

  // Adds the metrics of `db`, which must outlive this object.
  void Watch(const db::Db& db);
  // The owner calls it about once a second.
  void Tick(const db::Db& db);

  void AnswerMetrics(const http::RequestView& request, http::ResponseWriter& writer) const;
  void AnswerStore(const db::Db& db, const http::RequestView& request,
                   http::ResponseWriter& writer) const;
  // The same route for a part of the store. It has the scope's tenants, and their refusals.
  void AnswerScope(const tenancy::Scope& scope, http::ResponseWriter& writer) const;

 private:
  void AddMetric(const MetricName& name, std::function<double()> read);

  const std::string external_url_;
  const Timestamp start_time_;
  const storage::ReplicaWatch& replica_watch_;
  MetricRegistry& registry_;
  const storage::WriteStats& writes_;
  IngestHistory history_;
  std::atomic<bool> ready_ = false;
  ProcessMetrics process_;
  std::deque<SampledMetric> metrics_;
};

}  // namespace millrace::api
