#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "db/cache/remote_block.h"
#include "db/cache/scrub.h"
#include "db/options.h"

namespace millrace::db {

class Catalog;
class DiskGuard;
struct BlockEntry;
struct Manifest;
struct Version;

// At most about a second old.
struct BlockStoreState {
  uint64_t local_bytes = 0;   // Of the blocks that have a local file.
  uint64_t remote_bytes = 0;  // Of the others.
  uint64_t remote_blocks = 0;
  uint64_t cached_bytes = 0;    // Fetched ranges on the disk.
  uint64_t limit_bytes = 0;     // For the local files and those ranges.
  uint64_t damaged_blocks = 0;  // Those that the bucket lacks, or holds with a wrong checksum.
};

// Makes the disk a cache of a bucket. A block is read from its local file if it has one, and else
// from its object, in ranges that are kept in cache/. The store only reads the bucket: someone else
// uploads the blocks, and says so. Thread-safe.
//
// Of the room that the cache has, local files take at most three quarters, and the oldest go first.
// Fetched ranges have the rest. Two kinds of file stay even beyond the limit: one that is not
// uploaded, and a recent one for as long as the disk can hold it.
class BlockStore {
 public:
  // Serves one database, and must outlive it. Touches no file, and sends no request. Without
  // `workers`, it starts threads of its own. Given ones must finish their tasks before it ends.
  BlockStore(io::FileSystem& fs, const Clock& clock, objstore::Bucket& bucket,
             const DbOptions& options, Executor* workers = nullptr);
  ~BlockStore();

  // The block's object is uploaded, verified and committed, so its local file may go. A restart
  // forgets this. It may come before the database is open.
  void MarkUploaded(std::string_view name);

  // While this is set no file goes, as it may be the last copy: the bucket has lost objects.
  void HoldFiles(bool hold) { holds_files_ = hold; }

  BlockStoreState state() const;
  // Of the ranges that are being fetched, or for which the disk has no room.
  uint64_t memory_bytes() const { return access_.memory.used_bytes() + cache_.memory_bytes(); }

  // The rest is for the database. It calls Start() first, with the directory locked.
  absl::Status Start(const Manifest& manifest);
  std::shared_ptr<RemoteBlock> Open(const BlockEntry& entry);
  // Evicts what is over the limit, and starts a step of the scrub if one is due. Does not wait for
  // the bucket.
  void Tick(const Catalog& catalog, DiskGuard& disk);
  // Cancels the reads that have no flag of their own for that.
  void Stop() { access_.stopped = true; }

 private:
  void Evict(const Version& version, DiskGuard& disk) ABSL_EXCLUSIVE_LOCKS_REQUIRED(tick_mutex_);
  void ScrubIfDue(const Version& version) ABSL_EXCLUSIVE_LOCKS_REQUIRED(tick_mutex_);
  void AddGauge(const char* name, const char* help, uint64_t BlockStoreState::*field);

  io::FileSystem& fs_;
  const std::string dir_;
  const BucketCacheOptions options_;
  RangeCache cache_;
  std::unique_ptr<Executor> own_workers_;
  RemoteAccess access_;
  Scrub scrub_;
  std::atomic<bool> is_scrubbing_ = false;
  std::atomic<bool> holds_files_ = false;

  Mutex tick_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  int64_t scrubbed_ms_ ABSL_GUARDED_BY(tick_mutex_);

  mutable Mutex mutex_;  // Never held during I/O.
  std::set<std::string> newly_uploaded_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> absent_at_start_ ABSL_GUARDED_BY(mutex_);
  BlockStoreState state_ ABSL_GUARDED_BY(mutex_);

  CounterMetric evictions_{access_.registry,
                           {"millrace_objstore_cache_evicted_blocks_total",
                            "Local files of blocks that were removed, since the bucket has them."}};
  std::deque<SampledMetric> gauges_;
};

}  // namespace millrace::db
