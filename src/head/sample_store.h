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
#include "head/histogram_writer.h"
#include "head/sample_snapshot.h"
#include "head/sample_stream.h"
#include "head/timelines.h"
#include "head/token_writer.h"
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

  // The rows' series are ids below `series_count`. Any sample before `late_before` counts as late.
  void Append(const storage::SampleRows& rows, SeriesId series_count,
              Timestamp late_before = kMinTime);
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

  const Timelines& timelines() const { return timelines_; }
  const char* arena() const { return streams_.arena(); }

  // Of the samples and exemplars.
  TimeRange range() const { return {min_time_, max_time_}; }
  Timestamp newest_sample() const { return newest_sample_; }
  uint64_t samples() const { return samples_; }
  // The number of samples that arrived late, or out of order by more than about a second. Takes no
  // lock, so only the appending thread may call it.
  uint64_t late_samples() const { return late_samples_; }
  // Takes no lock: it reads only atomic sizes.
  size_t bytes() const ABSL_NO_THREAD_SAFETY_ANALYSIS;
  // The part of bytes() that grows with each sample that does not repeat the previous one.
  size_t stream_bytes() const { return streams_.bytes(); }

  // As in Head.
  void Capture(ImageCapture& image) const;
  void Restore(ImageReader& image);

 private:
  template <bool kAllPlain>
  void AppendRows(const storage::SampleRows& rows, size_t from, size_t to)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  size_t AppendAlongTimeline(SeriesState& series, std::span<const Timestamp> times,
                             const FloatBits* values) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AppendExemplar(const storage::SampleRows& rows,
                      const storage::SampleRows::ExemplarRow& exemplar)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Timelines::Step Advance(SeriesState& series, const storage::SampleRows& rows, size_t row)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetStartTime(SeriesId series, Timestamp start) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PublishRanges() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MarkNotPlain(SeriesId series) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountSample(SeriesState& series) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Held for a whole Append(), so that no snapshot sees half of one.
  mutable Mutex append_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  // Append() releases it every few thousand rows, to let readers in.
  mutable Mutex mutex_;
  mutable SampleSnapshots snapshots_ ABSL_GUARDED_BY(mutex_);
  mutable std::atomic<size_t> snapshot_bytes_ = 0;
  ReservedArray<SeriesState> states_ ABSL_GUARDED_BY(mutex_);
  // These two change only under `mutex_`. Readers take no lock, because a copy of a SeriesState
  // leads only to parts that no longer change.
  Timelines timelines_;
  TokenWriter streams_;
  HistogramWriter histograms_ ABSL_GUARDED_BY(mutex_);
  ExemplarLog exemplars_;  // Changes only under `mutex_`.
  // A bit for each series: it has had a histogram or a start time. May be shorter.
  ReservedArray<uint8_t> not_plain_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> all_plain_ = true;
  // The previous start time of each series. The next one is stored as a difference.
  ReservedArray<Timestamp> start_times_ ABSL_GUARDED_BY(mutex_);

  std::shared_ptr<storage::ChangeLog> change_log_ ABSL_GUARDED_BY(append_mutex_);
  storage::WrittenTimes written_ ABSL_GUARDED_BY(mutex_);  // By the running Append().

  uint64_t late_samples_ = 0;
  uint32_t late_before_ ABSL_GUARDED_BY(mutex_) = 0;  // A CoarseTime(), of the running Append().
  TimeRange sample_range_ ABSL_GUARDED_BY(mutex_) = TimeRange::Empty();
  TimeRange exemplar_range_ ABSL_GUARDED_BY(mutex_) = TimeRange::Empty();
  std::atomic<Timestamp> min_time_ = kMaxTime;
  std::atomic<Timestamp> max_time_ = kMinTime;
  std::atomic<Timestamp> newest_sample_ = kMinTime;
  std::atomic<uint64_t> samples_ = 0;
};

}  // namespace millrace::head
