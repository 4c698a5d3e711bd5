#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>

#include <absl/container/flat_hash_set.h>

#include "base/mutex.h"
#include "base/rw_lock.h"
#include "head/sample_store.h"
#include "index/key_table.h"
#include "index/series_index.h"
#include "storage/read.h"
#include "storage/write.h"

namespace millrace::storage {
struct LookupDeletion;
}  // namespace millrace::storage

namespace millrace::head {

struct ReadCaches;

// The in-memory store of everything written since the last flush, whatever its timestamps, with its
// own series and index. It only grows: a flush replaces the whole head, which also drops inactive
// series. Does no I/O. Thread-safe. Must be owned by a shared_ptr, because its series sets keep it
// alive.
//
// A write first gets ids for its series, and is applied later, once it is durable. A series is
// invisible until something is applied to it.
class Head final : public storage::Queryable, public std::enable_shared_from_this<Head> {
 public:
  struct NewSeries {
    Fingerprint key;
    LabelsView labels;  // Canonical.
    SeriesId* id;
  };

  // The version of the series rules and limits under which a series was last admitted. Epochs take
  // no memory until one is used.
  using RulesEpoch = uint32_t;
  static constexpr RulesEpoch kNoEpoch = 0;

  // Like KeyTable::Find(). If `epoch` is given, a series with another epoch also counts as a miss.
  size_t FindSeries(std::span<const Fingerprint> keys, std::span<SeriesId> ids,
                    RulesEpoch epoch = kNoEpoch) const;
  // Sets the id of each series, and its epoch unless this is a backfill. The series may exist
  // already. Returns false if the head is sealed.
  bool AddSeries(std::span<const NewSeries> series, RulesEpoch epoch = kNoEpoch,
                 bool is_backfill = false);
  // The CPU time that AddSeries() has spent under its exclusive locks, since the last call.
  std::chrono::nanoseconds TakeSerialTime() {
    return std::chrono::nanoseconds(serial_ns_.exchange(0));
  }
  // The number of series that were not added by a backfill.
  SeriesId live_series() const {
    const SeriesId backfilled = backfill_series_;
    return index_.size() - backfilled;
  }
  // For replay, before any other thread has the head.
  index::SeriesIndex& mutable_index() { return index_; }
  const index::SeriesIndex& index() const { return index_; }

  // Removes from `packed` the entries that the head already has. Each is from PackMetadata().
  void KeepNewMetadata(std::vector<std::string_view>& packed) const;

  // Adds the rows, whose series are ids of this head. Calls must come in the order of the WAL.
  // Returns how many were late: see SampleStore::Append().
  uint64_t Apply(const storage::SampleRows& rows, std::span<const std::string_view> packed_metadata,
                 Timestamp late_before = kMinTime);
  // The same for several writes at once, on the threads of `run`.
  void ApplyByLane(std::span<LanedRows> writes, std::span<const std::string_view> packed_metadata,
                   Timestamp late_before, ParallelRunner run);

  // Each later Apply() records the times of its samples in `log`.
  void RecordChangesIn(std::shared_ptr<storage::ChangeLog> log) {
    store_.RecordChangesIn(std::move(log));
  }

  // Call it between two calls of Apply(). `image` then shows the head as it is now, while writes go
  // on. The head must outlive it.
  void Capture(ImageCapture& image) const;
  // For a new head, before any other thread has it. See ImageLayout().
  void Restore(ImageReader& image);

  // Frees what only writing needs. Nothing may be applied afterwards.
  void Seal();

  // Selects from a new HeadSnapshot.
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override;
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override;
  absl::StatusOr<std::vector<std::string>> LookUpLabels(
      const storage::LabelLookup& lookup, const storage::ReadContext& context) const override;
  // The same after `deletions`. May read samples of a series that a delete takes only a part of.
  absl::StatusOr<std::vector<std::string>> LookUpUndeletedLabels(
      const storage::LabelLookup& lookup, std::span<const storage::LookupDeletion> deletions,
      const storage::ReadContext& context) const;

  const SampleStore& store() const { return store_; }
  ReadCaches& read_caches() const { return *read_caches_; }
  // What those hold. It is not part of bytes(), so that reads bring no flush closer.
  size_t cached_bytes() const;
  // Whether nothing has been applied.
  bool empty() const { return store_.range().empty() && metadata_bytes_ == 0; }
  // Takes no lock, like is_full(): both read only atomic sizes.
  size_t bytes() const ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return keys_.bytes() + index_.bytes() + epochs_.bytes() + store_.bytes() + metadata_bytes_;
  }
  // Estimates the memory, on top of bytes(), that flushing the head to one block needs.
  size_t flush_bytes() const;
  // Whether a part nears the end of its addresses, so that the head must take no more writes. The
  // margin is for those that it has already admitted.
  bool is_full() const ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const size_t margin = std::min(size_t{2} << 30, ReservedMemory::capacity() / 2);
    return std::max({keys_.bytes(), index_.bytes(), store_.bytes()}) >
           ReservedMemory::capacity() - margin;
  }

 private:
  static std::shared_ptr<ReadCaches> NewReadCaches();
  bool InternSeries(std::span<const NewSeries> series, bool is_backfill);
  void AddMetadata(std::span<const std::string_view> packed_metadata);

  // Lock order: `index_lock_`, then the mutex of the index's LabelPool. No other lock of a head is
  // held together with another.
  //
  // Held to change `index_`, and shared to look labels up in it. Queries do not take it.
  mutable RwLock index_lock_;
  index::SeriesIndex index_;
  std::atomic<SeriesId> backfill_series_ = 0;

  mutable RwLock keys_lock_;
  index::KeyTable keys_ ABSL_GUARDED_BY(keys_lock_);
  ReservedArray<RulesEpoch> epochs_ ABSL_GUARDED_BY(keys_lock_);  // By series; may be shorter.

  std::atomic<bool> sealed_ = false;  // Set before Seal() takes either lock.
  std::atomic<int64_t> serial_ns_ = 0;

  SampleStore store_;
  const std::shared_ptr<ReadCaches> read_caches_ = NewReadCaches();

  mutable Mutex metadata_mutex_;
  absl::flat_hash_set<std::string> metadata_ ABSL_GUARDED_BY(metadata_mutex_);
  std::atomic<size_t> metadata_bytes_ = 0;
};

// A consistent view of a head between two writes. Thread-safe. Must be owned by a shared_ptr,
// because its series sets keep it alive.
class HeadSnapshot : public std::enable_shared_from_this<HeadSnapshot> {
 public:
  explicit HeadSnapshot(std::shared_ptr<const Head> head)
      : head_(std::move(head)), samples_(head_->store()) {}

  const Head& head() const { return *head_; }
  const SampleStore::Snapshot& samples() const { return samples_; }

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range, const storage::ReadContext& context,
      const storage::SeriesLimit& limit = {}) const;
  // Reads these series, which have passed KeepNear(). The snapshot and `series` must outlive it.
  std::unique_ptr<storage::SeriesIterator> NewIterator(std::span<const SeriesId> series,
                                                       TimeRange range,
                                                       const storage::ReadContext& context) const;

 private:
  const std::shared_ptr<const Head> head_;
  const SampleStore::Snapshot samples_;
};

}  // namespace millrace::head
