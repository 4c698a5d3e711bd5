#pragma once

#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/mutex.h"
#include "index/series_index.h"
#include "rules/plan/steps.h"
#include "storage/write.h"

namespace millrace::rules {

// Collects, by metric, the times of the samples that were written after a rule could have read
// them. A write that has none costs one pass over its times. Thread-safe.
class LateWrites {
 public:
  struct Change {
    TimeSet times;                   // At which a query may now see other samples.
    Timestamp last_step = kMinTime;  // Later steps have seen the change.
  };
  // The empty name stands for every metric.
  using ByMetric = absl::flat_hash_map<std::string, Change>;

  explicit LateWrites(std::vector<std::string> replica_labels)
      : replica_labels_(std::move(replica_labels)) {}

  // Call it before taking the state of the store in which `step` reads samples up to `reads_until`.
  void BeforeStep(Timestamp step, Timestamp reads_until);
  // Call it once the rows are visible. Their series are ids in `series`.
  void AfterWrite(const storage::SampleRows& rows, const index::SeriesIndex& series);
  // For a change whose series are not known. The taker must allow for deltas of gauges.
  void AfterAnyChange(TimeRange times);

  ByMetric Take();

 private:
  const std::vector<std::string> replica_labels_;
  std::atomic<Timestamp> last_step_ = kMinTime;
  std::atomic<Timestamp> read_until_ = kMinTime;
  Mutex mutex_;
  ByMetric changes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::rules
