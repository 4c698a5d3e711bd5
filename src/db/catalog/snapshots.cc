#include "db/catalog/snapshots.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "base/text.h"
#include "base/time_text.h"
#include "db/cache/remote_block.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr std::string_view kUnfinishedSuffix = ".tmp";

absl::Status CheckRoomToDownload(const Version& version, uint64_t room_bytes) {
  uint64_t bytes = 0;
  for (const auto& file : version.files) bytes += file->is_local() ? 0 : file->remote()->size();
  if (bytes <= room_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("a snapshot needs ", bytes,
                                          " bytes for the blocks that are only in the bucket, "
                                          "and the disk has ",
                                          room_bytes, " to spare; use `millrace backup`"));
}

}  // namespace

Snapshots::Snapshots(io::FileSystem& fs, std::string_view data_dir, StoreIdentity identity)
    : fs_(fs),
      data_dir_(data_dir),
      dir_(io::JoinPath(data_dir, kSnapshotsDir)),
      store_id_(identity.id),
      identity_(std::move(identity)) {}

absl::StatusOr<std::vector<std::string>> Snapshots::Names(bool finished) {
  MR_ASSIGN(const std::vector<io::DirEntry> entries, io::ListIfPresent(fs_, dir_));
  std::vector<std::string> names;
  for (const io::DirEntry& entry : entries) {
    if (entry.is_dir && entry.name.ends_with(kUnfinishedSuffix) != finished)
      names.push_back(entry.name);
  }
  return names;
}

absl::Status Snapshots::Fill(const Version& version, const std::string& snapshot_dir,
                             bool downloads) {
  MR_TRY(io::RemoveTree(fs_, snapshot_dir));
  MR_TRY(fs_.MakeDir(snapshot_dir));
  // An empty store's snapshot has no blocks/: a sync from an empty one would erase a backup.
  if (!version.files.empty()) MR_TRY(fs_.MakeDir(io::JoinPath(snapshot_dir, kBlocksDir)));
  for (size_t i = 0; i < version.files.size(); ++i) {
    const BlockFile& file = *version.files[i];
    const std::string path = BlockPath(snapshot_dir, version.manifest.blocks[i].name);
    const absl::Status linked = fs_.Link(file.path(), path);
    if (file.remote() == nullptr || !absl::IsNotFound(linked)) {
      MR_TRY(linked);
    } else if (downloads) {
      MR_TRY(file.remote()->Download(fs_, path));
      MR_TRY(block::VerifyBlock(fs_, path, [](uint64_t) {}));
    }
  }
  if (!version.files.empty()) MR_TRY(fs_.SyncDir(io::JoinPath(snapshot_dir, kBlocksDir)));
  MR_TRY(SaveIdentity(fs_, snapshot_dir, identity_));
  Manifest manifest = version.manifest;
  manifest.replay_from = {};
  // The flag may have been left in the service's settings since the snapshot was made.
  manifest.retention.started_with_end_grace = true;
  return SaveManifest(fs_, snapshot_dir, manifest);
}

absl::StatusOr<std::string> Snapshots::Create(const Version& version, int64_t now_ms,
                                              std::optional<uint64_t> download_bytes) {
  if (download_bytes) MR_TRY(CheckRoomToDownload(version, *download_bytes));
  const MutexLock lock(mutex_);
  MR_TRY(io::MakeDirs(fs_, dir_));
  MR_ASSIGN(const std::vector<std::string> taken, Names(/*finished=*/true));
  std::string name;
  do {
    name = FormatTimeAs(kFileNameTimeFormat, now_ms++);
  } while (std::ranges::binary_search(taken, name));
  // The store must know of a snapshot before anyone can copy it.
  identity_.AddSnapshot(name, version.manifest);
  MR_TRY(SaveIdentity(fs_, data_dir_, identity_));

  const std::string unfinished = io::JoinPath(dir_, Cat(name, kUnfinishedSuffix));
  absl::Status made = Fill(version, unfinished, download_bytes.has_value());
  if (made.ok()) made = fs_.Rename(unfinished, io::JoinPath(dir_, name));
  if (!made.ok()) io::RemoveTree(fs_, unfinished).IgnoreError();
  MR_TRY(made);
  MR_TRY(fs_.SyncDir(dir_));
  return name;
}

absl::StatusOr<std::vector<SnapshotInfo>> Snapshots::List(const Version& live) {
  const MutexLock lock(mutex_);
  absl::flat_hash_set<std::string> live_blocks;
  for (const BlockEntry& block : live.manifest.blocks) live_blocks.insert(block.name);
  MR_ASSIGN(const std::vector<std::string> names, Names(/*finished=*/true));
  std::vector<SnapshotInfo> snapshots;
  for (const std::string& name : names) {
    SnapshotInfo& info = snapshots.emplace_back(SnapshotInfo{name});
    MR_ASSIGN(const std::vector<io::DirEntry> blocks,
              io::ListIfPresent(fs_, io::JoinPath(io::JoinPath(dir_, name), kBlocksDir)));
    for (const io::DirEntry& block : blocks) {
      info.bytes += block.size;
      if (!live_blocks.contains(block.name)) info.pinned_bytes += block.size;
    }
  }
  return snapshots;
}

absl::Status Snapshots::Delete(std::string_view name) {
  const MutexLock lock(mutex_);
  MR_ASSIGN(const std::vector<std::string> names, Names(/*finished=*/true));
  if (std::ranges::find(names, name) == names.end()) {
    return absl::NotFoundError(Cat("there is no snapshot named ", Quote(name.substr(0, 128))));
  }
  const std::string unfinished = io::JoinPath(dir_, Cat(name, kUnfinishedSuffix));
  MR_TRY(io::RemoveTree(fs_, unfinished));
  MR_TRY(fs_.Rename(io::JoinPath(dir_, name), unfinished));
  MR_TRY(fs_.SyncDir(dir_));
  return io::RemoveTree(fs_, unfinished);
}

absl::Status Snapshots::RemoveUnfinished() {
  const MutexLock lock(mutex_);
  MR_ASSIGN(const std::vector<std::string> names, Names(/*finished=*/false));
  // Sync the rename first, or a power loss could bring back a deleted snapshot without its files.
  if (!names.empty()) MR_TRY(fs_.SyncDir(dir_));
  for (const std::string& name : names) MR_TRY(io::RemoveTree(fs_, io::JoinPath(dir_, name)));
  return absl::OkStatus();
}

}  // namespace millrace::db
