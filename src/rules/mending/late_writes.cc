#include "rules/mending/late_writes.h"

#include <algorithm>

#include "storage/change_log.h"
#include "storage/dedup/replica_choice.h"
#include "storage/deltas/delta_label.h"
#include "storage/deltas/running_total.h"

namespace millrace::rules {
namespace {

void RaiseTo(std::atomic<Timestamp>& time, Timestamp least) {
  for (Timestamp seen = time; seen < least && !time.compare_exchange_weak(seen, least);) {
  }
}

struct MetricTimes {
  storage::WrittenTimes times;
  bool has_deltas = false;
};

}  // namespace

void LateWrites::BeforeStep(Timestamp step, Timestamp reads_until) {
  RaiseTo(last_step_, step);
  RaiseTo(read_until_, reads_until);
}

void LateWrites::AfterWrite(const storage::SampleRows& rows, const index::SeriesIndex& series) {
  const Timestamp read_until = read_until_;
  if (read_until == kMinTime) return;
  Timestamp oldest = kMaxTime;
  for (const Timestamp time : rows.times) oldest = std::min(oldest, time);
  if (oldest > read_until) return;

  const index::LabelPool& pool = series.labels();
  const index::NameId metric_name = pool.FindName(kMetricNameLabel);
  const index::NameId delta_name = pool.FindName(storage::kDeltaLabel);
  absl::flat_hash_map<index::LabelId, MetricTimes> by_metric;
  MetricTimes* current = nullptr;
  SeriesId current_series = kNoSeries;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (rows.times[row] > read_until) continue;
    if (std::exchange(current_series, rows.series[row]) != rows.series[row]) {
      // Every series has a name, and the mark of deltas comes before it.
      const char* at = series.label_list(current_series).data();
      bool is_deltas = false;
      index::LabelId label = 0;
      do {
        label = static_cast<index::LabelId>(LoadTrustedVarint(at));
        is_deltas |= pool.name_of(label) == delta_name;
      } while (pool.name_of(label) != metric_name);
      current = &by_metric[label];
      current->has_deltas |= is_deltas;
    }
    if (current != nullptr) current->times.Add(rows.times[row]);
  }

  // A replica's sample also decides which replica supplies the samples around it.
  const bool has_replicas = std::ranges::any_of(replica_labels_, [&](const std::string& name) {
    return pool.FindName(name) != index::kNoSymbol;
  });
  const TimeRange margin = has_replicas ? storage::RangeForChoice({0, 0}) : TimeRange{0, 0};
  const MutexLock lock(mutex_);
  for (const auto& [label, written] : by_metric) {
    Change& change = changes_[std::string(pool.value_of(label))];
    change.last_step = last_step_;
    for (const TimeRange times : written.times.ranges()) {
      const TimeRange joined = {SaturatingAdd(times.min, -margin.max),
                                SaturatingAdd(times.max, -margin.min)};
      change.times.Add(written.has_deltas ? storage::TotalsChangedBy(joined) : joined, kMinuteMs);
    }
  }
}

void LateWrites::AfterAnyChange(TimeRange times) {
  if (read_until_ == kMinTime) return;
  const MutexLock lock(mutex_);
  Change& change = changes_[""];
  change.last_step = last_step_;
  change.times.Add(storage::TotalsChangedBy(storage::RangeForChoice(times)));
}

LateWrites::ByMetric LateWrites::Take() {
  const MutexLock lock(mutex_);
  return std::exchange(changes_, {});
}

}  // namespace millrace::rules
