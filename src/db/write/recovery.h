#pragma once

#include <memory>
#include <string_view>

#include "db/catalog/version.h"

namespace millrace::db {

struct RecoveredDataDir {
  Manifest manifest;  // With the retention of the options. It is not yet saved.
  std::unique_ptr<wal::Wal> wal;
  wal::WalPosition wal_end;
  // Of the WAL's last record, or 0 if all records are in blocks.
  Generation last_logged = 0;
  // Whether writes may go on in that head. A deletion may have closed it.
  bool last_head_is_open = false;
  // For the writes that come during the replay.
  Generation next_generation = 0;
};

// Opens a data directory far enough to take writes, or initializes an empty one. The caller holds
// its lock. It reads only the end of the WAL, and removes no data.
//
// The manifest lists the blocks, and says where WAL replay starts. Each WAL record names the
// generation of its head. Records from before the manifest's first generation are already in
// blocks. Replay makes one head for each of the other generations:
//
//   manifest   first_generation = 8
//   WAL        7 7 | 8 8 8 | 9 9
//   result     7 is skipped, and head 8 is sealed and waits for a flush. Head 9 takes new writes,
//              unless some came during the replay, and started head 10
absl::StatusOr<RecoveredDataDir> RecoverDataDir(io::FileSystem& fs, const DbOptions& options,
                                                int64_t now_ms);

// Call it once the replay has succeeded. Saves the manifest, and then cleans up unlisted blocks.
absl::Status FinishRecovery(io::FileSystem& fs, const DbOptions& options, const Manifest& manifest);

}  // namespace millrace::db
