#pragma once

// The LRU cache that all blocks share. It holds directories, index pages, data pages and decoded
// timelines. It is split into shards, each with its own lock and an equal part of the capacity.
//
// Samples may take only a part of the capacity. Every query of a range needs the same index pages,
// and decoding them again can cost more than the rest of the query, so they may take all of it.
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
#include "block/open_files.h"

namespace millrace::block {

// Thread-safe. An evicted value stays alive while a reader holds it.
class BlockCache {
 public:
  // The number of a block, and the number of an item in that block.
  using Key = std::pair<uint64_t, uint64_t>;
  enum class Content : uint8_t { kIndex, kSamples };
  // When a new value may evict others: immediately, or only if its key was rejected recently.
  enum class Admission : uint8_t { kAtOnce, kOnSecondMiss };

  BlockCache(size_t capacity_bytes, size_t max_sample_bytes, size_t max_open_files);

  uint64_t NewBlockNumber() { return next_block_++; }
  OpenFiles& open_files() { return open_files_; }

  size_t capacity_bytes() const { return shard_capacity_ * shards_.size(); }
  size_t used_bytes() const;
  // Gives this much of the capacity, at most half, to something that is kept elsewhere, and evicts
  // to make room. Replaces the amount of the last call.
  void Lend(size_t bytes);

  // Null if the key is absent.
  std::shared_ptr<const void> Find(Key key);
  // Keeps the value that is there already, if another thread came first.
  void Insert(Key key, std::shared_ptr<const void> value, size_t bytes, Content content,
              Admission admission);
  // Also closes its file.
  void EraseBlock(uint64_t block);

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const void> value;
    size_t bytes;
    Content content;
    uint64_t last_use;
  };
  using Entries = std::list<Entry>;
  using Items = absl::flat_hash_map<uint64_t, Entries::iterator>;

  struct Queue {
    Entries entries;  // The most recently used first.
    size_t bytes = 0;
  };

  struct Shard {
    Queue& QueueOf(Content content) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
      return content == Content::kIndex ? index : samples;
    }
    size_t bytes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
      return index.bytes + samples.bytes;
    }
    // Null if the key is absent.
    const Entries::iterator* Locate(Key key) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
    // The queue whose last entry was used least recently. The shard must not be empty.
    Queue& Stalest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
    // These two move the entry to `evicted`, so that the caller frees it outside the lock. The
    // first leaves it in `blocks`.
    void Unqueue(Entries::iterator entry, Entries& evicted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
    void EvictLast(Queue& queue, Entries& evicted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
    // Remembers that the key was rejected. Returns true if it was also rejected recently.
    bool RecordRejection(Key key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

    mutable Mutex mutex;  // A thread holds at most one shard's.
    Queue index ABSL_GUARDED_BY(mutex);
    Queue samples ABSL_GUARDED_BY(mutex);
    absl::flat_hash_map<uint64_t, Items> blocks ABSL_GUARDED_BY(mutex);
    size_t lent_bytes ABSL_GUARDED_BY(mutex) = 0;
    uint64_t uses ABSL_GUARDED_BY(mutex) = 0;
    // Hashes of keys that were not admitted. A new one overwrites whatever is in its slot.
    std::vector<uint64_t> rejected ABSL_GUARDED_BY(mutex);
  };

  Shard& ShardOf(Key key);

  OpenFiles open_files_;
  std::vector<Shard> shards_;
  const size_t shard_capacity_;
  const size_t shard_sample_capacity_;
  std::atomic<uint64_t> next_block_ = 0;
};

}  // namespace millrace::block
