#pragma once

// Turns the deltas of one series into the samples that a cumulative sender would have given. Each
// delta gives the total at its time. One that does not follow another also gives the total at its
// start, so that it counts in full:
//
//   deltas   (0s, 60s] 5   (60s, 120s] 2                 (600s, 660s] 4
//   totals   0s 0   60s 5   120s 7                       600s 7   660s 11
//
// A counter's total starts again each day, so a read never needs more than a day of the past. A
// sample depends only on the stored deltas near it, and not on the range that is read.

#include <optional>
#include <vector>

#include "storage/read.h"

namespace millrace::storage {

struct TotalRules {
  bool restarts_daily = true;
  // Repeats the total for some minutes on both sides of a run of deltas. Senders leave out the
  // intervals in which nothing happened, and rate() would take a short run for part of a trend.
  bool fills_idle_time = false;
};

// The deltas that the totals in `range` depend on.
TimeRange DeltasBehind(TimeRange range, TotalRules rules);
// The deltas that can put a sample into `range`.
TimeRange DeltasNear(TimeRange range, TotalRules rules);
// The totals of counters that a change to the deltas in `changed` may alter.
TimeRange TotalsChangedBy(TimeRange changed);

class RunningTotal {
 public:
  // Samples outside `range` are not given.
  RunningTotal(TimeRange range, TotalRules rules) : range_(range), rules_(rules) {}

  // Starts another series.
  void Reset(bool fills_idle_time);

  // Adds deltas from the front of `deltas` until a batch is full, and removes them from it. The
  // result may be empty, and is valid until the next call.
  SampleBatchView Add(SampleBatchView& deltas);
  // The samples after the last delta.
  SampleBatchView Finish();

 private:
  struct Previous {
    Timestamp time;
    int64_t interval_ms;
    bool is_histogram;
    bool is_filled = false;  // Its repeats have been given.
  };

  void AddDelta(Timestamp time, Timestamp sent_start, double value, const Histogram* histogram);
  Timestamp StartOf(Timestamp time, Timestamp sent_start) const;
  void FillAfterPrevious(Timestamp end);
  void Emit(Timestamp time, double value, const Histogram* histogram);
  void ClearBatch();
  SampleBatchView batch() const;

  const TimeRange range_;
  TotalRules rules_;
  std::optional<Previous> previous_;
  double total_ = 0;  // For histograms, their count.
  Histogram histogram_total_;
  Histogram next_histogram_total_;

  std::vector<Timestamp> times_;
  std::vector<FloatBits> values_;
  std::vector<Histogram> histograms_;  // Never shrinks, so that their own vectors are reused.
  size_t batch_size_ = 0;              // In samples and buckets.
};

}  // namespace millrace::storage
