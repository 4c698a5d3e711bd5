#pragma once

// The LRU cache that all blocks share. It holds index pages, data pages, decoded timelines and each
// block's directory with its open file. It is split into shards, each with its own lock and an
// equal part of the capacity.
//
// Data pages are admitted with kOnSecondMiss, so that one long scan cannot flush the cache. For
// example, when a shard is full, an export that reads a page once leaves only the hash of its key.
// A dashboard that reads the same page again soon finds that hash, and the page is then cached.

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/mutex.h"

namespace millrace::block {

// Thread-safe. An evicted value stays alive while a reader holds it.
class BlockCache {
 public:
  // The number of a block, and the number of an item in that block.
  using Key = std::pair<uint64_t, uint64_t>;
  // When a new value may evict others: immediately, or only if its key was rejected recently.
  enum class Admission : uint8_t { kAtOnce, kOnSecondMiss };

  explicit BlockCache(size_t capacity_bytes);

  uint64_t NewBlockNumber() { return next_block_++; }
  // Reserves one open file until the result is destroyed. Returns null if too many are open.
  std::shared_ptr<void> TakeFileSlot();
  // The minimum size to charge for a value that holds a file open, so that idle files get evicted.
  size_t open_file_bytes() const { return open_file_bytes_; }

  // Null if the key is absent.
  std::shared_ptr<const void> Find(Key key);
  // Keeps the value that is there already, if another thread came first.
  void Insert(Key key, std::shared_ptr<const void> value, size_t bytes, Admission admission);
  void EraseBlock(uint64_t block);

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const void> value;
    size_t bytes;
  };
  using Entries = std::list<Entry>;

  struct Shard {
    // Moves the entry to `evicted`, so that the caller frees it outside the lock.
    void Evict(Entries::iterator entry, Entries& evicted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
    // Remembers that the key was rejected. Returns true if it was also rejected recently.
    bool RecordRejection(Key key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

    Mutex mutex;                             // A thread holds at most one shard's.
    Entries entries ABSL_GUARDED_BY(mutex);  // The most recently used first.
    absl::flat_hash_map<Key, Entries::iterator> index ABSL_GUARDED_BY(mutex);
    size_t bytes ABSL_GUARDED_BY(mutex) = 0;
    // Hashes of keys that were not admitted. A new one overwrites whatever is in its slot.
    std::vector<uint64_t> rejected ABSL_GUARDED_BY(mutex);
  };

  Shard& ShardOf(Key key);

  std::vector<Shard> shards_;
  const size_t shard_capacity_;
  const size_t open_file_bytes_;
  const std::shared_ptr<std::atomic<size_t>> open_files_ = std::make_shared<std::atomic<size_t>>(0);
  std::atomic<uint64_t> next_block_ = 0;
};

}  // namespace millrace::block
