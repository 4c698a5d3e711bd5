#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <string>

#include "base/metrics.h"
#include "base/process_metrics.h"
#include "db/db.h"
#include "api/admin/ingest_history.h"
#include "http/server/route.h"
#include "storage/dedup/replica_watch.h"

namespace millrace {

// Serves /metrics and the state of the store. Its handlers touch no block and wait for no query.
class StoreMonitor {
 public:
  // `external_url` is empty if it is not known.
  StoreMonitor(std::string external_url, const std::string& version, Timestamp start_time,
               const ReplicaWatch& replica_watch);

  // Adds the metrics of `db`, which must outlive this object.
  void Watch(const Db& db);
  // The owner calls it about once a second.
  void Tick(const Db& db);

  static void AnswerMetrics(const RequestView& request, ResponseWriter& writer);
  void AnswerStore(const Db& db, const RequestView& request, ResponseWriter& writer) const;

 private:
  std::string IngestJson(const IngestReading& now) const;

  const std::string external_url_;
  const Timestamp start_time_;
  const ReplicaWatch& replica_watch_;
  IngestHistory history_;
  std::atomic<bool> ready_ = false;
  ProcessMetrics process_;
  std::deque<SampledMetric> metrics_;
};

}  // namespace millrace
