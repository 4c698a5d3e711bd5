#include "rules/mending/late_writes.h"

#include <algorithm>

#include "base/atomic_max.h"
#include "rules/mending/reach.h"
#include "storage/change_log.h"
#include "storage/deltas/delta_label.h"

namespace millrace::rules {
namespace {

struct MetricTimes {
  storage::WrittenTimes times;
  Deltas deltas = Deltas::kNone;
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
      Deltas deltas = Deltas::kNone;
      index::LabelId label = 0;
      do {
        label = static_cast<index::LabelId>(LoadTrustedVarint(at));
        if (pool.name_of(label) == delta_name) {
          const bool is_gauge = pool.value_of(label) == storage::kDeltasOfGauge;
          deltas = is_gauge ? Deltas::kOfGauges : Deltas::kOfCounters;
        }
      } while (pool.name_of(label) != metric_name);
      current = &by_metric[label];
      current->deltas = std::max(current->deltas, deltas);
    }
    if (current != nullptr) current->times.Add(rows.times[row]);
  }

  const bool has_replicas = std::ranges::any_of(replica_labels_, [&](const std::string& name) {
    return pool.FindName(name) != index::kNoSymbol;
  });
  const MutexLock lock(mutex_);
  for (const auto& [label, written] : by_metric) {
    Change& change = changes_[std::string(pool.value_of(label))];
    change.last_step = last_step_;
    for (const TimeRange times : written.times.ranges())
      change.times.Add(TimesChangedBy(times, written.deltas, has_replicas), kMinuteMs);
  }
}

void LateWrites::AfterAnyChange(TimeRange times) {
  if (read_until_ == kMinTime) return;
  const MutexLock lock(mutex_);
  Change& change = changes_[""];
  change.last_step = last_step_;
  change.times.Add(TimesChangedBy(times, Deltas::kOfCounters, /*has_replicas=*/true));
}

LateWrites::ByMetric LateWrites::Take() {
  const MutexLock lock(mutex_);
  return std::exchange(changes_, {});
}

}  // namespace millrace::rules
