#include "api/admin/store_monitor.h"

#include <cmath>

#include "api/envelope.h"
#include "api/json_text.h"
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
    {"millrace_wal_bytes", "Size of the log on the disk.", &db::DbStats::wal_bytes},
    {"millrace_blocks", "Block files in use.", &db::DbStats::blocks},
    {"millrace_damaged_blocks", "Blocks that maintenance found damaged.",
     &db::DbStats::damaged_blocks},
    {"millrace_block_bytes", "Size of the blocks in use.", &db::DbStats::block_bytes},
    {"millrace_block_written_bytes_total", "Bytes that flushes and compactions wrote.",
     &db::DbStats::block_bytes_written},
    {"millrace_tombstones", "Deletions whose space is not yet freed.", &db::DbStats::tombstones},
    {"millrace_disk_size_bytes", "Size of the data folder's file system.",
     &db::DbStats::disk_total_bytes},
    {"millrace_disk_free_bytes", "Free space of the data folder's file system.",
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

// To three decimals.
std::string FigureJson(std::optional<double> figure) {
  if (!figure) return "null";
  std::array<char, kJsonNumberRoom> text;
  return {text.data(), WriteSampleValue(std::round(*figure * 1e3) / 1e3, text.data())};
}

std::string TimesJson(TimeRange range) {
  if (range.empty()) return R"("minTime":null,"maxTime":null)";
  return Cat(R"("minTime":)", range.min, R"(,"maxTime":)", range.max);
}

std::string RatesJson(const IngestRates& rates) {
  return Cat(R"("samplesPerSecond":)", FigureJson(rates.samples), R"(,"lateSamplesPerSecond":)",
             FigureJson(rates.late_samples));
}

std::string RejectionEntryJson(const storage::RejectionEntry& entry) {
  return Cat(R"({"time":)", entry.time, R"(,"firstTime":)", entry.first_time, R"(,"protocol":")",
             entry.protocol, R"(","client":)", JsonString(entry.client), R"(,"cause":")",
             entry.cause, R"(","wholeRequest":)", JsonBool(entry.whole_request), R"(,"count":)",
             entry.count, R"(,"message":)", JsonString(entry.message), "}");
}

std::string PartitionJson(const db::PartitionState& partition) {
  return Cat(R"({"start":)", partition.bounds.min, R"(,"end":)", partition.bounds.max, ",",
             TimesJson(partition.range), R"(,"bytes":)", partition.bytes, R"(,"series":)",
             partition.series, R"(,"samples":)", partition.samples, R"(,"runs":)", partition.runs,
             "}");
}

std::string DiskJson(const db::DbStats& stats, const db::DiskForecast& forecast) {
  constexpr std::array kOutlooks = {"unknown", "steady", "filling", "full"};
  return Cat(R"({"totalBytes":)", stats.disk_total_bytes, R"(,"freeBytes":)", stats.disk_free_bytes,
             R"(,"reserveBytes":)", stats.disk_reserve_bytes, R"(,"blockBytes":)",
             stats.block_bytes, R"(,"logBytes":)", stats.wal_bytes, R"(,"growthBytesPerDay":)",
             forecast.bytes_per_day ? Cat(std::llround(*forecast.bytes_per_day)) : "null",
             R"(,"outlook":")", kOutlooks[static_cast<size_t>(forecast.outlook)],
             R"(","daysUntilFull":)", FigureJson(forecast.days_until_full), "}");
}

std::string PendingExpiryJson(const std::optional<db::PendingExpiry>& pending) {
  if (!pending) return "null";
  return Cat(R"({"deletionTime":)", pending->deletion_ms, ",", TimesJson(pending->range),
             R"(,"samples":)", pending->samples, R"(,"bytes":)", pending->bytes, R"(,"metrics":)",
             JsonList(pending->metric_names, JsonString), "}");
}

std::string WriteUrlJson(std::string_view external_url) {
  return external_url.empty() ? "null" : JsonString(Cat(external_url, "/api/v1/write"));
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
  metrics_.emplace_back(
      &registry_,
      MetricName{
          "millrace_build_info", "Always 1; the label is the version.", {{"version", version}}},
      [] { return 1; });
  metrics_.emplace_back(&registry_,
                        MetricName{"millrace_ready", "0 while the log is replayed, and then 1."},
                        [this] { return ready_ ? 1 : 0; });
}

