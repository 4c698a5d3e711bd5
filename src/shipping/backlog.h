#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/mutex.h"
#include "shipping/log_entry.h"
#include "shipping/options.h"

namespace millrace::shipping {

// What the next point of the log is made of.
struct Shipment {
  int64_t time_ms = 0;
  std::string store_id;
  std::optional<db::Manifest> manifest;  // Absent during a gap.
  std::vector<RunReference> shipped;     // Earlier runs that are not in its blocks.
  RecordPosition end;                    // Of all earlier runs.
  std::vector<std::shared_ptr<const RecordRun>> runs;
};

// The changes of a database that its bucket lacks. Thread-safe, and never waits for I/O.
//
// A point must not wait for a large upload. So its manifest is the *base*, which is the last one
// whose blocks are all in the bucket, with the deletes and the retention of the newest. Records
// stand in for the blocks that were flushed since.
//
// Records wait in memory. If too many do, they are dropped, which leaves a *gap*: there is no point
// until their heads are flushed and in a base. A store that is new to the bucket starts with a gap.
class Backlog {
 public:
  struct Progress {
    int64_t lag_ms = 0;  // The age of the oldest change that no point has.
    bool is_behind = false;
    bool has_gap = false;
    bool needs_flush = false;  // To close the gap.
    bool has_copies =
        false;  // Blocks from a peer that the base lacks. No record stands in for them.
    bool is_urgent = false;  // The next shipment should not wait for its time.
    uint64_t commits = 0;    // Changes with the database's manifest.
  };

  Backlog(const Clock& clock, const ShippingOptions& options) : clock_(clock), options_(options) {}

  // Goes on from a point of this data directory. It comes before all other calls.
  void Resume(const Point& point, int64_t time_ms, db::Manifest manifest);

  // As in db::StoreFollower.
  void Replayed(db::Generation generation, std::string_view record);
  bool SkipReplayed(RecordPosition end);
  void Opened(const db::Manifest& manifest, const std::string& store_id);
  void Logged(db::Generation generation, std::string_view record, bool is_synced);
  void Synced();
  void Committed(const db::Manifest& manifest, std::span<const db::Tombstone> added);

  // All blocks of `manifest` are in the bucket. It has at least the first `commits` commits.
  void SetBase(db::Manifest manifest, uint64_t commits);

  // One shipment at a time: Take(), NoteShipped() for each run that arrived, and NotePoint() if the
  // point did. It has only synced records, so the bucket is never ahead of the disk.
  Shipment Take();
  void NoteShipped(const RecordRun& run, const EntryId& entry);
  void NotePoint();

  Progress progress() const;

 private:
  struct Waiting {
    std::shared_ptr<RecordRun> run;
    bool is_taken = false;  // It no longer grows.
  };

  // A commit that added a peer's blocks.
  struct Copy {
    uint64_t commit = 0;
    int64_t time_ms = 0;
  };

  uint64_t run_bytes() const { return options_.max_backlog_bytes / 4; }
  void Append(db::Generation generation, std::string_view record)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  RecordPosition Next(db::Generation generation) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MarkSynced() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteChange() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DropThrough(db::Generation generation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasGap() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SplitOffUnsynced() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Clock& clock_;
  const ShippingOptions& options_;
  mutable Mutex mutex_;

  bool is_open_ ABSL_GUARDED_BY(mutex_) = false;
  std::string store_id_ ABSL_GUARDED_BY(mutex_);
  std::optional<db::Manifest> base_ ABSL_GUARDED_BY(mutex_);
  // Of the database's newest manifest.
  db::Generation first_generation_ ABSL_GUARDED_BY(mutex_) = 0;
  db::TombstoneId last_tombstone_ ABSL_GUARDED_BY(mutex_) = 0;
  db::RetentionState retention_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const db::PeerDeletes> peer_deletes_ ABSL_GUARDED_BY(mutex_);
  std::vector<db::Tombstone> tombstones_ ABSL_GUARDED_BY(mutex_);  // Newer than the base.
  uint64_t commits_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t lowest_rank_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Copy> copies_ ABSL_GUARDED_BY(mutex_);  // Newer than the base.

  std::deque<Waiting> waiting_ ABSL_GUARDED_BY(mutex_);
  uint64_t waiting_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  RecordPosition last_ ABSL_GUARDED_BY(mutex_);
  RecordPosition synced_ ABSL_GUARDED_BY(mutex_);
  size_t synced_bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // Of the run that holds `synced_`.
  int64_t unsynced_ms_ ABSL_GUARDED_BY(mutex_) = 0;  // When the record after `synced_` came.
  db::Generation dropped_through_ ABSL_GUARDED_BY(mutex_) = 0;

  std::vector<RunReference> shipped_ ABSL_GUARDED_BY(mutex_);
  RecordPosition shipped_end_ ABSL_GUARDED_BY(mutex_);
  std::optional<int64_t> resumed_ms_ ABSL_GUARDED_BY(mutex_);  // The time of that point.
  bool replayed_shipped_end_ ABSL_GUARDED_BY(mutex_) = false;

  bool is_urgent_ ABSL_GUARDED_BY(mutex_) = false;
  // When the oldest change came that is in no shipment, and that is in one but in no point.
  std::optional<int64_t> changed_ms_ ABSL_GUARDED_BY(mutex_);
  std::optional<int64_t> taken_ms_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::shipping
