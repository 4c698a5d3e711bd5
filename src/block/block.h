#pragma once

// A block is an immutable, columnar, checksummed file of series, with its own index.
// block/index_pages.h explains how a read finds its samples, and docs/formats/block.md specifies
// the bytes.

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include <absl/functional/function_ref.h>

#include "block/block_description.h"
#include "io/file_system.h"
#include "storage/index_scan.h"
#include "storage/read.h"

namespace millrace::storage {
struct LookupDeletion;
}  // namespace millrace::storage

namespace millrace::block {

// Decoded pages of any number of blocks; the least recently used go first. Samples take at most
// `max_sample_bytes` of the capacity. Thread-safe.
class BlockCache;
std::shared_ptr<BlockCache> NewBlockCache(size_t capacity_bytes,
                                          size_t max_sample_bytes = SIZE_MAX);

class PrefetchGroup;
class RemoteFile;

// All the memory that a block holds while nobody reads it.
struct BlockLocation {
  io::FileSystem& fs;
  std::string path;
  std::shared_ptr<BlockCache> cache;
  uint64_t number;                     // The block's part of its cache keys.
  std::shared_ptr<RemoteFile> remote;  // Null if the local file is the only copy.
  std::unique_ptr<std::atomic<bool>> has_met_damage = std::make_unique<std::atomic<bool>>();
};

class BlockReader;

// One block file. Thread-safe. Get one from OpenBlock().
class QueryableBlock final : public storage::Queryable,
                             public std::enable_shared_from_this<QueryableBlock> {
 public:
  explicit QueryableBlock(BlockLocation location) : location_(std::move(location)) {}
  // Closes the file, so that the space of a removed block is freed at once.
  ~QueryableBlock() override;

  // No other block of its cache has the same, now or later.
  uint64_t number() const { return location_.number; }

  // Whether a read has met damage since the last call.
  bool TakeDamageReport() const { return location_.has_met_damage->exchange(false); }

  // Reads only the directory.
  absl::StatusOr<BlockDescription> Describe() const;

  // Whether a read of the index may wait for a remote copy. Ask such blocks all at once.
  bool IsIndexRemote() const;
  // Fetches the directory, and the rest of an index that is small.
  absl::Status FetchIndex(const storage::ReadContext& context) const;
  // Call it once the local file is removed, to free its space.
  void CloseFile() const;

  // These three are in block_series_set.cc.
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override;
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> SelectFirst(
      std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
      const storage::ReadContext& context) const override;
  // As SelectFirst(). The sets of one `group` fetch from their remote copies together. It may be
  // null.
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> SelectInGroup(
      std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
      const storage::ReadContext& context, const std::shared_ptr<PrefetchGroup>& group) const;
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override;
  // Reads only the index. In block_lookup.cc.
  absl::StatusOr<std::vector<std::string>> LookUpLabels(
      const storage::LabelLookup& lookup, const storage::ReadContext& context) const override;
  // The same after `deletions`, but only what it adds to `known`, which is sorted and counts toward
  // the limit. May read samples of a series that a delete takes only a part of.
  absl::StatusOr<std::vector<std::string>> LookUpMoreLabels(
      const storage::LabelLookup& lookup, std::span<const std::string> known,
      std::span<const storage::LookupDeletion> deletions,
      const storage::ReadContext& context) const;
  // The bytes reported for a series are its part of the compressed data, plus an equal share of the
  // rest of the file. In block_scan.cc.
  absl::Status ScanIndex(const storage::IndexScan& scan, storage::IndexVisitor& visitor) const;

 private:
  absl::StatusOr<BlockReader> NewReader(const storage::ReadContext& context) const;

  const BlockLocation location_;
};

// Opens the file only on the first read, and holds almost no memory outside `cache`. Series sets
// keep the block alive. A read that meets damage fails with DataLoss and the path, while reads of
// other parts of the file still work. `fs` must outlive the block.
std::shared_ptr<const QueryableBlock> OpenBlock(io::FileSystem& fs, std::string path,
                                                std::shared_ptr<BlockCache> cache,
                                                std::shared_ptr<RemoteFile> remote = nullptr);

// Checks every byte of the file against its checksums. `progress` gets the bytes of each step.
absl::Status VerifyBlock(io::FileSystem& fs, const std::string& path,
                         absl::FunctionRef<void(uint64_t bytes)> progress);
absl::Status VerifyBlock(std::unique_ptr<io::ReadableFile> file, const std::string& path,
                         absl::FunctionRef<void(uint64_t bytes)> progress);

// Copies the block in `source` to a new file, with another origin, and checks every byte. After an
// error the caller must remove the file. In block_copy.cc.
absl::StatusOr<BlockStats> CopyBlock(std::unique_ptr<io::ReadableFile> source, io::FileSystem& fs,
                                     const std::string& path, std::string_view origin);

}  // namespace millrace::block