void StoreMonitor::Watch(const db::Db& db) {
  for (const StatMetric& metric : kStatMetrics) {
    metrics_.emplace_back(&registry_, MetricName{metric.name, metric.help},
                          [&db, field = metric.field] { return db.stats().*field; });
  }
  metrics_.emplace_back(
      &registry_,
      MetricName{"millrace_disk_time_until_full_seconds",
                 "At the last day's growth; +Inf if retention frees the space, NaN if unknown."},
      [&db] { return SecondsUntilFull(db.state().forecast); });
  const auto pending = [&db] { return db.pending_expiry().value_or(db::PendingExpiry()); };
  metrics_.emplace_back(
      &registry_,
      MetricName{"millrace_retention_pending_samples",
                 "About how many samples only the grace period of a changed retention keeps."},
      [pending] { return pending().samples; });
  metrics_.emplace_back(
      &registry_,
      MetricName{"millrace_retention_pending_bytes", "About how much disk those samples take."},
      [pending] { return pending().bytes; });
  metrics_.emplace_back(
      &registry_,
      MetricName{"millrace_retention_pending_deletion_timestamp_seconds",
                 "When the first of those samples are deleted; 0 if there are none."},
      [pending] { return pending().deletion_ms / kSecondMs; });
  Tick(db);
  ready_ = true;
}

void StoreMonitor::Tick(const db::Db& db) { history_.Offer(ReadIngest(writes_, db.stats())); }

void StoreMonitor::AnswerMetrics(const http::RequestView&, http::ResponseWriter& writer) const {
  writer.Reply({200, "text/plain; version=0.0.4; charset=utf-8", registry_.Format()});
}

std::string StoreMonitor::IngestJson(const IngestReading& now) const {
  const auto point_json = [](const IngestHistory::Point& point) {
    return Cat(R"({"time":)", point.time, ",", RatesJson(point.rates), R"(,"refusalsPerSecond":)",
               FigureJson(point.rates.rejections), R"(,"activeSeries":)", point.active_series, "}");
  };
  return Cat(R"({"samples":)", now.totals.samples, R"(,"lateSamples":)", now.totals.late_samples,
             ",", RatesJson(history_.LastMinute(now)), R"(,"history":)",
             JsonList(history_.points(), point_json), "}");
}

void StoreMonitor::AnswerStore(const db::Db& db, const http::RequestView&,
                               http::ResponseWriter& writer) const {
  const db::DbStats stats = db.stats();
  const db::StoreState state = db.state();
  const db::RetentionPolicy retention = db.retention();
  const IngestReading now = ReadIngest(writes_, stats);
  const bool is_empty = state.partitions.empty() && state.head_samples == 0;
  const uint64_t budget = stats.memory_limit_bytes;

  std::string json = Cat(R"({"now":)", now.time, R"(,"startTime":)", start_time_, R"(,"empty":)",
                         JsonBool(is_empty), R"(,"writeUrl":)", WriteUrlJson(external_url_),
                         R"(,"activeSeries":)", stats.active_series);
  json += Cat(R"(,"ingest":)", IngestJson(now));
  json += Cat(R"(,"refusals":)", JsonList(writes_.LatestRejections(), RejectionEntryJson));
  json += Cat(R"(,"unjoinedReplicaLabels":)", JsonList(replica_watch_.Found(), JsonString));
  json += Cat(R"(,"head":{"series":)", state.head_series, R"(,"samples":)", state.head_samples,
              R"(,"bytes":)", stats.head_bytes, ",", TimesJson(state.head_range), "}");
  json += Cat(R"(,"partitions":)", JsonList(state.partitions, PartitionJson));
  json += Cat(R"(,"disk":)", DiskJson(stats, state.forecast));
  json += Cat(R"(,"retention":{"timeMs":)", retention.keep_ms, R"(,"bytes":)", retention.max_bytes,
              R"(,"rules":)", retention.rules.size(), "}");
  json += Cat(R"(,"pendingDeletion":)", PendingExpiryJson(db.pending_expiry()));
  json += Cat(R"(,"memory":{"residentBytes":)", ProcessResidentBytes(), R"(,"budgetBytes":)",
              budget == 0 ? "null" : Cat(budget), "}}");
  writer.Reply(ApiSuccess(json));
}

}  // namespace millrace::api
