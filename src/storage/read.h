#pragma once

// The read interface. The head, a block and the whole database all look like this.

#include <atomic>
#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/memory_budget.h"
#include "base/status.h"
#include "model/exemplar.h"
#include "model/histogram.h"
#include "model/labels.h"
#include "model/matcher.h"
#include "model/metadata.h"
#include "model/time.h"
#include "model/value.h"
#include "storage/folding.h"

namespace millrace::storage {

// What may end a read early. Cheap to copy; what it points to must outlive the read.
struct ReadContext {
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  const std::atomic<bool>* cancelled = nullptr;
  MemoryBudget* memory = nullptr;
  // False for a pass over everything, whose samples would only push those of queries out of a
  // cache.
  bool cache_samples = true;

  // Returns Cancelled or DeadlineExceeded once the read should stop. Reads the clock, so call it
  // once for many series.
  absl::Status Check() const;
};

// Consecutive samples of one series, all floats or all histograms, at strictly increasing times.
struct SampleBatchView {
  std::span<const Timestamp> times;
  std::span<const FloatBits> values;       // As long as `times`, or empty.
  std::span<const Histogram> histograms;   // As long as `times` where `values` is empty.
  std::span<const Timestamp> start_times;  // As long as `times`, or empty if no sample has one.

  size_t size() const { return times.size(); }
  bool empty() const { return times.empty(); }

  SampleBatchView Slice(size_t from, size_t count) const {
    const auto part = [&](auto column) {
      return column.empty() ? column : column.subspan(from, count);
    };
    return {part(times), part(values), part(histograms), part(start_times)};
  }
  // The samples inside `range`.
  SampleBatchView Within(TimeRange range) const;
};

// Which types of samples a series has.
struct SampleTypes {
  bool any = false;
  bool histograms = false;
  bool start_times = false;

  void Include(SampleTypes other) {
    any |= other.any;
    histograms |= other.histograms;
    start_times |= other.start_times;
  }
  friend bool operator==(const SampleTypes&, const SampleTypes&) = default;
};

SampleTypes TypesOf(const SampleBatchView& samples);

// A point at which a joined series changes from one replica to another, so that its samples are
// unevenly spaced.
struct ReplicaSwitch {
  TimeRange gap;        // From the last sample before the step. The series did not stop in it.
  int64_t interval_ms;  // The replicas' own spacing.
};

// From this sample on, a joined counter is shown as its stored value plus `amount`.
struct CounterShift {
  Timestamp from;
  double amount;
};

// Takes folded samples. `hidden` has, for each, the number that are hidden just before it.
using FoldSink =
    absl::FunctionRef<absl::Status(const SampleBatchView& shown, std::span<const uint64_t> hidden)>;

// Reads the series of one SeriesSet, which must outlive it. For one thread at a time. After an
// error, only Seek() may be called.
class SeriesIterator {
 public:
  virtual ~SeriesIterator() = default;

  // Moves to before the first sample of the set's series `index`. Any order works; ascending order
  // is the fastest. Decodes no sample.
  virtual absl::Status Seek(size_t index) = 0;

  // Valid until the next Seek().
  virtual LabelsView labels() const = 0;

  // The next samples inside the selected range, later than all before; empty at the end. Valid
  // until the next call of Next() or Seek().
  virtual absl::StatusOr<SampleBatchView> Next() = 0;

  // Says that only `range` is wanted for now. Next() may then leave out what is before it, and may
  // be empty once it is past. Each range must be later than the last. Leaves the last batch valid.
  // SampleCursor makes it strict.
  virtual void Focus(TimeRange /*range*/) {}

  // Gives `sink` the folded samples from the start of `range`, for as far as summaries serve.
  // Returns the range to read with Focus() and Next() before it is worth asking again, or an empty
  // one if `range` is done. `range` must be later than all that was folded or focused on before,
  // and end before kMaxTime. Leaves the last batch valid.
  virtual absl::StatusOr<TimeRange> Fold(const Folding& /*folding*/, TimeRange range,
                                         FoldSink /*sink*/) {
    return range;
  }

