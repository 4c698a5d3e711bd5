#pragma once

// The file that says what a data directory holds. The format is in docs/formats/manifest.md.

#include <cstdint>
#include <memory>
#include <optional>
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

// The names inside a data directory.
inline constexpr std::string_view kManifestName = "MANIFEST";
inline constexpr std::string_view kBlocksDir = "blocks";
inline constexpr std::string_view kCacheDir = "cache";
inline constexpr std::string_view kWalDir = "wal";
inline constexpr std::string_view kSnapshotsDir = "snapshots";
// Lies among the blocks until a restore has written the manifest.
inline constexpr std::string_view kRestoringName = "RESTORING";
inline constexpr std::string_view kSetAsideDir = "set-aside";
inline constexpr std::string_view kRepairDirPrefix = "damaged-";
inline constexpr std::string_view kBlockSuffix = ".block";
// Ends a block's file name until the block is complete.
inline constexpr std::string_view kPartialBlockSuffix = ".tmp";

// The partition that holds `time`. Partitions are `width_ms` wide, and count from the Unix epoch.
// All negative times share one partition, so that garbage timestamps cannot create files without
// bound.
constexpr TimeRange PartitionOf(Timestamp time, int64_t width_ms) {
  if (time < 0) return {kMinTime, -1};
  const Timestamp start = time - time % width_ms;
  return {start, SaturatingAdd(start, width_ms - 1)};
}

// The name includes the time and a counter, so that it is never used twice, even by a restored copy
// of the data directory that has since diverged. Copies that may run at once differ in `tag`.
std::string BlockName(Timestamp partition_start, int64_t now_ms, uint64_t number,
                      std::string_view tag = {});
// The time in such a name, or nothing if it is no such name.
std::optional<int64_t> TimeInBlockName(std::string_view name);
// The counter in such a name, or 0 if it is no such name.
uint64_t NumberInBlockName(std::string_view name);
std::string BlockPath(std::string_view dir, std::string_view block_name);

// Whether a read error means that a file that the manifest lists is damaged or missing.
inline bool IsDamage(const absl::Status& status) {
  return absl::IsDataLoss(status) || absl::IsNotFound(status);
}

using TombstoneId = uint64_t;

// A delete that has not yet been applied to every block and head.
struct Tombstone {
  TombstoneId id = 0;
  Generation max_generation = 0;  // Later heads hold later writes, and are not affected.
  std::shared_ptr<const storage::DeletePredicate> deletion;
  // The metric families, as stored, whose metadata it removes, at whatever time. Sorted.
  std::vector<std::string> families;
  // A block could not be read to find them. The tombstone stays until FamilyDeletes has done so.
  bool has_unknown_families = false;
};

// A block's place in the order of writes: the manifest's blocks have rising ranks. The first number
// is that of the flush with its newest write, or 0 if that flush wrote format version 1. Each
// further number tells apart the blocks that one flush or rewrite made.
using BlockRank = std::vector<int64_t>;

struct BlockEntry {
  std::string name;
  block::BlockStats stats;               // A block with only metadata also gets a range.
  int64_t flushed_ms = 0;                // Wall-clock time at which its newest write was flushed.
  TombstoneId applied_tombstone_id = 0;  // Tombstones up to this id have been applied to it.
  // Checksum of the retention rules whose series were purged from it.
  uint32_t expiry_checksum = 0;
  uint32_t format_version = block::kFormatVersion;
  BlockRank rank = {0};  // Never empty.

  bool Needs(const Tombstone& tombstone) const {
    return tombstone.id > applied_tombstone_id &&
           (tombstone.deletion->range.Overlaps(stats.range) || !tombstone.families.empty());
  }
};

// A replaced policy. What it keeps stays on disk until its grace period is over.
struct PreviousPolicy {
  RetentionPolicy policy;
  int64_t grace_left_ms = 0;
};

// See db/retention/retention_grace.h.
struct RetentionState {
  RetentionPolicy policy;  // In force now. A manifest of version 1 keeps everything.
  std::vector<PreviousPolicy> previous;
  int64_t counted_at_ms = 0;  // Wall-clock time at which the grace periods were last counted down.
  bool started_with_end_grace = false;  // The last start had the flag that ends them.
};

// A delete that a store with peers has applied. It lies in the manifest so that it reaches each
// snapshot, backup and bucket together with the data. Only peers/ reads its bytes.
struct PeerDelete {
  uint64_t id = 0;
  std::string record;
  std::string selectors;  // They may hold a secret, so the cleaning of tombstones erases them.

  friend bool operator==(const PeerDelete&, const PeerDelete&) = default;
};
using PeerDeletes = std::vector<PeerDelete>;  // By rising id.

// Bytes outside the blocks and the WAL that count toward the retention by size.
struct SideFile {
  uint64_t bytes = 0;
  // It shrinks as these times are dropped. If there are none, it stays.
  TimeRange range = TimeRange::Empty();

  friend bool operator==(const SideFile&, const SideFile&) = default;
};

struct Manifest {
  // Replay starts here, and skips the records of earlier generations: those are in blocks.
  wal::WalPosition replay_from;
  Generation first_generation = 1;

  Timestamp newest_sample = kMinTime;  // The newest that was ever flushed.
  Timestamp size_cutoff = kMinTime;    // Size-based retention has dropped older samples.
  uint64_t blocks_named = 0;
  TombstoneId last_tombstone = 0;

  std::vector<BlockEntry> blocks;  // Where two overlap, the later holds the later writes.
  std::vector<Tombstone> tombstones;

  RetentionState retention;
  // Wall-clock time, roughly, at which the first unflushed write came; 0 if unknown.
  int64_t wal_since_ms = 0;
  std::vector<std::string> obsolete_blocks;  // No longer listed, but their files may still exist.
  // The id of the store's first identity, which its blocks carry. Empty until a start sets it.
  std::string store_id;
  // Null if there are none. Each change makes a new list.
  std::shared_ptr<const PeerDeletes> peer_deletes;
  std::vector<SideFile> side_files;  // These are not stored.

  void AddTombstone(storage::DeletePredicate deletion, Generation max_generation) {
    tombstones.push_back({++last_tombstone, max_generation,
                          std::make_shared<storage::DeletePredicate>(std::move(deletion))});
  }
};

void PutRank(ByteBuffer& out, const BlockRank& rank);
BlockRank ReadRank(ByteReader& in);

std::string EncodeManifest(const Manifest& manifest);

struct LoadedManifest {
  Manifest manifest;
  bool one_copy_is_damaged = false;  // The file holds two.
};

// Returns NotFound, DataLoss, or FailedPrecondition for a newer format or an unfinished restore.
absl::StatusOr<LoadedManifest> LoadManifest(io::FileSystem& fs, std::string_view dir,
                                            std::string_view name = kManifestName);

// The same for the bytes of such a file, which errors call `name`.
absl::StatusOr<Manifest> DecodeManifest(std::string_view file, std::string_view name);

// Atomic. After an error the data directory has the old manifest or the new one.
absl::Status SaveManifest(io::FileSystem& fs, std::string_view dir, const Manifest& manifest);

}  // namespace millrace::db
