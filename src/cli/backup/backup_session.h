#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "backup/transfer.h"
#include "cli/backup/backup_commands.h"
#include "cli/transfer/progress_bar.h"
#include "objstore/bucket_config.h"

namespace millrace::cli {

// Reads the address or the config file. Refuses a folder that lies in `data_dir`, or around it.
absl::StatusOr<objstore::BucketConfig> ResolvePlace(const BackupPlace& place,
                                                    const std::string& data_dir);

// What a backup or a restore needs while it runs: its threads, its progress bar, and a way to stop
// in good order at the first SIGINT or SIGTERM.
class BackupSession {
 public:
  explicit BackupSession(objstore::Bucket& bucket);

  const backup::Site& site() const { return site_; }

 private:
  void Show(std::string_view step, uint64_t done_bytes, uint64_t total_bytes);

  const std::unique_ptr<Executor> workers_;
  const backup::Site site_;
  ProgressBar bar_;
  std::chrono::steady_clock::time_point last_line_ = std::chrono::steady_clock::now();
};

// Damage has an exit code of its own.
ExitCode FailBackupCommand(std::string_view command, const absl::Status& why);

}  // namespace millrace::cli
