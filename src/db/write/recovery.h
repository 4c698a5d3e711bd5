#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "db/catalog/version.h"

namespace millrace::db {

struct RecoveredDataDir {
  Manifest manifest;
  std::vector<HeadEntry> heads;  // As in a Version.
  std::unique_ptr<wal::Wal> wal;
  wal::WalPosition wal_end;
  uint64_t open_head_wal_bytes = 0;
};

// Opens a data directory at startup, or initializes an empty one. The caller holds its lock.
//
// The manifest lists the blocks, and says where WAL replay starts. Each WAL record names the
// generation of its head. Records from before the manifest's first generation are already in
// blocks, and are skipped. The others rebuild one head per generation:
//
//   manifest   first_generation = 8
//   WAL        7 7 | 8 8 8 | 9 9
//   result     7 is skipped, head 8 is sealed and waits for a flush, head 9 takes new writes
//
// Recovery then puts the retention of `options` in force, saves the manifest, and only after that
// cleans up unlisted blocks. If it returns an error for damage, it has removed nothing.
absl::StatusOr<RecoveredDataDir> RecoverDataDir(io::FileSystem& fs, const DbOptions& options,
                                                int64_t now_ms);

// Adds the record's new series to `index`, which belongs to the head of `generation`. Returns
// DataLoss unless they get the same ids as in the record.
absl::Status InternNextRecord(const WalRecord& record, Generation generation,
                              index::SeriesIndex& index);

}  // namespace millrace::db
