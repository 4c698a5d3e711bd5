#include "backup/restore.h"

#include <algorithm>

#include "backup/backup_tracker.h"
#include "base/text.h"
#include "db/catalog/manifest.h"
#include "io/files.h"

namespace millrace::backup {
namespace {

using db::kRestoringName;

bool HasEntry(const std::vector<io::DirEntry>& entries, std::string_view name) {
  return std::ranges::find(entries, name, &io::DirEntry::name) != entries.end();
}

absl::Status ClaimDirectory(io::FileSystem& fs, const std::string& dir, const std::string& blocks) {
  MR_ASSIGN(std::vector<io::DirEntry> top, fs.List(dir));
  MR_ASSIGN(const std::vector<io::DirEntry> inside, io::ListIfPresent(fs, blocks));
  std::erase_if(top, [&](const io::DirEntry& entry) {
    return entry.name == "lost+found" || (entry.name == db::kBlocksDir && inside.empty());
  });
  const bool is_unfinished = HasEntry(inside, kRestoringName) &&
                             !HasEntry(top, db::kManifestName) && !HasEntry(top, db::kWalDir);
  if (!top.empty() && !is_unfinished) {
    return absl::FailedPreconditionError(
        Cat(dir, " is not empty. Restore into a new directory, or move this one aside"));
  }
  MR_TRY(io::MakeDirs(fs, blocks));
  if (!is_unfinished) MR_TRY(fs.Create(io::JoinPath(blocks, kRestoringName)).status());
  return fs.SyncDir(blocks);
}

// Removes what an unfinished restore left of another generation. Returns the bytes still to fetch.
absl::StatusOr<uint64_t> KeepOnly(io::FileSystem& fs, const std::string& dir, BlockSums wanted) {
  MR_ASSIGN(const std::vector<io::DirEntry> entries, fs.List(dir));
  for (const io::DirEntry& entry : entries) {
    if (entry.name != kRestoringName && wanted.erase(entry.name) == 0)
      MR_TRY(fs.Remove(io::JoinPath(dir, entry.name)));
  }
  return TotalBytes(wanted);
}

absl::Status ExplainNoGeneration(const Site& site) {
  MR_ASSIGN(const auto copies, site.bucket.List(db::kManifestName, site.context));
  if (copies.empty())
    return absl::FailedPreconditionError(Cat(site.bucket.name(), " holds no finished backup"));
  return absl::FailedPreconditionError(
      Cat(site.bucket.name(), " is a plain copy of a data directory. Copy its files into a new ",
          "directory, and check that with `millrace verify`"));
}

}  // namespace

absl::StatusOr<ChosenGeneration> ChooseGeneration(const Site& site, uint64_t number) {
  MR_ASSIGN(const auto names, ListGenerations(site.bucket, kGenerationsFolder, site.context));
  if (names.empty()) return ExplainNoGeneration(site);
  const auto name = std::find_if(names.rbegin(), names.rend(), [&](const GenerationName& one) {
    return number == 0 || one.number == number;
  });
  if (name == names.rend()) {
    return absl::FailedPreconditionError(
        Cat(site.bucket.name(), " has no generation ", number, "; --list shows those that it has"));
  }
  MR_ASSIGN(Generation generation,
            LoadGeneration(site.bucket, kGenerationsFolder, *name, site.context));
  return ChosenGeneration{*name, std::move(generation), name == names.rbegin()};
}

absl::StatusOr<Downloaded> Restore(const Site& site, const ChosenGeneration& chosen,
                                   const std::string& dir, OnDamage on_damage) {
  const Generation& generation = chosen.generation;
  const auto manifest = generation.files.find(std::string(db::kManifestName));
  if (manifest == generation.files.end())
    return absl::DataLossError("the generation has no manifest");
  return FillDirectory(site, dir, generation.blocks, on_damage, [&] {
    for (const auto& [name, contents] : generation.files)
      if (name != db::kManifestName) MR_TRY(io::ReplaceFile(site.fs, dir, name, contents));
    // So that an alert fires if nobody sets the backups up again.
    MR_TRY(SaveBackupState(site.fs, dir, {chosen.name.time_ms, chosen.name.time_ms}));
    return io::ReplaceFile(site.fs, dir, db::kManifestName, manifest->second);
  });
}

absl::StatusOr<Downloaded> FillDirectory(const Site& site, const std::string& dir,
                                         const BlockSums& blocks, OnDamage on_damage,
                                         absl::FunctionRef<absl::Status()> finish) {
  io::FileSystem& fs = site.fs;
  const std::string blocks_dir = io::JoinPath(dir, db::kBlocksDir);
  MR_TRY(io::MakeDirs(fs, dir));
  MR_ASSIGN(const std::unique_ptr<io::FileLock> lock, fs.Lock(dir));
  MR_TRY(ClaimDirectory(fs, dir, blocks_dir));
  MR_ASSIGN(const uint64_t needed, KeepOnly(fs, blocks_dir, blocks));
  MR_ASSIGN(const io::DiskSpace space, fs.Space(dir));
  if (needed > space.free_bytes) {
    return absl::ResourceExhaustedError(
        Cat("the restore needs ", needed, " bytes, and ", dir, " has ", space.free_bytes, " free"));
  }

  MR_ASSIGN(Downloaded downloaded, Download(site, dir, blocks, on_damage));
  MR_TRY(fs.SyncDir(blocks_dir));
  MR_TRY(finish());
  MR_TRY(fs.Remove(io::JoinPath(blocks_dir, kRestoringName)));
  MR_TRY(fs.SyncDir(blocks_dir));
  return downloaded;
}

}  // namespace millrace::backup
