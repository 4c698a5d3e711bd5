#pragma once

// The raw samples that selectors and range functions work on: from the storage, or from a subquery.

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "promql/engine/vector_stream.h"

namespace millrace::promql {

inline constexpr size_t kBytesPerSample = 3 * sizeof(Timestamp);

// One window per step: the times in (end - width, end].
struct WindowGrid {
  StepGrid ends;
  int64_t width_ms = 0;

  TimeRange span() const { return {ends.start - width_ms + 1, ends.last()}; }
};

struct SeriesSamples;

// Gives a long series in parts, so that a query's memory does not grow with its range.
class SampleFeed {
 public:
  // Drops the samples up to `used_until`, and appends the next part.
  virtual absl::Status ReadMore(Timestamp used_until, SeriesSamples& samples) = 0;

 protected:
  ~SampleFeed() = default;
};

// One series, in time order. Its samples may be folded: see storage/folding.h.
struct SeriesSamples {
  LabelsView labels;
  bool drops_name = false;
  std::span<const Timestamp> times;  // `own_times`, or the storage's until the next read.
  // Null, or an address that stands for these times during the query.
  const Timestamp* times_id = nullptr;
  Buffer<Timestamp> own_times;
  Buffer<double> values;                 // kAbsent for a histogram.
  bool is_constant = false;              // If set, all are one float. They may be so without it.
  Buffer<Timestamp> start_times;         // As long as `times`, or empty.
  std::vector<HistogramPtr> histograms;  // As long as `times`, or empty.
  std::span<const storage::ReplicaSwitch> switches;
  std::span<const storage::CounterShift> shifts;
  // For each sample, how many are hidden anywhere before it. Empty if none is.
  Buffer<uint64_t> hidden;
  // Null unless there may be more samples, which are then later than `read_until`.
  SampleFeed* more = nullptr;
  Timestamp read_until = kMaxTime;

  // How many samples those from `first` to before `end` stand for. They are not none.
  uint64_t Count(size_t first, size_t end) const {
    return end - first + (hidden.empty() ? 0 : hidden[end - 1] - hidden[first]);
  }
  void Clear();
  void DropUpTo(Timestamp time);
};

// Gives at least the samples that lie in a window.
using RangeInputReader = RowReader<SeriesSamples>;

using RangeInput = SeriesStream<SeriesSamples>;

using RangeInputPtr = std::unique_ptr<RangeInput>;

struct SelectOptions {
  bool keeps_stale_markers = false;  // As kAbsent with no histogram.
  bool reads_start_times = false;
  bool reads_counters = false;  // See Queryable::AsCounters().
  bool counts_resets = false;   // See reset_revealer.h.
  // The query uses only the count and sum of each histogram. Buckets are then used to detect
  // counter resets, and dropped.
  bool skips_buckets = false;
  // If set, the reader takes folded samples of this kind, and a long series in parts.
  std::optional<storage::FoldKind> fold;
};

absl::StatusOr<RangeInputPtr> SelectSamples(Evaluation& evaluation, const Selector& selector,
                                            WindowGrid windows, SelectOptions options);

// The steps of `subquery` as samples.
RangeInputPtr SubquerySamples(VectorPtr subquery);

}  // namespace millrace::promql
