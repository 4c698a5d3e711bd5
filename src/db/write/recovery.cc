#include "db/write/recovery.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "db/catalog/store_follower.h"
#include "db/catalog/stray_blocks.h"
#include "db/retention/retention_grace.h"
#include "db/write/replay.h"
#include "db/write/wal_mark.h"
#include "io/files.h"

namespace millrace::db {
namespace {

absl::StatusOr<Manifest> LoadOrCreateManifest(io::FileSystem& fs, const std::string& dir) {
  absl::StatusOr<LoadedManifest> loaded = LoadManifest(fs, dir);
  if (loaded.ok()) {
    if (loaded->one_copy_is_damaged) {
      Log(LogLevel::kWarn, "one of the manifest's two copies is damaged",
          {{"path", io::JoinPath(dir, kManifestName)}});
    }
    return std::move(loaded->manifest);
  }
  if (!absl::IsNotFound(loaded.status())) return loaded.status();
  for (const std::string_view part : {kBlocksDir, kWalDir}) {
    MR_ASSIGN(const std::vector<io::DirEntry> entries,
              io::ListIfPresent(fs, io::JoinPath(dir, part)));
    if (!entries.empty()) {
      return absl::DataLossError(
          Cat(io::JoinPath(dir, part), " has files, but ", io::JoinPath(dir, kManifestName),
              " is missing: this is not a Millrace data directory, or not a complete one. "
              "If only the manifest is lost, run `millrace repair ",
              dir, "`"));
    }
  }
  MR_TRY(RemoveWalMark(fs, dir));
  MR_TRY(SaveManifest(fs, dir, {}));
  return Manifest();
}

// --storage.tsdb.retention.end-grace works only on the first of consecutive starts that have it. If
// it were left in a service's settings, it would otherwise end the grace period of every later
// mistake.
void ApplyRetention(const DbOptions& options, bool is_empty, int64_t now_ms, Manifest& manifest) {
  ChangeRetention(options.retention, is_empty ? 0 : options.retention_grace_ms, now_ms, manifest);
  RetentionState& state = manifest.retention;
  const bool is_repeated = std::exchange(state.started_with_end_grace, options.end_retention_grace);
  if (!options.end_retention_grace) return;
  if (is_repeated) {
    Log(LogLevel::kWarn,
        "--storage.tsdb.retention.end-grace is ignored, since the last start had it too, or the "
        "data was restored or its manifest rebuilt; "
        "start once without it, or send end_grace=true to clean_tombstones");
  } else {
    state.previous.clear();
    Log(LogLevel::kWarn,
        "--storage.tsdb.retention.end-grace has ended the grace period; "
        "what the retention does not keep will be deleted. Remove the flag now");
  }
}

// Opens the WAL, and finds its end and its last generation.
absl::Status OpenWal(io::FileSystem& fs, const DbOptions& options, RecoveredDataDir& recovered) {
  const std::string& dir = options.dir;
  wal::WalOptions wal_options = options.wal;
  MR_ASSIGN(wal_options.known_segment, ReadWalMark(fs, dir));
  wal_options.on_segment = WalMarkMover(fs, dir, wal_options.known_segment);
  recovered.wal_end = recovered.manifest.replay_from;
  ByteBuffer last;
  const auto keep = [&](std::string_view record, wal::WalPosition end) {
    last.clear();
    last.append(record);
    recovered.wal_end = end;
    return absl::OkStatus();
  };
  MR_ASSIGN(recovered.wal,
            wal::Wal::Open(fs, io::JoinPath(dir, kWalDir), recovered.wal_end, wal_options, keep));
  if (recovered.wal_end == recovered.manifest.replay_from) return absl::OkStatus();
  WalRecord record;
  MR_TRY(WithWalPosition(record.DecodeStored(last.view()), dir, recovered.wal_end));
  if (record.generation >= recovered.manifest.first_generation)
    recovered.last_logged = record.generation;
  return absl::OkStatus();
}

void ChooseNextGeneration(RecoveredDataDir& recovered) {
  Generation least = recovered.manifest.first_generation;
  for (const Tombstone& tombstone : recovered.manifest.tombstones)
    least = std::max(least, tombstone.max_generation + 1);
  // The heads that a tombstone waits for may have been lost, and it must not wait for ever.
  if (recovered.last_logged == 0) recovered.manifest.first_generation = least;
  recovered.last_head_is_open = recovered.last_logged >= least;
  recovered.next_generation = std::max(least, recovered.last_logged + 1);
}

}  // namespace

absl::StatusOr<RecoveredDataDir> RecoverDataDir(io::FileSystem& fs, const DbOptions& options,
                                                int64_t now_ms) {
  const std::string& dir = options.dir;
  if (const std::string path = io::JoinPath(dir, kBucketStateName);
      options.block_store == nullptr && fs.OpenForReading(path).ok()) {
    return absl::FailedPreconditionError(
        Cat(dir,
            " belongs to a bucket, and needs --objstore.config-file. For a store without "
            "one, run `millrace restore --at=now` into a new directory"));
  }
  RecoveredDataDir recovered;
  MR_ASSIGN(recovered.manifest, LoadOrCreateManifest(fs, dir));
  MR_TRY(fs.MakeDir(io::JoinPath(dir, kBlocksDir)));
  MR_TRY(fs.MakeDir(io::JoinPath(dir, kWalDir)));
  MR_TRY(fs.SyncDir(dir));

  MR_TRY(WithRepairHelp(OpenWal(fs, options, recovered), dir));
  Manifest& manifest = recovered.manifest;
  const bool has_records = recovered.last_logged != 0;
  if (!has_records || manifest.wal_since_ms == 0) manifest.wal_since_ms = now_ms;
  ApplyRetention(options, !has_records && manifest.blocks.empty(), now_ms, manifest);
  ChooseNextGeneration(recovered);
  MR_TRY(TakeBackBlocks(fs, dir, manifest));
  return recovered;
}

absl::Status FinishRecovery(io::FileSystem& fs, const DbOptions& options,
                            const Manifest& manifest) {
  const std::string& dir = options.dir;
  // After a kill or a failed sync, the manifest that was read may not be durable. Make it so before
  // removing files that it does not list. On a full disk, a directory sync must do until the next
  // commit.
  const absl::Status saved = SaveManifest(fs, dir, manifest);
  MR_TRY(absl::IsResourceExhausted(saved) ? fs.SyncDir(dir) : saved);
  return SettleStrayBlocks(fs, dir, manifest, options.block_store != nullptr);
}

}  // namespace millrace::db
