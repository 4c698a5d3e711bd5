#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/mutex.h"
#include "block/page.h"
#include "objstore/bucket.h"

namespace millrace::db {

// The ranges of blocks that were fetched from the bucket. The least recently used go first.
// Thread-safe.
//
// Each range is a file, BLOCK.OFFSET.SERIAL, so a listing is the whole index. Nothing is synced or
// summed: a block's own checksums show what a crash or the disk has spoiled. Ranges for which the
// disk has no room stay in a little memory, so that a full disk does not make reads crawl.
class RangeCache {
 public:
  using Range = block::PageRef;

  RangeCache(io::FileSystem& fs, std::string dir, uint64_t memory_bytes)
      : fs_(fs), dir_(std::move(dir)), memory_bytes_(memory_bytes) {}

  // Takes up the files of an earlier process, and removes those of other blocks.
  absl::Status Load(absl::FunctionRef<bool(std::string_view block)> is_wanted);
  void SetDiskLimit(uint64_t bytes);
  uint64_t disk_bytes() const;
  uint64_t memory_bytes() const;
  // How much it can hold now.
  uint64_t capacity() const;

  // Counts as a use.
  bool Has(std::string_view block, Range range);
  // False if a part is missing, or cannot be read.
  bool Read(std::string_view block, uint64_t offset, std::span<char> out);

  // Returns the parts of `range` that are neither here nor claimed, in pieces of at most
  // `max_bytes`. The caller must fill or release each.
  std::vector<Range> Claim(std::string_view block, Range range, uint64_t max_bytes);
  void Fill(std::string_view block, uint64_t offset, std::string bytes);
  void Release(std::string_view block, uint64_t offset);
  // Waits until no part of `range` is claimed.
  absl::Status Await(std::string_view block, Range range, const objstore::CallContext& context);

  // Removes all that overlaps `range`, unless it is claimed.
  void Forget(std::string_view block, Range range = {0, UINT64_MAX});

 private:
  struct Entry {
    std::string block;
    Range range;
    uint64_t serial = 0;
    std::shared_ptr<const std::string> bytes;  // Null if they are in a file.
  };
  using Entries = std::list<Entry>;
  // The most recently used first.
  struct Queue {
    Entries entries;
    uint64_t bytes = 0;
  };
  struct Slot {
    Queue* queue;
    Entries::iterator entry;
  };
  using Slots = std::map<uint64_t, Slot>;  // By where they end. They do not overlap.

  std::string PathOf(const Entry& entry) const;
  std::vector<Slot> Overlapping(std::string_view block, Range range) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The entries that hold all of `range`, or none. Counts as a use.
  std::vector<Slot> Use(std::string_view block, Range range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Add(Queue& queue, Entry entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // These two move entries to `removed`, for RemoveFiles() outside the lock.
  void Remove(Slot slot, Entries& removed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Trim(Entries& removed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RemoveFiles(const Entries& removed) const;
  bool WriteFile(const Entry& entry, std::string_view bytes) const;

  io::FileSystem& fs_;
  const std::string dir_;
  const uint64_t memory_bytes_;

  mutable Mutex mutex_;  // Never held during I/O.
  CondVar settled_;
  std::map<std::string, Slots, std::less<>> blocks_ ABSL_GUARDED_BY(mutex_);
  Queue claimed_ ABSL_GUARDED_BY(mutex_);
  Queue on_disk_ ABSL_GUARDED_BY(mutex_);
  Queue in_memory_ ABSL_GUARDED_BY(mutex_);
  uint64_t disk_limit_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_serial_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace millrace::db
