#pragma once

// The raw samples that selectors and range functions work on: from the storage, or from a subquery.

#include <memory>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "promql/engine/vector_stream.h"

namespace millrace::promql {

// One window per step: the times in (end - width, end].
struct WindowGrid {
  StepGrid ends;
  int64_t width_ms = 0;

  TimeRange span() const { return {ends.start - width_ms + 1, ends.last()}; }
};

// One series, in time order.
struct SeriesSamples {
  LabelsView labels;
  bool drops_name = false;
  Buffer<Timestamp> times;
  Buffer<double> values;                 // kAbsent for a histogram.
  Buffer<Timestamp> start_times;         // As long as `times`, or empty.
  std::vector<HistogramPtr> histograms;  // As long as `times`, or empty.
  std::span<const storage::ReplicaSwitch> switches;

  void Clear();
};

// Gives at least the samples that lie in a window.
using RangeInputReader = RowReader<SeriesSamples>;

using RangeInput = SeriesStream<SeriesSamples>;

using RangeInputPtr = std::unique_ptr<RangeInput>;

struct SelectOptions {
  bool keeps_stale_markers = false;  // As kAbsent with no histogram.
  bool reads_start_times = false;
  bool reads_counters = false;  // See Queryable::AsCounters().
  // The query uses only the count and sum of each histogram. Buckets are then used to detect
  // counter resets, and dropped.
  bool skips_buckets = false;
};

absl::StatusOr<RangeInputPtr> SelectSamples(Evaluation& evaluation, const Selector& selector,
                                            WindowGrid windows, SelectOptions options);

// The steps of `subquery` as samples.
RangeInputPtr SubquerySamples(VectorPtr subquery);

}  // namespace millrace::promql
