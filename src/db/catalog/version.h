#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "block/block.h"
#include "db/catalog/manifest.h"
#include "head/head.h"
#include "storage/merge.h"

namespace millrace::db {

class RemoteBlock;

using DeletePredicates = std::vector<std::shared_ptr<const storage::DeletePredicate>>;

// A block's file. After Retire(), the file is removed when its last reader releases it.
class BlockFile {
 public:
  BlockFile(io::FileSystem& fs, std::string path, std::shared_ptr<block::BlockCache> cache,
            std::shared_ptr<RemoteBlock> remote = nullptr);
  ~BlockFile();

  const std::string& path() const { return path_; }
  const block::QueryableBlock& queryable() const { return *block_; }
  void Retire() { retired_ = true; }
  // Whether it can be merged, split or converted.
  bool is_usable() const { return !damaged && !too_many_series && !IsAway(); }

  // Null if the database has no bucket. If it has, the file at path() may go at any moment.
  const std::shared_ptr<RemoteBlock>& remote() const { return remote_; }
  bool is_local() const;
  // As RemoteBlock::IsAway().
  bool IsAway() const;
  // Removes the local file of an uploaded block. Running reads go on from the bucket.
  absl::Status Evict();

  // Maintenance has found it damaged, and works around it.
  std::atomic<bool> damaged = false;
  // A merge with it ran out of memory, so it is left out of merges until the next start.
  std::atomic<bool> too_many_series = false;

 private:
  io::FileSystem& fs_;
  const std::string path_;
  const std::shared_ptr<RemoteBlock> remote_;
  const std::shared_ptr<const block::QueryableBlock> block_;
  std::atomic<bool> retired_ = false;
};

struct HeadEntry {
  Generation generation = 0;
  std::shared_ptr<head::Head> head;
  // Set once the head is closed and all its writes are applied. The records of later heads come
  // after this WAL position.
  std::optional<wal::WalPosition> sealed_at;

  bool Needs(const Tombstone& tombstone) const { return tombstone.max_generation >= generation; }
};

// One immutable state of the database. Holding it keeps its heads in memory and its files on disk.
struct Version {
  Manifest manifest;
  std::vector<std::shared_ptr<BlockFile>> files;  // One for each of the manifest's blocks.
  std::vector<HeadEntry> heads;                   // Oldest first. The last takes the writes.

  // The deletes that have yet to be applied to a block or a head.
  DeletePredicates TombstonesOf(size_t block) const;
  DeletePredicates TombstonesOf(const HeadEntry& head) const;

  // The series of one block or head, with the tombstones that apply to it.
  absl::StatusOr<storage::MergeInput> SelectBlock(
      size_t block, std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context, const storage::SeriesLimit& limit = {},
      const std::shared_ptr<block::PrefetchGroup>& group = nullptr) const;
  // Reads `snapshot` of that head if it is given, and else the head as it is now.
  absl::StatusOr<storage::MergeInput> SelectHead(
      size_t head, std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context,
      std::shared_ptr<const head::HeadSnapshot> snapshot = nullptr,
      const storage::SeriesLimit& limit = {}) const;

  // The metadata of one block or head, less what is deleted. Sorted and distinct.
  absl::StatusOr<std::vector<MetricMetadata>> MetadataOf(size_t block,
                                                         const storage::ReadContext& context) const;
  absl::StatusOr<std::vector<MetricMetadata>> MetadataOf(const HeadEntry& head,
                                                         const storage::ReadContext& context) const;
  absl::StatusOr<bool> HoldsDeletedMetadata(size_t block) const;

  // The newest sample ever stored, even if it has since been deleted.
  Timestamp newest_sample() const;
  uint64_t block_bytes() const;
};

// Whether `source` may hold anything that one of `deletions` removes. Reads only its index.
absl::StatusOr<bool> MayHoldDeleted(const storage::Queryable& source,
                                    const DeletePredicates& deletions,
                                    const storage::ReadContext& context);

// Adds `more` to `all`. All three are sorted and distinct.
absl::Status UniteMetadata(std::vector<MetricMetadata>& all, std::vector<MetricMetadata> more,
                           MemoryBudget* memory = nullptr);

}  // namespace millrace::db