  // Says that no more samples of this series will be read, so that large buffers can be freed. A
  // read over years has an iterator in every block.
  virtual void EndSamples() {}

  // Appends, in time order, runs that hold all samples inside the selected range. Call it instead
  // of Next(), and before any Fold(). The default reads all samples, and knows no interval.
  virtual absl::Status ReadRuns(std::vector<SampleRun>& out);

  // The types of the samples that Next() would return. Call it instead of Next(). The default reads
  // all samples.
  virtual absl::StatusOr<SampleTypes> ReadSampleTypes();

  // Whether the series is known, without decoding, to have a sample inside both `range` and the
  // selected range. False says nothing. It leaves the iterator where it is.
  virtual absl::StatusOr<bool> IsKnownToHaveSampleIn(TimeRange /*range*/) { return false; }

  // Replaces `out` with the series' exemplars inside the selected range, sorted and distinct.
  virtual absl::Status ReadExemplars(std::vector<Exemplar>& out) = 0;

  // Those up to the last sample read, in time order. Empty unless replicas are joined. Valid until
  // the iterator moves.
  virtual std::span<const ReplicaSwitch> replica_switches() const { return {}; }
  // Likewise. Differences of values are the same in every read, but these depend on where it began.
  virtual std::span<const CounterShift> counter_shifts() const { return {}; }
};

// The series that a selection found, in label order. One may turn out to have no sample in the
// range. Thread-safe: threads share a set, each with its own iterator. Keeps its data alive.
class SeriesSet {
 public:
  virtual ~SeriesSet() = default;
  virtual size_t size() const = 0;
  virtual std::unique_ptr<SeriesIterator> NewIterator() const = 0;

  // False if no series has a label with this name. True says nothing. Reads no series and no file.
  virtual bool MayHaveLabel(std::string_view /*name*/) const { return true; }
  // False if Fold() never gets anywhere.
  virtual bool MayHaveSummaries() const { return false; }
};

// Asks for the label names, or for one label's values, of the series that match a selector.
struct LabelLookup {
  std::string_view values_of;  // Empty asks for the names.
  std::span<const Matcher> selector;
  TimeRange range;
  size_t limit = SIZE_MAX;  // Keeps those that sort first.
};

// Asks for the series that come first in label order. Where replicas are joined, that is the order
// of the joined series, and all replicas of one count as one.
struct SeriesLimit {
  size_t count = SIZE_MAX;  // At least 1.
  std::span<const std::string> replica_labels;
};

// Thread-safe.
class Queryable {
 public:
  virtual ~Queryable() = default;

  // The set and its iterators also obey `context`.
  virtual absl::StatusOr<std::unique_ptr<SeriesSet>> Select(std::span<const Matcher> selector,
                                                            TimeRange range,
                                                            const ReadContext& context) const = 0;

  // Like Select(), but after the series that `limit` asks for, others may be missing or lack
  // samples. So a set of fewer than `limit.count` is complete.
  virtual absl::StatusOr<std::unique_ptr<SeriesSet>> SelectFirst(std::span<const Matcher> selector,
                                                                 TimeRange range,
                                                                 const SeriesLimit& /*limit*/,
                                                                 const ReadContext& context) const {
    return Select(selector, range, context);
  }

  // Sorted and distinct.
  virtual absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const ReadContext& context) const = 0;

  // Sorted and distinct. A series may count if the range lies between two of its samples. The
  // default goes through Select().
  virtual absl::StatusOr<std::vector<std::string>> LookUpLabels(const LabelLookup& lookup,
                                                                const ReadContext& context) const;

  // The data as it is now: all selections from the result agree, whatever is written, deleted or
  // expires meanwhile. Holds up no write. This must outlive the result. The default is for data
  // that never changes.
  virtual std::shared_ptr<const Queryable> Pin() const { return {std::shared_ptr<void>(), this}; }

  // The same data, for a reader that treats every decrease of a value as a counter reset.
  virtual const Queryable& AsCounters() const { return *this; }
};

}  // namespace millrace::storage
