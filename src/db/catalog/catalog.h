#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/mutex.h"
#include "db/catalog/block_metadata.h"
#include "db/catalog/delete_record.h"
#include "db/catalog/version.h"
#include "db/limits/disk_guard.h"

namespace millrace::db {

// Holds the current Version of the database: its manifest, block files and heads. Thread-safe.
//
// A Version never changes. A reader takes the current one and keeps it for as long as it needs,
// without a lock. Commit() edits a copy of the manifest, saves it, and only then publishes a new
// Version. For example, a compaction replaces blocks A and B with C:
//
//   version 1   blocks A B                       a running query holds this
//   version 2   blocks C, obsolete blocks A B    saved, then published
//
// The files of A and B are removed when the query releases version 1. If the process dies first,
// the next start removes them, because the manifest lists them as obsolete.
class Catalog {
 public:
  Catalog(io::FileSystem& fs, std::string dir, std::shared_ptr<block::BlockCache> cache,
          DiskGuard& disk, Manifest manifest, std::vector<HeadEntry> heads,
          BlockStore* store = nullptr);

  // Tells `follower` of each later commit. Call it before the catalog is shared.
  void set_follower(StoreFollower* follower) { follower_ = follower; }

  // Never waits for the disk.
  std::shared_ptr<const Version> current() const;

  const BlockMetadata& block_metadata() const { return block_metadata_; }
  // The memory that the block cache and block_metadata() hold now.
  size_t cached_bytes() const;

  // The times of the samples that were written, deleted or removed by retention since the start.
  std::shared_ptr<const storage::ChangeLog> changes() const { return changes_; }
  // Call it after a commit that adds or loses samples other than by a delete or by retention.
  void RecordChange(TimeRange times) { changes_->Record({&times, 1}); }

  // These four change only the Version in memory, not the manifest.
  // Puts replayed heads before the others. An open one takes their place.
  void AddReplayedHeads(std::vector<HeadEntry> heads);
  void AddHead(Generation generation, std::shared_ptr<head::Head> head);
  void MarkSealed(Generation generation, wal::WalPosition position);
  void SetSideFiles(std::vector<SideFile> files);

  // As BlockName(), with the next number.
  std::string NameBlock(Timestamp start, int64_t now_ms);

  // Applies `edit` to a copy of the manifest, saves it, and publishes it. The new version drops the
  // heads before the manifest's first generation, the blocks that it no longer lists, and the
  // tombstones that no block or head needs. After an error the current version stays. A later start
  // can find the failed edit only if undoing it on disk failed too.
  absl::Status Commit(absl::FunctionRef<void(Manifest&)> edit);

  // Commits the list, if it differs. Selectors that were erased stay so.
  absl::Status SetPeerDeletes(PeerDeletes deletes);
  // Erases the selectors in that list, and those that are yet to come for the tombstones so far.
  absl::Status ErasePeerSelectors();

  // Brings the DeleteRecord up to date. Commit() does so too, but stands if only that fails.
  absl::Status RecordDeletes();

  // Whether a read, or a snapshot that is being made, still holds a block that has been replaced.
  bool HasObsoleteBlocksInUse();

  // The blocks that no manifest will list again, and whose files may still exist. Does not wait
  // for a commit, and covers every commit that an earlier current() has shown.
  std::vector<std::string> ObsoleteBlocks() const;

 private:
  absl::Status CommitPeerDeletes(PeerDeletes deletes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(peer_deletes_mutex_);
  void Abandon(const std::shared_ptr<BlockFile>& file) ABSL_EXCLUSIVE_LOCKS_REQUIRED(commit_mutex_);
  absl::Status FollowTombstones() ABSL_EXCLUSIVE_LOCKS_REQUIRED(commit_mutex_);
  void ForgetRemovedBlocks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(commit_mutex_);
  void PublishObsoleteBlocks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(commit_mutex_);
  bool RollBack(const Manifest& failed, const Manifest& before)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(commit_mutex_);
  void Publish(absl::FunctionRef<void(Version&)> change);
  std::vector<std::shared_ptr<BlockFile>> FilesOf(
      const Manifest& manifest, const Version& before,
      std::vector<std::shared_ptr<BlockFile>>& dropped) const;

  io::FileSystem& fs_;
  const std::string dir_;
  const std::shared_ptr<block::BlockCache> cache_;
  BlockStore* const store_;  // Null if there is no bucket.
  BlockMetadata block_metadata_;
  DiskGuard& disk_;
  StoreFollower* follower_ = nullptr;
  std::atomic<uint64_t> blocks_named_;
  const std::shared_ptr<storage::ChangeLog> changes_ = std::make_shared<storage::ChangeLog>();

  Mutex peer_deletes_mutex_ ABSL_ACQUIRED_BEFORE(commit_mutex_);
  TombstoneId selectors_erased_until_ ABSL_GUARDED_BY(peer_deletes_mutex_);

  // Held for a whole commit, its `edit` included. So it comes before the committer's locks and the
  // disk guard's.
  Mutex commit_mutex_ ABSL_ACQUIRED_BEFORE(version_mutex_);
  // New blocks of failed commits. The manifest on the disk may list them until another is saved.
  std::vector<std::shared_ptr<BlockFile>> in_doubt_ ABSL_GUARDED_BY(commit_mutex_);
  std::map<std::string, std::weak_ptr<BlockFile>> obsolete_
      ABSL_GUARDED_BY(commit_mutex_);  // By name.
  DeleteRecord delete_record_ ABSL_GUARDED_BY(commit_mutex_){fs_, dir_};

  mutable Mutex version_mutex_;  // Never held during I/O.
  std::shared_ptr<const Version> version_ ABSL_GUARDED_BY(version_mutex_);
  std::vector<std::string> obsolete_names_ ABSL_GUARDED_BY(version_mutex_);
};

}  // namespace millrace::db
