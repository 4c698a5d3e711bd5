#pragma once

#include <atomic>
#include <mutex>
#include <span>

#include "db/catalog.h"
#include "db/committer.h"
#include "db/partition_writer.h"
#include "db/retention.h"

namespace millrace {

// Turns heads into blocks, and blocks into fewer and cleaner ones. Each step writes new files and
// then commits one manifest, so a crash leaves the state before it or after. Thread-safe.
class Maintenance {
 public:
  // All must outlive it. `policy` gives the retention in force.
  Maintenance(const DbEnvironment& environment, const DbOptions& options, Catalog& catalog,
              Committer& committer, DiskGuard& disk, const CurrentPolicy& policy)
      : environment_(environment),
        options_(options),
        catalog_(catalog),
        committer_(committer),
        disk_(disk),
        policy_(policy) {}

  // As Db::Maintain().
  absl::Status RunDueWork();
  absl::Status FlushSealedHeads();
  absl::Status CleanTombstones();
  void Stop() { stopped_ = true; }

  uint64_t bytes_written() const { return bytes_written_; }

  struct FlushPlan {
    size_t open_blocks;
    uint64_t bytes;  // About the memory that it takes beside the head.
  };
  FlushPlan PlanFlush(const Head& head) const;

 private:
  absl::Status CheckStopped() const;
  absl::Status FlushIfDue();
  absl::Status FlushHead(const Version& version);
  absl::Status DropExpiredBlocks();
  absl::Status PurgeExpiredSeries();
  absl::Status Compact();
  absl::Status Purge(const Version& version, size_t block, const BlockExpiry& expiry);
  absl::Status Rewrite(const Version& version, std::span<const size_t> blocks,
                       const BlockExpiry& expiry);
  absl::StatusOr<std::vector<BlockEntry>> WriteBlocks(
      size_t most_open_blocks, MemoryBudget* memory, absl::FunctionRef<absl::Status()> pause,
      absl::FunctionRef<absl::StatusOr<std::vector<BlockEntry>>(const PartitionedWrite&)> write);
  void MarkTooWide(const Version& version, std::span<const size_t> blocks);
  void MarkDamaged(const Version& version, std::span<const size_t> blocks);
  RetentionPlan PlanRetentionOf(const Version& version) const;

  const DbEnvironment environment_;
  const DbOptions& options_;
  Catalog& catalog_;
  Committer& committer_;
  DiskGuard& disk_;
  const CurrentPolicy& policy_;

  std::atomic<bool> stopped_ = false;
  std::atomic<uint64_t> bytes_written_ = 0;

  // Only its holder removes or replaces blocks. A flush only adds them, so it need not wait.
  std::mutex rewrite_mutex_;
  int64_t rewrite_failed_ms_ = kMinTime;
  int64_t flush_failed_ms_ = kMinTime;
  std::mutex flush_mutex_;
};

}  // namespace millrace
