#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "db/tools/verify.h"
#include "io/file_system.h"
#include "wal/wal.h"

namespace millrace::db {

// How a lost manifest was rebuilt.
struct RebuildReport {
  size_t blocks = 0;
  size_t blocks_without_origin = 0;  // Among those. Their order is a guess.
  bool has_wal = false;
  std::optional<size_t> deletes;  // That still apply. Empty if their record was lost too.
  // These two are left out.
  size_t replaced_blocks = 0;
  std::vector<std::string> foreign_blocks;
};

// How many series of a damaged block were sound.
struct SavedSeries {
  uint64_t saved = 0;
  uint64_t all = 0;
};

struct RepairReport {
  std::string kept_in;  // The directory with the original files; empty if nothing was damaged.
  std::optional<RebuildReport> rebuilt;
  // The WAL was damaged or had inconsistent records. What could be saved is now in blocks.
  bool replaced_wal = false;
  std::vector<wal::WalDamage> lost_wal_parts;
  uint64_t malformed_records = 0;  // Lost, though their checksums hold.
  uint64_t saved_records = 0;
  uint64_t saved_samples = 0;
  // Samples in intact records that cannot be placed, because their labels were in a lost part.
  uint64_t samples_without_labels = 0;
  std::vector<DamagedFile> removed_blocks;
  std::vector<SavedSeries> saved_series;  // One for each of those.
  // Damaged local files of blocks that stay in the manifest, to be read from the bucket.
  std::vector<DamagedFile> evicted_blocks;
};

// Repairs a damaged data directory that no server has open. It rebuilds a manifest that is lost,
// saves every intact WAL record, and replaces each damaged block with its sound series. The
// original files are kept: see `kept_in`.
//
// Of a directory that has a bucket, it removes a block only if `bucket` is given, and has no sound
// copy either. It then reads all the blocks that have no sound local file.
absl::StatusOr<RepairReport> RepairDataDir(io::FileSystem& fs, const Clock& clock,
                                           std::string_view dir,
                                           objstore::Bucket* bucket = nullptr);

}  // namespace millrace::db
