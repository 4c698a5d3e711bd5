#include "backup/backup_tracker.h"

#include "base/bytes.h"
#include "base/log.h"
#include "base/text.h"
#include "io/sealed_file.h"

namespace millrace::backup {
namespace {

constexpr std::string_view kBackupStateName = "BACKUPS";
constexpr io::FileFormat kBackupStateFormat = {"MRBS", 1};

absl::StatusOr<BackupState> LoadBackupState(io::FileSystem& fs, std::string_view dir) {
  const std::string path = io::JoinPath(dir, kBackupStateName);
  MR_ASSIGN(const std::string body, io::ReadSealed(fs, path, kBackupStateFormat));
  ByteReader in(body);
  BackupState state = {in.Signed(), in.Signed(), std::string(in.String())};
  if (!in.ok()) return absl::DataLossError(Cat(path, " is damaged"));
  return state;
}

}  // namespace

absl::Status SaveBackupState(io::FileSystem& fs, std::string_view dir, const BackupState& state) {
  ByteBuffer out;
  PutSigned(out, state.attempt_ms);
  PutSigned(out, state.success_ms);
  PutString(out, state.snapshot);
  return io::WriteSealed(fs, dir, kBackupStateName, kBackupStateFormat, out.view());
}

BackupTracker::BackupTracker(io::FileSystem& fs, std::string dir, const Clock& clock,
                             MetricRegistry* registry)
    : fs_(fs),
      dir_(std::move(dir)),
      clock_(clock),
      attempt_metric_(registry,
                      {"millrace_backup_last_attempt_timestamp_seconds",
                       "When the last run of millrace backup began; 0 if there was none."},
                      [this] { return static_cast<double>(attempt_ms_) / 1000; }),
      success_metric_(registry,
                      {"millrace_backup_last_success_timestamp_seconds",
                       "When the last backup that succeeded began; 0 if there was none."},
                      [this] { return static_cast<double>(success_ms_) / 1000; }) {
  const absl::StatusOr<BackupState> state = LoadBackupState(fs_, dir_);
  if (state.ok()) {
    attempt_ms_ = state->attempt_ms;
    success_ms_ = state->success_ms;
    snapshot_ = state->snapshot;
  } else if (absl::IsDataLoss(state.status())) {
    Log(LogLevel::kWarn, "the time of the last backup is unknown", {{"err", state.status()}});
    attempt_ms_ = clock_.NowMs();  // There have been backups, so the alert must stay armed.
  }
}

absl::Status BackupTracker::Save() {
  return SaveBackupState(fs_, dir_, {attempt_ms_, success_ms_, snapshot_});
}

absl::Status BackupTracker::RemoveSnapshot(db::Db& db) {
  const absl::Status removed = db.DeleteSnapshot(snapshot_);
  if (!absl::IsNotFound(removed)) MR_TRY(removed);
  snapshot_.clear();
  return absl::OkStatus();
}

absl::StatusOr<std::string> BackupTracker::Begin(db::Db& db) {
  const MutexLock lock(mutex_);
  attempt_ms_ = clock_.NowMs();
  MR_TRY(RemoveSnapshot(db));
  MR_ASSIGN(snapshot_, db.CreateLocalSnapshot());
  if (const absl::Status saved = Save(); !saved.ok()) {
    RemoveSnapshot(db).IgnoreError();
    return saved;
  }
  return snapshot_;
}

absl::Status BackupTracker::End(db::Db& db, std::string_view snapshot, bool succeeded) {
  const MutexLock lock(mutex_);
  if (snapshot.empty() || snapshot != snapshot_)
    return absl::NotFoundError("no running backup has that snapshot");
  if (succeeded) success_ms_ = attempt_ms_.load();
  absl::Status status = RemoveSnapshot(db);
  status.Update(Save());
  return status;
}

}  // namespace millrace::backup
