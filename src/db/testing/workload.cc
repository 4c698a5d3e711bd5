#include "db/testing/workload.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::db {
namespace {

constexpr size_t kJobs = 3;
constexpr size_t kSeriesOfAJob = 3;  // A counter, awkward floats, and mostly histograms.

const std::vector<Labels>& WorkloadSeries() {
  static const std::vector<Labels> all = [] {
    std::vector<Labels> series;
    for (size_t i = 0; i < kJobs * kSeriesOfAJob; ++i)
      series.push_back(LabelsOf(Cat("m", i % kSeriesOfAJob, "{job=\"j", i / kSeriesOfAJob, "\"}")));
    return series;
  }();
  return all;
}

}  // namespace

Workload::Workload(std::mt19937_64& random)
    : random_(random), histogram_(RandomHistogram(random)) {}

Timestamp Workload::LateTime(Timestamp now) {
  constexpr int64_t kGridMs = 10 * kMinuteMs;
  if (OneIn(100)) return OneIn(2) ? kMinTime : -1;
  return (now / kGridMs + 2 - static_cast<int64_t>(Below(36))) * kGridMs;
}

void Workload::AddRow(size_t series, Timestamp time, std::vector<WorkloadRow>& rows) {
  WorkloadRow row = {&WorkloadSeries()[series], time};
  const size_t kind = OneIn(12) ? Below(kSeriesOfAJob) : series % kSeriesOfAJob;
  if (kind == 2) {
    row.sample.histogram = histogram_ = NextHistogram(histogram_, random_);
  } else {
    row.sample.value = kind == 0 ? ToBits(static_cast<double>(Below(1000))) : AwkwardFloat(random_);
  }
  if (series < kSeriesOfAJob && !OneIn(4)) row.sample.start_time = SaturatingAdd(time, -7);
  if (OneIn(12)) row.exemplar = {time, ToBits(Below(2)), LabelsOf(R"({trace_id="t"})")};
  rows.push_back(std::move(row));
}

std::vector<WorkloadRow> Workload::Rows(Timestamp now, const storage::StoreContents& stored) {
  std::vector<WorkloadRow> rows;
  const uint64_t kind = Below(8);
  if (kind < 4) {
    const size_t first = Below(kJobs) * kSeriesOfAJob;
    const Timestamp time = kind == 0 ? LateTime(now) : now;
    for (size_t i = 0; i < kSeriesOfAJob; ++i) AddRow(first + i, time, rows);
    return rows;
  }
  // Now and then, enough for a record to span pages of the WAL.
  for (uint64_t count = OneIn(40) ? 300 : Below(6); count > 0; --count) {
    const size_t series = Below(count > 6 ? 2 : WorkloadSeries().size());
    const auto known = stored.find(WorkloadSeries()[series]);
    if (kind < 6 || known == stored.end() || known->second.samples.empty()) {
      AddRow(series, LateTime(now), rows);
    } else {
      const auto& samples = known->second.samples;
      AddRow(series, std::next(samples.begin(), Below(samples.size()))->first, rows);
    }
  }
  return rows;
}

MetricMetadata Workload::Metadata() {
  return {Cat("m", Below(kSeriesOfAJob)), MetricType::kGauge, Cat("Help ", Below(3)), "seconds"};
}

Selector Workload::AnySelector() {
  static const std::vector<Selector> all = {
      SelectorOf(R"({job=~".+"})"),   SelectorOf(R"({job="j0"})"),       SelectorOf("m1"),
      SelectorOf(R"(m2{job!="j1"})"), SelectorOf(R"(m0{job=~"j1|j2"})"), SelectorOf("absent")};
  return all[Below(all.size())];
}

TimeRange Workload::Range(Timestamp now) {
  const Timestamp one = LateTime(now);
  const Timestamp other = LateTime(now);
  return {OneIn(5) ? kMinTime : std::min(one, other), OneIn(5) ? kMaxTime : std::max(one, other)};
}

RetentionPolicy Workload::Policy() {
  const auto keep_ms = [this] { return static_cast<int64_t>(Below(6)) * 40 * kMinuteMs; };
  RetentionPolicy policy;
  if (OneIn(2)) return policy;
  if (OneIn(2)) policy.keep_ms = keep_ms();
  if (OneIn(3)) policy.max_bytes = 2000 + Below(10'000);
  while (OneIn(2)) policy.rules.push_back({AnySelector(), keep_ms(), OneIn(3) ? 1U : 0U});
  return policy;
}

void Workload::Tune(DbOptions& options) {
  options.sync = OneIn(2) ? SyncMode::kAlways : SyncMode::kInterval;
  options.partition_ms = OneIn(2) ? 0 : static_cast<int64_t>(Below(6)) * kHourMs;
  // Narrow partitions go cold, and join into spans, within a run.
  options.default_partition_ms =
      OneIn(4) ? 4 * kDayMs : (1 + static_cast<int64_t>(Below(8))) * 3 * kMinuteMs;
  options.head_max_age_ms = OneIn(2) ? 10 * kMinuteMs : 2 * kHourMs;
  options.head_max_wal_bytes = OneIn(2) ? 100 + Below(1000) : 1 << 20;
  options.late_window_ms = OneIn(8) ? 3 * kHourMs : -1;
  options.block_cache_bytes = OneIn(4) ? 1 : 1 << 20;
  options.wal.first_segment_bytes = (4 + Below(4)) << 12;
  options.wal.max_segment_bytes = 32 << 10;
}

Timestamp OldestKept(const RetentionPolicy& policy, const Labels& labels, Timestamp reference) {
  std::vector<int64_t> keeps;
  uint32_t highest = 0;
  for (const RetentionRule& rule : policy.rules) {
    if (rule.priority < highest || !Matches(rule.selector, labels.view())) continue;
    if (std::exchange(highest, rule.priority) < rule.priority) keeps.clear();
    keeps.push_back(rule.keep_ms);
  }
  if (keeps.empty()) keeps.push_back(policy.keep_ms);
  return std::ranges::min(keeps) == 0 ? kMinTime
                                      : SaturatingAdd(reference, -std::ranges::max(keeps));
}

}  // namespace millrace::db
