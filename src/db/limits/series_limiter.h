#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <vector>

#include "base/metrics.h"
#include "base/mutex.h"
#include "db/catalog/version.h"
#include "db/limits/active_series.h"

namespace millrace::db {

// The series rules at one moment. The head marks a series that has passed them with their epoch,
// and the series is not checked again until the epoch changes. So a known series costs one
// comparison per write.
struct SeriesCheck {
  head::Head::RulesEpoch epoch = head::Head::kNoEpoch;
  std::vector<Selector> drop;
  std::shared_ptr<ActiveSeries> active;  // Null without limits.

  // `labels` need not be canonical.
  bool Drops(LabelsView labels) const;
};

// Holds the drop rules and series limits that are in force. Thread-safe.
//
// It starts a new epoch when the rules change, and also at each period of ActiveSeries. Every
// series that is still written then goes through the check once more, which keeps it active:
//
//   epoch 7   first write of a series   labels are checked, it is admitted and marked with 7
//             later writes              the mark matches, so nothing is checked
//   epoch 8   next write                checked again, counted in the new period, marked with 8
class SeriesLimiter {
 public:
  // `max_bytes` bounds the table of active series.
  SeriesLimiter(size_t max_bytes, MetricRegistry* registry)
      : max_bytes_(max_bytes), registry_(registry) {}

  // Null if there are no rules.
  std::shared_ptr<const SeriesCheck> current() const;

  // If the current table of active series does not fit the new rules, builds one from the recent
  // series in `version`. The old rules apply until that is done.
  void Set(const SeriesRules& rules, const Version& version, int64_t now_ms);
  // Call it often. The time between two calls counts as one period at most.
  void Tick(const head::Head& open, int64_t now_ms);

  // Without limits nothing is tracked, and this is the number of live series in the head.
  uint64_t CountActive(const head::Head& open) const;

 private:
  void Publish(SeriesCheck check) ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  void ListLimits(const SeriesLimits& limits, const std::shared_ptr<ActiveSeries>& active)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(set_mutex_);

  const size_t max_bytes_;
  MetricRegistry* const registry_;

  Mutex set_mutex_ ABSL_ACQUIRED_BEFORE(change_mutex_);  // For the whole of Set().
  std::list<SampledMetric> fills_ ABSL_GUARDED_BY(set_mutex_);

  Mutex change_mutex_ ABSL_ACQUIRED_BEFORE(check_mutex_);
  head::Head::RulesEpoch last_epoch_ ABSL_GUARDED_BY(change_mutex_) = head::Head::kNoEpoch;
  int64_t period_ms_ ABSL_GUARDED_BY(change_mutex_) = 0;
  int64_t period_start_ms_ ABSL_GUARDED_BY(change_mutex_) = 0;
  // The series count of the previous head, reported while a new head fills up.
  std::atomic<uint64_t> recent_head_series_ = 0;
  int64_t recent_head_ms_ ABSL_GUARDED_BY(change_mutex_) = 0;

  mutable Mutex check_mutex_;
  std::shared_ptr<const SeriesCheck> check_ ABSL_GUARDED_BY(check_mutex_);
};

}  // namespace millrace::db
