#include "db/recovery.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "base/log.h"
#include "base/text.h"
#include "io/files.h"
#include "wal/format.h"

namespace millrace {
namespace {

absl::StatusOr<Manifest> LoadOrCreateManifest(FileSystem& fs, const std::string& dir) {
  absl::StatusOr<LoadedManifest> loaded = LoadManifest(fs, dir);
  if (loaded.ok()) {
    if (loaded->one_copy_is_damaged) {
      Log(LogLevel::kWarn, "one of the manifest's two copies is damaged",
          {{"path", JoinPath(dir, kManifestName)}});
    }
    // After a killed process or a failed sync, what was just read may not be on the disk, and
    // files are about to be removed on its word. On a full disk a sync has to do.
    const absl::Status saved = SaveManifest(fs, dir, loaded->manifest);
    MR_TRY(absl::IsResourceExhausted(saved) ? fs.SyncDir(dir) : saved);
    return std::move(loaded->manifest);
  }
  if (!absl::IsNotFound(loaded.status())) return loaded.status();
  for (const std::string_view part : {kBlocksDir, kWalDir}) {
    MR_ASSIGN(const std::vector<DirEntry> entries, ListIfPresent(fs, JoinPath(dir, part)));
    if (!entries.empty()) {
      return absl::DataLossError(
          Cat(JoinPath(dir, part), " has files, but ", JoinPath(dir, kManifestName),
              " is missing: this is not a Millrace data folder, or not a whole one"));
    }
  }
  MR_TRY(SaveManifest(fs, dir, {}));
  return Manifest();
}

// A crash leaves blocks that were being written, and blocks that had just been replaced.
absl::Status RemoveUnlistedBlocks(FileSystem& fs, const std::string& dir,
                                  const Manifest& manifest) {
  absl::flat_hash_set<std::string> listed;
  for (const BlockEntry& block : manifest.blocks) listed.insert(block.name);
  MR_ASSIGN(const std::vector<DirEntry> entries, fs.List(JoinPath(dir, kBlocksDir)));
  for (const DirEntry& entry : entries) {
    if (listed.erase(entry.name) == 0 && entry.name.ends_with(".block"))
      MR_TRY(fs.Remove(BlockPath(dir, entry.name)));
  }
  for (const std::string& name : listed) {
    Log(LogLevel::kError, "a block is missing; queries that need it will fail",
        {{"path", BlockPath(dir, name)}});
  }
  return absl::OkStatus();
}

class Replayer {
 public:
  explicit Replayer(RecoveredFolder& folder) : folder_(folder) {}

  absl::Status Replay(std::string_view bytes, WalPosition end) {
    MR_TRY(record_.DecodeStored(bytes));
    if (record_.generation >= folder_.manifest.first_generation) {
      if (folder_.heads.empty() || record_.generation > folder_.heads.back().generation)
        StartHead(record_.generation);
      const HeadEntry& entry = folder_.heads.back();
      MR_TRY(InternNextRecord(record_, entry.generation, entry.head->mutable_index()));
      entry.head->Apply(record_.rows, record_.packed_metadata);
      folder_.open_head_log_bytes += bytes.size();
    }
    folder_.log_end = end;
    return absl::OkStatus();
  }

  // Writes go on in the last head, unless a deletion has closed it.
  void OpenLastHead() {
    Generation least = folder_.manifest.first_generation;
    for (const Tombstone& tombstone : folder_.manifest.tombstones)
      least = std::max(least, tombstone.through + 1);
    if (folder_.heads.empty() || folder_.heads.back().generation < least) StartHead(least);
  }

 private:
  void StartHead(Generation generation) {
    if (!folder_.heads.empty()) {
      folder_.heads.back().head->Seal();
      folder_.heads.back().sealed_at = folder_.log_end;
    }
    folder_.heads.push_back({generation, std::make_shared<Head>()});
    folder_.open_head_log_bytes = 0;
  }

  RecoveredFolder& folder_;
  LogRecord record_;
};

}  // namespace

absl::Status InternNextRecord(const LogRecord& record, Generation generation, SeriesIndex& index) {
  bool follows = record.generation == generation && record.first_new_series == index.size();
  MR_TRY(record.InternSeries(
      index, [&](SeriesId logged, SeriesId interned) { follows &= logged == interned; }));
  return follows ? absl::OkStatus()
                 : absl::DataLossError("a log record does not follow from the ones before it");
}

absl::StatusOr<RecoveredFolder> RecoverFolder(FileSystem& fs, const std::string& dir,
                                              const WalOptions& wal_options) {
  RecoveredFolder folder;
  MR_ASSIGN(folder.manifest, LoadOrCreateManifest(fs, dir));
  MR_TRY(fs.MakeDir(JoinPath(dir, kBlocksDir)));
  MR_TRY(fs.MakeDir(JoinPath(dir, kWalDir)));
  MR_TRY(fs.SyncDir(dir));
  MR_TRY(RemoveUnlistedBlocks(fs, dir, folder.manifest));

  folder.log_end = folder.manifest.replay_from;
  Replayer replayer(folder);
  absl::StatusOr<std::unique_ptr<Wal>> wal =
      Wal::Open(fs, JoinPath(dir, kWalDir), folder.manifest.replay_from, wal_options,
                [&](std::string_view record, WalPosition end) {
                  const absl::Status replayed = replayer.Replay(record, end);
                  if (replayed.ok()) return absl::OkStatus();
                  return Annotate(replayed, Cat("log segment ",
                                                SegmentPath(JoinPath(dir, kWalDir), end.segment),
                                                ", before offset ", end.offset));
                });
  if (absl::IsDataLoss(wal.status())) {
    return absl::DataLossError(
        Cat(wal.status().message(), ". Run `millrace repair ", dir,
            "`: it keeps a copy of the log, saves every intact record, and reports what was lost"));
  }
  MR_ASSIGN(folder.wal, std::move(wal));
  replayer.OpenLastHead();
  return folder;
}

}  // namespace millrace
