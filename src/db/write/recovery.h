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

// Sets up an empty folder, or brings a used one to the state of its manifest and log, and puts the
// options' retention in force. A folder that it refuses stays as it is. The caller holds its lock.
absl::StatusOr<RecoveredDataDir> RecoverDataDir(io::FileSystem& fs, const DbOptions& options,
                                                int64_t now_ms);

// Adds the record's new series to `index`, that of the head of `generation`. Returns DataLoss
// unless they get the ids that the record gives them.
absl::Status InternNextRecord(const WalRecord& record, Generation generation,
                              index::SeriesIndex& index);

}  // namespace millrace::db
