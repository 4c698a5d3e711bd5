#include "db/catalog/stray_blocks.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "base/text.h"
#include "io/files.h"
#include "wal/cut_tail.h"

namespace millrace::db {
namespace {

// By link and unlink, since a rename between directories may lose both names in a power loss.
absl::Status MoveBetweenDirs(io::FileSystem& fs, const std::string& name, const std::string& from,
                             const std::string& to) {
  MR_TRY(io::MakeDirs(fs, to));
  const absl::Status linked = fs.Link(io::JoinPath(from, name), io::JoinPath(to, name));
  if (!absl::IsAlreadyExists(linked)) MR_TRY(linked);
  MR_TRY(fs.SyncDir(to));
  return fs.Remove(io::JoinPath(from, name));
}

// A copy that a crash left unfinished goes too, since no delete would reach it in the WAL's folder.
absl::Status SetAsideCutTails(io::FileSystem& fs, const std::string& dir) {
  const std::string wal_dir = io::JoinPath(dir, kWalDir);
  const std::string aside_dir = io::JoinPath(dir, kSetAsideDir);
  MR_ASSIGN(const std::vector<io::DirEntry> entries, io::ListIfPresent(fs, wal_dir));
  for (const io::DirEntry& entry : entries) {
    if (entry.name.find(wal::kCutTailSuffix) == std::string::npos) continue;
    const absl::Status moved = MoveBetweenDirs(fs, entry.name, wal_dir, aside_dir);
    if (!absl::IsResourceExhausted(moved)) MR_TRY(moved);
    Log(LogLevel::kWarn, "set aside the bytes that were cut off the WAL",
        {{"path", io::JoinPath(moved.ok() ? aside_dir : wal_dir, entry.name)}});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status TakeBackBlocks(io::FileSystem& fs, const std::string& dir, const Manifest& manifest) {
  const std::string aside_dir = io::JoinPath(dir, kSetAsideDir);
  MR_ASSIGN(const std::vector<io::DirEntry> set_aside, io::ListIfPresent(fs, aside_dir));
  for (const io::DirEntry& entry : set_aside) {
    const std::string path = BlockPath(dir, entry.name);
    if (std::ranges::count(manifest.blocks, entry.name, &BlockEntry::name) == 0 ||
        !absl::IsNotFound(fs.OpenForReading(path).status()))
      continue;
    MR_TRY(MoveBetweenDirs(fs, entry.name, aside_dir, io::JoinPath(dir, kBlocksDir)));
    Log(LogLevel::kInfo, "took back a block that had been set aside", {{"path", path}});
  }
  return absl::OkStatus();
}

absl::Status SettleStrayBlocks(io::FileSystem& fs, const std::string& dir, const Manifest& manifest,
                               bool has_bucket) {
  const std::string blocks_dir = io::JoinPath(dir, kBlocksDir);
  const std::string aside_dir = io::JoinPath(dir, kSetAsideDir);
  std::set<std::string> missing;
  for (const BlockEntry& block : manifest.blocks) missing.insert(block.name);
  const std::set<std::string> obsolete(manifest.obsolete_blocks.begin(),
                                       manifest.obsolete_blocks.end());
  MR_TRY(SetAsideCutTails(fs, dir));

  MR_ASSIGN(const std::vector<io::DirEntry> entries, fs.List(blocks_dir));
  for (const io::DirEntry& entry : entries) {
    const std::string& name = entry.name;
    if (missing.erase(name) != 0) continue;
    if (obsolete.contains(name) || name.ends_with(Cat(kBlockSuffix, kPartialBlockSuffix))) {
      MR_TRY(fs.Remove(io::JoinPath(blocks_dir, name)));
    } else if (name.ends_with(kBlockSuffix)) {
      // A full disk may have no room for the directory, and must not stop the start.
      const absl::Status moved = MoveBetweenDirs(fs, name, blocks_dir, aside_dir);
      if (!absl::IsResourceExhausted(moved)) MR_TRY(moved);
      Log(LogLevel::kWarn, "set aside a block that the manifest does not account for",
          {{"path", io::JoinPath(moved.ok() ? aside_dir : blocks_dir, name)},
           {"bytes", entry.size}});
    } else if (name == kRestoringName) {
      MR_TRY(fs.Remove(io::JoinPath(blocks_dir, name)));  // The restore died at its last step.
    }
  }
  if (has_bucket) missing.clear();
  for (const std::string& name : missing) {
    Log(LogLevel::kError, "a block is missing; queries that need it will fail",
        {{"path", io::JoinPath(blocks_dir, name)}});
  }
  return fs.SyncDir(blocks_dir);
}

size_t CountCutTails(io::FileSystem& fs, const std::string& dir) {
  const auto entries = io::ListIfPresent(fs, io::JoinPath(dir, kSetAsideDir));
  if (!entries.ok()) return 0;
  return std::ranges::count_if(
      *entries, [](const io::DirEntry& one) { return one.name.ends_with(wal::kCutTailSuffix); });
}

absl::StatusOr<std::vector<std::string>> ListUntouchedCopies(io::FileSystem& fs,
                                                             const std::string& dir) {
  std::vector<std::string> paths;
  MR_ASSIGN(const std::vector<io::DirEntry> entries, fs.List(dir));
  for (const io::DirEntry& entry : entries) {
    const std::string path = io::JoinPath(dir, entry.name);
    if (entry.name.starts_with(kRepairDirPrefix)) paths.push_back(path);
    if (entry.name != kSnapshotsDir && entry.name != kSetAsideDir) continue;
    MR_ASSIGN(const std::vector<io::DirEntry> inside, fs.List(path));
    for (const io::DirEntry& copy : inside) paths.push_back(io::JoinPath(path, copy.name));
  }
  return paths;
}

}  // namespace millrace::db
