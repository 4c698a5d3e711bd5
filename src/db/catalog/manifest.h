#pragma once

// The file that says what a data folder holds. The format is in docs/formats/manifest.md.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "block/block_writer.h"
#include "db/options.h"
#include "db/write/wal_record.h"
#include "io/file_system.h"
#include "storage/merge.h"
#include "wal/wal.h"

namespace millrace::db {

// The names inside a data folder.
inline constexpr std::string_view kManifestName = "MANIFEST";
inline constexpr std::string_view kBlocksDir = "blocks";
inline constexpr std::string_view kWalDir = "wal";
inline constexpr std::string_view kSnapshotsDir = "snapshots";
inline constexpr std::string_view kSetAsideDir = "set-aside";
inline constexpr std::string_view kRepairDirPrefix = "damaged-";
// After a block's name, until the block is complete.
inline constexpr std::string_view kPartialBlockSuffix = ".tmp";

// The partition that holds `time`. Partitions are `width_ms` wide, and count from the Unix epoch.
// All before it is one, so that a sender of garbage times cannot cause files without bound.
constexpr TimeRange PartitionOf(Timestamp time, int64_t width_ms) {
  if (time < 0) return {kMinTime, -1};
  const Timestamp start = time - time % width_ms;
  return {start, SaturatingAdd(start, width_ms - 1)};
}

// The clock and the count of blocks keep a name from being used twice, even by a restored copy of
// the folder that has gone its own way.
std::string BlockName(Timestamp partition_start, int64_t now_ms, uint64_t number);
std::string BlockPath(std::string_view dir, std::string_view block_name);

// Whether a failure to read a file that the manifest lists is the file's fault.
inline bool IsDamage(const absl::Status& status) {
  return absl::IsDataLoss(status) || absl::IsNotFound(status);
}

using TombstoneId = uint64_t;

// A deletion that some block or head has yet to be rewritten for.
struct Tombstone {
  TombstoneId id = 0;
  Generation max_generation = 0;  // Later heads were written after the deletion, and are spared.
  std::shared_ptr<const storage::DeletePredicate> deletion;
};

struct BlockEntry {
  std::string name;
  block::BlockSummary summary;           // A block of metadata alone is given a range too.
  int64_t flushed_ms = 0;                // By the clock, when its newest write left the head.
  TombstoneId applied_tombstone_id = 0;  // It holds nothing that tombstones up to this one delete.
  uint32_t expiry_checksum = 0;          // Of the retention rules whose series have been taken out.

  bool Needs(const Tombstone& tombstone) const {
    return tombstone.id > applied_tombstone_id && tombstone.deletion->range.Overlaps(summary.range);
  }
};

// A replaced policy. What it keeps stays on disk until its grace period is over.
struct PreviousPolicy {
  RetentionPolicy policy;
  int64_t grace_left_ms = 0;
};

// See db/retention/retention_grace.h.
struct RetentionState {
  RetentionPolicy policy;  // In force. In a manifest of version 1 it keeps everything.
  std::vector<PreviousPolicy> previous;
  int64_t counted_at_ms = 0;  // By the clock, when the grace periods were last counted down.
  bool started_with_end_grace = false;  // The last start had the flag that ends them.
};

struct Manifest {
  // Replay starts here, and skips the records of earlier generations: those are in blocks.
  wal::WalPosition replay_from;
  Generation first_generation = 1;

  Timestamp newest_sample = kMinTime;  // Ever flushed.
  Timestamp size_cutoff = kMinTime;    // Retention by size has dropped what is older.
  uint64_t blocks_named = 0;
  TombstoneId last_tombstone = 0;

  std::vector<BlockEntry> blocks;  // Where two overlap, the later holds the later writes.
  std::vector<Tombstone> tombstones;

  RetentionState retention;
  // By the clock, about when the first unflushed write came; 0 if unknown.
  int64_t wal_since_ms = 0;
  std::vector<std::string> obsolete_blocks;  // No longer listed, but their files may still exist.

  void AddTombstone(storage::DeletePredicate deletion, Generation max_generation) {
    tombstones.push_back({++last_tombstone, max_generation,
                          std::make_shared<storage::DeletePredicate>(std::move(deletion))});
  }
};

std::string EncodeManifest(const Manifest& manifest);

struct LoadedManifest {
  Manifest manifest;
  bool one_copy_is_damaged = false;  // The file holds two.
};

// Returns NotFound, DataLoss, or FailedPrecondition for a newer format.
absl::StatusOr<LoadedManifest> LoadManifest(io::FileSystem& fs, std::string_view dir);

// Atomic. After an error the folder has the old manifest or the new one.
absl::Status SaveManifest(io::FileSystem& fs, std::string_view dir, const Manifest& manifest);

}  // namespace millrace::db
