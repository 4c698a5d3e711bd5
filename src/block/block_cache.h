#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/mutex.h"

namespace millrace::block {

// Thread-safe. A value that is evicted lives on for those who hold it.
class BlockCache {
 public:
  // The number of a block, and of something in it.
  using Key = std::pair<uint64_t, uint64_t>;
  // When a value may push others out. One that is read again only after more than the cache holds,
  // as by a long scan, would push out useful ones and be gone before its next use.
  enum class Admission : uint8_t { kAtOnce, kOnSecondMiss };

  explicit BlockCache(size_t capacity_bytes);

  uint64_t NewBlockNumber() { return next_block_++; }
  // Leave to keep a file open while the result lives. Null if too many are open.
  std::shared_ptr<void> TakeFileSlot();
  // The least to charge for a value that holds a file open, so that idle files give way.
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
    // Remembers the key, and tells whether it did so lately.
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
