#include "db/catalog/catalog.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>

#include "block/block_cache.h"
#include "db/cache/block_store.h"
#include "db/catalog/store_follower.h"
#include "io/files.h"

namespace millrace::db {
namespace {

// The times at which the edit from `before` to `after` may remove samples: those of new tombstones,
// and of the blocks that retention drops or purges. Reads hide expired samples already, but they
// would show them again under a longer retention, or after the clock has stepped back.
std::vector<TimeRange> RemovedTimes(const Manifest& before, const Manifest& after) {
  std::vector<TimeRange> removed;
  for (const Tombstone& tombstone : after.tombstones) {
    if (tombstone.id > before.last_tombstone) removed.push_back(tombstone.deletion->range);
  }
  absl::flat_hash_map<std::string_view, TimeRange> gone;
  for (const BlockEntry& block : before.blocks) gone[block.name] = block.stats.range;
  // A compaction replaces blocks with others that have no mark of a purge.
  bool is_compaction = false;
  for (const BlockEntry& block : after.blocks) {
    if (gone.erase(block.name) == 0) is_compaction = block.expiry_checksum == 0;
  }
  if (is_compaction) return removed;
  for (const auto& [name, range] : gone) removed.push_back(range);
  return removed;
}

PeerDeletes PeerDeletesOf(const Manifest& manifest) {
  return manifest.peer_deletes != nullptr ? *manifest.peer_deletes : PeerDeletes();
}

std::string NameOfFile(const BlockFile& file) {
  return file.path().substr(file.path().rfind('/') + 1);
}

}  // namespace

Catalog::Catalog(io::FileSystem& fs, std::string dir, std::shared_ptr<block::BlockCache> cache,
                 DiskGuard& disk, Manifest manifest, std::vector<HeadEntry> heads,
                 BlockStore* store)
    : fs_(fs),
      dir_(std::move(dir)),
      cache_(std::move(cache)),
      store_(store),
      block_metadata_(*cache_),
      disk_(disk),
      blocks_named_(manifest.blocks_named),
      selectors_erased_until_(manifest.last_tombstone) {
  for (const HeadEntry& entry : heads) entry.head->RecordChangesIn(changes_);
  std::vector<std::shared_ptr<BlockFile>> none;
  std::vector<std::shared_ptr<BlockFile>> files = FilesOf(manifest, {}, none);
  version_ =
      std::make_shared<Version>(Version{std::move(manifest), std::move(files), std::move(heads)});
}

std::shared_ptr<const Version> Catalog::current() const {
  const MutexLock lock(version_mutex_);
  return version_;
}

size_t Catalog::cached_bytes() const { return cache_->used_bytes() + block_metadata_.used_bytes(); }

void Catalog::Publish(absl::FunctionRef<void(Version&)> change) {
  // Freed after unlocking, since it may be the last owner of a head.
  std::shared_ptr<const Version> replaced;
  const MutexLock lock(version_mutex_);
  auto next = std::make_shared<Version>(*version_);
  change(*next);
  replaced = std::exchange(version_, std::move(next));
}

void Catalog::AddReplayedHeads(std::vector<HeadEntry> heads) {
  for (const HeadEntry& entry : heads) entry.head->RecordChangesIn(changes_);
  Publish([&](Version& version) {
    if (!heads.empty() && !heads.back().sealed_at) version.heads.clear();
    version.heads.insert(version.heads.begin(), heads.begin(), heads.end());
  });
}

void Catalog::AddHead(Generation generation, std::shared_ptr<head::Head> head) {
  head->RecordChangesIn(changes_);
  Publish([&](Version& version) { version.heads.push_back({generation, std::move(head)}); });
}

void Catalog::MarkSealed(Generation generation, wal::WalPosition position) {
  Publish([&](Version& version) {
    std::ranges::find(version.heads, generation, &HeadEntry::generation)->sealed_at = position;
  });
}

void Catalog::SetSideFiles(std::vector<SideFile> files) {
  if (files == current()->manifest.side_files) return;
  const MutexLock lock(commit_mutex_);
  Publish([&](Version& version) { version.manifest.side_files = std::move(files); });
}

std::string Catalog::NameBlock(Timestamp start, int64_t now_ms) {
  return BlockName(start, now_ms, ++blocks_named_, follower_ ? follower_->writer_tag() : "");
}

std::vector<std::shared_ptr<BlockFile>> Catalog::FilesOf(
    const Manifest& manifest, const Version& before,
    std::vector<std::shared_ptr<BlockFile>>& dropped) const {
  absl::flat_hash_map<std::string, std::shared_ptr<BlockFile>> open;
  for (const auto& file : before.files) open[file->path()] = file;
  std::vector<std::shared_ptr<BlockFile>> files;
  for (const BlockEntry& block : manifest.blocks) {
    std::string path = BlockPath(dir_, block.name);
    const auto known = open.extract(path);
    files.push_back(
        known ? known.mapped()
              : std::make_shared<BlockFile>(fs_, std::move(path), cache_,
                                            store_ == nullptr ? nullptr : store_->Open(block)));
  }
  for (const auto& file : before.files) {
    if (open.contains(file->path())) dropped.push_back(file);
  }
  return files;
}

// Restores `before` on disk if needed. Returns true if it is certain that no later start will load
// `failed`.
bool Catalog::RollBack(const Manifest& failed, const Manifest& before) {
  const absl::StatusOr<std::string> saved = io::ReadFile(fs_, io::JoinPath(dir_, kManifestName));
  return (saved.ok() && *saved != EncodeManifest(failed)) || SaveManifest(fs_, dir_, before).ok();
}

// A block leaves the obsolete list only once its removal is durable. Otherwise it could reappear
// after a power loss, and startup would set it aside as unknown.
void Catalog::ForgetRemovedBlocks() {
  std::vector<std::string> removed;
  for (const auto& [name, file] : obsolete_) {
    if (file.expired() && io::RemoveIfPresent(fs_, BlockPath(dir_, name)).ok())
      removed.push_back(name);
  }
  if (removed.empty() || !fs_.SyncDir(io::JoinPath(dir_, kBlocksDir)).ok()) return;
  for (const std::string& name : removed) obsolete_.erase(name);
  PublishObsoleteBlocks();
}

bool Catalog::HasObsoleteBlocksInUse() {
  const MutexLock lock(commit_mutex_);
  ForgetRemovedBlocks();
  return std::ranges::any_of(obsolete_, [](const auto& entry) { return !entry.second.expired(); });
}

std::vector<std::string> Catalog::ObsoleteBlocks() const {
  const MutexLock lock(version_mutex_);
  return obsolete_names_;
}

void Catalog::PublishObsoleteBlocks() {
  const MutexLock lock(version_mutex_);
  obsolete_names_.clear();
  for (const auto& [name, file] : obsolete_) obsolete_names_.push_back(name);
}

// For a new block of a commit that is certain to have failed.
void Catalog::Abandon(const std::shared_ptr<BlockFile>& file) {
  obsolete_[NameOfFile(*file)] = file;
  PublishObsoleteBlocks();
  file->Retire();
}

absl::Status Catalog::Commit(absl::FunctionRef<void(Manifest&)> edit) {
  const MutexLock lock(commit_mutex_);
  const std::shared_ptr<const Version> before = current();
  Manifest manifest = before->manifest;
  edit(manifest);
  const std::vector<TimeRange> removed = RemovedTimes(before->manifest, manifest);
  manifest.blocks_named = blocks_named_;
  const std::vector<Tombstone> added(
      std::ranges::upper_bound(manifest.tombstones, before->manifest.last_tombstone, {},
                               &Tombstone::id),
      manifest.tombstones.end());
  std::erase_if(manifest.tombstones, [&manifest](const Tombstone& tombstone) {
    return tombstone.max_generation < manifest.first_generation &&
           !tombstone.has_unknown_families &&
           std::ranges::none_of(manifest.blocks,
                                [&](const BlockEntry& block) { return block.Needs(tombstone); });
  });
  std::vector<std::shared_ptr<BlockFile>> dropped;
  std::vector<std::shared_ptr<BlockFile>> files = FilesOf(manifest, *before, dropped);
  ForgetRemovedBlocks();
  auto obsolete = obsolete_;
  for (const auto& file : dropped) obsolete[NameOfFile(*file)] = file;
  manifest.obsolete_blocks.clear();
  for (const auto& [name, file] : obsolete) manifest.obsolete_blocks.push_back(name);

  absl::Status saved = SaveManifest(fs_, dir_, manifest);
  if (absl::IsResourceExhausted(saved) && disk_.FreeReserveFile())
    saved = SaveManifest(fs_, dir_, manifest);
  if (!saved.ok()) {
    const bool is_undone = RollBack(manifest, before->manifest);
    for (const auto& file : files) {
      if (std::ranges::find(before->files, file) != before->files.end()) continue;
      is_undone ? Abandon(file) : in_doubt_.push_back(file);
    }
    return saved;
  }
  obsolete_ = std::move(obsolete);
  PublishObsoleteBlocks();
  Publish([&](Version& version) {
    std::erase_if(version.heads, [&](const HeadEntry& entry) {
      return entry.generation < manifest.first_generation;
    });
    changes_->Record(removed);
    version.manifest = std::move(manifest);
    version.files = std::move(files);
  });
  if (follower_ != nullptr) follower_->Committed(current()->manifest, added);
  for (const auto& file : dropped) file->Retire();
  for (const auto& file : std::exchange(in_doubt_, {})) Abandon(file);
  FollowTombstones().IgnoreError();  // Maintenance tries again, and reports it.
  return absl::OkStatus();
}

absl::Status Catalog::CommitPeerDeletes(PeerDeletes deletes) {
  if (deletes == PeerDeletesOf(current()->manifest)) return absl::OkStatus();
  return Commit([&](Manifest& manifest) {
    manifest.peer_deletes = std::make_shared<PeerDeletes>(std::move(deletes));
  });
}

// A bucket is purged once for each tombstone, so no selector may reach it after that.
absl::Status Catalog::SetPeerDeletes(PeerDeletes deletes) {
  const MutexLock lock(peer_deletes_mutex_);
  const PeerDeletes before = PeerDeletesOf(current()->manifest);
  const bool is_clean = current()->manifest.last_tombstone <= selectors_erased_until_;
  for (PeerDelete& one : deletes) {
    const auto known = std::ranges::lower_bound(before, one.id, {}, &PeerDelete::id);
    if (known != before.end() && known->id == one.id ? known->selectors.empty() : is_clean)
      one.selectors.clear();
  }
  return CommitPeerDeletes(std::move(deletes));
}

absl::Status Catalog::ErasePeerSelectors() {
  const MutexLock lock(peer_deletes_mutex_);
  selectors_erased_until_ = current()->manifest.last_tombstone;
  PeerDeletes deletes = PeerDeletesOf(current()->manifest);
  for (PeerDelete& one : deletes) one.selectors.clear();
  return CommitPeerDeletes(std::move(deletes));
}

absl::Status Catalog::FollowTombstones() {
  return delete_record_.Follow(current()->manifest, ObsoleteBlocks());
}

absl::Status Catalog::RecordDeletes() {
  const MutexLock lock(commit_mutex_);
  return FollowTombstones();
}

}  // namespace millrace::db
