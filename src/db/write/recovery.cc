#include "db/write/recovery.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "db/catalog/store_follower.h"
#include "db/catalog/stray_blocks.h"
#include "db/retention/retention_grace.h"
#include "db/write/wal_mark.h"
#include "io/files.h"
#include "wal/format.h"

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

class Replayer {
 public:
  Replayer(RecoveredDataDir& recovered, StoreFollower* follower)
      : recovered_(recovered), follower_(follower) {}

  absl::Status Replay(std::string_view bytes, wal::WalPosition end) {
    MR_TRY(record_.DecodeStored(bytes));
    if (record_.generation >= recovered_.manifest.first_generation) {
      if (recovered_.heads.empty() || record_.generation > recovered_.heads.back().generation)
        StartHead(record_.generation);
      const HeadEntry& entry = recovered_.heads.back();
      MR_TRY(InternNextRecord(record_, entry.generation, entry.head->mutable_index()));
      entry.head->Apply(record_.rows, record_.packed_metadata);
      recovered_.open_head_wal_bytes += bytes.size();
      if (follower_ != nullptr) follower_->Replayed(record_.generation, bytes);
    }
    recovered_.wal_end = end;
    return absl::OkStatus();
  }

  // Writes go on in the last head, unless a deletion has closed it.
  void OpenLastHead() {
    Generation least = recovered_.manifest.first_generation;
    for (const Tombstone& tombstone : recovered_.manifest.tombstones)
      least = std::max(least, tombstone.max_generation + 1);
    // The heads that a tombstone waits for may have been lost, and it must not wait for ever.
    if (recovered_.heads.empty()) recovered_.manifest.first_generation = least;
    if (recovered_.heads.empty() || recovered_.heads.back().generation < least) StartHead(least);
  }

 private:
  void StartHead(Generation generation) {
    if (!recovered_.heads.empty()) {
      recovered_.heads.back().head->Seal();
      recovered_.heads.back().sealed_at = recovered_.wal_end;
    }
    recovered_.heads.push_back({generation, std::make_shared<head::Head>()});
    recovered_.open_head_wal_bytes = 0;
  }

  RecoveredDataDir& recovered_;
  StoreFollower* const follower_;
  WalRecord record_;
};

}  // namespace

absl::Status InternNextRecord(const WalRecord& record, Generation generation,
                              index::SeriesIndex& index) {
  bool follows = record.generation == generation && record.first_new_series == index.size();
  MR_TRY(record.InternSeries(
      index, [&](SeriesId logged, SeriesId interned) { follows &= logged == interned; }));
  return follows ? absl::OkStatus()
                 : absl::DataLossError("a WAL record does not follow from the ones before it");
}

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

  recovered.wal_end = recovered.manifest.replay_from;
  wal::WalOptions wal_options = options.wal;
  MR_ASSIGN(wal_options.known_segment, ReadWalMark(fs, dir));
  wal_options.on_segment = WalMarkMover(fs, dir, wal_options.known_segment);
  Replayer replayer(recovered, options.follower);
  absl::StatusOr<std::unique_ptr<wal::Wal>> wal = wal::Wal::Open(
      fs, io::JoinPath(dir, kWalDir), recovered.manifest.replay_from, wal_options,
      [&](std::string_view record, wal::WalPosition end) {
        const absl::Status replayed = replayer.Replay(record, end);
        if (replayed.ok()) return absl::OkStatus();
        return Annotate(
            replayed, Cat("WAL segment ", wal::SegmentPath(io::JoinPath(dir, kWalDir), end.segment),
                          ", before offset ", end.offset));
      });
  if (absl::IsDataLoss(wal.status())) {
    return absl::DataLossError(
        Cat(wal.status().message(), ". Run `millrace repair ", dir,
            "`: it keeps a copy of the WAL, saves every intact record, and reports what was lost"));
  }
  MR_ASSIGN(recovered.wal, std::move(wal));
  Manifest& manifest = recovered.manifest;
  const bool has_replayed = !recovered.heads.empty();
  if (!has_replayed || manifest.wal_since_ms == 0) manifest.wal_since_ms = now_ms;
  ApplyRetention(options, !has_replayed && manifest.blocks.empty(), now_ms, manifest);
  replayer.OpenLastHead();

  // After a kill or a failed sync, the manifest that was read may not be durable. Make it so before
  // removing files that it does not list. On a full disk, a directory sync must do until the next
  // commit.
  const absl::Status saved = SaveManifest(fs, dir, manifest);
  MR_TRY(absl::IsResourceExhausted(saved) ? fs.SyncDir(dir) : saved);
  MR_TRY(SettleStrayBlocks(fs, dir, manifest, options.block_store != nullptr));
  return recovered;
}

}  // namespace millrace::db
