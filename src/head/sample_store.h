#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "base/array_image.h"
#include "base/buffer.h"
#include "base/memory_budget.h"
#include "base/mutex.h"
#include "head/exemplar_log.h"
#include "head/lanes.h"
#include "head/sample_appender.h"
#include "head/sample_snapshot.h"
#include "model/exemplar.h"
#include "model/series_id.h"
#include "storage/change_log.h"
#include "storage/write.h"

namespace millrace::head {

// The samples and exemplars of a head, by series id. Thread-safe. Appends are serialized. A reader
// locks only to copy the states of series, and decodes their streams concurrently with the writer.
class SampleStore {
 public:
  // The store as it was between two calls of Append(). The store must outlive it.
  class Snapshot {
   public:
    explicit Snapshot(const SampleStore& store);
    Snapshot(const Snapshot&) = delete;
    ~Snapshot();

    TimeRange range() const { return range_; }
    Timestamp newest_sample() const { return newest_sample_; }

    // Copies the states of series that passed KeepNear(). A series that is newer than the snapshot
    // has no samples.
    void CopyStates(std::span<const SeriesId> series, SeriesState* out) const;
    // Replaces `out` with those inside `range`, sorted and distinct.
    absl::Status ReadExemplars(SeriesId series, TimeRange range, MemoryReservation& reservation,
                               std::vector<Exemplar>& out) const;

   private:
    const SampleStore& store_;
    SampleSnapshots::Handle handle_;
    TimeRange range_;
    Timestamp newest_sample_;
    ExemplarLog::Position exemplars_end_;
  };

  // The rows' series are ids below `series_count`. Returns how many samples were before
  // `late_before`, or out of order by more than about a second.
  uint64_t Append(const storage::SampleRows& rows, SeriesId series_count, Timestamp late_before);
  // As one Append() of all the writes, in their order, but on the threads of `run`.
  void AppendByLane(std::span<LanedRows> writes, SeriesId series_count, Timestamp late_before,
                    ParallelRunner run);
  // Each later Append() records the times of its samples in `log`.
  void RecordChangesIn(std::shared_ptr<storage::ChangeLog> log);
  // Frees what only Append() needs, which may not be called again.
  void Seal();

  // Drops series that have nothing within about a second of `range`.
  void KeepNear(TimeRange range, Buffer<SeriesId>& series) const;
  // For series that KeepNear() has kept.
  void CopyStates(std::span<const SeriesId> series, SeriesState* out) const;
  // Whether the series has had neither a histogram nor a start time.
  bool HasOnlyPlainFloats(SeriesId series) const;

  const Timelines& timelines() const { return arrays_.timelines; }
  const char* arena() const { return arrays_.streams.arena(); }

  // Of the samples and exemplars.
  TimeRange range() const { return {min_time_, max_time_}; }
  Timestamp newest_sample() const { return newest_sample_; }
  uint64_t samples() const { return samples_; }
  // Takes no lock: it reads only atomic sizes.
  size_t bytes() const ABSL_NO_THREAD_SAFETY_ANALYSIS;
  // The part of bytes() that grows with each sample that does not repeat the previous one.
  size_t stream_bytes() const { return arrays_.streams.bytes(); }

  // As in Head.
  void Capture(ImageCapture& image) const;
  void Restore(ImageReader& image);

 private:
  void SaveForSnapshots(const storage::SampleRows& rows, size_t from, size_t to)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FinishWrite(const storage::SampleRows& rows) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PublishRanges() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Held for a whole Append(), so that no snapshot sees half of one.
  mutable Mutex append_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  // Append() releases it every few thousand rows, to let readers in.
  mutable Mutex mutex_;
  mutable SampleSnapshots snapshots_ ABSL_GUARDED_BY(mutex_);
  // Both change only under `mutex_`. Readers of the timelines and streams take no lock, because a
  // copy of a SeriesState leads only to parts that no longer change.
  SampleArrays arrays_;
  ExemplarLog exemplars_;

  std::shared_ptr<storage::ChangeLog> change_log_ ABSL_GUARDED_BY(append_mutex_);

  TimeRange sample_range_ ABSL_GUARDED_BY(mutex_) = TimeRange::Empty();
  TimeRange exemplar_range_ ABSL_GUARDED_BY(mutex_) = TimeRange::Empty();
  std::atomic<Timestamp> min_time_ = kMaxTime;
  std::atomic<Timestamp> max_time_ = kMinTime;
  std::atomic<Timestamp> newest_sample_ = kMinTime;
  std::atomic<uint64_t> samples_ = 0;
};

}  // namespace millrace::head
