#pragma once

#include <span>

#include "base/mutex.h"
#include "db/catalog/catalog.h"
#include "db/compaction/background_work.h"
#include "db/compaction/block_maker.h"
#include "db/compaction/flusher.h"
#include "db/retention/retention.h"
#include "db/write/committer.h"

namespace millrace::db {

// Turns blocks into fewer and cleaner ones, and lets flushes go first. Each step writes new files
// and then commits one manifest, so a crash leaves the state before it or after. Thread-safe.
class Maintenance {
 public:
  // All must outlive it.
  Maintenance(const DbEnvironment& environment, const DbOptions& options, Catalog& catalog,
              Committer& committer, DiskGuard& disk, BlockMaker& maker, Flusher& flusher)
      : environment_(environment),
        options_(options),
        catalog_(catalog),
        committer_(committer),
        disk_(disk),
        maker_(maker),
        flusher_(flusher) {}

  // As Db::Maintain().
  absl::Status RunDueWork();
  // Rewrites the blocks that hold deleted samples.
  absl::Status CleanTombstones();
  // Drops and rewrites the blocks that hold expired samples.
  absl::Status RemoveExpired();

 private:
  static constexpr int64_t kRewriteRetryMs = kMinuteMs;

  absl::Status DropExpiredBlocks();
  absl::Status PurgeExpiredSeries();
  absl::Status Compact();
  absl::Status Purge(const Version& version, size_t block, const BlockExpiry& expiry);
  absl::Status Rewrite(const Version& version, std::span<const size_t> blocks,
                       const BlockExpiry& expiry);
  void MarkTooManySeries(const Version& version, std::span<const size_t> blocks);
  void MarkDamaged(const Version& version, std::span<const size_t> blocks);
  RetentionPlan PlanRetentionOf(const Version& version) const;

  const DbEnvironment environment_;
  const DbOptions& options_;
  Catalog& catalog_;
  Committer& committer_;
  DiskGuard& disk_;
  BlockMaker& maker_;
  Flusher& flusher_;

  // Only its holder removes or replaces blocks. A flush only adds them, so it need not wait.
  Mutex rewrite_mutex_;
  Backoff rewrite_backoff_{environment_.clock, kRewriteRetryMs};
};

}  // namespace millrace::db
