#pragma once

#include <chrono>

#include "base/metrics.h"
#include "base/status.h"
#include "db/serial_cpu.h"

namespace millrace::db {

// Times the runs of one kind of work that succeed, and counts those that fail.
struct MaintenanceMeter {
  LatencyMetric duration;
  CounterMetric failures;

  // Returns `status`, the outcome of work that started at `began`.
  absl::Status Record(std::chrono::steady_clock::time_point began, absl::Status status) {
    if (status.ok()) {
      duration.ObserveSince(began);
    } else if (!absl::IsCancelled(status)) {
      failures.Add();
    }
    return status;
  }
};

// What a database counts. A server makes this before it opens the database, so that /metrics shows
// zeros during the WAL replay, and an alert on an increase sees the first failure.
struct DbMetrics {
  explicit DbMetrics(MetricRegistry* listed_in) : registry(listed_in) {}

  MetricRegistry* const registry;  // Also takes the gauges of the open database.
  LatencyMetric wal_syncs{registry,
                          {"millrace_wal_sync_duration_seconds",
                           "Writing a group of records to the WAL, and syncing it."}};
  CounterMetric wal_failures{
      registry, {"millrace_wal_failures_total", "Failed writes and syncs of the WAL."}};
  SerialCpuMetric serial_wal{registry, "wal"};
  SerialCpuMetric serial_apply{registry, "apply"};
  SerialCpuMetric serial_series{registry, "series"};
  CounterMetric early_flushes{registry,
                              {"millrace_memory_early_flushes_total",
                               "Heads that were closed early because memory was short."}};
  CounterMetric memory_rejections{
      registry,
      {"millrace_memory_refused_writes_total",
       "Writes that the store answered with 503 to stay within its memory."}};
  CounterMetric dropped_samples{
      registry,
      {"millrace_dropped_samples_total", "Samples that a drop rule of --config.file discarded."}};
  CounterMetric expired_blocks{registry,
                               {"millrace_expired_blocks_total", "Blocks that retention dropped."}};
  SerialCpuMetric serial_flush{registry, "flush"};
  MaintenanceMeter flushes{
      {registry, {"millrace_flush_duration_seconds", "Turning a head into blocks."}},
      {registry, {"millrace_flush_failures_total", "Flushes that failed."}}};
  MaintenanceMeter compactions{
      {registry,
       {"millrace_compaction_duration_seconds",
        "Merging blocks, or rewriting one without what was deleted or has expired."}},
      {registry, {"millrace_compaction_failures_total", "Compactions that failed."}}};
};

}  // namespace millrace::db
