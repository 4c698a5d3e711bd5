#pragma once

#include <atomic>
#include <span>

#include "base/mutex.h"
#include "db/catalog/catalog.h"
#include "db/compaction/partition_writer.h"
#include "db/retention/retention.h"
#include "db/write/committer.h"
#include "db/write/replay.h"

namespace millrace::db {

struct SalvageEvents;

// Delays the next attempt after some work has failed. Thread-safe.
class Backoff {
 public:
  Backoff(const Clock& clock, int64_t pause_ms) : clock_(clock), pause_ms_(pause_ms) {}

  // Whether the work failed a short while ago.
  bool IsPaused() const {
    const int64_t failed_ms = failed_ms_;
    const int64_t now = clock_.NowMs();
    return now >= failed_ms && now < failed_ms + pause_ms_;
  }
  // Returns `outcome`.
  absl::Status Record(absl::Status outcome) {
    if (!outcome.ok()) failed_ms_ = clock_.NowMs();
    return outcome;
  }

 private:
  const Clock& clock_;
  const int64_t pause_ms_;
  std::atomic<int64_t> failed_ms_ = kMinTime;
};

// The background work of a database: it flushes heads into blocks (flush.cc), and compacts, purges
// and drops blocks (maintenance.cc). Thread-safe.
//
// Each step writes its new files first, and then commits one manifest, so a crash leaves the state
// before the step or after it. A flush, for example:
//
//   1. write one block for each span that the head has samples in
//   2. commit a manifest that lists those blocks, and starts WAL replay after the head
//   3. release the WAL segments before that position
//
// Writes may be waiting for a flush, so a long compaction pauses to run flushes that are due.
class Maintenance {
 public:
  // All must outlive it.
  Maintenance(const DbEnvironment& environment, const DbOptions& options, Catalog& catalog,
              Committer& committer, DiskGuard& disk)
      : environment_(environment),
        options_(options),
        catalog_(catalog),
        committer_(committer),
        disk_(disk) {}

  // As Db::Maintain().
  absl::Status RunDueWork();
  // Rewrites the blocks that hold deleted samples.
  absl::Status CleanTombstones();
  // Drops and rewrites the blocks that hold expired samples.
  absl::Status RemoveExpired();

  // See the same calls of ReplicaStore. They are in peer_blocks.cc.
  absl::StatusOr<uint64_t> AdoptBlocks(std::vector<std::unique_ptr<io::ReadableFile>> files,
                                       TimeRange range, TombstoneId last_tombstone);
  absl::StatusOr<bool> IsDamaged(const BlockFile& file) const;
  absl::Status SalvageBlock(const std::string& name, const SalvageEvents& events);

  // Turns the sealed heads into blocks, oldest first, and frees their part of the WAL.
  absl::Status FlushSealedHeads();
  // The same, unless it failed a short while ago.
  absl::Status FlushIfDue();

  // Replays heads that do not fit into memory, and turns them into blocks, some series at a time.
  // Until a head's last part is committed, a start replays all of it again.
  absl::Status FlushInParts(ReplaySource source, const std::vector<LoggedHead>& heads);

  // After Stop(), running and later work returns Cancelled, as does CheckStopped().
  void Stop() { stopped_ = true; }
  absl::Status CheckStopped() const;
  uint64_t bytes_written() const { return bytes_written_; }

 private:
  static constexpr int64_t kFlushRetryMs = 3 * kSecondMs;
  static constexpr int64_t kRewriteRetryMs = kMinuteMs;

  PartitionedWrite NewWrite(SpanLayout layout, MemoryBudget* memory,
                            absl::FunctionRef<absl::Status()> pause);
  // Lets the write use more threads, and returns their memory.
  MemoryReservation GrantThreads(PartitionedWrite& write) const;
  void FinishWrite(std::span<const BlockEntry> written);

  // Returns the memory that it grants beyond Head::flush_bytes().
  MemoryReservation LimitOpenBlocks(const head::Head& head, PartitionedWrite& write);
  // Other work calls this between its steps, since writes may be waiting for a flush.
  absl::Status YieldToFlush();
  absl::Status FlushHead(const Version& version, Generation next)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(flush_mutex_);
  // Flushes all that has been written, and leaves no byte of it in the WAL's files.
  absl::Status FlushAndEraseWal();

  absl::Status DropExpiredBlocks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(rewrite_mutex_);
  absl::Status PurgeExpiredSeries() ABSL_EXCLUSIVE_LOCKS_REQUIRED(rewrite_mutex_);
  absl::Status Compact() ABSL_EXCLUSIVE_LOCKS_REQUIRED(rewrite_mutex_);
  std::vector<size_t> PlanRewrite(const Version& version) const;
  // Rewrites blocks only to change their shape or format. Too many series is no error.
  absl::Status Reshape(const Version& version, std::span<const size_t> blocks)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(rewrite_mutex_);
  absl::StatusOr<bool> SplitSpanAtSizeCutoff(const Version& version, RetentionPlan& plan)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(rewrite_mutex_);
  // Also drops the blocks that have expired.
  absl::Status SplitSpansThatHoldUpRetention() ABSL_EXCLUSIVE_LOCKS_REQUIRED(rewrite_mutex_);
  absl::Status Purge(const Version& version, size_t block, const BlockExpiry& expiry)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(rewrite_mutex_);
  absl::Status Rewrite(const Version& version, std::span<const size_t> blocks,
                       const BlockExpiry& expiry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(rewrite_mutex_);
  void MarkTooManySeries(const Version& version, std::span<const size_t> blocks);
  void MarkDamaged(const Version& version, std::span<const size_t> blocks);
  RetentionPlan PlanRetentionOf(const Version& version) const;
  SpanLayout LayoutOf(const Version& version) const;

  const DbEnvironment environment_;
  const DbOptions& options_;
  Catalog& catalog_;
  Committer& committer_;
  DiskGuard& disk_;
  std::atomic<bool> stopped_ = false;
  std::atomic<uint64_t> bytes_written_ = 0;

  // Running calls of CleanTombstones() and RemoveExpired(). Compaction makes way for them.
  std::atomic<int> requests_ = 0;

  // Held to remove or replace blocks. A flush only adds blocks, so it does not need this.
  Mutex rewrite_mutex_ ABSL_ACQUIRED_BEFORE(flush_mutex_);
  Backoff rewrite_backoff_ ABSL_GUARDED_BY(rewrite_mutex_){environment_.clock, kRewriteRetryMs};
  // Why the size limit cannot drop what it should, or OK.
  absl::Status size_limit_wait_ ABSL_GUARDED_BY(rewrite_mutex_);
  Backoff split_backoff_{environment_.clock, kRewriteRetryMs};
  Backoff wait_log_backoff_{environment_.clock, 10 * kMinuteMs};
  // Lets one flush run at a time. Both locks come before those of the catalog and the committer.
  Mutex flush_mutex_;
  Backoff flush_backoff_{environment_.clock, kFlushRetryMs};
};

}  // namespace millrace::db
