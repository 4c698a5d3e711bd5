#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "base/metrics.h"
#include "db/catalog/version.h"
#include "db/limits/active_series.h"

namespace millrace::db {

// The series rules at one moment. A series that passes them gets their stamp in the head, and is
// not looked at again while it has that. So a known series costs one comparison a write.
struct SeriesCheck {
  head::Head::RulesEpoch epoch = head::Head::kNoEpoch;
  std::vector<Selector> drop;
  std::shared_ptr<ActiveSeries> active;  // Null without limits.

  // `labels` need not be canonical.
  bool Drops(LabelsView labels) const;
};

// Holds the series rules in force. It changes their stamp when they change, and once a period,
// which makes every series that is still written renew its place. Thread-safe.
class SeriesLimiter {
 public:
  // `max_bytes` bounds the table of active series.
  SeriesLimiter(size_t max_bytes, MetricRegistry* registry)
      : max_bytes_(max_bytes), registry_(registry) {}

  // Null if there are no rules.
  std::shared_ptr<const SeriesCheck> current() const;

  // If there is no count yet that fits the rules, it is taken from the recent series of `version`.
  // The old rules apply meanwhile.
  void Set(const SeriesRules& rules, const Version& version, int64_t now_ms);
  // Call it often. The time between two calls counts as one period at most.
  void Tick(const head::Head& open, int64_t now_ms);

  // Without limits nothing is tracked, and this is the number of live series in the head.
  uint64_t CountActive(const head::Head& open) const;

 private:
  void Publish(SeriesCheck check);
  void ListLimits(const SeriesLimits& limits, const std::shared_ptr<ActiveSeries>& active);

  const size_t max_bytes_;
  MetricRegistry* const registry_;

  std::mutex set_mutex_;  // For the whole of Set().
  std::list<SampledMetric> fills_;

  std::mutex change_mutex_;
  head::Head::RulesEpoch last_epoch_ = head::Head::kNoEpoch;
  int64_t period_ms_ = 0;
  int64_t period_start_ms_ = 0;
  // Bridges the time that a new head takes to meet all series again.
  std::atomic<uint64_t> recent_head_series_ = 0;
  int64_t recent_head_ms_ = 0;

  mutable std::mutex check_mutex_;
  std::shared_ptr<const SeriesCheck> check_;
};

}  // namespace millrace::db
