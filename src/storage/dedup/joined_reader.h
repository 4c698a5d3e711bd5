#pragma once

// Reads the replicas of a series as one series, a slice of time after another, so that its memory
// does not grow with the range. The choice of a sample depends only on those near it, so each slice
// is read with a margin, and the result does not depend on where the slices end.

#include <memory>
#include <span>
#include <vector>

#include "storage/dedup/counter_splicer.h"
#include "storage/dedup/replica_join.h"
#include "storage/dedup/sole_suppliers.h"
#include "storage/sample_cursor.h"

namespace millrace::storage {

// Next(), Focus() and Fold() are as those of a SeriesIterator.
class JoinedReader {
 public:
  // The arguments are as for JoinReplicas(). `counter_report` is null unless the values are
  // counters.
  JoinedReader(const SeriesSet& raw, TimeRange range, ReplicaValues values, MemoryBudget* memory,
               JoinReport* counter_report)
      : raw_(raw), range_(range), values_(values), report_(counter_report), reservation_(memory) {}

  // `members` are the replicas' indexes in `raw`, and `first` has just moved to the first.
  void Start(std::span<const size_t> members, SeriesIterator& first);

  absl::StatusOr<SampleBatchView> Next();
  void Focus(TimeRange range);
  absl::StatusOr<TimeRange> Fold(const Folding& folding, TimeRange range, FoldSink sink);

  std::span<const ReplicaSwitch> switches() const { return switches_; }
  std::span<const CounterShift> shifts() const { return splicer_.shifts(); }

 private:
  // The iterators are made when first needed. A standby is seldom read.
  struct Replica {
    std::unique_ptr<SeriesIterator> samples;  // The first replica has `first_` instead.
    // Folds, which cannot share an iterator with margins that reach into what is folded.
    std::unique_ptr<SeriesIterator> summaries;
    SampleCursor cursor;
    bool is_open = false;
    bool has_focus = false;  // Whether the cursor has more to give, up to `focus_end`.
    Timestamp focus_end = 0;
    Timestamp read_until = 0;
  };

  absl::StatusOr<SampleBatchView> NextOfSingle();
  absl::StatusOr<TimeRange> FoldSingle(const Folding& folding, TimeRange range, FoldSink sink);
  absl::Status FindSuppliers();
  // Moves toward `time` for as far as the samples on the way have no bearing on later ones.
  void SkipToward(Timestamp time);
  // Joins from `next_time_` up to `end` at most. Next() then gives what is in the focus.
  absl::Status JoinSlice(Timestamp end);
  void Choose(TimeRange slice);
  // Makes the replica hold the samples that bear on `slice`. Shortens that if they are too many.
  absl::Status Load(size_t index, TimeRange& slice);
  TimeRange ChoiceRangeOf(TimeRange slice) const;
  void ReportFirst(const SampleBatchView& batch);

  const SeriesSet& raw_;
  const TimeRange range_;
  const ReplicaValues values_;
  JoinReport* const report_;
  MemoryReservation reservation_;

  std::span<const size_t> members_;
  SeriesIterator* first_ = nullptr;
  std::vector<Replica> replicas_;
  std::vector<SampleColumns> held_;  // By replica.
  std::vector<SampleRun> runs_;
  SoleSuppliers suppliers_;
  bool has_suppliers_ = false;
  CounterSplicer splicer_;
  std::vector<ReplicaSwitch> switches_;

  TimeRange focus_;
  Timestamp next_time_ = 0;  // All before it is joined or skipped.
  bool is_done_ = false;
  bool has_begun_ = false;
  SampleColumns joined_;
  const SampleColumns* shown_ = &joined_;
  size_t next_ = 0;
  size_t end_ = 0;
};

}  // namespace millrace::storage
