#pragma once

// The server's side of `millrace backup`.

#include <atomic>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/metrics.h"
#include "base/mutex.h"
#include "db/db.h"

namespace millrace::backup {

// The file BACKUPS of a data directory. A time of 0 means never.
struct BackupState {
  int64_t attempt_ms = 0;  // When the last run began.
  int64_t success_ms = 0;  // When the last run that succeeded began.
  std::string snapshot;    // Of the last run, until that ends.
};

absl::Status SaveBackupState(io::FileSystem& fs, std::string_view dir, const BackupState& state);

// Gives each run its snapshot, and shows in the metrics when one last succeeded. Thread-safe.
class BackupTracker {
 public:
  // A file that is missing or damaged counts as no backup. `fs` and `clock` must outlive this.
  BackupTracker(io::FileSystem& fs, std::string dir, const Clock& clock, MetricRegistry* registry);

  // Returns the name of a new snapshot. Removes that of a run that was killed, which would keep
  // replaced blocks on the disk for good.
  absl::StatusOr<std::string> Begin(db::Db& db);
  // Removes the run's snapshot. Returns NotFound unless that is of the last Begin().
  absl::Status End(db::Db& db, std::string_view snapshot, bool succeeded);

 private:
  absl::Status RemoveSnapshot(db::Db& db) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Save() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  io::FileSystem& fs_;
  const std::string dir_;
  const Clock& clock_;
  Mutex mutex_;  // Held during I/O, so the metrics do not take it.
  std::string snapshot_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int64_t> attempt_ms_ = 0;
  std::atomic<int64_t> success_ms_ = 0;
  const SampledMetric attempt_metric_;
  const SampledMetric success_metric_;
};

}  // namespace millrace::backup
