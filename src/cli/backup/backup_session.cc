#include "cli/backup/backup_session.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "config/objstore_file.h"

namespace millrace::cli {
namespace {

// With the calling thread, four blocks move at a time.
constexpr size_t kBackupWorkers = 3;

std::atomic<bool> backup_is_interrupted = false;

void InterruptBackup(int signal) {
  backup_is_interrupted = true;
  std::signal(signal, SIG_DFL);
}

}  // namespace

absl::StatusOr<objstore::BucketConfig> ResolvePlace(const BackupPlace& place,
                                                    const std::string& data_dir) {
  if (place.address.empty() == place.config_file.empty()) {
    return absl::InvalidArgumentError(
        "give one of these: a folder, s3://BUCKET/PREFIX or --objstore.config-file");
  }
  MR_ASSIGN(objstore::BucketConfig config, place.address.empty()
                                               ? config::LoadObjstoreConfig(place.config_file)
                                               : objstore::ParseBucketAddress(place.address));
  if (!data_dir.empty()) MR_TRY(objstore::CheckIsApart(config, data_dir));
  return config;
}

BackupSession::BackupSession(objstore::Bucket& bucket)
    : workers_(NewThreadPool("backup", kBackupWorkers)),
      site_{io::PosixFileSystem(),
            bucket,
            *workers_,
            {.cancelled = &backup_is_interrupted},
            std::bind_front(&BackupSession::Show, this)} {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, InterruptBackup);
}

void BackupSession::Show(std::string_view step, uint64_t done_bytes, uint64_t total_bytes) {
  const std::string caption = Cat(" of ", FormatSize(total_bytes));
  bar_.Show(done_bytes, total_bytes, Cat(caption, ": ", step, "\x1b[K"));
  // A service's log gets a line each minute instead.
  const auto now = std::chrono::steady_clock::now();
  if (now - last_line_ < std::chrono::minutes(1) || isatty(STDERR_FILENO) == 1) return;
  last_line_ = now;
  PrintOverBar(Cat(step, ": ", FormatSize(done_bytes), caption));
}

ExitCode FailBackupCommand(std::string_view command, const absl::Status& why) {
  if (absl::IsCancelled(why))
    return FailCommand(command, kExitFailed,
                       absl::CancelledError("stopped; run it again to go on"));
  return FailCommand(command, absl::IsDataLoss(why) ? kExitDamageFound : kExitFailed, why);
}

}  // namespace millrace::cli
