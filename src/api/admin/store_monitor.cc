#include "api/admin/store_monitor.h"

#include <cmath>

#include "api/envelope.h"
#include "api/json_object.h"
#include "base/text.h"
#include "db/inspect/store_state.h"

namespace millrace::api {
namespace {

struct StatMetric {
  const char* name;
  const char* help;
  uint64_t db::DbStats::*field;
};

constexpr auto kStatMetrics = std::to_array<StatMetric>({
    {"millrace_head_series", "Series in the head that takes the writes.",
     &db::DbStats::head_series},
    {"millrace_head_samples", "Samples in the head that takes the writes.",
     &db::DbStats::head_samples},
    {"millrace_head_bytes", "Memory of all heads.", &db::DbStats::head_bytes},
    {"millrace_heads_waiting", "Closed heads that are not yet flushed.",
     &db::DbStats::closed_heads},
    {"millrace_wal_bytes", "Size of the WAL on the disk.", &db::DbStats::wal_bytes},
    {"millrace_blocks", "Block files in use.", &db::DbStats::blocks},
    {"millrace_damaged_blocks", "Blocks that maintenance found damaged.",
     &db::DbStats::damaged_blocks},
    {"millrace_block_bytes", "Size of the blocks in use.", &db::DbStats::block_bytes},
    {"millrace_block_written_bytes_total", "Bytes that flushes and compactions wrote.",
     &db::DbStats::block_bytes_written},
    {"millrace_tombstones", "Deletions whose space is not yet freed.", &db::DbStats::tombstones},
    {"millrace_disk_size_bytes", "Size of the data directory's file system.",
     &db::DbStats::disk_total_bytes},
    {"millrace_disk_free_bytes", "Free space of the data directory's file system.",
     &db::DbStats::disk_free_bytes},
    {"millrace_disk_reserve_bytes", "Writes are refused while less is free.",
     &db::DbStats::disk_reserve_bytes},
});

double SecondsUntilFull(const db::DiskForecast& forecast) {
  if (forecast.outlook == db::DiskForecast::Outlook::kFull) return 0;
  if (forecast.outlook == db::DiskForecast::Outlook::kSteady) return INFINITY;
  return forecast.days_until_full.value_or(NAN) * (static_cast<double>(kDayMs) / kSecondMs);
}

IngestReading ReadIngest(const storage::WriteStats& writes, const db::DbStats& stats) {
  return {std::chrono::steady_clock::now(), SystemClock().NowMs(), writes.Totals(),
          stats.active_series};
}

// Rounds to three decimals.
std::string FigureJson(std::optional<double> figure) {
  if (!figure) return "null";
  std::array<char, kJsonNumberRoom> text;
  return {text.data(), WriteSampleValue(std::round(*figure * 1e3) / 1e3, text.data())};
}

JsonObject& AddTimes(JsonObject& json, TimeRange range) {
  if (range.empty()) return json.Json("minTime", "null").Json("maxTime", "null");
  return json.Number("minTime", range.min).Number("maxTime", range.max);
}

JsonObject& AddRates(JsonObject& json, const IngestRates& rates) {
  return json.Json("samplesPerSecond", FigureJson(rates.samples))
      .Json("lateSamplesPerSecond", FigureJson(rates.late_samples));
}

JsonObject IngestPointJson(const IngestHistory::Point& point) {
  return AddRates(JsonObject().Number("time", point.time), point.rates)
      .Json("refusalsPerSecond", FigureJson(point.rates.rejections))
      .Json("requestsPerSecond", FigureJson(point.rates.requests))
      .Json("refusedRequestsPerSecond", FigureJson(point.rates.failed_requests))
      .Number("activeSeries", point.active_series);
}

JsonObject IngestJson(const IngestHistory& history, const IngestReading& now) {
  JsonObject json;
  json.Number("samples", now.totals.samples).Number("lateSamples", now.totals.late_samples);
  return AddRates(json, history.LastMinute(now))
      .Json("history", JsonList(history.points(), IngestPointJson));
}

JsonObject RejectionEntryJson(const storage::RejectionEntry& entry) {
  return JsonObject()
      .Number("time", entry.time)
      .Number("firstTime", entry.first_time)
      .Text("protocol", entry.protocol)
      .Text("client", entry.client)
      .Text("tenant", entry.tenant)
      .Text("cause", entry.cause)
      .Bool("wholeRequest", entry.whole_request)
      .Number("count", entry.count)
      .Text("message", entry.message);
}

JsonObject HeadJson(const db::StoreState& state, uint64_t bytes) {
  JsonObject json;
  json.Number("series", state.head_series).Number("samples", state.head_samples);
  return AddTimes(json.Number("bytes", bytes), state.head_range);
}

JsonObject PartitionJson(const db::PartitionState& partition) {
  JsonObject json;
  json.Number("start", partition.bounds.min).Number("end", partition.bounds.max);
  return AddTimes(json, partition.range)
      .Number("bytes", partition.bytes)
      .Number("series", partition.series)
      .Number("samples", partition.samples)
      .Number("runs", partition.runs)
      .Number("removedSamples", partition.removed_samples)
      .Number("removedBytes", partition.removed_bytes);
}

JsonObject DiskJson(const db::DbStats& stats, const db::DiskForecast& forecast) {
  constexpr std::array kOutlooks = {"unknown", "steady", "filling", "full"};
  const std::optional<double> growth = forecast.bytes_per_day;
  return JsonObject()
      .Number("totalBytes", stats.disk_total_bytes)
      .Number("freeBytes", stats.disk_free_bytes)
      .Number("reserveBytes", stats.disk_reserve_bytes)
      .Number("blockBytes", stats.block_bytes)
      .Number("logBytes", stats.wal_bytes)
      .Json("growthBytesPerDay", growth ? Cat(std::llround(*growth)) : "null")
      .Text("outlook", kOutlooks[static_cast<size_t>(forecast.outlook)])
      .Json("daysUntilFull", FigureJson(forecast.days_until_full));
}

JsonObject RetentionJson(const db::RetentionPolicy& policy) {
  return JsonObject()
      .Number("timeMs", policy.keep_ms)
      .Number("bytes", policy.max_bytes)
      .Number("rules", policy.rules.size());
}

std::string PendingExpiryJson(const std::optional<db::PendingExpiry>& pending) {
  if (!pending) return "null";
  return AddTimes(JsonObject().Number("deletionTime", pending->deletion_ms), pending->range)
      .Number("samples", pending->samples)
      .Number("bytes", pending->bytes)
      .Json("metrics", JsonList(pending->metric_names, JsonString))
      .Json("earlierRetention", JsonList(pending->earlier_policies, JsonString))
      .json();
}

JsonObject MemoryJson(uint64_t budget) {
  return JsonObject()
      .Number("residentBytes", ProcessResidentBytes())
      .Json("budgetBytes", budget == 0 ? "null" : Cat(budget));
}

}  // namespace

StoreMonitor::StoreMonitor(std::string external_url, const std::string& version,
                           Timestamp start_time, const storage::ReplicaWatch& replica_watch,
                           MetricRegistry& registry, const storage::WriteStats& writes)
    : external_url_(std::move(external_url)),
      start_time_(start_time),
      replica_watch_(replica_watch),
      registry_(registry),
      writes_(writes),
      process_(&registry, start_time) {
  AddMetric({"millrace_build_info", "Always 1; the label is the version.", {{"version", version}}},
            [] { return 1; });
  AddMetric({"millrace_ready", "0 while the WAL is replayed, and then 1."},
            [this] { return ready_ ? 1 : 0; });
}

void StoreMonitor::Watch(const db::Db& db) {
  for (const StatMetric& metric : kStatMetrics) {
    AddMetric({metric.name, metric.help},
              [&db, field = metric.field] { return db.stats().*field; });
  }
  AddMetric({"millrace_disk_time_until_full_seconds",
             "At the last day's growth; +Inf if retention frees the space, NaN if unknown."},
            [&db] { return SecondsUntilFull(db.state().forecast); });
  const auto pending = [&db] { return db.pending_expiry().value_or(db::PendingExpiry()); };
  AddMetric({"millrace_retention_pending_samples",
             "About how many samples only the grace period of a changed retention keeps."},
            [pending] { return pending().samples; });
  AddMetric({"millrace_retention_pending_bytes", "About how much disk those samples take."},
            [pending] { return pending().bytes; });
  AddMetric({"millrace_retention_pending_deletion_timestamp_seconds",
             "When the first of those samples are deleted; 0 if there are none."},
            [pending] { return pending().deletion_ms / kSecondMs; });
  Tick(db);
  ready_ = true;
}

void StoreMonitor::AddMetric(const MetricName& name, std::function<double()> read) {
  metrics_.emplace_back(&registry_, name, std::move(read));
}

void StoreMonitor::Tick(const db::Db& db) { history_.Offer(ReadIngest(writes_, db.stats())); }

void StoreMonitor::AnswerMetrics(const http::RequestView&, http::ResponseWriter& writer) const {
  writer.Reply({200, "text/plain; version=0.0.4; charset=utf-8", registry_.Format()});
}

void StoreMonitor::AnswerStore(const db::Db& db, const http::RequestView&,
                               http::ResponseWriter& writer) const {
  const db::DbStats stats = db.stats();
  const db::StoreState state = db.state();
  const IngestReading now = ReadIngest(writes_, stats);
  const std::string write_url = Cat(external_url_, "/api/v1/write");
  JsonObject json;
  json.Number("now", now.time)
      .Number("startTime", start_time_)
      .Bool("empty", state.partitions.empty() && state.head_samples == 0)
      .Json("writeUrl", external_url_.empty() ? "null" : JsonString(write_url))
      .Number("activeSeries", stats.active_series)
      .Json("ingest", IngestJson(history_, now))
      .Json("refusals", JsonList(writes_.LatestRejections(), RejectionEntryJson))
      .Json("unjoinedReplicaLabels", JsonList(replica_watch_.Found(), JsonString))
      .Json("head", HeadJson(state, stats.head_bytes))
      .Json("partitions", JsonList(state.partitions, PartitionJson))
      .Json("disk", DiskJson(stats, state.forecast))
      .Json("retention", RetentionJson(db.retention()))
      .Json("pendingDeletion", PendingExpiryJson(db.pending_expiry()))
      .Json("memory", MemoryJson(stats.memory_limit_bytes));
  writer.Reply(ApiSuccess(json));
}

void StoreMonitor::AnswerScope(const tenancy::Scope& scope, http::ResponseWriter& writer) const {
  const std::vector<storage::RejectionEntry> refusals =
      writes_.LatestRejections([&](std::string_view tenant) { return scope.HasAllOf(tenant); });
  writer.Reply(ApiSuccess(JsonObject()
                              .Number("now", SystemClock().NowMs())
                              .Json("tenants", JsonList(scope.tenants(), JsonString))
                              .Json("refusals", JsonList(refusals, RejectionEntryJson))));
}

}  // namespace millrace::api
