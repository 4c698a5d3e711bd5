#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "db/catalog/identity.h"
#include "db/catalog/version.h"
#include "db/db.h"

namespace millrace::db {

// Manages snapshots/ in a data directory. A snapshot is either complete or absent. Thread-safe.
class Snapshots {
 public:
  Snapshots(io::FileSystem& fs, std::string_view data_dir, StoreIdentity identity);

  const std::string& store_id() const { return store_id_; }

  // The snapshot has the version's blocks, but not its heads. Those that are only in the bucket
  // must fit into `download_bytes`, and without that are left out.
  absl::StatusOr<std::string> Create(const Version& version, int64_t now_ms,
                                     std::optional<uint64_t> download_bytes);
  absl::StatusOr<std::vector<SnapshotInfo>> List(const Version& live);
  absl::Status Delete(std::string_view name);
  // Removes what a crash left of a snapshot that was being made or deleted.
  absl::Status RemoveUnfinished();

 private:
  absl::StatusOr<std::vector<std::string>> Names(bool finished)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Fill(const Version& version, const std::string& snapshot_dir, bool downloads)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  io::FileSystem& fs_;
  const std::string data_dir_;
  const std::string dir_;
  const std::string store_id_;
  Mutex mutex_;  // Also serializes changes to snapshots/.
  StoreIdentity identity_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::db
